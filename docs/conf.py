"""The manual as a site: `sphinx-build -W docs site`."""

from sphinx.ext.napoleon import GoogleDocstring

from nmc.version import __version__

project = "nmc"
release = __version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx_click"]

myst_heading_anchors = 3
default_role = "py:obj"  # a name in backticks links to its entry, if it has one
smartquotes = False  # they would turn --max into a dash

autodoc_default_options = {"member-order": "bysource"}
autodoc_typehints = "none"
autodoc_mock_imports = ["torch"]

html_theme = "furo"
html_title = f"nmc {release}"
html_copy_source = False
html_show_copyright = False


def read_sections(app, kind, name, value, options, lines):
    """Napoleon as an extension would also read attributes, and take whatever precedes a colon for their type."""
    if kind in ("function", "method", "class"):
        lines[:] = GoogleDocstring(lines).lines()


def setup(app):
    app.connect("autodoc-process-docstring", read_sections)

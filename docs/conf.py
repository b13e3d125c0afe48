"""The manual as a site: `sphinx-build -W docs site`."""

from nmc.version import __version__

project = "nmc"
release = __version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx_click"]

myst_heading_anchors = 3
default_role = "py:obj"  # a name in backticks links to its entry, if it has one

autodoc_default_options = {"member-order": "bysource"}
autodoc_typehints = "none"
autodoc_mock_imports = ["torch"]

html_theme = "furo"
html_title = f"nmc {release}"
html_copy_source = False
html_show_copyright = False

"""HTML pages: each is one file that works offline."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from nmc.report import wording
from nmc.report.plots import STYLE, Plots
from nmc.report.vega import plotting_library
from nmc.version import __version__

_TEMPLATES = Path(__file__).parent / "templates"
_FILTERS = (wording.quantity, wording.percent, wording.counted, wording.plain)


def render(template: str, plots: Plots, **values: Any) -> str:
    """Fill a file of `templates/` that extends `base.html.jinja`. Every value is escaped."""
    import jinja2

    pages = jinja2.Environment(loader=jinja2.FileSystemLoader(_TEMPLATES), autoescape=True, trim_blocks=True)
    pages.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    pages.filters |= {each.__name__: each for each in _FILTERS}
    plot_data = {"specs": plots.specs, "datasets": plots.datasets, "config": STYLE}
    return pages.get_template(template).render(
        **values, plots=plots, plot_data=plot_data, library=plotting_library(), version=__version__
    )


def frame(document: str) -> str:
    """A page inside a notebook's own, with its styles and scripts kept apart."""
    from markupsafe import escape

    style = "width:100%;height:720px;border:0"
    return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{escape(document)}"></iframe>'

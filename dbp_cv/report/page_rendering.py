"""Rendering of report.html and its figures. The page text is in templates/."""

import base64
import itertools
import math
from pathlib import Path
from typing import Any

import jinja2

from dbp_cv.report.display_labels import UNITLESS_SCORES, format_interval, format_quantity
from dbp_cv.report.plots.plotting import VERMILION, NamedFigures, save_figure, use_plot_style
from dbp_cv.utils.formatting import format_list
from dbp_cv.utils.value_formatting import format_significant

TEMPLATE_DIRECTORY = Path(__file__).parent / "templates"

_UNCONVERGED_FONT = {"color": VERMILION, "weight": "bold", "ha": "right", "va": "top"}


def write_page(
    template_name: str,
    figures: NamedFigures,
    output_directory: Path,
    context: dict[str, Any],
    converged: bool = True,
) -> None:
    """Write report.html and figures/ into `output_directory`.

    `context` holds the template's variables. `figures` must be lazy, so that each figure is
    created while the plot style is active. Unless `converged`, every figure is marked as
    unconverged, since its file may be shared without the page.
    """
    encoded_figures = _save_figures(figures, output_directory / "figures", converged)
    template = create_environment().get_template(f"{template_name}.html.jinja")
    page = template.render(context, figures=encoded_figures, figure_counter=itertools.count(1))
    # A file name can contain bytes that are not valid UTF-8.
    (output_directory / "report.html").write_bytes(page.encode(errors="replace"))


def create_environment() -> jinja2.Environment:
    """Return an environment that escapes all values and raises on an undefined name."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATE_DIRECTORY),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.globals["UNITLESS_SCORES"] = UNITLESS_SCORES
    environment.filters |= {
        "format_finite": _format_finite,
        "format_interval": format_interval,
        "format_list": format_list,
        "format_option": _format_option,
        "format_percent": _format_percent,
        "format_quantity": format_quantity,
        "format_significant": format_significant,
    }
    return environment


def _save_figures(figures: NamedFigures, directory: Path, converged: bool) -> dict[str, str]:
    """Save each figure in `directory`, and return the base64-encoded SVGs by name."""
    encoded_figures = {}
    with use_plot_style():
        for name, figure in figures:
            if not converged:
                figure.text(0.995, 0.992, "UNCONVERGED", fontdict=_UNCONVERGED_FONT)
            directory.mkdir(parents=True, exist_ok=True)
            svg = save_figure(figure, directory / name)
            encoded_figures[name] = base64.b64encode(svg).decode()
    return encoded_figures


def _format_finite(value: float | None, format_spec: str) -> str:
    return format(value, format_spec) if value is not None and math.isfinite(value) else "n/a"


def _format_percent(fraction: float | None) -> str:
    return _format_finite(fraction, ".0%")


def _format_option(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(str, value)) or "none"
    return str(value).lower() if isinstance(value, bool) else str(value)

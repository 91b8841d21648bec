"""The HTML report of `dbp-cv parafac`."""

from pathlib import Path

from dbp_cv.report.methods_text import build_parafac_methods
from dbp_cv.report.page_rendering import write_page
from dbp_cv.report.parafac_text import (
    format_core_consistency,
    format_peak_wavelengths,
    list_parafac_notes,
)
from dbp_cv.report.plots.parafac_plots import (
    plot_component_eems,
    plot_leverage_and_residuals,
    plot_loadings,
    plot_rank_diagnostics,
)
from dbp_cv.report.plots.plotting import NamedFigures
from dbp_cv.spectra.parafac_analysis import RankFit
from dbp_cv.storage.summary_records import ParafacSummary
from dbp_cv.utils.arrays import IntArray


def write_parafac_report(
    summary: ParafacSummary, fit: RankFit, row_numbers: IntArray, output_directory: Path
) -> None:
    """Write report.html, figures/ and methods.txt. `row_numbers` identifies `fit`'s samples."""
    methods = build_parafac_methods(summary)
    (output_directory / "methods.txt").write_text(str(methods), encoding="utf-8", newline="")
    context = {
        "summary": summary,
        "methods": methods,
        "notes": list_parafac_notes(summary),
        "format_core_consistency": format_core_consistency,
        "format_peak_wavelengths": format_peak_wavelengths,
    }
    write_page("parafac", _iter_figures(summary, fit, row_numbers), output_directory, context)


def _iter_figures(summary: ParafacSummary, fit: RankFit, row_numbers: IntArray) -> NamedFigures:
    yield "components", plot_component_eems(summary, fit.model)
    yield "loadings", plot_loadings(summary, fit.model)
    yield "ranks", plot_rank_diagnostics(summary)
    yield "outliers", plot_leverage_and_residuals(fit.diagnostics, row_numbers)

"""The HTML report of one cross-validation run."""

from pathlib import Path
from typing import Any

import polars as pl

from dbp_cv.models.calibration_model import INTERVAL_SUFFIXES
from dbp_cv.report.data_notes import describe_outliers, describe_replicates, list_training_notes
from dbp_cv.report.display_labels import SCORE_TITLES
from dbp_cv.report.inspection_data import InspectionData
from dbp_cv.report.methods_text import build_run_methods
from dbp_cv.report.page_rendering import write_page
from dbp_cv.report.parafac_text import describe_fold_decompositions
from dbp_cv.report.plots.convergence_plots import plot_convergence
from dbp_cv.report.plots.effect_plots import plot_effects
from dbp_cv.report.plots.error_plots import plot_errors, plot_learning_curve
from dbp_cv.report.plots.inspection_plots import iter_inspection_figures
from dbp_cv.report.plots.plotting import NamedFigures
from dbp_cv.report.plots.prediction_plots import (
    plot_applicability_domain,
    plot_predicted_vs_observed,
    plot_residuals_and_coverage,
)
from dbp_cv.report.plots.spectrum_coordinates import SpectrumCoordinates
from dbp_cv.report.plots.wavelength_plots import (
    MeanSpectrum,
    plot_coefficients,
    plot_selection_frequencies,
    plot_sensitivity,
)
from dbp_cv.report.run_data import RunReportData
from dbp_cv.report.summary_text import describe_exceedance, format_error_reduction
from dbp_cv.report.verdict_text import (
    describe_competing_predictors,
    describe_permutation_test,
    describe_verdicts,
)
from dbp_cv.storage.run_results import RunResults
from dbp_cv.storage.summary_records import RunSummary

# Row limits of the page's tables. The Parquet files have every row.
MAX_LISTED_FITS = 40  # A run with more fits also gets a convergence figure.
MAX_LISTED_FLAGGED_SAMPLES = 30
MAX_LISTED_PREDICTORS = 10


def write_run_report(results: RunResults, output_directory: Path) -> None:
    """Write report.html and figures/ into `output_directory`, using only the run's files."""
    run = RunReportData(results)
    summary = run.summary
    coordinates = SpectrumCoordinates.from_table(run.mean_spectrum)
    spectrum = MeanSpectrum(coordinates, run.mean_spectrum["mean"].to_numpy())
    inspection = InspectionData(results, summary) if results.has_table("samples") else None
    context = {
        "summary": summary,
        "options": summary.options,
        "is_eem": coordinates.is_eem,
        "inspection": inspection,
        **_build_text_context(summary),
        **_build_accuracy_context(run),
        **_build_model_context(run),
    }
    figures = _iter_figures(run, spectrum, inspection)
    write_page("run", figures, output_directory, context, summary.converged)


def _iter_figures(
    run: RunReportData, spectrum: MeanSpectrum, inspection: InspectionData | None
) -> NamedFigures:
    summary = run.summary
    repeat_predictions = run.results.predictions.get_matrix("predicted")
    yield "errors", plot_errors(run)
    yield (
        "predicted-observed",
        plot_predicted_vs_observed(
            run.samples, run.response_label, summary.exceedance, repeat_predictions
        ),
    )
    yield "residuals-coverage", plot_residuals_and_coverage(run)
    yield "domain", plot_applicability_domain(run.samples)
    if summary.learning_curve:
        yield "learning-curve", plot_learning_curve(summary)
    if run.sensitivity is not None:
        yield "sensitivity", plot_sensitivity(spectrum, run.sensitivity, summary.unit)
    if summary.effects:
        yield "effects", plot_effects(summary)
    if run.coefficients:
        yield "coefficients", plot_coefficients(spectrum, run.coefficients)
    if run.selection:
        yield "selection", plot_selection_frequencies(spectrum, run.selection)
    if len(run.mcmc_diagnostics) > MAX_LISTED_FITS:
        yield "convergence", plot_convergence(run.mcmc_diagnostics, summary.convergence.gate)
    if inspection:
        yield from iter_inspection_figures(inspection)


def _build_text_context(summary: RunSummary) -> dict[str, Any]:
    """Return the generated sentences. A note that does not apply is None."""
    permutation_test = summary.permutation_test
    return {
        "verdicts": list(describe_verdicts(summary)),
        "advice": list(describe_competing_predictors(summary)),
        "permutation_note": permutation_test and describe_permutation_test(permutation_test),
        "outlier_note": describe_outliers(summary),
        "replicate_note": describe_replicates(summary, summary.replicates_split),
        "exceedance_note": describe_exceedance(summary),
        "parafac_note": describe_fold_decompositions(summary),
        "training_notes": list_training_notes(summary),
        "methods": build_run_methods([summary]),
    }


def _build_accuracy_context(run: RunReportData) -> dict[str, Any]:
    options = run.summary.options
    label_headings = {"id": options.id, "group": options.group}
    samples = run.samples.sort("abs_error", descending=True, maintain_order=True)
    flagged_samples = samples.filter(~pl.col("in_domain") | pl.col("over_range"))
    return {
        "score_titles": SCORE_TITLES,
        "scores_by_predictor": run.scores_by_predictor,
        "coverage_levels": list(INTERVAL_SUFFIXES),
        "label_headings": {key: name for key, name in label_headings.items() if name is not None},
        "largest_errors": samples.head(len(run.summary.worst)).to_dicts(),
        "flagged_samples": flagged_samples.head(MAX_LISTED_FLAGGED_SAMPLES).to_dicts(),
        "flagged_count": len(flagged_samples),
    }


def _build_model_context(run: RunReportData) -> dict[str, Any]:
    coefficients = run.coefficients
    selection = run.selection
    fits = run.mcmc_diagnostics
    if len(fits) > MAX_LISTED_FITS:  # List failed fits first, and then by descending R-hat.
        fits = fits.sort("converged", "max_rhat", descending=[False, True], maintain_order=True)
    return {
        "format_error_reduction": format_error_reduction,
        "weight_fractions": run.weight_fractions,
        "coefficients": coefficients,
        "largest_coefficients": coefficients and _list_leading_predictors(coefficients.table),
        "selection": selection,
        "frequent_predictors": selection and _list_leading_predictors(selection.table),
        "listed_fits": fits.head(MAX_LISTED_FITS).to_dicts(),
        "fit_count": len(fits),
    }


def _list_leading_predictors(predictors: pl.DataFrame) -> list[dict[str, Any]]:
    """Return the first rows, and all later candidate variables, which no wavelength plot shows."""
    candidates = predictors.slice(MAX_LISTED_PREDICTORS).filter(pl.col("column_index").is_null())
    return [*predictors.head(MAX_LISTED_PREDICTORS).to_dicts(), *candidates.to_dicts()]

"""Figures with a point per sample: predictions, residuals and the applicability domain.

`samples` is always a result of `PredictionTable.average_repeats`, with a row per sample.
"""

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dbp_cv.evaluation.score_records import ExceedanceCounts, MetricEstimates
from dbp_cv.models.calibration_model import INTERVAL_SUFFIXES
from dbp_cv.report.display_labels import format_axis_label
from dbp_cv.report.plots.error_plots import stack_estimates
from dbp_cv.report.plots.plotting import (
    BLUE,
    GREY,
    GUIDE_LINE_STYLE,
    HIGHLIGHT_STYLE,
    ORANGE,
    SAMPLE_STYLE,
    SKY_BLUE,
    TEXT_COLOR,
    PlotStyle,
    add_legend,
    annotate_extreme_rows,
    concatenate_finite,
    configure_axis,
    create_panels,
    plot_points,
    plot_segments,
)
from dbp_cv.report.run_data import RunReportData
from dbp_cv.utils.arrays import FloatArray

LABELLED_SAMPLE_COUNT = 3  # Points per figure that show their row number.

_NON_DETECT_STYLE: PlotStyle = {"marker": "<", "color": TEXT_COLOR, "markerfacecolor": "white"}
_OUT_OF_DOMAIN_STYLE: PlotStyle = HIGHLIGHT_STYLE | {"markeredgewidth": 1.1}
_OVER_RANGE_STYLE: PlotStyle = _OUT_OF_DOMAIN_STYLE | {
    "marker": "^",
    "color": ORANGE,
    "markersize": 11,
}


def plot_predicted_vs_observed(
    samples: pl.DataFrame,
    response_label: str,
    exceedance: ExceedanceCounts | None,
    repeat_predictions: FloatArray,
) -> Figure:
    """Plot predictions and their 95% intervals, on axes that include all of them.

    `repeat_predictions` has shape (repeat_count, sample_count).
    """
    observed, predicted, lower, upper = (
        samples["observed", "predicted", "lower", "upper"].to_numpy().T
    )
    figure, (axes,) = create_panels(4.3, 1)
    configure_axis(axes, "x", f"Observed {response_label}", observed)
    configure_axis(
        axes,
        "y",
        f"Predicted {response_label}",
        concatenate_finite(observed, repeat_predictions, lower, upper),
        typical_magnitude=np.abs(observed).max(),
    )
    diagonal = np.linspace(*axes.get_xlim(), 50)  # A curve, if the y axis is logarithmic.
    axes.plot(diagonal, diagonal, color=TEXT_COLOR, linewidth=0.8, label="1:1")
    upper = np.minimum(upper, axes.get_ylim()[1])  # A one-sided interval ends at infinity.
    plot_segments(axes, observed, lower, observed, upper, color=SKY_BLUE, linewidth=0.9, alpha=0.7)
    if len(repeat_predictions) > 1:
        x = np.tile(observed, len(repeat_predictions))
        plot_points(axes, x, repeat_predictions.ravel(), "_", color=GREY, label="One repeat")
    if exceedance:
        axes.axhline(exceedance.limit, **GUIDE_LINE_STYLE, label="Limit")
        axes.axvline(exceedance.limit, **GUIDE_LINE_STYLE)
    draw_sample_markers(axes, samples, observed, predicted, samples["abs_error"].to_numpy())
    return figure


def plot_residuals_and_coverage(run: RunReportData) -> Figure:
    """Plot errors against predictions, beside the coverage of the predictive intervals."""
    samples = run.samples
    predicted = samples["predicted"].to_numpy()
    observed = samples["observed"].to_numpy()
    errors = samples["error"].to_numpy()
    max_observed = np.abs(observed).max()
    x_values = concatenate_finite(predicted) if np.isfinite(predicted).any() else observed
    y_label = format_axis_label("Predicted − observed", run.summary.unit)

    figure, (residual_axes, coverage_axes) = create_panels(3.0, 2.2, 1)
    configure_axis(residual_axes, "x", f"Predicted {run.response_label}", x_values, max_observed)
    configure_axis(residual_axes, "y", y_label, concatenate_finite(0, errors), max_observed)
    residual_axes.axhline(0, color=TEXT_COLOR, linewidth=0.8)
    draw_sample_markers(residual_axes, samples, predicted, errors, samples["abs_error"].to_numpy())
    _draw_coverage(coverage_axes, run.summary.scores)
    return figure


def plot_applicability_domain(samples: pl.DataFrame) -> Figure:
    """Plot each spectrum's Q residual against its Hotelling's T², each divided by its limit."""
    t2_ratios = samples["leverage"].to_numpy()
    q_ratios = samples["spectral_residual"].to_numpy()
    figure, (axes,) = create_panels(2.9, 1)
    x_values = concatenate_finite(0, 1, t2_ratios)
    y_values = concatenate_finite(0, 1, q_ratios)
    configure_axis(axes, "x", "Leverage / its limit", x_values, typical_magnitude=1)
    configure_axis(axes, "y", "Spectral residual / its limit", y_values, typical_magnitude=1)
    axes.plot([0, 1, 1], [1, 1, 0], **GUIDE_LINE_STYLE, label="Limits")
    draw_sample_markers(axes, samples, t2_ratios, q_ratios, np.maximum(t2_ratios, q_ratios))
    return figure


def draw_sample_markers(
    axes: Axes, samples: pl.DataFrame, x: FloatArray, y: FloatArray, label_priorities: FloatArray
) -> None:
    """Draw a marker per sample and a legend, and label the samples of highest priority.

    Each flag has a distinct marker shape, so none depends on colour.
    """
    censored, in_domain, over_range = samples["censored", "in_domain", "over_range"].to_numpy().T
    layers = (
        (~censored, "Sample", SAMPLE_STYLE),
        (censored, "Non-detect", _NON_DETECT_STYLE),
        (~in_domain, "Out of domain", _OUT_OF_DOMAIN_STYLE),
        (over_range, "Over range", _OVER_RANGE_STYLE),
    )
    for mask, label, style in layers:
        if mask.any():
            plot_points(axes, x[mask], y[mask], label=label, **style)
    add_legend(axes)
    row_numbers = samples["row"].to_numpy()
    annotate_extreme_rows(axes, x, y, row_numbers, label_priorities, LABELLED_SAMPLE_COUNT)


def _draw_coverage(axes: Axes, scores: MetricEstimates) -> None:
    """Draw observed against nominal coverage, in percent."""
    levels = list(INTERVAL_SUFFIXES)
    estimate, lower, upper = 100 * stack_estimates(scores[f"coverage_{level}"] for level in levels)
    axes.plot([40, 100], [40, 100], **GUIDE_LINE_STYLE)
    plot_segments(axes, levels, lower, levels, upper, color=BLUE)
    plot_points(axes, levels, estimate, color=BLUE)
    axes.set(xticks=levels, xlim=(40, 103), ylim=(-3, 103))
    axes.set(xlabel="Nominal coverage (%)", ylabel="Samples inside the interval (%)")

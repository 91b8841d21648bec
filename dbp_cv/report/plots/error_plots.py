"""Figures that compare the error of the model with that of the baselines."""

from collections.abc import Iterable, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dbp_cv.evaluation.score_records import Estimate
from dbp_cv.report.display_labels import (
    SCORE_TITLES,
    format_axis_label,
    get_predictor_title,
    truncate_label,
)
from dbp_cv.report.plots.plotting import (
    BLUE,
    GREY,
    GUIDE_LINE_STYLE,
    PREDICTOR_STYLES,
    SKY_BLUE,
    add_legend,
    concatenate_finite,
    configure_axis,
    create_panels,
    plot_points,
    plot_segments,
)
from dbp_cv.report.run_data import RunReportData
from dbp_cv.storage.summary_records import RunSummary
from dbp_cv.utils.arrays import FloatArray

HISTOGRAM_QUANTILES = (0.0025, 0.9975)  # The central 99.5%, as the figure's caption states.
HISTOGRAM_BIN_COUNT = 40
MAX_RESPONSE_TICK_LENGTH = 28  # In characters.

# The vertical layout of `plot_errors`, whose rows are at y = 0, -1, -2, ...
_HISTOGRAM_BASE = 0.25
_HISTOGRAM_HEIGHT = 2.1
_ERROR_AXES_TOP = 2.5
_MODEL_ROWS = slice(2)  # Per draw, and for point predictions.
_BASELINE_ROWS = slice(2, None)


def stack_estimates(estimates: Iterable[Estimate]) -> FloatArray:
    """Return the estimates, lower bounds and upper bounds, with shape (3, estimate_count)."""
    return np.array([(score.estimate, score.lower, score.upper) for score in estimates]).T


def plot_errors(run: RunReportData) -> Figure:
    """Plot a histogram of per-draw errors above the bootstrap interval of each predictor."""
    summary = run.summary
    scores_by_predictor = run.scores_by_predictor
    draw_errors = run.results.table("mae_draws")
    height = max(3.0, 1.7 + 0.26 * len(scores_by_predictor))
    figure, panels = create_panels(height, 1, 1, sharey=True)
    for axes, name in zip(panels, ("median_abs_error", "mean_abs_error"), strict=True):
        point_scores = [scores[name] for scores in scores_by_predictor.values()]
        estimate, lower, upper = stack_estimates([summary.per_draw[name], *point_scores])
        draws = concatenate_finite(draw_errors[name])
        draw_range = np.quantile(draws, HISTOGRAM_QUANTILES) if len(draws) else np.zeros(2)
        configure_axis(
            axes,
            "x",
            format_axis_label(SCORE_TITLES[name], summary.unit),
            concatenate_finite(0, draw_range, estimate, lower, upper),
            typical_magnitude=concatenate_finite(0, upper[_BASELINE_ROWS]).max(),
        )
        axes.set_xlim(left=0)
        _draw_histogram(axes, draws, draw_range)

        y = -np.arange(len(estimate))
        for rows, color in ((_MODEL_ROWS, BLUE), (_BASELINE_ROWS, GREY)):
            plot_segments(axes, lower[rows], y[rows], upper[rows], y[rows], color=color)
            plot_points(axes, estimate[rows], y[rows], color=color)
        baseline_x = estimate[_BASELINE_ROWS]
        dotted = GUIDE_LINE_STYLE | {"linestyle": ":"}
        plot_segments(axes, baseline_x, y[_BASELINE_ROWS], baseline_x, _ERROR_AXES_TOP, **dotted)
        axes.set_ylim(y[-1] - 0.6, _ERROR_AXES_TOP)
        axes.set_yticks(y, ["Model, per draw", *scores_by_predictor])
    return figure


def plot_learning_curve(summary: RunSummary) -> Figure:
    """Plot each predictor's mean absolute error against the number of training samples."""
    points = summary.learning_curve or []
    training_sizes = np.array([point.training_samples for point in points])
    names = ["model", *(comparison.baseline for comparison in summary.comparisons.values())]
    # Each of shape (predictor_count, point_count). Predictor 1 is the non-spectral baseline.
    errors, lower, upper = np.stack(
        [stack_estimates(point.mean_abs_errors[name] for point in points) for name in names], axis=1
    )

    figure, (axes,) = create_panels(3.2, 1)
    configure_axis(
        axes, "x", "Training samples in each fold", concatenate_finite(0, training_sizes)
    )
    configure_axis(
        axes,
        "y",
        format_axis_label(SCORE_TITLES["mean_abs_error"], summary.unit),
        concatenate_finite(0, errors, lower[0], upper[0]),
        typical_magnitude=errors[1].max(),
    )
    axes.fill_between(training_sizes, lower[0], upper[0], color=SKY_BLUE, alpha=0.25, linewidth=0)
    for name, curve, style in zip(names, errors, PREDICTOR_STYLES, strict=False):
        axes.plot(training_sizes, curve, **style, linewidth=1, label=get_predictor_title(name))
    add_legend(axes)
    return figure


def plot_relative_errors(runs: Sequence[RunSummary]) -> Figure:
    """Plot the errors of several responses, each relative to its non-spectral baseline."""
    # Of shape (predictor_count, 3, run_count).
    percentages = np.stack([_compute_relative_errors(run) for run in runs], axis=2)
    labels = ["Model", "No spectra", get_predictor_title("simple"), get_predictor_title("pls")]
    run_y = -np.arange(len(runs))

    figure, (axes,) = create_panels(1.1 + 0.7 * len(runs), 1)
    configure_axis(
        axes,
        "x",
        "Mean absolute error (% of that with no spectra)",
        concatenate_finite(0, 100, percentages),
        typical_magnitude=100,
    )
    axes.axvline(100, **GUIDE_LINE_STYLE)
    for index, (estimate, lower, upper) in enumerate(percentages):
        y = run_y + 0.24 - 0.16 * index
        style = PREDICTOR_STYLES[index]
        plot_segments(axes, lower, y, upper, y, color=style["color"], linewidth=1)
        plot_points(axes, estimate, y, **style, label=labels[index])
    axes.set_yticks(run_y, [truncate_label(run.response, MAX_RESPONSE_TICK_LENGTH) for run in runs])
    axes.set_ylim(run_y[-1] - 0.5, 0.5)
    add_legend(axes)
    return figure


def _compute_relative_errors(run: RunSummary) -> FloatArray:
    """Return each predictor's estimate and bounds, in percent of the non-spectral error."""
    baselines = [run.baselines[comparison.baseline] for comparison in run.comparisons.values()]
    errors = stack_estimates(scores["mean_abs_error"] for scores in [run.scores, *baselines]).T
    non_spectral_error = errors[1, 0]
    return 100 * errors / (non_spectral_error or np.nan)


def _draw_histogram(axes: Axes, values: FloatArray, value_range: FloatArray) -> None:
    """Draw a histogram above the top row, with bins of equal displayed width on any scale."""
    if value_range[0] < value_range[1]:
        transform = axes.xaxis.get_transform()
        lower, upper = transform.transform(value_range)
        edges = transform.inverted().transform(np.linspace(lower, upper, HISTOGRAM_BIN_COUNT + 1))
        counts, _ = np.histogram(values, edges)
        tops = _HISTOGRAM_BASE + _HISTOGRAM_HEIGHT * counts / counts.max()
        axes.stairs(tops, edges, baseline=_HISTOGRAM_BASE, fill=True, color=SKY_BLUE, linewidth=0)

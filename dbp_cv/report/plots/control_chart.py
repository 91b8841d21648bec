"""The control chart of `dbp-cv validate`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dbp_cv.evaluation.changepoints import ALARM_THRESHOLD
from dbp_cv.report.display_labels import format_axis_label, truncate_label
from dbp_cv.report.plots.plotting import (
    BLUE,
    FIGURE_WIDTH,
    GUIDE_LINE_STYLE,
    LIGHT_GREY,
    TEXT_COLOR,
    VERMILION,
    add_legend,
    concatenate_finite,
    configure_axis,
    plot_points,
    set_plain_ticks,
)
from dbp_cv.report.plots.prediction_plots import draw_sample_markers
from dbp_cv.report.status_text import CAUSE_TITLES
from dbp_cv.storage.summary_records import ChangeEpisode, ValidationSummary
from dbp_cv.utils.arrays import BoolArray, FloatArray

MAX_ABS_LOG10_EVIDENCE = 3  # E-values are clipped to this many decades from 1.

# In characters, so that the labels fit the time axis.
MAX_TICK_LABEL_LENGTH = 16
MAX_ORDER_LABEL_LENGTH = 32


def plot_control_chart(
    summary: ValidationSummary, samples: pl.DataFrame, timeline: pl.DataFrame
) -> Figure:
    """Plot errors and their intervals above the e-values for a change, with episodes shaded.

    `timeline` has every result in time order, and `samples` those with a usable spectrum.
    """
    is_usable = timeline["usable"].to_numpy()
    x = np.arange(1, len(timeline) + 1.0)
    figure = Figure((FIGURE_WIDTH, 4.8))
    error_axes, evidence_axes = figure.subplots(2, 1, sharex=True, height_ratios=[2, 1])
    error_axes.set_xlim(0, len(timeline) + 1)
    if not is_usable.all():
        _draw_unusable_markers(error_axes, x[~is_usable])
        log_evidence = timeline["log_evidence"].to_numpy()
        _draw_evidence(evidence_axes, x, log_evidence, color=VERMILION, label="Unusable spectra")
    if len(samples):
        _draw_errors(error_axes, samples, is_usable, summary.unit)
        log_evidence = samples["log_evidence"].to_numpy()
        _draw_evidence(evidence_axes, x[is_usable], log_evidence, color=BLUE, label="Errors")
    else:
        error_axes.set_yticks([])
        add_legend(error_axes)

    evidence_axes.axhline(
        np.log10(ALARM_THRESHOLD), label="Alarm, then restart", **GUIDE_LINE_STYLE
    )
    add_legend(evidence_axes)
    evidence_axes.set(ylim=(-3.3, 3.3), ylabel="Evidence of a change")
    evidence_axes.set_yticks([-2, 0, 2], ["0.01", "1", "100"])
    _label_time_axis(evidence_axes, timeline, summary.order)
    _shade_episodes(error_axes, evidence_axes, summary.episodes, timeline["row"].to_list())
    return figure


def _draw_unusable_markers(axes: Axes, x: FloatArray) -> None:
    y = np.full(len(x), 0.03)  # A fraction of the axes' height.
    transform = axes.get_xaxis_transform()
    plot_points(axes, x, y, "x", label="Unusable", color=VERMILION, transform=transform)


def _draw_errors(axes: Axes, samples: pl.DataFrame, is_usable: BoolArray, unit: str | None) -> None:
    """Draw each error over the band of errors that its 95% interval allows."""
    errors = samples["error"].to_numpy()
    lower = (samples["predicted"] - samples["upper"]).to_numpy()
    upper = (samples["predicted"] - samples["lower"]).to_numpy()
    set_plain_ticks(axes.yaxis)
    configure_axis(
        axes,
        "y",
        format_axis_label("Predicted − observed", unit),
        concatenate_finite(0, errors, lower, upper),
        typical_magnitude=2 * np.median(np.maximum(upper, np.abs(errors))),
    )
    band = np.zeros((2, len(is_usable)))
    band[0, is_usable] = np.maximum(lower, axes.get_ylim()[0])
    band[1, is_usable] = upper
    edges = np.arange(len(is_usable) + 1) + 0.5
    axes.stairs(band[1], edges, baseline=band[0], fill=True, color=LIGHT_GREY, label="95% interval")
    axes.axhline(0, color=TEXT_COLOR, linewidth=0.8)
    draw_sample_markers(axes, samples, np.flatnonzero(is_usable) + 1.0, errors, np.abs(errors))


def _draw_evidence(axes: Axes, x: FloatArray, log_evidence: FloatArray, **style: Any) -> None:
    """Draw e-values, given as natural logarithms, on a base-10 logarithmic scale."""
    y = np.clip(log_evidence / np.log(10), -MAX_ABS_LOG10_EVIDENCE, MAX_ABS_LOG10_EVIDENCE)
    axes.plot(x, y, linewidth=1.2, marker="o" if len(x) == 1 else "", **style)


def _label_time_axis(axes: Axes, timeline: pl.DataFrame, order_column: str | None) -> None:
    """Label some results with their time, or with their row number if they have none."""
    result_count = len(timeline)
    candidates = MaxNLocator(6, integer=True).tick_values(1, result_count + 0.1)
    ticks = sorted({1, *(int(tick) for tick in candidates if 1 <= tick <= result_count)})
    labels = [timeline["when"][tick - 1] or str(timeline["row"][tick - 1]) for tick in ticks]
    axes.set_xticks(ticks, [truncate_label(label, MAX_TICK_LABEL_LENGTH) for label in labels])
    order_label = truncate_label(order_column or "row", MAX_ORDER_LABEL_LENGTH)
    axes.set_xlabel(f"Results, in order of {order_label}")


def _shade_episodes(
    error_axes: Axes, evidence_axes: Axes, episodes: Sequence[ChangeEpisode], row_numbers: list[int]
) -> None:
    """Shade each episode and label its cause. Labels alternate in height to avoid overlap."""
    for index, episode in enumerate(episodes):
        start = row_numbers.index(episode.row) + 0.5
        stop = row_numbers.index(episode.last_row or row_numbers[-1]) + 1.5
        for axes in (error_axes, evidence_axes):
            axes.axvspan(start, stop, color=VERMILION, alpha=0.1, linewidth=0)
            axes.axvline(start, color=VERMILION, linewidth=0.8)
        is_near_end = start > 0.8 * len(row_numbers)
        evidence_axes.annotate(
            CAUSE_TITLES[episode.cause],
            (stop if is_near_end else start, 0.04 + 0.13 * (index % 2)),
            (-3 if is_near_end else 3, 0),
            xycoords=("data", "axes fraction"),
            textcoords="offset points",
            ha="right" if is_near_end else "left",
            fontsize=8,
            bbox={"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 1},
        )

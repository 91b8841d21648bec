"""The figure of the effects of covariates, optical indices and PARAFAC components."""

import numpy as np
from matplotlib.figure import Figure

from dbp_cv.config.optical_index_labels import OPTICAL_INDEX_LABELS
from dbp_cv.evaluation.score_records import MeanEffect
from dbp_cv.report.display_labels import format_response_label, truncate_label
from dbp_cv.report.plots.plotting import (
    BLUE,
    SKY_BLUE,
    TEXT_COLOR,
    concatenate_finite,
    configure_axis,
    create_panels,
    plot_points,
    plot_segments,
)
from dbp_cv.storage.summary_records import RunSummary

# These keep the figure within a page.
MAX_PLOTTED_EFFECTS = 30
MAX_EFFECT_LABEL_LENGTH = 48


def plot_effects(summary: RunSummary) -> Figure:
    """Plot each effect's mean and range over the fits, one row per effect."""
    effects = summary.effects[:MAX_PLOTTED_EFFECTS]
    fit_count = summary.folds * summary.repeats
    mean, lowest, highest = np.array(
        [(effect.mean, effect.lowest, effect.highest) for effect in effects]
    ).T
    y = -np.arange(len(effects))

    figure, (axes,) = create_panels(0.9 + 0.24 * len(effects), 1)
    label = f"Change in predicted {format_response_label(summary.response, summary.unit)}"
    configure_axis(axes, "x", label, concatenate_finite(0, lowest, highest))
    axes.axvline(0, color=TEXT_COLOR, linewidth=0.6)
    plot_segments(axes, lowest, y, highest, y, color=SKY_BLUE, linewidth=2)
    plot_points(axes, mean, y, color=BLUE)
    axes.set_ylim(y[-1] - 0.7, 0.7)
    axes.set_yticks(y, [_format_effect_label(effect, fit_count) for effect in effects])
    return figure


def _format_effect_label(effect: MeanEffect, fit_count: int) -> str:
    label = effect.name
    if effect.kind == "index":
        label = OPTICAL_INDEX_LABELS[effect.name].removeprefix("the ")
    if effect.per != "SD":
        label += f", against {effect.per}"
    fit_note = f" ({effect.fits} of {fit_count} fits)" if effect.fits < fit_count else ""
    return truncate_label(label, MAX_EFFECT_LABEL_LENGTH) + fit_note

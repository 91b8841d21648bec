"""Figures of a PARAFAC model: its components, loadings, rank selection and outliers."""

import math

import numpy as np
from matplotlib.figure import Figure

from dbp_cv.report.parafac_text import format_peak_wavelengths
from dbp_cv.report.plots.plotting import (
    BLUE,
    FIGURE_WIDTH,
    GUIDE_LINE_STYLE,
    HIGHLIGHT_STYLE,
    LIGHT_GREY,
    ORANGE,
    add_legend,
    annotate_extreme_rows,
    concatenate_finite,
    configure_axis,
    create_panels,
    plot_points,
)
from dbp_cv.spectra.parafac_diagnostics import ParafacDiagnostics
from dbp_cv.spectra.parafac_model import ParafacModel
from dbp_cv.spectra.split_half import MIN_CONGRUENCE
from dbp_cv.storage.summary_records import ParafacSummary
from dbp_cv.utils.arrays import IntArray

# The number of labelled points is the number of outliers, clipped to this range.
MIN_LABEL_COUNT = 3
MAX_LABEL_COUNT = 10

# Tenths of a component's maximum. The last level exceeds 1 so that the maximum itself is filled.
_CONTOUR_LEVELS = np.linspace(0, 1 + 1e-9, 11)


def plot_component_eems(summary: ParafacSummary, model: ParafacModel) -> Figure:
    """Plot each component as an EEM, masked where emission does not exceed excitation."""
    figure = _create_component_panels(summary, row_height=2.4)
    grid = model.eem_grid
    is_emitting = grid.emission > grid.excitation[:, None]
    for axes, profile in zip(figure.axes, model.profiles, strict=True):
        intensities = np.where(is_emitting, profile, np.nan)
        axes.set_facecolor(LIGHT_GREY)
        axes.contourf(grid.emission, grid.excitation, intensities, _CONTOUR_LEVELS, zorder=0)
        axes.set_rasterization_zorder(0.5)
        axes.set(xlabel="Emission (nm)", ylabel="Excitation (nm)")
    return figure


def plot_loadings(summary: ParafacSummary, model: ParafacModel) -> Figure:
    """Plot the excitation and emission loadings of each component."""
    figure = _create_component_panels(summary, row_height=2.0)
    grid = model.eem_grid
    panels = figure.axes
    for axes, excitation, emission in zip(panels, model.excitation, model.emission, strict=True):
        axes.plot(
            grid.excitation, excitation, "--", color=ORANGE, linewidth=1.2, label="Excitation"
        )
        axes.plot(grid.emission, emission, color=BLUE, linewidth=1.2, label="Emission")
        axes.set(xlabel="Wavelength (nm)", ylabel="Loading", ylim=(0, 1.25), yticks=[0, 0.5, 1])
    panels[0].legend(loc="upper left", ncols=2, handlelength=1.4, borderaxespad=0, fontsize=7)
    return figure


def plot_rank_diagnostics(summary: ParafacSummary) -> Figure:
    """Plot three diagnostics against the number of components, and shade the selected number."""
    ranks = summary.ranks
    component_counts = np.arange(1, len(ranks) + 1)
    selected_count = summary.components
    # Each has a label, a value that the y axis must include, and a value per rank.
    diagnostics = (
        ("Unexplained (%)", 0, [100 * (1 - rank.explained) for rank in ranks]),
        ("Core consistency (%)", 100, [max(rank.core_consistency, 0) for rank in ranks]),
        ("Split-half congruence", 1, [min(rank.congruence, default=np.nan) for rank in ranks]),
    )
    figure, panels = create_panels(2.4, 1, 1, 1)
    for axes, (label, ideal_value, values) in zip(panels, diagnostics, strict=True):
        configure_axis(axes, "y", label, concatenate_finite(0, ideal_value, values))
        axes.axvspan(selected_count - 0.4, selected_count + 0.4, color=LIGHT_GREY, linewidth=0)
        axes.plot(component_counts, values, color=BLUE, marker="o", linewidth=1)
        axes.set(xlabel="Components", xticks=component_counts, xlim=(0.5, len(ranks) + 0.5))
    panels[2].axhline(MIN_CONGRUENCE, **GUIDE_LINE_STYLE)
    return figure


def plot_leverage_and_residuals(diagnostics: ParafacDiagnostics, row_numbers: IntArray) -> Figure:
    """Plot each sample's relative residual against its leverage, with the outlier limits."""
    leverage_limit, residual_limit = diagnostics.outlier_limits
    x = diagnostics.leverage
    y = 100 * diagnostics.residual
    y_limit = 100 * residual_limit
    is_outlier = diagnostics.outlier_mask

    figure, (axes,) = create_panels(2.9, 1)
    configure_axis(axes, "x", "Leverage", concatenate_finite(0, leverage_limit, x))
    configure_axis(axes, "y", "Residual (% of the EEM)", concatenate_finite(0, y_limit, y))
    axes.plot(
        [0, leverage_limit, leverage_limit],
        [y_limit, y_limit, 0],
        **GUIDE_LINE_STYLE,
        label="Limits",
    )
    plot_points(axes, x, y, color=BLUE, label="Sample")
    if is_outlier.any():
        plot_points(axes, x[is_outlier], y[is_outlier], **HIGHLIGHT_STYLE, label="Outlying")
    limit_ratios = np.maximum(x / leverage_limit, y / 100 / residual_limit)
    label_count = int(np.clip(is_outlier.sum(), MIN_LABEL_COUNT, MAX_LABEL_COUNT))
    annotate_extreme_rows(axes, x, y, row_numbers, limit_ratios, label_count)
    add_legend(axes)
    return figure


def _create_component_panels(summary: ParafacSummary, row_height: float) -> Figure:
    """Return a figure with titled axes for each component. `row_height` is in inches."""
    column_count = 2 if summary.components in (1, 2, 4) else 3
    row_count = math.ceil(summary.components / column_count)
    figure = Figure((FIGURE_WIDTH, row_height * row_count))
    for component in summary.peaks:
        axes = figure.add_subplot(row_count, column_count, component.component)
        title = f"C{component.component}: {format_peak_wavelengths(component)} nm"
        axes.set_title(title, fontsize=8.5, loc="left")
        axes.locator_params(nbins=5)
    return figure

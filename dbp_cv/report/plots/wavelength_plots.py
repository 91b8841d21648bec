"""Figures of one value per wavelength, drawn over the mean spectrum."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure

from dbp_cv.report.display_labels import format_axis_label
from dbp_cv.report.plots.plotting import (
    BLUE,
    GREY,
    LIGHT_GREY,
    MAX_VECTOR_MARKS,
    SKY_BLUE,
    TEXT_COLOR,
    VERMILION,
    add_colorbar,
    concatenate_finite,
    configure_axis,
    create_panels,
    plot_points,
    plot_segments,
    set_plain_ticks,
)
from dbp_cv.report.plots.spectrum_coordinates import SpectrumCoordinates, downsample_curve
from dbp_cv.report.run_data import MeanCoefficients, SelectionFrequencies
from dbp_cv.utils.arrays import FloatArray

# The figure captions in the templates state these two values.
MIN_RELATIVE_SENSITIVITY = 0.1  # Below this fraction of the maximum, sign agreement is not drawn.
COLOR_LIMIT_QUANTILE = 0.995  # Larger absolute coefficients saturate the colour scale.

MAX_VECTOR_VERTICES = 4000  # Contours with more vertices are rasterized.
MAX_VECTOR_BUBBLES = MAX_VECTOR_MARKS / 3  # Lower than for markers: each bubble is its own path.

_DIVERGING_COLORMAP = LinearSegmentedColormap.from_list("signed", [BLUE, "white", VERMILION], 33)
_PERCENT_COLORMAP = LinearSegmentedColormap.from_list(
    "percent", ["#b5ddf4", SKY_BLUE, BLUE, "#00304d"], 32
)
_BACKGROUND_COLORMAP = LinearSegmentedColormap.from_list("background", ["white", "#d3d7dc"])
# In multiples of the mean EEM's interdecile range, above its first decile.
_CONTOUR_LEVELS = np.array([0.08, 0.2, 0.35, 0.55, 0.8, 1.1, 1.45, 1.85, 2.3])


@dataclass(frozen=True)
class MeanSpectrum:
    """The background of a figure. `values` has one entry per spectral column."""

    coordinates: SpectrumCoordinates
    values: FloatArray


def plot_coefficients(spectrum: MeanSpectrum, coefficients: MeanCoefficients) -> Figure:
    """Plot the mean coefficient of each wavelength."""
    coordinates = spectrum.coordinates
    is_sparse = coefficients.is_top_k
    values = coordinates.align_values(coefficients.table, "mean")
    label = f"Coefficient per {'SD' if is_sparse else 'unit'} of signal ({coefficients.link} link)"
    if not coordinates.is_eem:
        return _plot_over_mean_curve(spectrum, values, label, is_sparse)
    figure, axes = _create_eem_figure(spectrum, filled=is_sparse)
    if is_sparse:
        color_limit = np.abs(concatenate_finite(0, values)).max() or 1
        mappable = ScalarMappable(Normalize(-color_limit, color_limit), _DIVERGING_COLORMAP)
        _draw_bubbles(axes, coordinates, values, mappable)
    else:
        x, y, means = coordinates.bin_values(values)
        color_limit = np.quantile(np.abs(concatenate_finite(0, means)), COLOR_LIMIT_QUANTILE) or 1
        norm = Normalize(-color_limit, color_limit)
        mappable = axes.pcolormesh(
            x, y, means, cmap=_DIVERGING_COLORMAP, norm=norm, rasterized=True, zorder=0
        )
    add_colorbar(axes, mappable, label, extend="neither" if is_sparse else "both")
    return figure


def plot_selection_frequencies(spectrum: MeanSpectrum, selection: SelectionFrequencies) -> Figure:
    """Plot the percentage of the folds that selected each wavelength."""
    coordinates = spectrum.coordinates
    percentages = 100 * coordinates.align_values(selection.table, "frequency")
    label = "Folds that kept the wavelength (%)"
    if not coordinates.is_eem:
        return _plot_over_mean_curve(spectrum, percentages, label, is_sparse=True, min_y_limit=100)
    figure, axes = _create_eem_figure(spectrum, filled=True)
    mappable = ScalarMappable(Normalize(0, 100), _PERCENT_COLORMAP)
    _draw_bubbles(axes, coordinates, percentages, mappable)
    add_colorbar(axes, mappable, label)
    return figure


def plot_sensitivity(spectrum: MeanSpectrum, sensitivity: pl.DataFrame, unit: str | None) -> Figure:
    """Plot the table sensitivity.parquet: the mean over folds, and how much the folds differ."""
    mean, lowest, highest, agreement = (
        sensitivity["mean", "lowest", "highest", "agreement"].to_numpy().T
    )
    label = format_axis_label("Change per SD of signal", unit)
    if spectrum.coordinates.is_eem:
        return _plot_eem_sensitivity(spectrum, mean, agreement, label)
    figure = _plot_over_mean_curve(spectrum, mean, label, is_sparse=False)
    axes = figure.axes[0]
    x, lower = downsample_curve(spectrum.coordinates.x, lowest)
    _, upper = downsample_curve(spectrum.coordinates.x, highest)
    axes.fill_between(x, lower, upper, color=SKY_BLUE, alpha=0.35, linewidth=0)
    configure_axis(axes, "y", label, concatenate_finite(0, lower, upper))
    return figure


def _plot_eem_sensitivity(
    spectrum: MeanSpectrum, mean: FloatArray, agreement: FloatArray, label: str
) -> Figure:
    """Plot the `mean` sensitivity beside `agreement`, the fraction of folds with its sign."""
    figure, panels = create_panels(3.9, 1, 1, sharey=True)
    color_limit = np.abs(mean).max() or 1
    is_large = np.abs(mean) >= MIN_RELATIVE_SENSITIVITY * color_limit
    agreement_percent = np.where(is_large, 100 * agreement, np.nan)
    layers = (
        (mean, label, _DIVERGING_COLORMAP, Normalize(-color_limit, color_limit)),
        (
            agreement_percent,
            "Folds that agree on its sign (%)",
            _PERCENT_COLORMAP,
            Normalize(0, 100),
        ),
    )
    for axes, (values, title, colormap, norm) in zip(panels, layers, strict=True):
        _draw_mean_eem(axes, spectrum, filled=False)
        x, y, means = spectrum.coordinates.bin_values(values)
        mesh = axes.pcolormesh(x, y, means, cmap=colormap, norm=norm, rasterized=True, zorder=0)
        add_colorbar(axes, mesh, title, location="top", pad=0.03)
    panels[1].set_ylabel("")
    return figure


def _plot_over_mean_curve(
    spectrum: MeanSpectrum, values: FloatArray, label: str, is_sparse: bool, min_y_limit: float = 0
) -> Figure:
    """Plot `values` over a one-dimensional mean spectrum: as stems if `is_sparse`, else a line.

    The y axis includes zero and `min_y_limit`.
    """
    coordinates = spectrum.coordinates
    figure, (axes,) = create_panels(3.0, 1)
    background = axes.twinx()
    background.set_zorder(-1)
    x, mean = downsample_curve(coordinates.x, spectrum.values)
    background.fill_between(x, mean.min(), mean, color=LIGHT_GREY, alpha=0.5, linewidth=0)
    background.plot(x, mean, color=GREY, linewidth=0.6)
    set_plain_ticks(background.yaxis)
    background.set_ylabel("Mean spectrum (grey)")
    background.spines["right"].set_visible(True)

    axes.patch.set_visible(False)
    configure_axis(axes, "x", coordinates.x_label, x)
    configure_axis(axes, "y", label, concatenate_finite(0, min_y_limit, values))
    axes.axhline(0, color=TEXT_COLOR, linewidth=0.5)
    if is_sparse:
        is_selected = np.isfinite(values)
        x, y = coordinates.x[is_selected], values[is_selected]
        plot_segments(axes, x, 0, x, y, color=BLUE, linewidth=0.7)
        plot_points(axes, x, y, color=BLUE, markersize=2.5)
    else:
        x, y = downsample_curve(coordinates.x, np.nan_to_num(values))
        axes.plot(x, y, color=BLUE, linewidth=0.9)
    return figure


def _create_eem_figure(spectrum: MeanSpectrum, filled: bool) -> tuple[Figure, Axes]:
    figure, (axes,) = create_panels(3.7, 1)
    _draw_mean_eem(axes, spectrum, filled)
    return figure, axes


def _draw_mean_eem(axes: Axes, spectrum: MeanSpectrum, filled: bool) -> None:
    """Draw the mean EEM as grey contours, and set the limits and labels of both axes."""
    x, y, means = spectrum.coordinates.bin_values(spectrum.values)
    finite_means = concatenate_finite(means)
    # Scatter is far brighter than fluorescence, and would otherwise take every level.
    first_decile, last_decile = np.quantile(finite_means, [0.1, 0.9])
    scale = (last_decile - first_decile) or np.ptp(finite_means) or abs(first_decile) or 1
    levels = first_decile + scale * _CONTOUR_LEVELS
    contours = axes.contour(x, y, means, levels, colors=GREY, linewidths=0.35, zorder=0.5)
    if filled:
        axes.contourf(x, y, means, levels, cmap=_BACKGROUND_COLORMAP, extend="max", zorder=0)
    vertex_count = sum(len(np.asarray(path.vertices)) for path in contours.get_paths())
    if vertex_count > MAX_VECTOR_VERTICES:
        axes.set_rasterization_zorder(0.6)
    axes.set(xlim=_compute_axis_limits(x), xlabel=spectrum.coordinates.x_label)
    axes.set(ylim=_compute_axis_limits(y), ylabel="Excitation (nm)")


def _compute_axis_limits(sorted_wavelengths: FloatArray) -> tuple[float, float]:
    margin = 0.02 * np.ptp(sorted_wavelengths)
    return sorted_wavelengths[0] - margin, sorted_wavelengths[-1] + margin


def _draw_bubbles(
    axes: Axes, coordinates: SpectrumCoordinates, values: FloatArray, mappable: ScalarMappable
) -> None:
    """Draw a circle for each finite value, sized by its magnitude, with the largest on top."""
    assert coordinates.y is not None
    indices = np.flatnonzero(np.isfinite(values + coordinates.y))
    indices = indices[np.argsort(np.abs(values[indices]), kind="stable")]
    is_rasterized = len(indices) > MAX_VECTOR_BUBBLES
    axes.scatter(
        coordinates.x[indices],
        coordinates.y[indices],
        s=7 + 38 * np.abs(values[indices]) / np.asarray(mappable.norm.vmax),
        c=mappable.to_rgba(values[indices]),
        edgecolors=TEXT_COLOR,
        linewidths=0 if is_rasterized else 0.3,
        clip_on=False,
        rasterized=is_rasterized,
    )

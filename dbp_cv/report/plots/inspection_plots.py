"""Figures of the raw spectra and their principal component scores."""

import math

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from dbp_cv.report.inspection_data import InspectionData
from dbp_cv.report.plots.plotting import (
    BLUE,
    GREY,
    HIGHLIGHT_STYLE,
    LIGHT_GREY,
    SAMPLE_STYLE,
    VERMILION,
    NamedFigures,
    add_colorbar,
    add_legend,
    annotate_extreme_rows,
    concatenate_finite,
    configure_axis,
    create_panels,
    plot_points,
    plot_segments,
)
from dbp_cv.report.plots.spectrum_coordinates import POSITION_LABEL
from dbp_cv.spectra.eem import compute_fluorescence_mask
from dbp_cv.spectra.grid import Grid
from dbp_cv.utils.arrays import BoolArray, FloatArray, IntArray

# The number of labelled points is the number of highlighted samples, clipped to this range.
MIN_LABEL_COUNT = 3
MAX_LABEL_COUNT = 8

_SCORE_COLUMNS = ("pc1", "pc2", "pc3")
# Exceeds any standardized distance, so that highlighted samples are labelled first.
_HIGHLIGHT_PRIORITY = 1e3


def iter_inspection_figures(inspection: InspectionData) -> NamedFigures:
    """Yield the figures of the report's section on spectra."""
    plot_spectra = _plot_eem_mosaic if inspection.coordinates.is_eem else _plot_spectral_curves
    yield "spectra", plot_spectra(inspection)
    yield "principal-components", _plot_pca_scores(inspection)


def _plot_spectral_curves(inspection: InspectionData) -> Figure:
    coordinates = inspection.coordinates
    spectra = inspection.spectra
    is_highlighted = np.isin(inspection.row_numbers, inspection.highlighted_rows)
    # The columns are a subsample, so their positions are not consecutive.
    x = inspection.column_numbers if coordinates.x_label == POSITION_LABEL else coordinates.x
    typical_magnitude = np.abs(concatenate_finite(0, spectra[~is_highlighted])).max()

    figure, (axes,) = create_panels(3.2, 1)
    configure_axis(axes, "x", coordinates.x_label, x)
    configure_axis(axes, "y", "Signal", concatenate_finite(spectra), typical_magnitude)
    layers = ((~is_highlighted, BLUE, 0.35, "Sample"), (is_highlighted, VERMILION, 1, "Odd sample"))
    for mask, color, alpha, label in layers:
        if mask.any():
            y = np.column_stack([spectra[mask], np.full(mask.sum(), np.nan)])
            lines = axes.plot(
                np.append(x, np.nan), y.T, color=color, alpha=alpha, linewidth=0.5, rasterized=True
            )
            lines[0].set_label(label)
    add_legend(axes)
    return figure


def _plot_eem_mosaic(inspection: InspectionData) -> Figure:
    """Plot the EEMs as tiles of one image, since separate axes would be slow to draw."""
    coordinates = inspection.coordinates
    assert coordinates.y is not None
    grid = Grid(("",) * len(coordinates.x), coordinates.y, coordinates.x).eem_grid
    assert grid
    eems = grid.to_matrices(inspection.spectra)
    eem_count, tile_height, tile_width = eems.shape
    mappable = _create_intensity_scale(eems, compute_fluorescence_mask(grid))

    column_count = min(eem_count, max(4, math.ceil(math.sqrt(1.3 * eem_count))))
    row_count = math.ceil(eem_count / column_count)
    # The distances between tiles, in pixels. They include the row label and a gutter.
    y_stride = round(1.25 * tile_height) + 1
    x_stride = round(1.08 * tile_width)
    rgba_image = np.full((y_stride * row_count, x_stride * column_count, 4), 255, np.uint8)

    figure, (axes,) = create_panels(0.7 + 6 * row_count / max(column_count, 3), 1)
    for index, (row_number, eem) in enumerate(zip(inspection.row_numbers, eems, strict=True)):
        tile_row, tile_column = divmod(index, column_count)
        y = y_stride * (row_count - 1 - tile_row)
        x = x_stride * tile_column
        tile = mappable.to_rgba(np.ma.masked_invalid(eem.clip(0)), bytes=True)
        rgba_image[y : y + tile_height, x : x + tile_width] = tile
        is_highlighted = row_number in inspection.highlighted_rows
        font = {"color": VERMILION, "weight": "bold"} if is_highlighted else {}
        label = f"row {row_number}"
        axes.text(x - 0.5, y + tile_height - 0.5, label, font, fontsize=6.5, va="bottom")
    axes.imshow(rgba_image, origin="lower", aspect="auto", interpolation="none")
    # Only the lower left tile has ticks.
    axes.set_xticks([0, tile_width - 1], _format_endpoints(grid.emission))
    axes.set_yticks([0, tile_height - 1], _format_endpoints(grid.excitation))
    axes.set_xlabel("Emission (nm)", loc="left")
    axes.set_ylabel("Excitation (nm)", loc="bottom")
    axes.spines[:].set_visible(False)
    add_colorbar(axes, mappable, "Signal", extend="max", aspect=35, fraction=0.04)
    return figure


def _create_intensity_scale(eems: FloatArray, fluorescence_mask: BoolArray) -> ScalarMappable:
    """Return a square-root colour scale whose maximum ignores scatter and the brightest EEMs."""
    intensities = eems[:, fluorescence_mask] if fluorescence_mask.any() else eems
    magnitudes = np.abs(np.nan_to_num(intensities)).reshape(len(eems), -1)
    peak_magnitudes = np.quantile(magnitudes, 0.995, axis=1)
    norm = PowerNorm(0.5, vmin=0, vmax=np.quantile(peak_magnitudes, 0.9) or 1, clip=False)
    return ScalarMappable(norm, colormaps["viridis"].with_extremes(bad=LIGHT_GREY))


def _format_endpoints(wavelengths: FloatArray) -> list[str]:
    return [f"{wavelengths[0]:.0f}", f"{wavelengths[-1]:.0f}"]


def _plot_pca_scores(inspection: InspectionData) -> Figure:
    """Plot the scores of components 2 and 3 against those of component 1."""
    samples = inspection.samples
    scores = samples[_SCORE_COLUMNS].to_numpy()
    row_numbers = samples["row"].to_numpy()
    is_highlighted = np.isin(row_numbers, inspection.highlighted_rows)
    label_count = int(np.clip(is_highlighted.sum(), MIN_LABEL_COUNT, MAX_LABEL_COUNT))
    sums_of_squares = (scores**2).sum(axis=0)
    total_sum_of_squares = sums_of_squares.sum() + (samples["remainder"] ** 2).sum()
    axis_labels = [
        f"Component {number} ({fraction:.1%} of the variance)"
        for number, fraction in enumerate(sums_of_squares / (total_sum_of_squares or 1), start=1)
    ]

    figure, panels = create_panels(3.1, 1, 1)
    for y_component, axes in enumerate(panels, start=1):
        x, y = scores[:, 0], scores[:, y_component]
        configure_axis(axes, "x", axis_labels[0], x)
        configure_axis(axes, "y", axis_labels[y_component], y)
        _draw_group_links(axes, x, y, samples["unit"].to_numpy())
        plot_points(axes, x, y, **SAMPLE_STYLE, label="Sample")
        if is_highlighted.any():
            plot_points(
                axes, x[is_highlighted], y[is_highlighted], **HIGHLIGHT_STYLE, label="Odd sample"
            )
        distances = np.hypot(x / (x.std() or 1), y / (y.std() or 1))
        priorities = distances + _HIGHLIGHT_PRIORITY * is_highlighted
        annotate_extreme_rows(axes, x, y, row_numbers, priorities, label_count)
    add_legend(panels[0])
    return figure


def _draw_group_links(axes: Axes, x: FloatArray, y: FloatArray, group_ids: IntArray) -> None:
    """Connect each point in a group of several to the group's centroid."""
    group_sizes = np.bincount(group_ids)[group_ids]
    is_grouped = group_sizes > 1
    if not is_grouped.any():
        return
    centroid_x = np.bincount(group_ids, x)[group_ids] / group_sizes
    centroid_y = np.bincount(group_ids, y)[group_ids] / group_sizes
    endpoints = [values[is_grouped] for values in (x, y, centroid_x, centroid_y)]
    plot_segments(axes, *endpoints, color=GREY, linewidth=0.4, label="Group or replicates")

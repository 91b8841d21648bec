"""The shared figure style, drawing primitives, and export to SVG, PDF and PNG."""

import io
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, MaxNLocator, NullLocator

from dbp_cv.utils.arrays import FloatArray, IntArray

type NamedFigures = Iterator[tuple[str, Figure]]  # Each name is the stem of the figure's files.
type AxisName = Literal["x", "y"]
type PlotStyle = dict[str, Any]  # Keyword arguments for a Matplotlib artist.

# From the Okabe-Ito palette, which stays distinct under the common kinds of colour blindness.
BLUE = "#0072b2"
SKY_BLUE = "#56b4e9"
VERMILION = "#d55e00"
ORANGE = "#e69f00"
# Neutral colours. All but GREY are also in templates/report.css.
TEXT_COLOR = "#1d2733"
GREY = "#6b7480"
LIGHT_GREY = "#dde1e6"
LOG_REGION_COLOR = "#f5f7f9"

GUIDE_LINE_STYLE: PlotStyle = {"color": GREY, "linewidth": 0.8, "linestyle": "--", "zorder": 1}
# A ring around a point that is already drawn.
HIGHLIGHT_STYLE: PlotStyle = {"color": VERMILION, "markerfacecolor": "none", "markersize": 9}
SAMPLE_STYLE: PlotStyle = {
    "color": BLUE,
    "markeredgecolor": "w",
    "markeredgewidth": 0.4,
    "markersize": 5,
}
PREDICTOR_STYLES: list[PlotStyle] = [
    {"color": BLUE, "marker": "o"},  # The model.
    {"color": GREY, "marker": "s"},  # The non-spectral baseline.
    {"color": ORANGE, "marker": "^"},  # The univariate baseline.
    {"color": TEXT_COLOR, "marker": "D"},  # PLS.
]

FIGURE_WIDTH = 7.2  # In inches: two columns of a journal.
DPI = 300  # Of PNG files and rasterized layers.
MAX_VECTOR_MARKS = 1500  # A layer with more marks is rasterized within the SVG and PDF.
MAX_LINEAR_AXIS_RATIO = 5  # Of the largest to the typical magnitude. See `configure_axis`.

_POINTS_PER_INCH = 72
_TICK_STEPS = (1, 2, 5, 10)
_AXIS_MARGIN_FRACTION = 0.05

# The geometry of a point's label, in typographic points.
_LABEL_TEXT_OFFSET = 8  # From the point to the near edge of the text.
_LABEL_CENTER_OFFSET = 21  # From the point to the centre of the text.
_LABEL_CLEARANCE = (17, 7.5)  # Horizontal and vertical, from the centre to any obstacle.
_LABEL_EDGE_CLEARANCE = 14  # From the centre to the edge of the axes.
_LABEL_END_OFFSETS = ((-12, 0), (12, 0))  # From the centre to the two obstacles that it adds.

_RC_PARAMS = {
    "font.size": 8.5,
    "font.sans-serif": ["DejaVu Sans", "Arial", "Helvetica", "Liberation Sans"],
    "text.parse_math": False,
    "text.color": TEXT_COLOR,
    "axes.labelcolor": TEXT_COLOR,
    "axes.edgecolor": GREY,
    "axes.linewidth": 0.7,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": TEXT_COLOR,
    "ytick.labelcolor": TEXT_COLOR,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "legend.handletextpad": 0.4,
    "legend.columnspacing": 0.4,
    "lines.markersize": 4.5,
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "dbp-cv",
}


@contextmanager
def use_plot_style() -> Iterator[None]:
    """Apply the report's style within the context, ignoring the user's matplotlibrc."""
    with mpl.rc_context(), warnings.catch_warnings(), np.errstate(all="ignore"):
        mpl.rcdefaults()
        mpl.rcParams.update(_RC_PARAMS)  # type: ignore[arg-type]
        # SVG text is stored as text, so the viewer's fonts supply glyphs that Matplotlib lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def create_panels(
    height: float, *width_ratios: float, sharey: bool = False
) -> tuple[Figure, list[Axes]]:
    """Return a figure that is `height` inches high, and its row of axes, one per width ratio."""
    figure = Figure((FIGURE_WIDTH, height))
    figure.subplots(1, len(width_ratios), width_ratios=width_ratios, sharey=sharey)
    for axes in figure.axes:
        set_plain_ticks(axes.xaxis)
        set_plain_ticks(axes.yaxis)
    return figure, figure.axes


def set_plain_ticks(axis: Axis) -> None:
    """Use round tick values, labelled without a shared offset or multiplier."""
    axis.set_major_locator(MaxNLocator(7, steps=_TICK_STEPS))
    axis.set_major_formatter("{x:zg}")


def add_legend(axes: Axes) -> None:
    """Add a legend in one row above `axes`."""
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=9, borderaxespad=0.7, borderpad=0)


def add_colorbar(
    axes: Axes, mappable: ScalarMappable, label: str, pad: float = 0.02, **style: Any
) -> None:
    """Add a colour bar for `mappable` beside `axes`, drawn as vectors."""
    colorbar = axes.figure.colorbar(mappable, ax=axes, label=label, pad=pad, **style)
    is_horizontal = colorbar.orientation == "horizontal"
    set_plain_ticks(colorbar.ax.xaxis if is_horizontal else colorbar.ax.yaxis)
    if colorbar.solids is not None:
        colorbar.solids.set(rasterized=False, edgecolor="face")


def plot_points(axes: Axes, x: Any, y: Any, marker: str = "o", **style: Any) -> None:
    """Draw a marker at each (x, y)."""
    axes.plot(x, y, linestyle="", marker=marker, rasterized=len(x) > MAX_VECTOR_MARKS, **style)


def plot_segments(axes: Axes, x: Any, y: Any, x_end: Any, y_end: Any, **style: Any) -> None:
    """Draw a segment from each (x, y) to (x_end, y_end), as one path. Coordinates broadcast."""
    x, y, x_end, y_end = np.broadcast_arrays(x, y, x_end, y_end)
    separators = np.full(len(x), np.nan)
    path_x = np.column_stack([x, x_end, separators]).ravel()
    path_y = np.column_stack([y, y_end, separators]).ravel()
    axes.plot(path_x, path_y, solid_capstyle="butt", rasterized=len(x) > MAX_VECTOR_MARKS, **style)


def concatenate_finite(*arrays: Any) -> FloatArray:
    """Return the finite values of all `arrays`, which may be scalars, as one vector."""
    values = np.concatenate([np.asarray(array, dtype=float).ravel() for array in arrays])
    return values[np.isfinite(values)]


def configure_axis(
    axes: Axes,
    axis_name: AxisName,
    label: str,
    values: FloatArray,
    typical_magnitude: float = np.inf,
) -> None:
    """Label an axis, and set its limits to include all `values`.

    If extreme values would compress the others, the scale is linear up to about
    `typical_magnitude` and logarithmic beyond it.
    """
    value_range = np.array([values.min(), values.max()])
    max_magnitude = np.abs(value_range).max()
    if 0 < MAX_LINEAR_AXIS_RATIO * typical_magnitude < max_magnitude:
        threshold = _set_symlog_scale(axes, axis_name, typical_magnitude, max_magnitude)
        label += f"; log beyond {threshold:g}"
    transform = _get_axis(axes, axis_name).get_transform()
    lower, upper = transform.transform(value_range)
    margin = _AXIS_MARGIN_FRACTION * ((upper - lower) or abs(upper) or 1)
    limits = transform.inverted().transform(np.array([lower - margin, upper + margin]))
    axes.set(**{f"{axis_name}lim": limits, f"{axis_name}label": label})


def annotate_extreme_rows(
    axes: Axes,
    x: FloatArray,
    y: FloatArray,
    row_numbers: IntArray,
    priorities: FloatArray,
    label_count: int,
) -> None:
    """Label the `label_count` points of highest priority with their row numbers."""
    indices: Iterable[int] = np.argsort(-priorities, kind="stable")[:label_count]
    labels = {index: f"row {row_numbers[index]}" for index in indices}
    _annotate_points(axes, np.column_stack([x, y]), labels)


def save_figure(figure: Figure, stem: Path) -> bytes:
    """Write `figure` to `stem` plus .svg, .pdf and .png, and return the SVG.

    The files contain no timestamp, so they are reproducible.
    """
    figure.tight_layout(pad=0.8, w_pad=2)
    figure.set_layout_engine(None)  # With a layout engine, each save would draw the figure twice.
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", dpi=DPI, metadata={"Date": None})
    # Text is measured in the font that Matplotlib ships, and displayed in one that journals accept.
    svg = buffer.getvalue().replace(b"'DejaVu Sans', 'Arial'", b"'Arial'")
    stem.with_suffix(".svg").write_bytes(svg)
    figure.savefig(stem.with_suffix(".pdf"), dpi=DPI, metadata={"CreationDate": None})
    figure.savefig(stem.with_suffix(".png"), dpi=DPI, pil_kwargs={"compress_level": 1})
    return svg


def _get_axis(axes: Axes, axis_name: AxisName) -> Axis:
    return axes.xaxis if axis_name == "x" else axes.yaxis


def _set_symlog_scale(
    axes: Axes, axis_name: AxisName, typical_magnitude: float, max_magnitude: float
) -> float:
    """Set a symmetric log scale with shaded log regions, and return its linear threshold."""
    linear_ticks = np.asarray(MaxNLocator(2, steps=_TICK_STEPS).tick_values(0, typical_magnitude))
    threshold = linear_ticks[-1]
    decade_count = np.log10(max_magnitude / threshold)
    set_scale = axes.set_xscale if axis_name == "x" else axes.set_yscale
    set_scale("symlog", linthresh=threshold, linscale=max(decade_count, 0.7))

    if decade_count < 1:
        log_tick_factors = np.array([2.5, 5, 10])
    else:
        decades_per_tick = decade_count // 3 + 1
        log_tick_factors = 10 ** (decades_per_tick * np.arange(1, 4))
    positive_ticks = np.append(linear_ticks[linear_ticks > 0], threshold * log_tick_factors)
    axis = _get_axis(axes, axis_name)
    set_plain_ticks(axis)
    axis.set_major_locator(FixedLocator([*-positive_ticks[::-1], 0, *positive_ticks]))
    axis.set_minor_locator(NullLocator())

    shade_span = axes.axvspan if axis_name == "x" else axes.axhspan
    for start in (-threshold, threshold):
        end = start * 10 ** (2 * decade_count)  # Beyond the axis limit.
        shade_span(start, end, color=LOG_REGION_COLOR, zorder=0)
    return threshold


def _annotate_points(axes: Axes, points: FloatArray, labels: Mapping[int, str]) -> None:
    """Add `labels`, keyed by index into `points`, which has shape (point_count, 2).

    A label goes to the right of its point, or else to the left. It is omitted if on both sides
    it would cover a point or another label, or leave the axes.
    """
    positions = axes.transData.transform(points) * _POINTS_PER_INCH / axes.figure.dpi
    left, right = axes.bbox.intervalx * _POINTS_PER_INCH / axes.figure.dpi
    obstacles = positions
    for index, text in labels.items():
        for direction, alignment in ((1, "left"), (-1, "right")):
            center = np.add(positions[index], (direction * _LABEL_CENTER_OFFSET, 0))
            overlaps = (np.abs(obstacles - center) < _LABEL_CLEARANCE).all(axis=1).any()
            is_inside = left + _LABEL_EDGE_CLEARANCE < center[0] < right - _LABEL_EDGE_CLEARANCE
            if is_inside and not overlaps:
                obstacles = np.vstack([obstacles, np.add(center, _LABEL_END_OFFSETS)])
                axes.annotate(
                    text,
                    points[index],
                    (direction * _LABEL_TEXT_OFFSET, 0),
                    textcoords="offset points",
                    ha=alignment,
                    va="center",
                    fontsize=7.5,
                )
                break

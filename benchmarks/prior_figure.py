"""Draw docs/images/priors.png: one coefficient's marginal prior density under each prior.

Each prior is a scale mixture of normals, here with tau = 1. The mixtures are integrated on a grid,
since Monte Carlo estimates of the tails would be noisy.
"""

import io
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image
from scipy import stats

from dbp_cv.report.plots import plotting
from dbp_cv.utils.arrays import FloatArray

OUTPUT_PATH = Path(__file__).resolve().parents[1] / "docs" / "images" / "priors.png"
# The geometric grids on which the mixtures are integrated.
LOCAL_SCALES = np.geomspace(1e-6, 1e6, 300)
SLAB_VARIANCES = np.geomspace(0.1, 1e7, 80)


def discretize_density(grid: FloatArray, density: FloatArray) -> FloatArray:
    """Return the probability of each point of the geometric `grid`."""
    return grid * density / (grid * density).sum()


def build_scale_mixtures() -> dict[str, tuple[FloatArray, FloatArray]]:
    """Return the SDs of each prior's normal components, and their probabilities."""
    regularized_scales = (LOCAL_SCALES[:, None] ** -2 + 1 / SLAB_VARIANCES) ** -0.5
    joint_probabilities = np.outer(
        discretize_density(LOCAL_SCALES, stats.t.pdf(LOCAL_SCALES, df=3)),
        discretize_density(SLAB_VARIANCES, stats.invgamma.pdf(SLAB_VARIANCES, 2, scale=8)),
    )
    half_cauchy_probabilities = discretize_density(LOCAL_SCALES, stats.halfcauchy.pdf(LOCAL_SCALES))
    exponential_probabilities = discretize_density(LOCAL_SCALES, stats.expon.pdf(LOCAL_SCALES))
    return {
        "regularized-horseshoe": (regularized_scales.ravel(), joint_probabilities.ravel()),
        "horseshoe": (LOCAL_SCALES, half_cauchy_probabilities),
        "exponential": (LOCAL_SCALES, exponential_probabilities),
        "normal": (np.ones(1), np.ones(1)),
    }


def plot_priors() -> Figure:
    """Return a figure with a column for each prior, showing its peak above its tail."""
    mixtures = build_scale_mixtures()
    figure = Figure((8, 4.2), layout="constrained")
    peak_row, tail_row = figure.subplots(2, 4, sharex="row", sharey="row")
    for row, beta in ((peak_row, np.linspace(-3, 3, 400)), (tail_row, np.geomspace(1, 50, 100))):
        densities = [
            stats.norm.pdf(beta[:, None], scale=scales) @ probabilities
            for scales, probabilities in mixtures.values()
        ]
        for axes, density in zip(row, densities, strict=True):
            axes.plot(beta, np.transpose(densities), color=plotting.LIGHT_GREY, linewidth=1)
            axes.plot(beta, density, color=plotting.BLUE, linewidth=1.8)
            axes.set_xlabel("Coefficient")
    for axes, name in zip(peak_row, mixtures, strict=True):
        axes.set_title(name)
    peak_row[0].set(ylim=(0, 1.2), ylabel="Density: the peak")
    tail_row[0].set(xscale="log", yscale="log", ylim=(1e-8, 1), ylabel="Density: the tail (log)")
    tail_row[0].set_xticks([1, 3, 10, 30], ["1", "3", "10", "30"])
    tail_row[0].set_yticks(10.0 ** np.arange(0, -9, -2), ["1", "10⁻²", "10⁻⁴", "10⁻⁶", "10⁻⁸"])
    tail_row[0].minorticks_off()
    return figure


def main() -> None:
    buffer = io.BytesIO()
    with plotting.use_plot_style():
        plot_priors().savefig(buffer, format="png", dpi=130)
    Image.open(buffer).convert("RGB").quantize(64).save(OUTPUT_PATH, optimize=True)


if __name__ == "__main__":
    main()

"""The figure of MCMC convergence diagnostics."""

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from dbp_cv.config.inference_options import ConvergenceCriteria
from dbp_cv.report.plots.plotting import (
    BLUE,
    GUIDE_LINE_STYLE,
    VERMILION,
    add_legend,
    concatenate_finite,
    configure_axis,
    create_panels,
    plot_points,
)

_FIGURE_HEIGHT_INCHES = 2.5


def plot_convergence(diagnostics: pl.DataFrame, criteria: ConvergenceCriteria) -> Figure:
    """Plot the R-hat and effective sample size of each row of `diagnostics` against `criteria`."""
    converged = diagnostics["converged"].to_numpy()
    fit_numbers = np.arange(1, len(diagnostics) + 1)
    min_ess = np.minimum(
        diagnostics["min_ess_bulk"].to_numpy(), diagnostics["min_ess_tail"].to_numpy()
    )
    statistics = (
        ("Highest R-hat", diagnostics["max_rhat"].to_numpy(), criteria.max_rhat),
        ("Lowest ESS, bulk or tail", min_ess, criteria.min_ess),
    )
    figure, panels = create_panels(_FIGURE_HEIGHT_INCHES, 1, 1)  # Two panels of equal width.
    for axes, (label, values, threshold) in zip(panels, statistics, strict=True):
        configure_axis(
            axes, "x", "Fit, in order of repeat and fold", concatenate_finite(fit_numbers)
        )
        configure_axis(axes, "y", label, concatenate_finite(threshold, values))
        axes.axhline(threshold, **GUIDE_LINE_STYLE, label="Gate")
        plot_points(
            axes,
            fit_numbers[converged],
            values[converged],
            color=BLUE,
            markersize=2.5,
            label="Passed",
        )
        if not converged.all():
            plot_points(
                axes,
                fit_numbers[~converged],
                values[~converged],
                "x",
                color=VERMILION,
                label="Failed",
            )
    add_legend(panels[0])
    return figure

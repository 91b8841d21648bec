"""Plot coordinates of spectral columns, and downsampling of values for display."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from dbp_cv.spectra.grid import Grid
from dbp_cv.utils.arrays import FloatArray, IntArray

# The x label of columns whose names give no usable wavelengths.
POSITION_LABEL = "Position among the spectral columns"

# Display resolutions, which bound drawing time and file size.
MAX_EEM_BINS = 160  # Along each axis.
MAX_CURVE_POINTS = 2000


@dataclass(frozen=True)
class SpectrumCoordinates:
    """The position of each spectral column in a plot.

    An excitation-emission matrix (EEM) has emission in `x` and excitation in `y`. For any other
    spectrum, `y` is None.
    """

    x: FloatArray
    y: FloatArray | None
    x_label: str

    @classmethod
    def from_table(cls, columns: pl.DataFrame) -> Self:
        """Build from a table with a row per spectral column: `name`, `excitation`, `emission`."""
        excitation = columns["excitation"].to_numpy()
        emission = columns["emission"].to_numpy()
        return cls.from_grid(Grid(tuple(columns["name"]), excitation, emission))

    @classmethod
    def from_grid(cls, grid: Grid) -> Self:
        """Use wavelengths if they identify the columns, and otherwise 1-based positions."""
        if grid.eem_grid:
            return cls(grid.emission, grid.excitation, "Emission (nm)")
        for wavelengths in (grid.emission, grid.excitation):
            if np.isfinite(wavelengths).all() and len(np.unique(wavelengths)) == len(wavelengths):
                # A number in a column name may be in nanometres, a wavenumber or a Raman shift.
                return cls(wavelengths, None, "Wavelength, in the unit of the column names")
        return cls(np.arange(1.0, len(grid.names) + 1), None, POSITION_LABEL)

    @property
    def is_eem(self) -> bool:
        return self.y is not None

    def align_values(self, predictors: pl.DataFrame, value_column: str) -> FloatArray:
        """Return `value_column` indexed by `column_index`, with NaN for absent spectral columns."""
        spectral_predictors = predictors.drop_nulls("column_index")
        column_indices = spectral_predictors["column_index"].to_numpy()
        values = np.full(len(self.x), np.nan)
        values[column_indices] = spectral_predictors[value_column].to_numpy()
        return values

    def bin_values(self, values: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Average `values`, one per column of an EEM, on a grid of at most MAX_EEM_BINS a side.

        Return the emission bin centres, the excitation bin centres, and the means, of shape
        (excitation_count, emission_count). An empty bin has NaN.
        """
        assert self.y is not None
        has_excitation = np.isfinite(self.y)
        x_centers, x_bins = _bin_wavelengths(self.x[has_excitation])
        y_centers, y_bins = _bin_wavelengths(self.y[has_excitation])
        eem_values = values[has_excitation]
        is_finite = np.isfinite(eem_values)
        flat_bins = (y_bins * len(x_centers) + x_bins)[is_finite]
        bin_count = len(x_centers) * len(y_centers)
        sums = np.bincount(flat_bins, eem_values[is_finite], minlength=bin_count)
        with np.errstate(invalid="ignore"):
            means = sums / np.bincount(flat_bins, minlength=bin_count)
        return x_centers, y_centers, means.reshape(len(y_centers), len(x_centers))


def downsample_curve(x: FloatArray, y: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return at most MAX_CURVE_POINTS points of a curve, sorted by `x`.

    A longer curve is reduced to the minimum and maximum of each interval, which keeps every peak.
    """
    order = np.argsort(x)
    x, y = x[order], y[order]
    if len(x) <= MAX_CURVE_POINTS:
        return x, y
    starts = np.linspace(0, len(x) - 1, MAX_CURVE_POINTS // 2).astype(int)
    extremes = np.column_stack([np.minimum.reduceat(y, starts), np.maximum.reduceat(y, starts)])
    return np.repeat(x[starts], 2), extremes.ravel()


def _bin_wavelengths(wavelengths: FloatArray) -> tuple[FloatArray, IntArray]:
    """Return the bin centres, and the bin index of each wavelength."""
    unique_wavelengths, ranks = np.unique(wavelengths, return_inverse=True)
    bin_indices = ranks // math.ceil(len(unique_wavelengths) / MAX_EEM_BINS)
    return np.bincount(bin_indices, wavelengths) / np.bincount(bin_indices), bin_indices

"""Feature weights: the multiplier of each centered wavelength before a kernel is computed."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from dbp_cv.spectra.grid import Grid
from dbp_cv.utils.arrays import FloatArray, IntArray

# The power of its SD by which a column is divided. The keys are `basis` values in output files.
SCALING_POWERS = {"centred": 0, "pareto": 0.5, "autoscaled": 1}
_MIN_INTERVAL_COLUMN_COUNT = 4  # Narrower spectral intervals are not tried.
# A column whose range is below this fraction of the largest is constant. The derivative of a
# constant is rounding error, which scaling would amplify.
_CONSTANT_COLUMN_TOLERANCE = 1e-12


@dataclass(frozen=True)
class NonConstantColumns:
    """The non-constant columns of preprocessed training spectra, ordered by emission scan."""

    columns: IntArray
    center: FloatArray
    centered_spectra: FloatArray
    sd: FloatArray

    @classmethod
    def from_spectra(cls, spectra: FloatArray, grid: Grid) -> Self:
        """Select and center the non-constant columns of `spectra`."""
        scan_order = np.concatenate(grid.emission_scans)
        ranges = np.ptp(spectra, axis=0)
        columns = scan_order[ranges[scan_order] > _CONSTANT_COLUMN_TOLERANCE * ranges.max()]
        centered = np.ascontiguousarray(spectra.take(columns, axis=1))
        center = centered.mean(axis=0)
        centered -= center
        variance = np.einsum("ij,ij->j", centered, centered) / (len(centered) - 1)
        return cls(columns, center, centered, np.sqrt(variance))

    def iter_scaling_weights(self) -> Iterator[tuple[str, FloatArray]]:
        """Yield the name and the feature weights of each scaling of the whole spectrum."""
        for name, power in SCALING_POWERS.items():
            yield name, self.sd**-power

    def iter_interval_weights(
        self, grid: Grid, division_count: int
    ) -> Iterator[tuple[str, FloatArray]]:
        """Yield the name and the feature weights of each Pareto-scaled spectral interval.

        Each interval holds 1 / `division_count` of the columns, and overlaps half of the next. In
        an EEM, an interval is a run of emission scans.
        """
        column_count = len(self.columns)
        if column_count < _MIN_INTERVAL_COLUMN_COUNT * division_count:
            return
        positions = np.arange(column_count)
        for index in range(2 * division_count - 1):
            start = index * column_count // (2 * division_count)
            stop = (index + 2) * column_count // (2 * division_count)
            first_name = grid.names[self.columns[start]]
            last_name = grid.names[self.columns[stop - 1]]
            interval_mask = (start <= positions) & (positions < stop)
            yield f"band {first_name} to {last_name}", interval_mask / np.sqrt(self.sd)


def compute_coefficient_weights(coefficients: FloatArray, power: float) -> FloatArray:
    """Return feature weights: the relative magnitudes of a ridge's `coefficients`, to `power`.

    Each reweighting moves the ridge towards the lasso, and so is a soft, multivariate selection of
    wavelengths.
    """
    magnitudes = np.abs(coefficients)
    return (magnitudes / (magnitudes.max() or 1) + 1e-12) ** power

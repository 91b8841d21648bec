"""Excitation-emission matrices (EEMs) as one array, with scatter and unmeasured cells masked."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dbp_cv.config.optics_options import DEFAULT_SCATTER_WIDTH_NM
from dbp_cv.errors import InputError
from dbp_cv.spectra.grid import EemGrid, Grid, compute_scatter_lines
from dbp_cv.utils.arrays import BoolArray, FloatArray

# The width of the Raman mask, as a fraction of the Rayleigh mask's. The Raman line is faint, and
# crosses the protein-like peaks.
RAMAN_WIDTH_FRACTION = 2 / 3
_MIN_CELLS_PER_WAVELENGTH = 3  # A wavelength with fewer unmasked cells gets no loading.
_MIN_WAVELENGTH_COUNT = 3  # PARAFAC needs this many on each axis.
EEM_FORMAT_DESCRIPTION = (
    "columns named like 240_413.5, for several excitations that share their emissions. A single or "
    "a synchronous scan is none, and scans whose emissions differ must first be put on one grid"
)


def find_measured_columns(spectra: FloatArray) -> BoolArray:
    """Return a mask of the columns that are neither zero nor missing in every row.

    Instrument software writes zeros where it removes scatter.
    """
    return (np.nan_to_num(spectra) != 0).any(axis=0)


def compute_fluorescence_mask(
    eem_grid: EemGrid, scatter_width: float = DEFAULT_SCATTER_WIDTH_NM
) -> BoolArray:
    """Return a mask of the cells that are clear of scatter, and emit above their excitation.

    `scatter_width` is the distance in nm that is excluded on each side of a Rayleigh line.
    """
    first_order_offsets, second_order_offsets, *raman_offsets = (
        eem_grid.emission - line for line in compute_scatter_lines(eem_grid.excitation[:, None])
    )
    return (
        (first_order_offsets > scatter_width)
        & (np.abs(second_order_offsets) >= scatter_width)
        & (np.abs(raman_offsets) >= RAMAN_WIDTH_FRACTION * scatter_width).all(axis=0)
        & (eem_grid.column_indices >= 0)
    )


@dataclass(frozen=True)
class MaskedEems:
    """The EEMs of several samples, which share one mask."""

    eem_grid: EemGrid  # A masked cell has a column index of -1.
    # (sample_count, excitation_count, emission_count). Zero where masked, and NaN where missing.
    values: FloatArray

    @property
    def mask(self) -> BoolArray:
        """True for the cells that are used, of shape (excitation_count, emission_count)."""
        return self.eem_grid.column_indices >= 0

    @classmethod
    def from_spectra(
        cls, spectra: FloatArray, grid: Grid, scatter_width: float = DEFAULT_SCATTER_WIDTH_NM
    ) -> Self:
        """Return `spectra` as EEMs, without the wavelengths that have too few usable cells.

        A cell is masked if it is near scatter, unmeasured, or missing in half of the samples.
        """
        if (full_grid := grid.eem_grid) is None:
            raise InputError(f"PARAFAC needs EEMs: {EEM_FORMAT_DESCRIPTION}")
        usable_columns = find_measured_columns(spectra) & (np.isnan(spectra).mean(axis=0) < 0.5)
        mask = _mask_sparse_wavelengths(
            compute_fluorescence_mask(full_grid, scatter_width)
            & usable_columns[full_grid.column_indices]
        )
        excitation_mask = mask.any(axis=1)
        emission_mask = mask.any(axis=0)
        if min(excitation_mask.sum(), emission_mask.sum()) < _MIN_WAVELENGTH_COUNT:
            raise InputError(
                f"PARAFAC needs {_MIN_WAVELENGTH_COUNT} excitations and as many emissions that are "
                f"measured and over {scatter_width:g} nm from scatter, and these EEMs have fewer"
            )
        column_indices = np.where(mask, full_grid.column_indices, -1)
        column_indices = column_indices[np.ix_(excitation_mask, emission_mask)]
        eem_grid = EemGrid(
            full_grid.excitation[excitation_mask], full_grid.emission[emission_mask], column_indices
        )
        return cls(eem_grid, np.where(column_indices >= 0, spectra[:, column_indices], 0))


def _mask_sparse_wavelengths(mask: BoolArray) -> BoolArray:
    """Clear each row and column of `mask` that has too few cells, until no more change."""
    while True:
        has_enough_emissions = mask.sum(axis=1, keepdims=True) >= _MIN_CELLS_PER_WAVELENGTH
        has_enough_excitations = mask.sum(axis=0) >= _MIN_CELLS_PER_WAVELENGTH
        reduced_mask = mask & has_enough_emissions & has_enough_excitations
        if np.array_equal(reduced_mask, mask):
            return mask
        mask = reduced_mask

"""Features that replace the spectrum: its optical indices, or its PARAFAC scores."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dbp_cv.spectra.eem import find_measured_columns
from dbp_cv.spectra.grid import Grid
from dbp_cv.spectra.optical_indices import compute_optical_indices
from dbp_cv.spectra.parafac_model import ParafacModel
from dbp_cv.utils.arrays import BoolArray, FloatArray

_MIN_DEFINED_FRACTION = 0.9  # An index is used only if this fraction of training rows has it.
_MIN_RELATIVE_SD = 1e-9  # An index whose SD is below this fraction of its magnitude is constant.


@dataclass(frozen=True)
class IndexFeatures:
    """The optical indices that vary, and are defined for nearly all training rows."""

    names: tuple[str, ...]
    measured_columns: BoolArray  # The spectral columns that are nonzero in some training row.
    medians: FloatArray  # They replace a ratio or slope that a complete spectrum leaves undefined.

    @classmethod
    def fit_transform(cls, spectra: FloatArray, grid: Grid) -> tuple[Self, FloatArray]:
        """Return the transformer, and the features of the training `spectra`."""
        measured_columns = find_measured_columns(spectra)
        usable_indices = {
            name: values
            for name, values in compute_optical_indices(spectra, grid, measured_columns).items()
            if np.isfinite(values).mean() >= _MIN_DEFINED_FRACTION
            and np.nanstd(values) > _MIN_RELATIVE_SD * np.nanmax(np.abs(values))
        }
        features = np.array([*usable_indices.values()]).reshape(-1, len(spectra)).T
        medians = np.array([np.median(column[np.isfinite(column)]) for column in features.T])
        transformer = cls(tuple(usable_indices), measured_columns, medians)
        return transformer, np.where(np.isnan(features), medians, features)

    @property
    def grid(self) -> Grid:
        """The features' names, with no wavelengths."""
        return Grid(self.names, *np.full((2, len(self.names)), np.nan))

    def transform(self, spectra: FloatArray, grid: Grid) -> FloatArray:
        """Return the indices of `spectra`. An undefined one stays NaN only in an incomplete row."""
        values_by_name = compute_optical_indices(spectra, grid, self.measured_columns)
        features = np.column_stack([values_by_name[name] for name in self.names])
        is_complete = ~np.isnan(spectra).any(axis=1, keepdims=True)
        return np.where(np.isnan(features) & is_complete, self.medians, features)


@dataclass(frozen=True)
class ParafacFeatures:
    """The Fmax of each PARAFAC component."""

    parafac_model: ParafacModel
    explained_fraction: float  # Of the normalized training EEMs' sum of squares.
    validated: bool | None  # By split-half analysis. None if the user set the number of components.

    @property
    def grid(self) -> Grid:
        """The features' names and peak wavelengths."""
        excitations, emissions = self.parafac_model.peak_wavelengths
        peaks = enumerate(zip(excitations, emissions, strict=True), start=1)
        names = tuple(
            f"C{number} {excitation:.0f}/{emission:.0f}" for number, (excitation, emission) in peaks
        )
        return Grid(names, excitations, emissions)

    def transform(self, spectra: FloatArray, grid: Grid) -> FloatArray:
        """Return the scores of `spectra`, or NaN for a row that lacks too much of a component."""
        model = self.parafac_model
        eems = model.eem_grid.to_matrices(spectra)
        return np.where(model.has_coverage(eems)[:, None], model.compute_scores(eems), np.nan)


OpticalFeatures = IndexFeatures | ParafacFeatures

"""A fitted PARAFAC model, and the scores of EEMs on it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dbp_cv.spectra.grid import EemGrid
from dbp_cv.utils.arrays import BoolArray, FloatArray

# Scores are reliable only if an EEM's cells cover this fraction of each component's sum of squares.
MIN_SIGNAL_COVERAGE = 0.8


@dataclass(frozen=True)
class ParafacModel:
    """PARAFAC loadings, largest component first. Each has a maximum of 1, so a score is an Fmax.

    The methods take `eems` of shape (sample_count, excitation_count, emission_count), with NaN in
    missing cells.
    """

    eem_grid: EemGrid
    excitation: FloatArray  # (component_count, excitation_count)
    emission: FloatArray  # (component_count, emission_count)

    def __len__(self) -> int:
        """Return the number of components."""
        return len(self.emission)

    @cached_property
    def profiles(self) -> FloatArray:
        """Each component's EEM, of shape (component_count, excitation_count, emission_count)."""
        return self.excitation[:, :, None] * self.emission[:, None]

    @property
    def peak_wavelengths(self) -> tuple[FloatArray, FloatArray]:
        """The excitation and emission of each component's maximum above the Rayleigh line."""
        grid = self.eem_grid
        intensities = self.profiles * (grid.emission > grid.excitation[:, None])
        flat_indices = intensities.reshape(len(self), -1).argmax(axis=1)
        excitation_indices, emission_indices = np.divmod(flat_indices, len(grid.emission))
        return grid.excitation[excitation_indices], grid.emission[emission_indices]

    def compute_scores(self, eems: FloatArray) -> FloatArray:
        """Return the non-negative least-squares scores, of shape (sample_count, component_count).

        They are NaN for a sample with fewer observed cells than there are components.
        """
        from scipy.optimize import nnls

        mask = self.eem_grid.column_indices >= 0
        profiles = self.profiles[:, mask].T
        complete_qr = np.linalg.qr(profiles)
        scores = np.full((len(eems), len(self)), np.nan)
        for sample_scores, cells in zip(scores, eems[:, mask], strict=True):
            is_observed = np.isfinite(cells)
            if is_observed.sum() >= len(self):
                q, r = complete_qr if is_observed.all() else np.linalg.qr(profiles[is_observed])
                sample_scores[:] = nnls(r, cells[is_observed] @ q, maxiter=1000)[0]
        return scores

    def has_coverage(self, eems: FloatArray) -> BoolArray:
        """Return a mask of the `eems` that have `MIN_SIGNAL_COVERAGE` of every component."""
        signal = self.profiles**2 * (self.eem_grid.column_indices >= 0)
        observed_signal = np.tensordot(np.isfinite(eems), signal, axes=((1, 2), (1, 2)))
        return np.all(observed_signal >= MIN_SIGNAL_COVERAGE * signal.sum(axis=(1, 2)), axis=1)

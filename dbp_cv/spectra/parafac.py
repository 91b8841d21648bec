"""PARAFAC fitting: random starts, refinement, and the imputation of missing cells.

Starts are fitted to binned EEMs, which are also trilinear except in bins that the mask cuts. The
best start is then refined on the measured grid, and so are split halves that appear to agree.

A missing cell is one that only some samples lack. Fitting alternates with imputing those from the
model (expectation maximization; Tomasi and Bro 2005). Each rank starts from the imputations of the
rank below, because a component would otherwise fit the errors of the initial values.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil
from typing import NamedTuple, Self

import numpy as np

from dbp_cv.config.optics_options import DEFAULT_START_COUNT
from dbp_cv.spectra.eem import MaskedEems
from dbp_cv.spectra.grid import EemGrid
from dbp_cv.spectra.parafac_model import ParafacModel
from dbp_cv.spectra.parafac_solver import CompressedEems, ParafacFactors, solve_parafac
from dbp_cv.spectra.split_half import SplitHalfResult, build_half_masks, compare_halves
from dbp_cv.utils.arrays import BoolArray, FloatArray, IntArray

_MAX_BINS_PER_AXIS = 32  # Bounds the cost of the random starts.
# An EEM's norm is taken to be at least this fraction of the median, so a blank is not amplified.
_MIN_NORM_FRACTION = 0.2
# The random starts for a split half, and for a lower rank that only supplies imputations.
_VALIDATION_START_COUNT = 5
_MAX_IMPUTATION_ROUNDS = 8  # Bounds the expectation maximization of each rank.


class _SolverSettings(NamedTuple):
    """The precision of one stage of fitting."""

    extra_component_count: int  # Principal components that compression keeps beyond the model's.
    # A masked cell counts as a zero of this weight. Otherwise a loading that few cells determine
    # would be arbitrary.
    masked_weight: float
    tolerance: float
    max_iterations: int


_VALIDATION_SEARCH = _SolverSettings(3, 1e-3, 5e-5, 500)
_VALIDATION_REFINEMENT = _SolverSettings(3, 1e-3, 5e-5, 200)
_FINAL_SEARCH = _SolverSettings(3, 1e-3, 1e-5, 500)
# This stage starts near its solution, and so needs a smaller masked_weight.
_FINAL_REFINEMENT = _SolverSettings(6, 3e-5, 1e-6, 1000)


@dataclass(frozen=True)
class ParafacFitter:
    """EEMs that are normalized for PARAFAC, so that no intense sample dominates the fit.

    The private methods fit one model for each row of `subset_masks`, which has shape
    (subset_count, sample_count). Each subset has its own `imputed` values, in an array of shape
    (subset_count, missing_cell_count).
    """

    eems: MaskedEems
    sample_norms: FloatArray
    normalized_values: FloatArray  # Divided by `sample_norms`. Missing cells hold initial values.
    seed: Sequence[int]

    @classmethod
    def from_eems(cls, eems: MaskedEems, seed: Sequence[int]) -> Self:
        """Return a fitter of `eems`, whose random starts are determined by `seed`."""
        values = _impute_scaled_mean(eems.values.reshape(len(eems.values), -1))
        norms = np.linalg.norm(values, axis=1)
        norms = np.maximum(norms, _MIN_NORM_FRACTION * np.median(norms[norms > 0]))
        return cls(eems, norms, (values / norms[:, None]).reshape(eems.values.shape), seed)

    def validate_split_halves(
        self, group_ids: IntArray, max_component_count: int
    ) -> Iterator[SplitHalfResult]:
        """Yield the split-half result for 1 to `max_component_count` components.

        No half is initialized or imputed from the model of another.
        """
        half_masks = build_half_masks(group_ids)
        imputed = np.tile(self.normalized_values[self._missing_indices], (len(half_masks), 1))
        binned_factors = None
        for rank in range(1, max_component_count + 1):
            binned_factors = self._search_starts(
                half_masks,
                imputed,
                rank,
                _VALIDATION_START_COUNT,
                _VALIDATION_SEARCH,
                lower_rank_factors=binned_factors,
            )
            factors = binned_factors
            if imputed.size or compare_halves(binned_factors).is_validated:
                factors, imputed = self._refine_factors(
                    half_masks, imputed, binned_factors, _VALIDATION_REFINEMENT
                )
            yield compare_halves(factors)

    def fit(self, component_count: int, start_count: int = DEFAULT_START_COUNT) -> ParafacModel:
        """Return the model of all samples that is refined from the best of `start_count` starts."""
        all_samples = np.ones((1, len(self.normalized_values)), bool)
        imputed = self.normalized_values[self._missing_indices][None]
        if imputed.size:
            for rank in range(1, component_count):
                binned_factors = self._search_starts(
                    all_samples, imputed, rank, _VALIDATION_START_COUNT, _VALIDATION_SEARCH
                )
                _, imputed = self._refine_factors(
                    all_samples, imputed, binned_factors, _VALIDATION_REFINEMENT
                )
        binned_factors = self._search_starts(
            all_samples, imputed, component_count, start_count, _FINAL_SEARCH
        )
        factors, _ = self._refine_factors(all_samples, imputed, binned_factors, _FINAL_REFINEMENT)
        return _build_model(self.eems.eem_grid, factors, model_index=0)

    @cached_property
    def _missing_indices(self) -> tuple[IntArray, ...]:
        """The sample, excitation and emission index of each missing cell."""
        return np.nonzero(np.isnan(self.eems.values))

    @cached_property
    def _bin_indices(self) -> list[IntArray]:
        """The bin of each excitation, and the bin of each emission."""
        return [
            np.arange(length) // ceil(length / _MAX_BINS_PER_AXIS)
            for length in self.eems.mask.shape
        ]

    @cached_property
    def _binned_values_and_mask(self) -> tuple[FloatArray, BoolArray]:
        return self._bin_cells(self.normalized_values)

    def _bin_cells(self, values: FloatArray) -> tuple[FloatArray, BoolArray]:
        """Return the bin means of `values`, and a mask of the bins whose cells are mostly used."""
        # Indicator matrices of shape (wavelength_count, bin_count).
        excitation_bins, emission_bins = (np.eye(bins[-1] + 1)[bins] for bins in self._bin_indices)
        cell_counts = excitation_bins.T @ self.eems.mask @ emission_bins
        mask = 2 * cell_counts >= np.outer(excitation_bins.sum(axis=0), emission_bins.sum(axis=0))
        # That rule drops most cells of a sparse grid, such as one whose scans differ in emissions.
        if cell_counts[mask].sum() < cell_counts.sum() / 2:
            mask = cell_counts > 0
        return excitation_bins.T @ values @ emission_bins * mask / np.maximum(cell_counts, 1), mask

    def _compress_subsets(
        self, subset_masks: BoolArray, imputed: FloatArray, max_rank: int, binned: bool
    ) -> CompressedEems:
        """Compress each subset, with its own `imputed` values, to at most `max_rank` rows."""
        if not imputed.size:
            values = self._binned_values_and_mask[0] if binned else self.normalized_values
            return CompressedEems.from_subsets(values, subset_masks, max_rank)
        values = self.normalized_values.copy()
        compressed_subsets = []
        for subset_mask, subset_imputed in zip(subset_masks, imputed, strict=True):
            values[self._missing_indices] = subset_imputed
            cells = self._bin_cells(values)[0] if binned else values
            compressed_subsets.append(
                CompressedEems.from_subsets(cells, subset_mask[None], max_rank)
            )
        return CompressedEems(*map(np.concatenate, zip(*compressed_subsets, strict=True)))

    def _search_starts(
        self,
        subset_masks: BoolArray,
        imputed: FloatArray,
        rank: int,
        start_count: int,
        settings: _SolverSettings,
        lower_rank_factors: ParafacFactors | None = None,
    ) -> ParafacFactors:
        """Return each subset's best model of the binned EEMs, from `start_count` random starts.

        With `lower_rank_factors`, a subset's first start is its model there plus a random
        component.
        """
        _, bin_mask = self._binned_values_and_mask
        model_count = len(subset_masks) * start_count
        rng = np.random.default_rng([*self.seed, rank, len(subset_masks)])
        loadings = [rng.random((model_count, rank, length)) for length in bin_mask.shape]
        if lower_rank_factors:
            previous_loadings = (lower_rank_factors.excitation, lower_rank_factors.emission)
            for initial, previous in zip(loadings, previous_loadings, strict=True):
                initial[::start_count, :-1] = previous / previous.max(axis=2, keepdims=True)
        scores = np.zeros((model_count, rank, len(self.normalized_values)))
        max_rank = rank + settings.extra_component_count
        data = self._compress_subsets(subset_masks, imputed, max_rank, binned=True)
        factors, losses = solve_parafac(
            data.select_models(np.arange(model_count) // start_count),
            np.maximum(bin_mask, settings.masked_weight),
            ParafacFactors(scores, *loadings),
            settings.tolerance,
            settings.max_iterations,
        )
        best_starts = losses.reshape(-1, start_count).argmin(axis=1)
        return factors.select_models(best_starts + np.arange(0, model_count, start_count))

    def _refine_factors(
        self,
        subset_masks: BoolArray,
        imputed: FloatArray,
        binned_factors: ParafacFactors,
        settings: _SolverSettings,
    ) -> tuple[ParafacFactors, FloatArray]:
        """Continue `binned_factors` on the measured grid. Return the models and imputed values."""
        excitation_bins, emission_bins = self._bin_indices
        factors = ParafacFactors(
            binned_factors.scores,
            binned_factors.excitation[..., excitation_bins],
            binned_factors.emission[..., emission_bins],
        )
        max_rank = factors.scores.shape[1] + settings.extra_component_count
        cell_weights = np.maximum(self.eems.mask, settings.masked_weight)
        for _ in range(_MAX_IMPUTATION_ROUNDS):
            data = self._compress_subsets(subset_masks, imputed, max_rank, binned=False)
            factors, _ = solve_parafac(
                data, cell_weights, factors, settings.tolerance, settings.max_iterations
            )
            previous_imputed = imputed
            imputed = self._impute_missing_cells(subset_masks, factors)
            is_in_subset = subset_masks[:, self._missing_indices[0]]
            squared_changes = ((imputed - previous_imputed) ** 2 * is_in_subset).sum(axis=1)
            # Each normalized sample has a sum of squares of at most 1.
            if (squared_changes <= settings.tolerance * subset_masks.sum(axis=1)).all():
                break
        return factors, imputed

    def _impute_missing_cells(self, subset_masks: BoolArray, factors: ParafacFactors) -> FloatArray:
        """Predict each subset's missing cells from its loadings and its samples' observed cells."""
        sample_indices, excitation_indices, emission_indices = self._missing_indices
        imputed = np.zeros((len(subset_masks), len(sample_indices)))
        if not imputed.size:
            return imputed
        for index, subset_mask in enumerate(subset_masks):
            model = _build_model(self.eems.eem_grid, factors, index)
            incomplete_indices = np.intersect1d(np.flatnonzero(subset_mask), sample_indices)
            scores = np.zeros((len(subset_mask), len(model)))
            scores[incomplete_indices] = np.nan_to_num(
                model.compute_scores(self.eems.values[incomplete_indices])
            )
            profiles = model.profiles[:, excitation_indices, emission_indices]
            imputed[index] = np.einsum("gr,rg->g", scores[sample_indices], profiles)
        return imputed / self.sample_norms[sample_indices]


def _impute_scaled_mean(spectra: FloatArray) -> FloatArray:
    """Fill each row's missing cells with the mean spectrum, scaled to fit its observed cells."""
    is_observed = np.isfinite(spectra)
    if is_observed.all():
        return spectra
    values = np.where(is_observed, spectra, 0)
    mean_spectrum = values.sum(axis=0) / np.maximum(is_observed.sum(axis=0), 1)
    gains = values @ mean_spectrum / (is_observed @ mean_spectrum**2).clip(1e-300)
    return np.where(is_observed, values, np.outer(gains, mean_spectrum))


def _build_model(eem_grid: EemGrid, factors: ParafacFactors, model_index: int) -> ParafacModel:
    """Return one model of `factors`, sorted by descending sum of squares and scaled to Fmax."""
    scores, excitation, emission = (factor[model_index] for factor in factors)
    mask = eem_grid.column_indices >= 0
    profile_sums_of_squares = np.einsum("rk,kj,rj->r", excitation**2, mask, emission**2)
    order = np.argsort(-profile_sums_of_squares * (scores**2).sum(axis=1), kind="stable")
    excitation = excitation[order]
    emission = emission[order]
    return ParafacModel(
        eem_grid,
        excitation / excitation.max(axis=1, keepdims=True),
        emission / emission.max(axis=1, keepdims=True),
    )

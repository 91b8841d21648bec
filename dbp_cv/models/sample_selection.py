"""Select samples to send to the lab: by Kennard-Stone, or by active learning with a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from dbp_cv.datasets.replicates import build_group_ids
from dbp_cv.features.kernels import GramMatrix
from dbp_cv.features.preprocessing import list_default_pipelines
from dbp_cv.features.scaling import Scaler
from dbp_cv.models.gp_search import SEARCH_KERNELS
from dbp_cv.models.model_averaging import WeightedTrials
from dbp_cv.models.outliers import find_spectral_outliers
from dbp_cv.models.prediction_bounds import PredictionBounds
from dbp_cv.models.search_context import SearchContext
from dbp_cv.models.training_history import drop_site_labels
from dbp_cv.spectra.imputation import impute_spectra
from dbp_cv.spectra.samples import Inputs, Samples
from dbp_cv.utils.arrays import BoolArray, FloatArray, IntArray, compute_squared_distances

_MAX_MEMBER_COUNT = 16  # Of the ensemble. Each member needs a kernel matrix over the whole pool.
_MAX_MISSING_FRACTION = 0.5  # A spectrum with at least this fraction missing is never selected.
_INTERCEPT_VARIANCE = 100  # A diffuse prior, relative to a kernel whose diagonal averages 1.


@dataclass(frozen=True)
class CandidatePool:
    """The rows of a table, classified by whether each could be sent to the lab."""

    inputs: Inputs  # With missing spectral values imputed.
    is_unlabeled: BoolArray  # Has no lab result, is not a training row, and is not `is_replicate`.
    is_training: BoolArray
    is_replicate: BoolArray  # Unlabeled, but represented by another row of the same sample.
    is_usable: BoolArray  # Neither mostly missing nor a spectral outlier.

    @classmethod
    def from_inputs(
        cls,
        inputs: Inputs,
        ids: Sequence[str | None],
        is_unlabeled: BoolArray,
        is_training: BoolArray,
    ) -> Self:
        """Impute the spectra, flag the unusable ones, and deduplicate the unlabeled replicates."""
        spectra = impute_spectra(inputs.spectra)
        is_usable = np.isnan(inputs.spectra).mean(axis=1) < _MAX_MISSING_FRACTION
        is_usable &= ~find_spectral_outliers(spectra)

        # A sample is represented by one row: labeled rows have priority, then usable ones.
        group_ids = build_group_ids(inputs.spectra, drop_site_labels(ids))
        priority_order = np.lexsort((~is_usable, is_unlabeled))
        representatives = priority_order[np.unique(group_ids[priority_order], return_index=True)[1]]
        is_replicate = is_unlabeled.copy()
        is_replicate[representatives] = False
        return cls(
            inputs=inputs.replace_spectra(spectra),
            is_unlabeled=is_unlabeled & ~is_replicate,
            is_training=is_training,
            is_replicate=is_replicate,
            is_usable=is_usable,
        )

    @property
    def candidate_count(self) -> int:
        """The number of rows that can be selected."""
        return int((self.is_unlabeled & self.is_usable).sum())

    @property
    def rejected_mask(self) -> BoolArray:
        """The rows that could be selected if their spectra were usable."""
        return self.is_unlabeled & ~self.is_usable

    def select_space_filling(self, count: int) -> IntArray:
        """Return the indices of `count` rows, by `select_kennard_stone`."""
        indices = np.flatnonzero(self.is_usable & ~self.is_replicate)
        spectra = self.inputs.spectra[indices]
        return indices[select_kennard_stone(spectra, self.is_unlabeled[indices], count)]

    def select_informative(
        self, training: Samples, bounds: PredictionBounds, preprocess: str, count: int
    ) -> IntArray:
        """Return the indices of `count` rows, by `select_by_variance_reduction`.

        The other arguments are the model's training rows, bounds and `--preprocess` option.
        """
        indices = np.flatnonzero(self.is_usable & ~self.is_training & ~self.is_replicate)
        covariance, noise_variance = _compute_posterior_covariance(
            training, bounds, preprocess, self.inputs.select_rows(indices)
        )
        candidate_mask = self.is_unlabeled[indices]
        return indices[
            select_by_variance_reduction(covariance, noise_variance, candidate_mask, count)
        ]


def select_kennard_stone(spectra: FloatArray, candidate_mask: BoolArray, count: int) -> list[int]:
    """Return `count` row indices in Kennard and Stone's order, on Pareto-scaled `spectra`.

    Each is the farthest from the rows that are selected or outside `candidate_mask`. If every row
    is a candidate, the first is the most central.
    """
    scaled = Scaler.fit(spectra, power=0.5).transform(spectra)
    squared_norms = np.einsum("ij,ij->i", scaled, scaled)
    selected = [int(np.argmin(squared_norms))] if candidate_mask.all() else []
    initial_indices = np.flatnonzero(~candidate_mask).tolist() + selected
    min_distances = compute_squared_distances(
        scaled @ scaled[initial_indices].T, squared_norms[:, None], squared_norms[initial_indices]
    ).min(axis=1)
    min_distances[initial_indices] = -np.inf
    while len(selected) < count:
        index = int(np.argmax(min_distances))
        selected.append(index)
        distances = compute_squared_distances(
            scaled @ scaled[index], squared_norms, squared_norms[[index]]
        )
        min_distances = np.minimum(min_distances, distances)
        min_distances[index] = -np.inf
    return selected


def select_by_variance_reduction(
    covariance: FloatArray, noise_variance: float, candidate_mask: BoolArray, count: int
) -> list[int]:
    """Return `count` row indices, each the one whose result most reduces the total variance.

    Each choice is conditional on the earlier ones and on the rows outside `candidate_mask`, so a
    near duplicate adds little. `covariance`, of the rows' true values, is overwritten.
    """

    def condition_on_row(index: int) -> None:
        factor = covariance[index] / np.sqrt(covariance[index, index] + noise_variance)
        np.subtract(covariance, np.outer(factor, factor), out=covariance)

    for labeled_index in np.flatnonzero(~candidate_mask):
        condition_on_row(int(labeled_index))
    is_available = candidate_mask.copy()
    selected: list[int] = []
    while len(selected) < count:
        if selected:
            condition_on_row(selected[-1])
        squared_covariances = np.einsum("ij,ij->i", covariance, covariance)
        reductions = squared_covariances / (np.diag(covariance) + noise_variance)
        selected.append(int(np.argmax(np.where(is_available, reductions, -1))))
        is_available[selected[-1]] = False
    return selected


def _compute_posterior_covariance(
    training: Samples, bounds: PredictionBounds, preprocess: str, pool: Inputs
) -> tuple[FloatArray, float]:
    """Return the posterior covariance of the true values of `pool`, and the noise variance.

    Both come from an ensemble of full-spectrum Gaussian processes, whichever model was fitted.
    """
    context = SearchContext.from_samples(training, {}, bounds, ["identity"])
    pipelines = list_default_pipelines(pool.grid) if preprocess == "auto" else [preprocess]
    trials = [
        trial
        for pipeline in pipelines
        for trial in context.run_full_spectrum_trials(pipeline, SEARCH_KERNELS)
    ]
    ensemble = WeightedTrials.from_trials(trials, training)
    weights = ensemble.resample_weights(_MAX_MEMBER_COUNT)

    training_count = len(training)
    training_rows, pool_rows = slice(training_count), slice(training_count, None)
    spectra = np.vstack([training.inputs.spectra, pool.spectra])
    covariance = np.zeros((len(pool), len(pool)))
    noise_variance = 0.0
    for trial in ensemble.trials:
        if id(trial) not in weights:
            continue
        spec = trial.spec
        centered = spec.pipeline.transform(spectra, pool.grid)
        gram = GramMatrix.from_rows(centered, spec.feature_weights, training_count)
        kernel = gram.compute_kernel(spec.kernel) + _INTERCEPT_VARIANCE
        del gram  # It is as large as the kernel.
        noisy_kernel = kernel[training_rows, training_rows] + spec.penalty * np.eye(training_count)
        solved = np.linalg.solve(noisy_kernel, kernel[training_rows, pool_rows])
        posterior = kernel[pool_rows, pool_rows] - kernel[pool_rows, training_rows] @ solved
        # The signal variance, which scales the kernel, is noise^2 / penalty.
        weighted_noise_variance = weights[id(trial)] * spec.noise**2
        covariance += weighted_noise_variance / spec.penalty * posterior
        noise_variance += weighted_noise_variance
    return covariance, noise_variance

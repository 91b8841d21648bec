"""Trials of single Gaussian processes, each scored by its out-of-fold predictions."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from dbp_cv.datasets.splitting import build_complement_masks, split_inner_folds, stack_folds_by_size
from dbp_cv.features.covariate_encoding import UnpenalizedDesign
from dbp_cv.features.design_matrix import fit_unpenalized_design
from dbp_cv.features.extractors.top_k import select_top_correlated
from dbp_cv.features.kernels import GramMatrix
from dbp_cv.features.preprocessing import PreprocessingPipeline
from dbp_cv.features.scaling import compute_subset_correlations
from dbp_cv.features.weighting import NonConstantColumns, compute_coefficient_weights
from dbp_cv.inference.gaussian_process import GaussianProcess
from dbp_cv.inference.ridge import Contrasts
from dbp_cv.models.gp_member import CenteringPipeline, KernelKey, ProcessSpec
from dbp_cv.models.prediction_bounds import PredictionBounds
from dbp_cv.spectra.samples import Inputs, Samples, Variables
from dbp_cv.utils.arrays import BoolArray, FloatArray, IntArray

CONSTANT_SPECTRA_MESSAGE = "no column of the spectrum varies among the training rows"
# The kernels to try on spectral intervals, by the number of intervals in the spectrum.
INTERVAL_KERNELS = {2: ("linear", "matern"), 4: ("linear", "matern"), 8: ("linear",)}
# Among many intervals with nearly a column for each row, one fits exactly by chance. They are
# skipped if the residual degrees of freedom would lie strictly between these two values.
SKIPPED_INTERVAL_DF = (-2, 10)
# In each pass of iterative reweighting, the power of the previous pass's coefficients.
REWEIGHTING_POWERS = (0.5, 0.5, 0.5, 0.75, 0.75, 0.75, 1)
NONLINEAR_PASS_NUMBER = 2  # The pass, counted from 1, that is also tried with a Matérn kernel.
LARGE_ROW_COUNT = 60  # From here a fold can spare more rows, so five inner folds replace ten.


@dataclass(frozen=True)
class SearchTrial:
    """A Gaussian process and its cross-validated result."""

    spec: ProcessSpec
    out_of_fold_predictions: FloatArray  # A row's group is also omitted from the feature weights.
    relative_variances: FloatArray  # Of those predictions, divided by their median.
    log_evidence: float  # The log marginal likelihood per row. NaN for supervised feature weights.

    @property
    def is_unsupervised(self) -> bool:
        return bool(np.isfinite(self.log_evidence))


class _SupervisedFit(NamedTuple):
    """Feature weights that were learned from some rows, and their processes on those rows."""

    weighting: str
    feature_weights: FloatArray
    kernel: str
    gram: GramMatrix  # Of all the rows.
    processes: list[GaussianProcess]  # One for each link.


@dataclass(frozen=True)
class SearchContext:
    """The training rows and the intermediate results that all trials share."""

    training: Samples
    covariates: UnpenalizedDesign
    bounds: PredictionBounds
    links: tuple[str, ...]
    response: FloatArray  # With non-detects imputed.
    row_weights: FloatArray
    # For a subsample: the inputs of all the rows, and the indices of its own among them.
    source: tuple[Inputs, IntArray] | None = None
    shortlist: frozenset[KernelKey] | None = None  # If set, no other kernel matrix is tried.

    @classmethod
    def from_samples(
        cls, training: Samples, variables: Variables, bounds: PredictionBounds, links: Sequence[str]
    ) -> Self:
        """Return a context with equal row weights, in which `variables` are unpenalized."""
        covariates = fit_unpenalized_design(variables, len(training))
        response = training.response.imputed_values
        return cls(training, covariates, bounds, tuple(links), response, np.ones(len(training)))

    def select_rows(self, row_indices: IntArray) -> Self:
        """Return a subsample that is preprocessed and scaled as all the rows are.

        Its trials therefore have the same features as those of the whole.
        """
        return replace(
            self,
            training=self.training.select_rows(row_indices),
            response=self.response[row_indices],
            row_weights=self.row_weights[row_indices],
            source=(self.training.inputs, row_indices),
        )

    @cached_property
    def unpenalized(self) -> FloatArray:
        """The intercept and covariate columns."""
        return self.covariates.transform(self.training.inputs.variables, len(self.training))

    @cached_property
    def _contrasts(self) -> Contrasts:
        return Contrasts.from_columns(self.unpenalized, self.row_weights)

    @cached_property
    def _linked_responses(self) -> list[FloatArray]:
        return [np.log(self.response) if link == "log" else self.response for link in self.links]

    @cached_property
    def _stacked_folds(self) -> list[IntArray]:
        """The folds of an unsupervised trial, whose out-of-fold predictions have a closed form."""
        return stack_folds_by_size(split_inner_folds(self.training.group_ids))

    @cached_property
    def _train_masks(self) -> BoolArray:
        """The training rows of each inner fold of a supervised trial."""
        row_count = len(self.training)
        fold_count = 10 if row_count < LARGE_ROW_COUNT else 5
        folds = split_inner_folds(self.training.group_ids, fold_count)
        return build_complement_masks(folds, row_count)

    def run_full_spectrum_trials(
        self, preprocessing: str, kernels: Sequence[str]
    ) -> Iterator[SearchTrial]:
        """Yield a trial of the whole spectrum for each scaling, link and one of `kernels`."""
        if self._is_shortlisted(preprocessing):
            pipeline, features = self._fit_pipeline(preprocessing)
            weightings = features.iter_scaling_weights()
            yield from self._run_unsupervised_trials(pipeline, features, weightings, kernels)

    def run_selective_trials(self, preprocessing: str, top: int) -> Iterator[SearchTrial]:
        """Yield the trials of spectral intervals, and those with supervised feature weights."""
        pipeline, features = self._fit_pipeline(preprocessing)
        if not len(features.columns):
            return
        for interval_count, kernels in INTERVAL_KERNELS.items():
            interval_width = len(features.columns) / interval_count
            residual_df = self._contrasts.residual_basis.shape[1] - interval_width
            if SKIPPED_INTERVAL_DF[0] < residual_df < SKIPPED_INTERVAL_DF[1]:
                continue
            weightings = features.iter_interval_weights(self.training.inputs.grid, interval_count)
            yield from self._run_unsupervised_trials(pipeline, features, weightings, kernels)
        # Supervised weights are refitted in each inner fold, which needs rows to estimate noise.
        if self._train_masks.sum(axis=1).min() > self.unpenalized.shape[1] + 1:
            yield from self._run_supervised_trials(pipeline, features, top)

    def _is_shortlisted(self, *key_prefix: str) -> bool:
        """Return whether any kernel key that begins with `key_prefix` is to be tried."""
        if self.shortlist is None:
            return True
        return any(key[: len(key_prefix)] == key_prefix for key in self.shortlist)

    def _fit_pipeline(self, preprocessing: str) -> tuple[CenteringPipeline, NonConstantColumns]:
        inputs, rows = self.source or (self.training.inputs, slice(None))
        preprocessor, spectra = PreprocessingPipeline.fit_transform(
            preprocessing, inputs.spectra, inputs.grid
        )
        features = NonConstantColumns.from_spectra(spectra, inputs.grid)
        pipeline = CenteringPipeline(preprocessor, features.columns, features.center)
        return pipeline, replace(features, centered_spectra=features.centered_spectra[rows])

    def _run_unsupervised_trials(
        self,
        pipeline: CenteringPipeline,
        features: NonConstantColumns,
        weightings: Iterable[tuple[str, FloatArray]],
        kernels: Sequence[str],
    ) -> Iterator[SearchTrial]:
        """Yield a trial for each link, each of `kernels` and each named vector of `weightings`."""
        if not len(features.columns):
            return
        preprocessing = pipeline.preprocessor.name
        for weighting, feature_weights in weightings:
            shortlisted_kernels = [
                kernel
                for kernel in kernels
                if self._is_shortlisted(preprocessing, weighting, kernel)
            ]
            if not shortlisted_kernels:
                continue
            gram = GramMatrix.from_rows(features.centered_spectra, feature_weights)
            for kernel in shortlisted_kernels:
                processes = GaussianProcess.fit(
                    gram.compute_kernel(kernel), self._contrasts, self._linked_responses
                )
                for link, process in zip(self.links, processes, strict=True):
                    ridge = process.ridge
                    spec = ProcessSpec(
                        pipeline, weighting, feature_weights, kernel, link, *ridge.penalty_and_noise
                    )
                    log_jacobian = np.log(self.response).mean() if link == "log" else 0
                    log_evidence = ridge.log_marginal_likelihood - log_jacobian
                    linear_predictor, variances = ridge.predict_out_of_fold(self._stacked_folds)
                    yield self._build_trial(spec, linear_predictor, variances, log_evidence)

    def _run_supervised_trials(
        self, pipeline: CenteringPipeline, features: NonConstantColumns, top: int
    ) -> Iterator[SearchTrial]:
        """Cross-validate each supervised weighting, and then fit it to all the rows."""
        row_count = len(self.training)
        train_masks = np.vstack([self._train_masks, np.ones(row_count, bool)])
        correlations_by_fold = np.nan_to_num(
            compute_subset_correlations(features.centered_spectra, self.response, train_masks)
        )
        # The linear predictor and its variance, by weighting, kernel and link.
        out_of_fold: dict[tuple[str, str, str], FloatArray] = {}
        for train_mask, correlations in zip(train_masks, correlations_by_fold, strict=True):
            test_mask = ~train_mask
            for weighting, feature_weights, kernel, gram, processes in self._fit_supervised_weights(
                pipeline.preprocessor.name, features, train_mask, correlations, top
            ):
                cross_kernel = gram.compute_kernel(kernel)[np.ix_(test_mask, train_mask)]
                kernel_diagonal = gram.compute_kernel_diagonal(kernel)[test_mask]
                unpenalized = self.unpenalized[test_mask]
                for link, process in zip(self.links, processes, strict=True):
                    key = (weighting, kernel, link)
                    moments = out_of_fold.setdefault(key, np.empty((2, row_count)))
                    moments[:, test_mask] = process.predict(
                        cross_kernel, kernel_diagonal, unpenalized
                    )
                    if train_mask.all():
                        penalty, noise = process.ridge.penalty_and_noise
                        spec = ProcessSpec(
                            pipeline, weighting, feature_weights, kernel, link, penalty, noise
                        )
                        yield self._build_trial(spec, moments[0], moments[1], np.nan)

    def _fit_supervised_weights(
        self,
        preprocessing: str,
        features: NonConstantColumns,
        train_mask: BoolArray,
        correlations: FloatArray,
        top: int,
    ) -> Iterator[_SupervisedFit]:
        """Yield each supervised weighting, learned from the responses in `train_mask` alone."""
        contrasts = Contrasts.from_columns(
            self.unpenalized[train_mask], self.row_weights[train_mask]
        )
        responses = [response[train_mask] for response in self._linked_responses]

        def fit_processes(
            weighting: str, feature_weights: FloatArray, kernels: Sequence[str]
        ) -> list[_SupervisedFit]:
            gram = GramMatrix.from_rows(features.centered_spectra, feature_weights)
            fits = []
            for kernel in kernels:
                matrix = gram.compute_kernel(kernel)[np.ix_(train_mask, train_mask)]
                processes = GaussianProcess.fit(matrix, contrasts, responses)
                fits.append(_SupervisedFit(weighting, feature_weights, kernel, gram, processes))
            return fits

        if self._is_shortlisted(preprocessing, "top"):
            is_selected = np.zeros(len(correlations))
            is_selected[select_top_correlated(correlations, top)] = 1
            yield from fit_processes("top", is_selected / features.sd, ["linear"])
        if self._is_shortlisted(preprocessing, "correlation"):
            yield from fit_processes("correlation", correlations**2 / features.sd, ["matern"])

        # Each pass depends on the one before, so every pass up to the last shortlisted one is run.
        weightings = [f"reweighted {number}" for number in range(1, len(REWEIGHTING_POWERS) + 1)]
        while weightings and not self._is_shortlisted(preprocessing, weightings[-1]):
            weightings.pop()
        if not weightings:
            return
        feature_weights = np.ones(len(correlations))
        dual_coefficients = np.zeros(len(train_mask))
        fits = fit_processes("unweighted", feature_weights, ["linear"])
        passes = zip(weightings, REWEIGHTING_POWERS, strict=False)
        for pass_number, (weighting, power) in enumerate(passes, start=1):
            # The previous pass's process with the linear kernel and the first link.
            dual_coefficients[train_mask] = fits[0].processes[0].compute_dual_coefficients()
            coefficients = dual_coefficients @ features.centered_spectra * feature_weights**2
            feature_weights = compute_coefficient_weights(coefficients, power)
            kernels = ["linear"]
            if pass_number == NONLINEAR_PASS_NUMBER and self._is_shortlisted(
                preprocessing, weighting, "matern"
            ):
                kernels.append("matern")
            fits = fit_processes(weighting, feature_weights, kernels)
            yield from fits

    def _build_trial(
        self,
        spec: ProcessSpec,
        linear_predictor: FloatArray,
        variances: FloatArray,
        log_evidence: float,
    ) -> SearchTrial:
        median_variance = float(np.median(variances))
        return SearchTrial(
            replace(spec, median_variance=median_variance),
            self.bounds.compute_mean(spec.family, linear_predictor),
            variances / median_variance,
            log_evidence,
        )

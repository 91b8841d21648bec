"""A fitted ensemble of Gaussian processes, each on its own features of the training spectra.

An ensemble has two sets of weights. `weight` gives the prediction of `--features auto`.
`linear_weight` covers only members that are linear in the spectrum, and gives the linear
calibration of `LinearExtrapolation`. One ensemble holds both, so that they share their members.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from dbp_cv.features.covariate_encoding import UnpenalizedDesign
from dbp_cv.features.kernels import GramMatrix
from dbp_cv.features.scaling import Scaler, compute_subset_correlations
from dbp_cv.inference.gaussian_process import GaussianProcess, draw_standard_normals
from dbp_cv.inference.posterior import SamplerDiagnostics
from dbp_cv.inference.ridge import Contrasts
from dbp_cv.models.gp_member import FittedProcess, KernelInputs, ProcessSpec
from dbp_cv.models.member_summaries import CoefficientMap, MemberPosterior, MemberSummary
from dbp_cv.models.model_protocol import BasePrediction, PredictiveModel
from dbp_cv.models.prediction_bounds import PredictionBounds
from dbp_cv.models.predictive_distributions import PosteriorPredictive, assign_draws
from dbp_cv.models.residual_model import ResidualModel
from dbp_cv.spectra.grid import Grid
from dbp_cv.spectra.samples import Inputs
from dbp_cv.utils.arrays import FloatArray

# For each row, a member's weight is multiplied by its relative precision to this power.
PRECISION_EXPONENT = 2
# Far from the training rows the flattest line is the most precise, so precision counts for less.
LINEAR_PRECISION_EXPONENT = 1
# Members with a reported coefficient for every wavelength. It bounds coefficients.parquet.
MAX_DENSE_MEMBER_COUNT = 4
_CLOSED_FORM_DIAGNOSTICS = SamplerDiagnostics(
    np.nan, np.nan, np.nan, 0, 0, attempts=0, seconds=0.0, converged=True
)


@dataclass(frozen=True)
class GaussianProcessEnsemble(PredictiveModel):
    """The training rows and the members' specifications. The processes are solved on first use."""

    grid: Grid
    spectra: FloatArray
    unpenalized: FloatArray  # The training rows' intercept and covariate columns.
    response: FloatArray  # With non-detects imputed.
    row_weights: FloatArray
    covariates: UnpenalizedDesign
    specs: tuple[ProcessSpec, ...]  # In order of decreasing `weight`.
    draw_count: int
    seed: tuple[int, ...]
    bounds: PredictionBounds

    @cached_property
    def fitted_processes(self) -> list[FittedProcess]:
        """The solved process of each of `specs`."""
        contrasts = Contrasts.from_columns(self.unpenalized, self.row_weights)
        fitted: dict[int, FittedProcess] = {}
        for same_preprocessing in self._group_by_preprocessing():
            pipeline = self.specs[same_preprocessing[0]].pipeline
            centered = pipeline.transform(self.spectra, self.grid)
            for same_weighting in self._group_specs(
                same_preprocessing, lambda spec: spec.weighting
            ):
                fitted |= self._fit_processes(same_weighting, centered, contrasts)
        return [fitted[index] for index in range(len(self.specs))]

    @cached_property
    def standard_normals(self) -> FloatArray:
        """The random numbers of the posterior draws, which all members share."""
        rng = np.random.default_rng(self.seed)
        return draw_standard_normals(self.draw_count, self.unpenalized, rng)

    def predict(self, inputs: Inputs) -> FloatArray:
        """Return the weighted mean of the members' predictions."""
        return self.predict_members(inputs).compute_mean(linear=False)

    def predict_posterior(self, inputs: Inputs, with_draws: bool) -> EnsemblePrediction:
        members = self.predict_members(inputs)
        point = members.compute_mean(linear=False)
        mean_draws = members.draw_means(linear=False) if with_draws else point[:, None]
        weights = np.array([[spec.weight] for spec in self.specs])
        (member_indices,) = assign_draws(weights, self.draw_count)
        noise = np.array([spec.noise for spec in self.specs])[member_indices]
        is_gamma = np.array([spec.link == "log" for spec in self.specs])[member_indices]
        predictive = PosteriorPredictive(mean_draws, noise, is_gamma, self.bounds.min_measurement)
        spike_mask = np.zeros(len(point), bool)
        return EnsemblePrediction(point, mean_draws, predictive, spike_mask, members)

    def predict_members(self, inputs: Inputs) -> MemberPredictions:
        """Return the prediction of each of `specs` for each row of `inputs`."""
        unpenalized = self.covariates.transform(inputs.variables, len(inputs))
        by_index: dict[int, KernelInputs] = {}
        for same_preprocessing in self._group_by_preprocessing():
            by_index |= self._compute_kernel_inputs(same_preprocessing, inputs.spectra, unpenalized)
        kernel_inputs = [by_index[index] for index in range(len(self.specs))]

        means = np.empty((len(self.specs), len(inputs)))
        precisions = np.empty_like(means)
        for index, member in enumerate(self.fitted_processes):
            linear_predictor, variance = member.process.predict(*kernel_inputs[index])
            means[index] = self.bounds.compute_mean(member.spec.family, linear_predictor)
            precisions[index] = member.spec.median_variance / variance
        return MemberPredictions(self, kernel_inputs, means, precisions)

    def get_draw_count(self) -> int:
        return self.draw_count

    def summarize_members(self) -> list[MemberSummary]:
        """Return a summary of each of `specs` that has a `weight`."""
        return [_summarize_spec(spec) for spec in self.specs if spec.weight]

    def compute_member_posterior(self, index: int) -> MemberPosterior:
        members = [member for member in self.fitted_processes if member.spec.weight]
        member = members[index]
        posterior = member.process.sample_posterior(self.standard_normals)
        effects = member.process.sample_covariate_effects(posterior, self.standard_normals)
        dense_count = sum(_has_dense_coefficients(other.spec) for other in members[: index + 1])
        is_reported = member.spec.weighting == "top" or (
            _has_dense_coefficients(member.spec) and dense_count <= MAX_DENSE_MEMBER_COUNT
        )
        return MemberPosterior(
            _summarize_spec(member.spec),
            member.spec.family,
            replace(posterior, unpenalized_coefficients=effects),
            self.covariates.column_names,
            self._build_coefficient_map(member) if is_reported else None,
            partial(self._compute_training_predictor, member),
        )

    def approximate_residual_model(
        self, out_of_fold_predictions: FloatArray | None
    ) -> ResidualModel:
        """Return a Student t of constant scale, which is the mean absolute out-of-fold error."""
        assert out_of_fold_predictions is not None
        scale = float(np.abs(out_of_fold_predictions - self.response).mean())
        return ResidualModel(
            df=6, scale=scale, offset=0, power=0, distance_coefficients=np.zeros(2)
        )

    def _group_specs(
        self, indices: Iterable[int], key: Callable[[ProcessSpec], str]
    ) -> list[list[int]]:
        """Partition `indices` of `specs` by `key`, so that shared work is done once per group."""
        groups: dict[str, list[int]] = {}
        for index in indices:
            groups.setdefault(key(self.specs[index]), []).append(index)
        return list(groups.values())

    def _group_by_preprocessing(self) -> list[list[int]]:
        return self._group_specs(range(len(self.specs)), lambda spec: spec.preprocessing)

    def _fit_processes(
        self, indices: list[int], centered: FloatArray, contrasts: Contrasts
    ) -> dict[int, FittedProcess]:
        """Solve the `specs` at `indices`, which share a preprocessing and a feature weighting."""
        gram = GramMatrix.from_rows(centered, self.specs[indices[0]].feature_weights)
        fitted = {}
        for same_kernel in self._group_specs(indices, lambda spec: spec.kernel):
            specs = [self.specs[index] for index in same_kernel]
            processes = GaussianProcess.fit(
                gram.compute_kernel(specs[0].kernel),
                contrasts,
                [spec.family.apply_link(self.response) for spec in specs],
                [(spec.penalty, spec.noise) for spec in specs],
            )
            for index, spec, process in zip(same_kernel, specs, processes, strict=True):
                fitted[index] = FittedProcess(
                    spec, process, centered, gram.squared_norms, gram.normalizer
                )
        return fitted

    def _compute_kernel_inputs(
        self, indices: list[int], spectra: FloatArray, unpenalized: FloatArray
    ) -> dict[int, KernelInputs]:
        """Evaluate the kernels of the `specs` at `indices`, which share a preprocessing."""
        centered = self.specs[indices[0]].pipeline.transform(spectra, self.grid)
        squares = centered**2
        by_index: dict[int, KernelInputs] = {}
        for same_weighting in self._group_specs(indices, lambda spec: spec.weighting):
            gram = self.fitted_processes[same_weighting[0]].compute_gram_matrix(centered, squares)
            for same_kernel in self._group_specs(same_weighting, lambda spec: spec.kernel):
                kernel = self.specs[same_kernel[0]].kernel
                kernel_inputs = KernelInputs.from_gram_matrix(gram, kernel, unpenalized)
                by_index |= dict.fromkeys(same_kernel, kernel_inputs)
        return by_index

    def _build_coefficient_map(self, member: FittedProcess) -> CoefficientMap:
        """Map the components of a linear kernel to the wavelengths that have a nonzero weight."""
        pipeline = member.spec.pipeline
        columns = np.flatnonzero(member.spec.feature_weights)
        centered = member.centered_spectra[:, columns]
        feature_weights = member.spec.feature_weights[columns]
        scaler = Scaler(pipeline.columns[columns], pipeline.center[columns], 1 / feature_weights)
        all_rows = np.ones((1, len(centered)), bool)
        (correlations,) = compute_subset_correlations(centered, self.response, all_rows)
        loadings = (centered * feature_weights).T @ member.process.loadings / member.normalizer
        return CoefficientMap(scaler, correlations, [], loadings)

    def _compute_training_predictor(self, member: FittedProcess) -> FloatArray:
        gram = GramMatrix.from_rows(member.centered_spectra, member.spec.feature_weights)
        kernel_inputs = KernelInputs.from_gram_matrix(gram, member.spec.kernel, self.unpenalized)
        return member.draw_linear_predictor(kernel_inputs, self.standard_normals)


def _has_dense_coefficients(spec: ProcessSpec) -> bool:
    """Return whether `spec` is linear in the spectrum and is not limited to the top columns."""
    return spec.kernel == "linear" and spec.weighting != "top"


def _summarize_spec(spec: ProcessSpec) -> MemberSummary:
    return MemberSummary.from_diagnostics(
        _CLOSED_FORM_DIAGNOSTICS,
        weight=spec.weight,
        basis=spec.weighting,
        kernel=spec.kernel,
        preprocess=spec.preprocessing,
        family=spec.family,
        cmdstan_version="",
    )


@dataclass(frozen=True)
class MemberPredictions:
    """Each member's predictions. `linear` selects `linear_weight` instead of `weight`."""

    ensemble: GaussianProcessEnsemble
    kernel_inputs: list[KernelInputs]
    means: FloatArray  # Shape (member_count, row_count).
    precisions: FloatArray  # The same shape. Relative to the member's median training row.

    def compute_weights(self, linear: bool) -> FloatArray:
        """Return the members' weights for each row, scaled by their precision and normalized."""
        specs = self.ensemble.specs
        base_weights = np.array([[spec.linear_weight if linear else spec.weight] for spec in specs])
        exponent = LINEAR_PRECISION_EXPONENT if linear else PRECISION_EXPONENT
        weights = np.where(base_weights > 0, base_weights * self.precisions**exponent, 0)
        return weights / weights.sum(axis=0)

    def compute_mean(self, linear: bool) -> FloatArray:
        """Return each row's weighted mean, ignoring a NaN from a member of zero weight."""
        weights = self.compute_weights(linear)
        return np.where(weights == 0, 0, weights * self.means).sum(axis=0)

    def draw_means(self, linear: bool) -> FloatArray:
        """Return draws of the mean, of shape (row_count, draw_count).

        Each draw is from the posterior of one member, which is selected by its weight.
        """
        ensemble = self.ensemble
        member_indices = assign_draws(self.compute_weights(linear), ensemble.draw_count)
        draws = np.empty(member_indices.shape)
        for index in np.unique(member_indices):
            member = ensemble.fitted_processes[index]
            cell_mask = member_indices == index
            draw_mask = cell_mask.any(axis=0)
            linear_predictor = member.draw_linear_predictor(
                self.kernel_inputs[index], ensemble.standard_normals[draw_mask]
            )
            draws[cell_mask] = ensemble.bounds.compute_mean(
                member.spec.family, linear_predictor[cell_mask[:, draw_mask]]
            )
        return draws


@dataclass(frozen=True)
class EnsemblePrediction(BasePrediction):
    """An ensemble's prediction, with those of its members for the extrapolation to reuse."""

    members: MemberPredictions

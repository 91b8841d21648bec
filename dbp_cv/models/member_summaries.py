"""Typed records of a model's members: their diagnostics, coefficients and other parameters."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from dbp_cv.features.scaling import Scaler
from dbp_cv.inference.families import Family
from dbp_cv.inference.posterior import Posterior, SamplerDiagnostics
from dbp_cv.spectra.grid import Grid
from dbp_cv.utils.arrays import FloatArray, IntArray, compute_sorted_quantiles
from dbp_cv.utils.column_types import ColumnsByName

# The columns of diagnostics.parquet that hold what model selection chose.
MEMBER_ATTRIBUTES = ("preprocess", "link", "basis", "kernel")
_NORMAL_QUANTILE_975 = 1.96  # The half-width of a 95% normal interval, in SDs.


@dataclass(frozen=True)
class _TableRecord:
    """A record whose fields are the columns of an output table, by name and in order."""

    def to_columns(self) -> ColumnsByName:
        """Return the value of each column by its name."""
        return {field.name: getattr(self, field.name) for field in fields(self)}


@dataclass(frozen=True)
class MemberSummary(_TableRecord):
    """A member's row of diagnostics.parquet."""

    weight: float
    max_rhat: float
    min_ess_bulk: float
    min_ess_tail: float
    divergences: int
    treedepth_hits: int
    attempts: int
    seconds: float
    converged: bool
    basis: str  # The feature extractor of a Stan regression, or the weighting of a process.
    kernel: str
    preprocess: str
    likelihood: str
    link: str
    cmdstan: str  # The version of CmdStan, or "" for a posterior in closed form.

    @classmethod
    def from_row(cls, row: Mapping[str, Any]) -> Self:
        """Invert `to_columns` for a stored row, in which null stands for NaN."""
        values: dict[str, Any] = {
            field.name: np.nan if row[field.name] is None else row[field.name]
            for field in fields(cls)
        }
        return cls(**values)

    @classmethod
    def from_diagnostics(
        cls,
        diagnostics: SamplerDiagnostics,
        *,
        weight: float,
        basis: str,
        kernel: str,
        preprocess: str,
        family: Family,
        cmdstan_version: str,
    ) -> Self:
        """Flatten `diagnostics` and the member's specification into one record."""
        return cls(
            weight=weight,
            max_rhat=diagnostics.max_rhat,
            min_ess_bulk=diagnostics.min_ess_bulk,
            min_ess_tail=diagnostics.min_ess_tail,
            divergences=diagnostics.divergences,
            treedepth_hits=diagnostics.treedepth_hits,
            attempts=diagnostics.attempts,
            seconds=diagnostics.seconds,
            converged=diagnostics.converged,
            basis=basis,
            kernel=kernel,
            preprocess=preprocess,
            likelihood=family.likelihood,
            link=family.link,
            cmdstan=cmdstan_version,
        )


@dataclass(frozen=True)
class ParameterSummary(_TableRecord):
    """A member's rows of parameters.parquet: its intercept, covariates and scale parameters."""

    name: NDArray[np.str_]
    mean: FloatArray
    sd: FloatArray
    lower: FloatArray  # With `upper`, the 95% credible interval.
    upper: FloatArray


@dataclass(frozen=True)
class CoefficientSummary(_TableRecord):
    """A member's rows of coefficients.parquet. A coefficient is of (x - center) / scale."""

    rank: IntArray
    name: NDArray[np.str_]
    excitation: FloatArray
    emission: FloatArray
    correlation: FloatArray
    center: FloatArray
    scale: FloatArray
    mean: FloatArray
    sd: FloatArray
    lower: FloatArray  # With `upper`, the 95% credible interval.
    upper: FloatArray


@dataclass(frozen=True)
class CoefficientMap:
    """The relation of a member's penalized coefficients to named features."""

    scaler: Scaler  # Its columns index the candidates and then the spectral features.
    response_correlations: FloatArray  # Of each of the scaler's columns.
    candidate_names: list[str]
    # Shape (feature_count, component_count). None if each coefficient is that of one feature.
    loadings: FloatArray | None
    derived_grid: Grid | None = None  # The names of features that replace the wavelengths.


@dataclass(frozen=True)
class MemberPosterior:
    """A member's posterior draws, with what is needed to interpret them."""

    summary: MemberSummary
    family: Family
    posterior: Posterior
    unpenalized_names: list[str]  # The intercept, and then the encoded covariates.
    coefficient_map: CoefficientMap | None  # None if no coefficient per feature is reported.
    # It returns the training rows' linear predictor, of shape (row_count, draw_count).
    compute_training_predictor: Callable[[], FloatArray]


def compute_weight_fractions(members: Iterable[MemberSummary]) -> dict[str, dict[str, float]]:
    """Return each value's fraction of the weight, largest first, for each of MEMBER_ATTRIBUTES."""
    totals: dict[str, dict[str, float]] = {attribute: {} for attribute in MEMBER_ATTRIBUTES}
    for member in members:
        for attribute, weights in totals.items():
            # Without the number of a band or reweighting pass.
            value = getattr(member, attribute).split()[0]
            weights[value] = weights.get(value, 0) + member.weight
    return {attribute: _normalize_weights(weights) for attribute, weights in totals.items()}


def _normalize_weights(weights: dict[str, float]) -> dict[str, float]:
    total = sum(weights.values())
    descending = sorted(weights.items(), key=lambda item: -item[1])
    return {value: weight / total for value, weight in descending}


def summarize_parameters(member: MemberPosterior) -> ParameterSummary:
    """Summarize the posterior of the unpenalized coefficients and the scale parameters."""
    scales = dict(member.posterior.scales)
    if member.family.has_relative_noise:
        scales["shape"] = scales["noise"] ** -2.0
    draws = np.vstack([member.posterior.unpenalized_coefficients.T, *scales.values()])
    names = np.array([*member.unpenalized_names, *scales])
    return ParameterSummary(names, *_summarize_draws(draws))


def summarize_coefficients(member: MemberPosterior, grid: Grid) -> CoefficientSummary:
    """Summarize the coefficient of each selected feature, or of each wavelength of `grid`.

    The latter is for linear components. A member with no `coefficient_map` has no rows.
    """
    mapping = member.coefficient_map or _build_empty_map()
    draws = member.posterior.penalized_coefficients
    if mapping.loadings is None:
        order = np.arange(len(mapping.response_correlations))
        mean, sd, lower, upper = _summarize_draws(draws.T[order])
    else:
        # The last coefficient is of the residual outside the components, which has no loading.
        mean, sd, lower, upper = _summarize_projection(mapping.loadings, draws[:, :-1])
        order = np.argsort(-np.abs(mean), kind="stable")

    feature_grid = mapping.derived_grid or grid
    names = [*mapping.candidate_names, *feature_grid.names]
    candidate_wavelengths = np.full(len(mapping.candidate_names), np.nan)
    columns = mapping.scaler.columns[order]
    return CoefficientSummary(
        rank=np.arange(1, len(order) + 1),
        name=np.array([names[column] for column in columns], dtype=str),
        excitation=np.concatenate([candidate_wavelengths, feature_grid.excitation])[columns],
        emission=np.concatenate([candidate_wavelengths, feature_grid.emission])[columns],
        correlation=mapping.response_correlations[order],
        center=mapping.scaler.center[order],
        scale=mapping.scaler.scale[order],
        mean=mean[order],
        sd=sd[order],
        lower=lower[order],
        upper=upper[order],
    )


def _build_empty_map() -> CoefficientMap:
    empty = np.empty(0)
    return CoefficientMap(Scaler(np.empty(0, int), empty, empty), empty, [], None)


def _summarize_draws(draws: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
    """Return the mean, SD and 95% limits of `draws`, of shape (parameter_count, draw_count)."""
    lower, upper = compute_sorted_quantiles(np.sort(draws), 0.025, 0.975)
    return draws.mean(axis=1), draws.std(axis=1, ddof=1), lower, upper


def _summarize_projection(
    loadings: FloatArray, component_draws: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
    """Return the mean, SD and normal 95% limits of each row of `loadings @ component_draws.T`."""
    mean = loadings @ component_draws.mean(axis=0)
    covariance = np.atleast_2d(np.cov(component_draws.T))
    sd = np.sqrt(((loadings @ covariance) * loadings).sum(axis=1))
    return mean, sd, mean - _NORMAL_QUANTILE_975 * sd, mean + _NORMAL_QUANTILE_975 * sd

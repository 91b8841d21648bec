"""The whitening transform under which the posterior is close to a standard normal.

It affects only how fast Stan samples, and cannot change the posterior. docs/sampler.md derives it.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from dbp_cv.inference.problem import RegressionProblem
from dbp_cv.inference.scale_posterior import ScalePosterior
from dbp_cv.utils.arrays import FloatArray, IntArray, normalize_signs

# A ratio of approximate to exact variance, in either direction, that needs no higher rank.
_TOLERATED_VARIANCE_RATIO = 3
# The step size at which that ratio is tolerated. A smaller step tolerates more curvature.
_REFERENCE_STEP_SIZE = 0.47
# The posterior probability of a tau that releases more directions than are whitened.
_TAIL_PROBABILITY = 0.002
# The numbers of singular directions that may be whitened exactly.
_CANDIDATE_RANKS = (0, 1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32, 40, 48, 64)
# A singular value below this fraction of the largest is treated as zero.
_RANK_TOLERANCE = 1e-7


@dataclass(frozen=True)
class NormalApproximation:
    """The likelihood as working_response + noise_slope * noise ~ N(eta, (noise / weights)^2).

    Stan imputes the `leading` non-detects before it transforms the coefficients, and the `trailing`
    ones afterwards. Both are row indices.
    """

    working_response: FloatArray
    weights: FloatArray
    noise_slope: FloatArray | float = 0.0
    leading: IntArray = field(default_factory=lambda: np.empty(0, int))
    trailing: IntArray = field(default_factory=lambda: np.empty(0, int))
    # The largest posterior SD of a trailing row's mean, as a multiple of the noise; at least 1.
    steepness: float = 1


@dataclass(frozen=True)
class Reparameterization:
    """A low-rank and a diagonal factor that approximate the likelihood, named as in Stan.

    The low-rank factor is b + b_slope * noise ~ N(A beta + G (gamma - gamma_center), noise^2), and
    the diagonal factor is exp((h' beta - d' beta^2 / 2) / noise^2). N(gamma_center, gamma_sd^2)
    approximates the prior of gamma.
    """

    leading: IntArray  # These two are as in `NormalApproximation`.
    trailing: IntArray
    A: FloatArray
    G: FloatArray
    b: FloatArray
    b_slope: FloatArray
    d: FloatArray
    h: FloatArray
    gamma_center: FloatArray
    gamma_sd: FloatArray
    max_step_size: float  # The largest that is stable in the directions of the diagonal factor.
    ridge_coefficients: FloatArray  # The ridge estimate of beta.

    def to_stan_data(self) -> dict[str, Any]:
        """Return the Stan data that define the transform, with row indices counted from 1."""
        return {
            "A": self.A,
            "G": self.G,
            "b": self.b,
            "b_slope": self.b_slope,
            "d": self.d,
            "h": self.h,
            "gamma_center": self.gamma_center,
            "gamma_sd": self.gamma_sd,
            "R": len(self.b),
            "N_leading": len(self.leading),
            "N_trailing": len(self.trailing),
            "leading": self.leading + 1,
            "trailing": self.trailing + 1,
        }


class _DesignDecomposition(NamedTuple):
    """A basis of the weighted unpenalized columns, and the SVD of the weighted penalized columns
    with that basis projected out."""

    covariate_basis: FloatArray  # (row_count, covariate_rank), orthonormal.
    left_vectors: FloatArray  # (row_count, rank)
    singular_values: FloatArray  # (rank,)
    right_vectors: FloatArray  # (rank, coefficient_count)


def approximate_unpenalized_prior(problem: RegressionProblem) -> tuple[FloatArray, FloatArray]:
    """Return the mean and SD of a normal approximation of the unpenalized coefficients' prior.

    The SD is capped, so that it is finite for a flat prior.
    """
    linked_response = problem.family.apply_link(problem.response.imputed_values)
    mean = np.zeros(problem.unpenalized_columns.shape[1])
    mean[0] = np.median(linked_response)
    return mean, np.minimum(1.5 * problem.hyperparameters.gamma_scale, 10 * linked_response.std())


def is_fit_nearly_exact(problem: RegressionProblem, scales: ScalePosterior) -> bool:
    """Return whether the noise could be so low that the data determine every direction.

    A wide design has more ways to fit exactly, so it needs weaker evidence.
    """
    if problem.is_wide:
        low_noise = scales.compute_quantile(scales.noise, _TAIL_PROBABILITY)
        return low_noise < scales.compute_quantile(scales.noise, 0.5) / 5.5
    return scales.is_noise_diffuse and scales.is_coupled


def compute_decorrelating_rotation(
    problem: RegressionProblem, approximation: NormalApproximation
) -> FloatArray:
    """Return an orthogonal matrix whose rows diagonalize the likelihood's information on beta."""
    row_space = normalize_signs(_decompose_design(problem, approximation).right_vectors.T)
    coefficient_count, rank = row_space.shape
    # Any basis of the null space would do, so use one that rounding error cannot change.
    completion = _generate_fixed_matrix(coefficient_count, coefficient_count - rank)
    return normalize_signs(np.linalg.qr(np.hstack([row_space, completion]))[0]).T


def build_reparameterization(
    problem: RegressionProblem,
    approximation: NormalApproximation,
    scales: ScalePosterior,
    step_size: float,
    penalty_divisor: float,
) -> Reparameterization:
    """Split the likelihood's information into a low-rank factor and a diagonal one.

    A large tau releases directions that a typical tau shrinks, and the sampler would diverge in
    them. So the rank is chosen for the weakest plausible penalty, divided by `penalty_divisor`.
    """
    typical_penalty = scales.compute_penalty_quantile(0.16)
    weak_penalty = scales.compute_penalty_quantile(_TAIL_PROBABILITY) / penalty_divisor
    if is_fit_nearly_exact(problem, scales):
        weak_penalty /= 1000
    # Where the IRLS weights depend on the mean, the curvature can be several times the ridge's.
    step_margin = 1 if problem.family.has_constant_weights else 1.6
    gamma_center, gamma_sd = approximate_unpenalized_prior(problem)
    covariate_basis, left_vectors, singular_values, right_vectors = _decompose_design(
        problem, approximation
    )
    row_count, covariate_rank = covariate_basis.shape
    leading_count = len(approximation.leading)
    rank, max_curvature = _choose_rank(
        singular_values,
        right_vectors,
        weak_penalty,
        step_size * step_margin,
        row_count,
        fixed_rank=covariate_rank + leading_count,
    )

    # The low-rank factor has a row for each covariate direction, for each of the first `rank`
    # singular directions, and for each leading non-detect.
    leading_indicators = np.zeros((row_count, leading_count))
    leading_indicators[approximation.leading, np.arange(leading_count)] = 1
    directions = np.hstack([covariate_basis, left_vectors[:, :rank], leading_indicators])
    projection = directions.T * approximation.weights
    target = approximation.working_response - problem.unpenalized_columns @ gamma_center
    projected_covariates = projection @ problem.unpenalized_columns
    projected_covariates[covariate_rank : covariate_rank + rank] = 0  # Orthogonal by construction.

    # The diagonal factor's linear term gives the approximation the same mode as the ridge.
    remainder = singular_values[rank:, None] * right_vectors[rank:]
    diagonal = (remainder**2).sum(axis=0)
    scores = left_vectors.T @ (approximation.weights * target)
    beta = right_vectors.T @ (scores * singular_values / (singular_values**2 + typical_penalty))
    return Reparameterization(
        leading=approximation.leading,
        trailing=approximation.trailing,
        A=projection @ problem.penalized_columns,
        G=projected_covariates,
        b=projection @ target,
        b_slope=(projection * approximation.noise_slope).sum(axis=1),
        d=diagonal,
        h=remainder.T @ (scores[rank:] - remainder @ beta) + diagonal * beta,
        gamma_center=gamma_center,
        gamma_sd=gamma_sd,
        max_step_size=float(np.sqrt(2.5 / max_curvature) / step_margin),
        ridge_coefficients=beta,
    )


def _generate_fixed_matrix(*shape: int) -> FloatArray:
    """Return a pseudo-random matrix that is the same on every call."""
    return np.random.default_rng(0).normal(size=shape)


def _decompose_design(
    problem: RegressionProblem, approximation: NormalApproximation
) -> _DesignDecomposition:
    """Decompose the weighted columns of `problem`. Leading non-detects get a weight of zero."""
    weights = approximation.weights[:, None].copy()
    weights[approximation.leading] = 0
    basis, covariate_singular_values, _ = np.linalg.svd(
        problem.unpenalized_columns * weights, full_matrices=False
    )
    basis = basis[:, covariate_singular_values > _RANK_TOLERANCE * covariate_singular_values[0]]
    # Levels of equal size give tied singular values, whose vectors would depend on rounding error.
    basis = np.linalg.qr(basis @ (basis.T @ _generate_fixed_matrix(*basis.shape)))[0]

    columns = problem.penalized_columns * weights
    left_vectors, singular_values, right_vectors = np.linalg.svd(
        columns - basis @ (basis.T @ columns), full_matrices=False
    )
    is_nonzero = singular_values > _RANK_TOLERANCE * singular_values[0]
    return _DesignDecomposition(
        basis, left_vectors[:, is_nonzero], singular_values[is_nonzero], right_vectors[is_nonzero]
    )


def _choose_rank(
    singular_values: FloatArray,
    right_vectors: FloatArray,
    penalty: float,
    step_size: float,
    row_count: int,
    fixed_rank: int,
) -> tuple[int, float]:
    """Return the number of singular directions to whiten, and the largest curvature that remains.

    The rank minimizes the time per gradient, which grows with it, times the steps per draw, which
    fall. `fixed_rank` counts the other rows of the low-rank factor.
    """
    data_rank, coefficient_count = right_vectors.shape
    top_vectors = right_vectors[: 2 * _CANDIDATE_RANKS[-1]]
    exact_precisions = singular_values[: len(top_vectors)] ** 2 + penalty
    # Each column's mean squared loading on the null space, which the diagonal factor narrows too.
    nullity = coefficient_count - data_rank
    null_loadings = (1 - (right_vectors**2).sum(axis=0)) * (nullity > 0) / max(nullity, 1)

    best_candidate = (np.inf, 0, 1.0)  # The cost, the rank and the largest curvature.
    for rank in sorted({min(candidate, data_rank) for candidate in _CANDIDATE_RANKS}):
        gradient_time = _estimate_gradient_time(row_count, coefficient_count, rank + fixed_rank)
        if gradient_time > best_candidate[0]:
            break
        diagonal = singular_values[rank:] ** 2 @ right_vectors[rank:] ** 2
        is_whitened = np.arange(len(exact_precisions)) < rank
        low_rank_precisions = np.where(is_whitened, exact_precisions, penalty)
        precision = top_vectors * diagonal @ top_vectors.T + np.diag(low_rank_precisions)
        # The posterior variances after the transform, which would all be 1 if it were exact.
        variances = np.linalg.eigvalsh(
            precision / np.sqrt(np.outer(exact_precisions, exact_precisions))
        )
        max_curvature = 1 / max(variances[0], 1e-12)
        max_variance = max(variances[-1], 1 + diagonal @ null_loadings / penalty)
        ratios = np.array([max_curvature * (step_size / _REFERENCE_STEP_SIZE) ** 2, max_variance])
        relative_step_count = np.sqrt(np.maximum(ratios / _TOLERATED_VARIANCE_RATIO, 1).prod())
        cost = gradient_time * relative_step_count
        best_candidate = min(best_candidate, (cost, rank, max_curvature))
    return best_candidate[1:]


def _estimate_gradient_time(row_count: int, coefficient_count: int, rank: int) -> float:
    """Return the approximate time of one gradient of the Stan program, in nanoseconds."""
    overhead = 5000
    likelihood_time = coefficient_count * (50 + row_count / 3)
    low_rank_time = rank * (300 + rank * (40 + coefficient_count / 2))
    return overhead + likelihood_time + low_rank_time

"""Posterior draws of a regression, and the diagnostics of the sampler that drew them."""

from dataclasses import dataclass

from dbp_cv.utils.arrays import FloatArray


@dataclass(frozen=True)
class SamplerDiagnostics:
    """The convergence diagnostics of a fit. The field names are columns of diagnostics.parquet."""

    max_rhat: float
    min_ess_bulk: float
    min_ess_tail: float
    divergences: int
    treedepth_hits: int  # Transitions that reached the maximum tree depth.
    attempts: int
    seconds: float  # Over all attempts.
    converged: bool


@dataclass(frozen=True)
class Posterior:
    """Posterior draws. The first axis of each array runs over draws, one chain after another."""

    cmdstan_version: str  # Empty if Stan did not draw them.
    chain_count: int
    penalized_coefficients: FloatArray  # `beta` in Stan.
    unpenalized_coefficients: FloatArray  # `gamma` in Stan: the intercept, then the covariates.
    scales: dict[str, FloatArray]  # "noise", "tau" and, for the regularized horseshoe, "slab".
    sampler_statistics: dict[str, FloatArray]  # By Stan's names, such as "divergent__".

    def compute_linear_predictor(
        self, penalized_columns: FloatArray, unpenalized_columns: FloatArray
    ) -> FloatArray:
        """Return draws of the linear predictor, of shape (row_count, draw_count)."""
        return (
            penalized_columns @ self.penalized_coefficients.T
            + unpenalized_columns @ self.unpenalized_coefficients.T
        )

"""The options of the priors and the sampler, and the convergence criteria."""

from typing import Literal, Self

from pydantic import Field, model_validator

from dbp_cv.config.base_options import (
    FiniteFloat,
    Options,
    PositiveFinite,
    PositiveOrInfinite,
    Record,
    define_option,
)

LikelihoodName = Literal["gamma", "normal"]
LinkName = Literal["log", "identity"]
PriorName = Literal["regularized-horseshoe", "horseshoe", "exponential", "normal"]

# The upper bound on chains times draws.
MAX_TOTAL_DRAWS = 100_000
# Vehtari et al. (2021) recommend R-hat of at most 1.01 and an ESS of at least 400.
_RHAT_TOLERANCE = 0.01
_MIN_ESS = 400
# The default 4 chains of 1,000 draws, at which those thresholds apply in full.
_REFERENCE_TOTAL_DRAWS = 4000


class PriorOptions(Options):
    """The hyperparameters of the Stan model's priors.

    tau is the global shrinkage scale. In the help texts, d is the standard deviation of the
    training response on the link scale.
    """

    relevant: PositiveFinite | None = define_option(
        None, "A guess of the number of relevant predictors."
    )
    tau_scale: PositiveOrInfinite | None = define_option(None, "Of tau; d, or more if collinear.")
    tau_upper: PositiveFinite | None = define_option(None, "An upper bound on tau.")
    local_df: PositiveFinite = define_option(3.0, "Of the regularized horseshoe's local scales.")
    slab_df: PositiveFinite = define_option(4.0, "Of the regularized horseshoe's slab.")
    slab_scale: PositiveFinite | None = define_option(
        None, "Of the slab; 2 d, or more if collinear."
    )
    intercept_df: PositiveFinite = define_option(
        3.0, "Of the t prior on the intercept and covariates."
    )
    intercept_location: FiniteFloat | None = define_option(None, "The training median by default.")
    intercept_digits: int | None = define_option(None, "Round that median to so many decimals.")
    intercept_scale: PositiveOrInfinite | None = define_option(
        None, "2.5 d by default; inf is flat."
    )
    covariate_scale: PositiveOrInfinite | None = define_option(
        None, "2.5 d by default; inf is flat."
    )
    noise_prior: Literal["gamma", "half-normal", "gamma-precision"] = define_option(
        "gamma", "On sigma, or on the Gamma's shape^-1/2; the last is on noise^-2."
    )
    noise_scale: PositiveFinite | None = define_option(
        None, "Of the first two; from the response by default."
    )
    noise_shape: PositiveFinite = define_option(2.0, "Of the gamma prior; 1 makes it exponential.")
    precision_shape: PositiveFinite = define_option(0.01, "Of the gamma-precision prior.")
    precision_rate: PositiveFinite = define_option(0.01, "Of the gamma-precision prior.")

    @model_validator(mode="after")
    def _check_tau_options(self) -> Self:
        if self.relevant and self.tau_scale:
            raise ValueError("--relevant and --tau-scale both set tau's scale")
        if self.tau_scale == float("inf") and not self.tau_upper:
            raise ValueError("an infinite --tau-scale needs --tau-upper")
        return self


class ConvergenceCriteria(Record):
    """The R-hat and effective sample size (ESS) thresholds that a fit must meet."""

    max_rhat: float
    min_ess: float
    is_relaxed: bool = Field(validation_alias="eased", serialization_alias="eased")

    def __str__(self) -> str:
        return f"R-hat at most {self.max_rhat:g} and ESS of at least {self.min_ess:g}"


class SamplingOptions(Options):
    seed: int = define_option(2023, "Of the folds, the sampler and the bootstrap.", ge=0)
    chains: int = define_option(4, "Chains per fit.", ge=1, le=64)
    draws: int = define_option(1000, "Draws per chain.", ge=10)
    max_treedepth: int = define_option(10, "The sampler's largest tree depth.", ge=1, le=15)
    retries: int = define_option(
        3, "More careful attempts at a fit that fails the gate.", ge=0, le=3
    )
    allow_unconverged: bool = define_option(False, "Keep fits that fail the gate, and mark them.")

    @model_validator(mode="after")
    def _check_total_draws(self) -> Self:
        if self.chains * self.draws > MAX_TOTAL_DRAWS:
            raise ValueError(f"--chains times --draws is limited to {MAX_TOTAL_DRAWS:,}")
        return self

    @property
    def convergence_criteria(self) -> ConvergenceCriteria:
        """The thresholds, relaxed in proportion if there are fewer draws than the default."""
        draw_fraction = min(1, self.chains * self.draws / _REFERENCE_TOTAL_DRAWS)
        return ConvergenceCriteria(
            max_rhat=round(1 + _RHAT_TOLERANCE / draw_fraction, 4),
            min_ess=round(_MIN_ESS * draw_fraction, 1),
            is_relaxed=draw_fraction < 1,
        )

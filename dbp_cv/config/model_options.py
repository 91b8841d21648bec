"""The options that specify a model, and the checks between their groups."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import field_serializer, field_validator, model_validator

from dbp_cv.config.base_options import OneOrMany, Options, define_option, format_flag
from dbp_cv.config.inference_options import (
    LikelihoodName,
    LinkName,
    PriorName,
    PriorOptions,
    SamplingOptions,
)
from dbp_cv.config.optics_options import ParafacOptions
from dbp_cv.config.preprocessing_options import (
    DEFAULT_SAVGOL_WINDOW,
    PREPROCESSING_STEP_NAMES,
    parse_preprocessing_step,
)
from dbp_cv.errors import InputError
from dbp_cv.utils.formatting import format_list

# The values of --features that replace the spectrum with quantities derived from it.
DERIVED_FEATURE_KINDS = ("indices", "parafac")
# These priors are in the units of the response on the link scale, so no value suits both links.
_LINK_SCALE_PRIOR_KEYS = {
    "tau_scale",
    "tau_upper",
    "slab_scale",
    "covariate_scale",
    "intercept_location",
    "intercept_digits",
    "intercept_scale",
}
# The (likelihood, link) pairs that the closed-form Gaussian process ensemble cannot represent.
_STAN_ONLY_FAMILIES = (("gamma", "identity"), ("normal", "log"))


class MethodOptions(Options):
    """The features, preprocessing, likelihood, link and prior family of a model."""

    features: Literal["top", "components", "indices", "parafac", "auto"] = define_option(
        "top", "What the model sees; auto is the most accurate, and needs no Stan."
    )
    top: int = define_option(38, "Predictors kept per fold.", ge=1, le=2000)
    preprocess: Annotated[list[str], OneOrMany] = define_option(
        ["auto"],
        "auto chooses in each fold. Or none, or a chain of "
        f"{', '.join(PREPROCESSING_STEP_NAMES)}; repeatable. "
        f"sg1:25 widens the Savitzky-Golay window from {DEFAULT_SAVGOL_WINDOW} points to 25.",
        "NAME",
    )
    likelihood: Literal[LikelihoodName, "auto"] = define_option(
        "auto", "Auto means gamma, unless --features auto chooses."
    )
    link: Literal[LinkName, "auto"] = define_option(
        "auto", "Auto chooses in each fold, and is identity for normal."
    )
    prior: Literal[PriorName, "auto"] = define_option(
        "auto", "On the coefficients; auto means the first, or normal with --features auto."
    )
    extrapolate: bool = define_option(False, "Turn the over-range guard off.")
    calibration: bool = define_option(
        True, "Fit the intervals to the errors of an inner cross-validation."
    )
    keep_suspects: bool = define_option(
        False, "Train on every row as measured, gross errors included."
    )
    # Output only: the keys whose "auto" was resolved from `features` and `likelihood`. Summaries
    # and released config files hold it, so it is accepted as input. See `config_migrations`.
    implied: tuple[str, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _resolve_auto_values(cls, values: dict[str, Any]) -> dict[str, Any]:
        auto_values = get_auto_values(values.get("features", "top"), values.get("likelihood"))
        resolved_values = {
            key: value
            for key, value in auto_values.items()
            if values.get(key, "auto") in ("auto", ["auto"])
        }
        return values | resolved_values | {"implied": list(resolved_values)}

    @field_validator("preprocess")
    @classmethod
    def _split_preprocessing_steps(cls, specs: list[str]) -> list[str]:
        steps = [step.strip() for spec in specs for step in spec.split("+")] or ["none"]
        if steps not in (["auto"], ["none"]):
            for step in steps:
                parse_preprocessing_step(step)
        return steps

    @field_serializer("preprocess")
    def _serialize_preprocessing_steps(self, _: list[str]) -> str:
        return self.preprocessing_spec

    @property
    def preprocessing_spec(self) -> str:
        """The steps joined by "+", as in `snv+sg1:25`, or "auto" or "none"."""
        return "+".join(self.preprocess)

    @property
    def uses_stan(self) -> bool:
        """Whether the model is sampled by Stan, and not fitted in closed form."""
        return self.features != "auto"

    @property
    def winsorizes_response(self) -> bool:
        """Whether Stan receives responses clipped to their out-of-fold prediction intervals."""
        return self.uses_stan and self.calibration and not self.keep_suspects

    @property
    def uses_derived_features(self) -> bool:
        """Whether optical indices or PARAFAC scores replace the spectrum."""
        return self.features in DERIVED_FEATURE_KINDS

    @property
    def requires_positive_response(self) -> bool:
        """Whether the response must be above zero."""
        return self.likelihood != "normal" or self.link == "log"


def get_auto_values(features: object, likelihood: object) -> dict[str, str]:
    """Return the value of "auto" by key. An absent key is selected during each fit.

    `features` and `likelihood` have not been validated yet.
    """
    if features == "auto":
        return {"prior": "normal"}
    values = {}
    if features != "top":
        values["preprocess"] = "none"
    values["likelihood"] = "gamma"
    if likelihood == "normal":
        values["link"] = "identity"
    elif features not in ("top", *DERIVED_FEATURE_KINDS):
        values["link"] = "log"
    values["prior"] = "regularized-horseshoe"
    return values


def _list_non_default_flags(options: Options) -> list[str]:
    return [format_flag(key) for key in options.model_dump(exclude_defaults=True)]


@dataclass(frozen=True)
class ModelConfig:
    """Everything that determines a fit, except its training rows."""

    method: MethodOptions
    priors: PriorOptions
    sampling: SamplingOptions
    parafac: ParafacOptions

    def __post_init__(self) -> None:
        if not self.method.uses_stan:
            self._check_closed_form_options()
        if (self.priors.relevant or 0) >= self.method.top:
            raise InputError("--relevant must be less than --top")
        if self.method.uses_derived_features and self.method.preprocessing_spec != "none":
            raise InputError(
                f"--features {self.method.features} reads the spectrum as it was measured, and "
                "takes no --preprocess"
            )
        parafac_flags = _list_non_default_flags(self.parafac)
        if parafac_flags and self.method.features != "parafac":
            raise InputError(f"{format_list(parafac_flags)} is for --features parafac only")

    def _check_closed_form_options(self) -> None:
        """Raise `InputError` if an option is set that only the Stan model supports."""
        method = self.method
        stan_flags = _list_non_default_flags(self.priors)
        if method.prior != "normal":
            stan_flags.append(f"--prior {method.prior}")
        if (method.likelihood, method.link) in _STAN_ONLY_FAMILIES:
            stan_flags.append(f"--likelihood {method.likelihood} with --link {method.link}")
        if stan_flags:
            raise InputError(
                f"--features auto is a closed-form model, and takes no {format_list(stan_flags)}. "
                "Leave that out, or use --features top or components, which Stan samples"
            )

    @property
    def candidate_links(self) -> tuple[str, ...]:
        """The link functions that a fit may select, with the preferred one first."""
        method = self.method
        if method.link != "auto":
            return (method.link,)
        if method.likelihood == "normal":
            return ("identity",)
        prior_keys = self.priors.model_dump(exclude_none=True).keys()
        if method.uses_stan and _LINK_SCALE_PRIOR_KEYS & prior_keys:
            return ("log",)
        if not method.uses_stan and method.likelihood == "gamma":
            return ("log",)
        return ("log", "identity")

    @property
    def requires_model_selection(self) -> bool:
        """Whether each fit selects a preprocessing, a link or ensemble weights."""
        return (
            not self.method.uses_stan
            or self.method.preprocessing_spec == "auto"
            or len(self.candidate_links) > 1
        )

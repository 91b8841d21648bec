"""The English names of the baselines, and of the causes for which a prediction is flagged."""

import numpy as np

from dbp_cv.models.prediction_flags import FlagCause, PredictionFlags

# By the name of each of `models.baseline_registry.BASELINES`.
BASELINE_TITLES = {
    "mean": "the training mean",
    "median": "the training median",
    "covariates": "the covariates alone",
    "covariates_median": "the covariates' median fit",
    "neighbours": "the neighbours in time",
    "trend": "the trend in time",
    "simple": "one peak or wavelength",
    "pls": "PLS",
}

FLAG_TEMPLATES = {
    FlagCause.HOTELLING_T2: "an extreme spectrum",
    FlagCause.Q_RESIDUAL: "an unfamiliar shape",
    FlagCause.EMPTY_SPECTRUM: "an empty or negated spectrum",
    FlagCause.MISSING_CELLS: "gaps",
    FlagCause.UNUSUAL_VARIABLE: "an unusual {variable}",
    FlagCause.SPIKE: "a spike",
    FlagCause.HIGH_PREDICTION: "the top of the training range",
    FlagCause.HIGH_INTENSITY: "a stronger spectrum than any in training",
    FlagCause.LOW_PREDICTION: "the bottom of the training range",
    FlagCause.LOW_INTENSITY: "a weaker spectrum than any in training",
}


def describe_flags(flags: PredictionFlags) -> list[str | None]:
    """Return the `flagged_for` column: each row's raised flags in words, or None."""
    descriptions = np.array(
        [FLAG_TEMPLATES[flag.cause].format(variable=flag.variable) for flag in flags]
    )
    raised_by_row = np.array([*flags.values()]).T
    return ["; ".join(descriptions[raised]) or None for raised in raised_by_row]

"""The baselines with which a run compares its model.

To add one, list it here and give it a title in `report.model_text`.
"""

from dataclasses import dataclass

from dbp_cv.models.baselines import non_spectral, pls, univariate
from dbp_cv.models.model_protocol import FitFunction, PredictiveModel
from dbp_cv.spectra.samples import Samples


@dataclass(frozen=True)
class Baseline:
    name: str  # As the output files record it.
    fit: FitFunction
    uses_spectra: bool = False  # If so, the comparison with it has a verdict of its own.


BASELINES = {
    baseline.name: baseline
    for baseline in (
        Baseline("mean", non_spectral.fit_mean),
        Baseline("median", non_spectral.fit_median),
        Baseline("covariates", non_spectral.fit_covariate_regression),
        Baseline("covariates_median", non_spectral.fit_median_regression),
        Baseline("neighbours", non_spectral.fit_time_interpolation),
        Baseline("trend", non_spectral.fit_time_trend),
        Baseline("simple", univariate.fit_univariate_regression, uses_spectra=True),
        Baseline("pls", pls.fit_pls, uses_spectra=True),
    )
}


def fit_baselines(training: Samples) -> dict[str, PredictiveModel]:
    """Fit each baseline that applies to `training`, and return them by name."""
    models = {name: baseline.fit(training) for name, baseline in BASELINES.items()}
    return {name: model for name, model in models.items() if model is not None}

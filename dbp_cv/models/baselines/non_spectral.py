"""Baselines that use no spectra: a constant, a regression on the covariates, or a time series."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dbp_cv.features.covariate_encoding import UnpenalizedDesign
from dbp_cv.inference.families import NORMAL_IDENTITY_FAMILY, Family
from dbp_cv.inference.ridge import fit_ridge
from dbp_cv.models.model_protocol import PredictiveModel
from dbp_cv.models.prediction_bounds import PredictionBounds
from dbp_cv.spectra.samples import Inputs, Response, Samples, Variables
from dbp_cv.utils.arrays import FloatArray

# The log link is selected only if its error is below this fraction of the identity link's.
MAX_LOG_LINK_ERROR_RATIO = 0.99
_RSS_EPSILON = 1e-9  # Keeps the logarithm of a zero residual sum of squares finite.


@dataclass(frozen=True)
class ConstantBaseline(PredictiveModel):
    value: float

    def predict(self, inputs: Inputs) -> FloatArray:
        return np.full(len(inputs), self.value)


def fit_mean(training: Samples) -> ConstantBaseline:
    return ConstantBaseline(training.response.imputed_values.mean())


def fit_median(training: Samples) -> ConstantBaseline:
    return ConstantBaseline(training.response.median)


@dataclass(frozen=True)
class CovariateRegression(PredictiveModel):
    """A generalized linear model on the covariates and the candidate (optional) covariates."""

    design: UnpenalizedDesign
    coefficients: FloatArray
    family: Family
    bounds: PredictionBounds

    def predict(self, inputs: Inputs) -> FloatArray:
        columns = self.design.transform(inputs.variables, len(inputs))
        return self.bounds.compute_mean(self.family, columns @ self.coefficients)


def fit_covariate_regression(training: Samples) -> CovariateRegression | None:
    """Fit least squares or a Gamma regression. Return None if there are no variables."""
    response = training.response

    def solve_coefficients(columns: FloatArray, family: Family) -> FloatArray:
        target = response.imputed_values
        if not family.is_linear:
            # A zero kernel makes this an unpenalized GLM. lstsq then recovers its coefficients.
            zero_kernel = np.zeros((len(columns), len(columns)))
            target = fit_ridge(zero_kernel, columns, response, family).fitted_values
        return np.linalg.lstsq(columns, target)[0].astype(float)

    return _fit_regression(training, training.inputs.variables, solve_coefficients)


def fit_median_regression(training: Samples) -> CovariateRegression | None:
    """Fit least absolute deviations, by the dual linear program. Return None with no variables."""
    from scipy.optimize import linprog

    # A prediction below a non-detect's limit has no loss.
    dual_bounds = [(-1, 0 if censored else 1) for censored in training.response.censored]

    def solve_coefficients(columns: FloatArray, family: Family) -> FloatArray:
        target = family.apply_link(training.response.values)
        scale = np.abs(target).max() or 1
        solution = linprog(
            -target / scale, A_eq=columns.T, b_eq=np.zeros(columns.shape[1]), bounds=dual_bounds
        )
        # The coefficients are the Lagrange multipliers of the dual's equality constraints.
        return -solution.eqlin.marginals * scale

    return _fit_regression(training, _select_variables(training), solve_coefficients)


def _fit_regression(
    training: Samples,
    variables: Variables,
    solve_coefficients: Callable[[FloatArray, Family], FloatArray],
) -> CovariateRegression | None:
    if not training.inputs.variables:
        return None
    design = UnpenalizedDesign.fit(variables, len(training))
    columns = design.transform(variables, len(training))

    def fit_family(
        family: Family, bounds: PredictionBounds
    ) -> tuple[CovariateRegression, FloatArray]:
        coefficients = solve_coefficients(columns, family)
        return CovariateRegression(design, coefficients, family, bounds), columns @ coefficients

    return _select_link(fit_family, training.response)


def _select_link[Model](
    fit_family: Callable[[Family, PredictionBounds], tuple[Model, FloatArray]], response: Response
) -> Model:
    """Return the model with the identity link, or with the log link if its error is less.

    `fit_family` returns a model and its linear predictor of the training rows, either fitted or
    leave-one-out. A baseline has the main model's links and bounds, so that their benefit is not
    attributed to the spectra.
    """
    is_positive = bool(response.imputed_values.min() > 0)
    bounds = PredictionBounds.fit(response, is_positive, capped=True)

    def fit_and_score(family: Family) -> tuple[Model, float]:
        model, linear_predictor = fit_family(family, bounds)
        errors = response.compute_errors(bounds.compute_mean(family, linear_predictor))
        return model, np.abs(errors).mean()

    identity_model, identity_error = fit_and_score(NORMAL_IDENTITY_FAMILY)
    if not is_positive:
        return identity_model
    log_model, log_error = fit_and_score(Family("gamma", "log", 0.0))
    return log_model if log_error < MAX_LOG_LINK_ERROR_RATIO * identity_error else identity_model


def _select_variables(training: Samples) -> Variables:
    """Return the covariates, and the candidates that forward selection by BIC adds to them.

    The target is the rank of the response. The main model also selects among its candidates, and
    the benefit of that must not be attributed to the spectra.
    """
    values = training.response.imputed_values
    row_count = len(training)
    # Ties share a rank. Importing scipy.stats for this would take a tenth of a run's time.
    ordered = np.sort(values)
    ranks = (np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")) / 2

    def compute_bic(variables: Variables) -> float:
        columns = UnpenalizedDesign.fit(variables, row_count).transform(variables, row_count)
        residuals = ranks - columns @ np.linalg.lstsq(columns, ranks)[0]
        deviance = row_count * np.log((residuals**2).sum() + _RSS_EPSILON)
        return deviance + columns.shape[1] * np.log(row_count)

    selected = dict(training.inputs.covariates)
    candidates = training.inputs.candidates
    while True:
        extensions = [selected | {name: candidates[name]} for name in candidates]
        best = min([selected, *extensions], key=compute_bic)
        if best is selected:
            return selected
        selected = best


@dataclass(frozen=True)
class TimeInterpolation(PredictiveModel):
    """Linear interpolation in time, among the training rows that share a row's categories.

    Beyond the first or last training time, the prediction is the result at that time.
    """

    time: FloatArray
    categories: Variables
    response: Response

    def predict(self, inputs: Inputs) -> FloatArray:
        time = _get_time(inputs)
        matches = np.ones((len(inputs), len(self.time)), bool)  # New rows by training rows.
        for name, training_levels in self.categories.items():
            matches &= inputs.variables[name][:, None] == training_levels
        matches[~matches.any(axis=1)] = True  # A row with unseen levels uses every training row.
        predicted = np.empty(len(inputs))
        for series_mask in np.unique(matches, axis=0):
            series_times = np.unique(self.time[series_mask])
            medians = [
                self.response.select_rows(series_mask & (self.time == series_time)).median
                for series_time in series_times
            ]
            row_mask = (matches == series_mask).all(axis=1)
            predicted[row_mask] = np.interp(time[row_mask], series_times, medians)
        return predicted


def fit_time_interpolation(training: Samples) -> TimeInterpolation | None:
    """Return the interpolation of `training`, or None if its rows have no times."""
    inputs = training.inputs
    if inputs.time is None:
        return None
    return TimeInterpolation(inputs.time, inputs.categorical_variables, training.response)


@dataclass(frozen=True)
class RandomWalk:
    """A random walk that all rows share, one for each level of a category, or their sum."""

    time: FloatArray  # Of the training rows.
    is_shared: bool
    levels: Variables  # The training values of at most one categorical variable.

    def compute_kernel(self, inputs: Inputs) -> FloatArray:
        """Return the kernel between `inputs` and the training rows.

        Each walk contributes -|time difference|, which is equivalent to the Brownian motion kernel
        if the regression has an intercept for each level.
        """
        same_level = sum(
            inputs.variables[name][:, None] == training_levels
            for name, training_levels in self.levels.items()
        )
        return -np.abs(_get_time(inputs)[:, None] - self.time) * (self.is_shared + same_level)


@dataclass(frozen=True)
class TimeTrend(PredictiveModel):
    """A regression on the covariates and time, plus a random walk.

    With noisy results its error is lower than `TimeInterpolation`'s. Without this baseline, spectra
    that only encode the time could appear informative.
    """

    regression: CovariateRegression
    walk: RandomWalk
    dual_coefficients: FloatArray  # Of the walk's kernel.

    def predict(self, inputs: Inputs) -> FloatArray:
        regression = self.regression
        columns = regression.design.transform(_append_time(inputs), len(inputs))
        walk_effect = self.walk.compute_kernel(inputs) @ self.dual_coefficients
        linear_predictor = columns @ regression.coefficients + walk_effect
        return regression.bounds.compute_mean(regression.family, linear_predictor)


def fit_time_trend(training: Samples) -> TimeTrend | None:
    """Select the walk and its variance by marginal likelihood. Return None with no times."""
    inputs = training.inputs
    if inputs.time is None:
        return None
    row_count = len(training)
    variables = _append_time(inputs)
    design = UnpenalizedDesign.fit(variables, row_count)
    columns = design.transform(variables, row_count)
    walks = [RandomWalk(inputs.time, True, {})]
    for name, values in inputs.categorical_variables.items():
        walks += [RandomWalk(inputs.time, is_shared, {name: values}) for is_shared in (False, True)]

    def fit_family(family: Family, bounds: PredictionBounds) -> tuple[TimeTrend, FloatArray]:
        fits = (
            (fit_ridge(walk.compute_kernel(inputs), columns, training.response, family), walk)
            for walk in walks
        )
        ridge, walk = max(fits, key=lambda fit: fit[0].log_marginal_likelihood)
        penalty, _ = ridge.penalty_and_noise
        dual_coefficients = ridge.residuals / penalty
        linear_part = ridge.fitted_values - walk.compute_kernel(inputs) @ dual_coefficients
        coefficients = np.linalg.lstsq(columns, linear_part)[0].astype(float)
        regression = CovariateRegression(design, coefficients, family, bounds)
        loo_linear_predictor, _ = ridge.predict_out_of_fold([np.arange(row_count)[:, None]])
        return TimeTrend(regression, walk, dual_coefficients), loo_linear_predictor

    return _select_link(fit_family, training.response)


def _get_time(inputs: Inputs) -> FloatArray:
    assert inputs.time is not None
    return inputs.time


def _append_time(inputs: Inputs) -> Variables:
    """Return the variables and the time, whose name is empty so that no column can have it."""
    return {**inputs.variables, "": _get_time(inputs)}

"""Slope and bias correction, by a Bayesian regression of new results on a model's predictions.

    result = prediction + bias + slope change x (prediction - its mean) + noise factor x error

The errors are the model's own, with the tails of a t (Lange, Little and Taylor 1989). The prior
is a spike at no change, and a slab in which each term may be free. A refit is one more candidate.
Candidates are compared by the pseudo-Bayes factor (Geisser and Eddy 1979), which is the density
of the results under out-of-fold predictions.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logsumexp, softmax

from dbp_cv.datasets.splitting import build_complement_masks, split_by_group
from dbp_cv.models.calibration_model import CalibrationModel, SlopeBiasCorrection
from dbp_cv.models.residual_model import ROBUST_DF, ResidualModel
from dbp_cv.spectra.samples import Response, Samples
from dbp_cv.utils.arrays import FloatArray

# The slab's prior probability for each method; the spike has the rest. In the slab "none" changes
# only the noise, and "gain" is a slope through the origin, as of an ageing lamp. The pseudo-Bayes
# factor has no penalty for complexity, so the methods with several parameters get less.
PRIOR_PROBABILITIES = {"none": 0.02, "bias": 0.05, "gain": 0.02, "slope": 0.001, "refit": 0.001}
REFIT_RESULT_COUNT = 10  # With fewer results, a refit often wins by chance and predicts worse.
CORRECTION_FOLD_COUNT = 10  # The conventional number. Few results get a fold each.
SLOPE_PRIOR_SCALE = 0.3  # Of a t about no change: instruments commonly differ by tens of percent.
# The slab's noise factor is Pareto(1), so a few results that agree by chance never narrow it.
_LOG_NOISE_FACTORS = np.linspace(0, np.log(1000), 140)
_EM_ITERATIONS = 50  # Fixed: an iteration solves only a 2 x 2 system.


@dataclass(frozen=True)
class UpdateCandidate:
    """A model that could replace the saved one."""

    model: CalibrationModel
    predicted: FloatArray  # Out-of-fold, for each new row.


def fit_corrections(
    model: CalibrationModel, uncorrected: FloatArray, new_samples: Samples, with_slope: bool
) -> dict[str, UpdateCandidate]:
    """Return the candidates that need no refit.

    `uncorrected` is `model.predict_uncorrected(new_samples.inputs)`, of shape (2, row_count).
    """
    candidates = {"none": UpdateCandidate(model, model.combine_predictions(uncorrected)[0])}
    train_masks = build_complement_masks(
        split_by_group(new_samples.group_ids, CORRECTION_FOLD_COUNT), len(new_samples)
    )
    for method in ("bias", "gain", "slope") if with_slope else ("bias",):
        predicted = np.empty(len(new_samples))
        for row_mask in train_masks:
            corrected = _correct_model(
                model, uncorrected[:, row_mask], new_samples.select_rows(row_mask), method
            )
            predicted[~row_mask] = corrected.combine_predictions(uncorrected[:, ~row_mask])[0]
        candidates[method] = UpdateCandidate(
            _correct_model(model, uncorrected, new_samples, method), predicted
        )
    return candidates


def select_method(
    candidates: Mapping[str, UpdateCandidate],
    new_samples: Samples,
    distances: FloatArray,
    earlier_count: int = 0,
) -> str:
    """Return the method of greatest posterior probability.

    A refit serves the old conditions too, so given enough results it has the prior probability of
    a bias. `earlier_count` rows precede `new_samples` in the table. A correction then claims a
    change at just that row, so it shares its prior with the other rows.
    """
    correction_cost = np.log(earlier_count + len(new_samples)) if earlier_count else 0
    refit_bonus = 0.0
    if earlier_count or new_samples.group_ids.max() + 1 >= REFIT_RESULT_COUNT:
        refit_bonus = np.log(PRIOR_PROBABILITIES["bias"] / PRIOR_PROBABILITIES["refit"])

    def compute_log_posterior(method: str) -> float:
        candidate = candidates[method]
        residual_model = replace(candidate.model.get_residual_model(), df=ROBUST_DF)
        log_joint = _compute_log_joint(
            method, residual_model, candidate.predicted, new_samples, distances
        )
        return float(
            logsumexp(log_joint) + (refit_bonus if method == "refit" else -correction_cost)
        )

    return max(candidates, key=compute_log_posterior)


def widen_intervals(
    method: str, candidate: UpdateCandidate, new_samples: Samples
) -> CalibrationModel:
    """Return the candidate's model, with the posterior of the noise factor in its intervals."""
    model = candidate.model
    residual_model = model.get_residual_model()
    distances = model.domain.measure_spectra(new_samples.inputs.spectra)[0]
    posterior = softmax(
        _compute_log_joint(method, residual_model, candidate.predicted, new_samples, distances)
    )
    mean = posterior @ _LOG_NOISE_FACTORS
    variance = posterior @ (_LOG_NOISE_FACTORS - mean) ** 2
    # The log of a scale with n degrees of freedom has a variance of 1 / 2n.
    df = max(1 / (1 / residual_model.df + 2 * float(variance)), min(residual_model.df, 2))
    return replace(
        model,
        residual_model=replace(
            residual_model, scale=residual_model.scale * float(np.exp(mean)), df=df
        ),
    )


def compute_error_scales(model: CalibrationModel, predicted: FloatArray) -> FloatArray:
    """Return the scale of the model's error at each prediction, for a central spectrum."""
    return (
        model.get_residual_model()
        .build_distribution(predicted, np.zeros((len(predicted), 2)))
        .scale
    )


def _compute_log_joint(
    method: str,
    residual_model: ResidualModel,
    predicted: FloatArray,
    new_samples: Samples,
    distances: FloatArray,
) -> FloatArray:
    """Return log (prior x likelihood) of `method` at each of `_LOG_NOISE_FACTORS`."""
    prior = PRIOR_PROBABILITIES[method] * softmax(-_LOG_NOISE_FACTORS)
    if method == "none":
        prior[0] += 1 - sum(PRIOR_PROBABILITIES.values())
    # A spectrum outside the domain gets no allowance, or a new instrument would need no update.
    predictive = residual_model.build_distribution(predicted, distances.clip(max=1))
    weights = _compute_row_weights(new_samples)
    log_likelihoods = [
        replace(predictive, scale=predictive.scale * factor).compute_log_likelihood(
            new_samples.response
        )
        @ weights
        for factor in np.exp(_LOG_NOISE_FACTORS)
    ]
    return np.log(prior) + log_likelihoods


def _compute_row_weights(samples: Samples) -> FloatArray:
    """Return weights with which the replicates of a sample count as one result."""
    return 1 / np.bincount(samples.group_ids)[samples.group_ids]


def _correct_model(
    model: CalibrationModel, uncorrected: FloatArray, new_samples: Samples, method: str
) -> CalibrationModel:
    """Return `model` with new corrections of its base and its linear predictions."""
    previous = model.correction
    weights = _compute_row_weights(new_samples)
    scales = compute_error_scales(model, model.combine_predictions(uncorrected)[0])

    def correct_line(values: FloatArray, offset: float, slope: float) -> tuple[float, float]:
        row_mask = ~np.isnan(values)
        predicted = offset + slope * values[row_mask]
        response = new_samples.response.select_rows(row_mask)
        bias, gain = _fit_line(predicted, response, scales[row_mask], weights[row_mask], method)
        return bias + gain * offset, gain * slope

    base_line = correct_line(uncorrected[0], previous.offset, previous.slope)
    linear_line = base_line
    if not np.isnan(uncorrected[1]).all():  # The linear calibration needs every cell.
        linear_line = correct_line(uncorrected[1], previous.linear_offset, previous.linear_slope)
    return replace(model, correction=SlopeBiasCorrection(*base_line, *linear_line))


def _fit_line(
    predicted: FloatArray,
    response: Response,
    scales: FloatArray,
    row_weights: FloatArray,
    method: str,
) -> tuple[float, float]:
    """Return the posterior mode of the intercept and the slope, found by the EM algorithm."""
    has_bias = method != "gain"
    has_slope = method != "bias"
    center = float(predicted.mean()) * has_bias
    design = np.column_stack([np.full(len(predicted), has_bias), (predicted - center) * has_slope])
    change = np.array([np.median(response.impute_non_detects(predicted) - predicted) * has_bias, 0])
    noise_variance = np.inf
    for _ in range(_EM_ITERATIONS):
        fitted = predicted + design @ change
        results = response.impute_non_detects(fitted)
        squared_residuals = ((results - fitted) / scales) ** 2
        if np.isinf(noise_variance):
            noise_variance = max(float(np.median(squared_residuals)), 1)
        weights = row_weights * (ROBUST_DF + 1) / (ROBUST_DF + squared_residuals / noise_variance)
        noise_variance = max(float(weights @ squared_residuals / row_weights.sum()), 1)
        weighted_design = design.T * weights / (noise_variance * scales**2)
        slope_precision = (ROBUST_DF + 1) / (ROBUST_DF * SLOPE_PRIOR_SCALE**2 + change[1] ** 2)
        precision = weighted_design @ design + np.diag([not has_bias, slope_precision])
        change = np.linalg.solve(precision, weighted_design @ (results - predicted))
    return float(change[0] - change[1] * center), float(1 + change[1])

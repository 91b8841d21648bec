"""Comparison of a model with predictions from the table's unused columns and its row order.

Dates, labels and row order are further non-spectral baselines. `better` must hold against each
of them too, which is an intersection-union test (Berger 1982). Other lab results are only listed.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from dbp_cv.datasets.dataset import Dataset
from dbp_cv.datasets.replicates import is_nearly_monotonic
from dbp_cv.datasets.unused_columns import UnusedColumn
from dbp_cv.evaluation.paired_comparison import compare_paired_errors
from dbp_cv.evaluation.prediction_table import PredictionTable
from dbp_cv.evaluation.score_records import BaselineVerdicts, CompetingPredictor, Verdict
from dbp_cv.models.baselines.non_spectral import (
    fit_covariate_regression,
    fit_time_interpolation,
    fit_time_trend,
)
from dbp_cv.models.model_protocol import FitFunction, PredictiveModel
from dbp_cv.spectra.samples import MIN_TRAINING_ROWS, Samples
from dbp_cv.utils.arrays import BoolArray, FloatArray

# A column with at most this multiple of the model's error predicts about as well as the model.
MAX_MODEL_ERROR_RATIO = 1.15
# A column is informative with at most this multiple of the best non-spectral baseline's error.
# Without this condition, every column would match a useless model.
MAX_BASELINE_ERROR_RATIO = 0.8
# The level count up to which a label enters a regression; bounds the cost.
MAX_LEVEL_COUNT = 50
# The training row count of the time trend, whose cost is cubic.
MAX_TREND_ROWS = 200

# The training mask and the held-out mask, indexed by repeat and then by fold.
RepeatedSplits = Sequence[Sequence[tuple[BoolArray, BoolArray]]]


def compare_competing_predictors(
    dataset: Dataset,
    splits: RepeatedSplits,
    predictions: PredictionTable,
    baseline_predictions: Mapping[str, FloatArray],
    verdicts: BaselineVerdicts,
) -> tuple[BaselineVerdicts, list[CompetingPredictor]]:
    """Return the final verdicts, and the predictors that compete with the model, best first."""
    response = predictions.response
    scored_mask = np.isin(dataset.row_numbers, predictions.samples["row"])
    comparison = verdicts.comparisons["no_spectra"]
    baseline_errors = response.compute_errors(baseline_predictions[comparison.baseline])
    competitors_by_column: dict[str | None, CompetingPredictor] = {}
    for column in _list_candidate_columns(dataset):
        candidate_errors = (
            response.compute_errors(predicted[:, scored_mask])
            for predicted in predict_from_column(dataset.samples, column, splits)
        )
        best_errors = min(candidate_errors, key=lambda errors: np.nansum(np.abs(errors)))
        if competitor := _evaluate_column(
            column, best_errors, predictions, baseline_errors, comparison.verdict
        ):
            # A column may be listed twice, as an order and as a label.
            previous = competitors_by_column.get(column.name, competitor)
            competitors_by_column[column.name] = min(competitor, previous, key=_get_sort_key)

    competitors = sorted(competitors_by_column.values(), key=_get_sort_key)
    if competitors and competitors[0].decides_verdict:
        column_name = competitors[0].column
        subject = f"the column {column_name!r}" if column_name else "row order"
        reason = f"{subject}, with no spectra, is not clearly worse"
        comparison = comparison.withhold_verdict("better", reason)
        comparisons = verdicts.comparisons | {"no_spectra": comparison}
        verdicts = verdicts.model_copy(update={"verdict": "unclear", "comparisons": comparisons})
    return verdicts, competitors


def _list_candidate_columns(dataset: Dataset) -> list[UnusedColumn]:
    """Return the unused columns, and the row order unless `--order` or a sort key explains it."""
    samples = dataset.samples
    columns = list(dataset.unused_columns)
    lab_results = (
        column.values[column.known_mask] for column in columns if column.role == "result"
    )
    # Ascending integers may count time, so only a column with fractions can be a sort key.
    sort_keys = [samples.response.imputed_values]
    sort_keys += [values for values in lab_results if (values % 1).any()]
    if samples.inputs.time is None and not any(
        2 * len(key) >= len(samples) and is_nearly_monotonic(key) for key in sort_keys
    ):
        row_numbers = dataset.row_numbers
        columns.append(UnusedColumn(None, "order", row_numbers.astype(float), row_numbers > 0))
    return columns


def _get_sort_key(competitor: CompetingPredictor) -> tuple[bool, float]:
    return not competitor.decides_verdict, competitor.mean_abs_error


def _evaluate_column(
    column: UnusedColumn,
    errors: FloatArray,
    predictions: PredictionTable,
    baseline_errors: FloatArray,
    verdict: Verdict,
) -> CompetingPredictor | None:
    """Return None unless the `errors` of `column` are informative or overturn `verdict`."""
    known_mask = np.isfinite(errors).all(axis=0)
    if 2 * known_mask.sum() < len(known_mask):
        return None
    abs_errors = np.abs([errors, predictions.errors, baseline_errors])
    column_error, model_error, baseline_error = abs_errors[..., known_mask].mean(axis=(1, 2))
    is_close = column_error <= MAX_MODEL_ERROR_RATIO * model_error
    is_informative = column_error <= MAX_BASELINE_ERROR_RATIO * baseline_error
    # Row order only approximates the batches that it stands for, so it need not come close.
    is_baseline = column.role != "result" and (is_close or column.name is None)
    comparison = compare_paired_errors(
        predictions.errors,
        np.where(known_mask, errors, baseline_errors),
        predictions.group_indices,
        predictions.fold_count,
    )
    contradicts_verdict = verdict == "better" and comparison.verdict != "better"
    decides_verdict = is_baseline and column_error < baseline_error and contradicts_verdict
    if not decides_verdict and not (is_close and is_informative):
        return None
    return CompetingPredictor(
        column=column.name,
        role=column.role,
        mean_abs_error=column_error,
        model_mean_abs_error=model_error,
        samples=int(known_mask.sum()),
        decides_verdict=bool(decides_verdict),
    )


def predict_from_column(
    samples: Samples, column: UnusedColumn, splits: RepeatedSplits
) -> Iterator[FloatArray]:
    """Yield the out-of-fold predictions of each baseline that `column` allows.

    They are the baselines that the run would have with it as `--order` or as a `--covariate`.
    Predictions have shape (repeat_count, sample_count), and are NaN where the column is empty.
    """
    inputs = samples.inputs.replace_spectra(samples.inputs.spectra[:, :0])
    inputs = replace(inputs, candidates={})
    fit_functions: list[FitFunction]
    if column.role == "order":
        inputs = replace(inputs, time=column.values)
        fit_functions = [fit_time_interpolation, _fit_thinned_trend]
    elif column.role == "label":
        # With equal times, time interpolation predicts the median of a row's level.
        covariates = {**inputs.covariates, str(column.name): column.values}
        inputs = replace(inputs, covariates=covariates, time=np.zeros(len(inputs)))
        fit_functions = [fit_time_interpolation]
        if len(set(column.values)) <= MAX_LEVEL_COUNT:
            fit_functions.append(fit_covariate_regression)
    else:
        inputs = replace(inputs, covariates={str(column.name): column.values})
        fit_functions = [fit_covariate_regression]

    samples = replace(samples, inputs=inputs)
    for fit_baseline in fit_functions:
        predicted = np.full((len(splits), len(samples)), np.nan)
        for repeat_index, repeat_splits in enumerate(splits):
            for training_mask, held_out_mask in repeat_splits:
                known_training = training_mask & column.known_mask
                known_held_out = held_out_mask & column.known_mask
                if known_training.sum() < MIN_TRAINING_ROWS or not known_held_out.any():
                    continue
                if baseline := fit_baseline(samples.select_rows(known_training)):
                    held_out_inputs = inputs.select_rows(known_held_out)
                    predicted[repeat_index, known_held_out] = baseline.predict(held_out_inputs)
        yield predicted


def _fit_thinned_trend(training: Samples) -> PredictiveModel | None:
    """Fit the time trend to at most MAX_TREND_ROWS evenly spaced training rows."""
    row_count = min(len(training), MAX_TREND_ROWS)
    return fit_time_trend(training.select_rows(np.arange(row_count) * len(training) // row_count))

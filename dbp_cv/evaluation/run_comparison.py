"""The paired comparison of two finished runs on the same samples."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from dbp_cv.datasets.splitting import splits_any_group
from dbp_cv.errors import InputError, logger
from dbp_cv.evaluation.paired_comparison import compare_paired_errors
from dbp_cv.evaluation.prediction_table import PredictionTable
from dbp_cv.evaluation.score_records import RunComparison, Verdict
from dbp_cv.utils.arrays import merge_groups
from dbp_cv.utils.formatting import format_list

# Responses that differ by less than this fraction are the same measurement.
_RESPONSE_RELATIVE_TOLERANCE = 1e-9


@dataclass(frozen=True)
class RunPredictions:
    """A run's out-of-fold predictions, and what a comparison needs from its summary."""

    name: str
    response_name: str
    id_column: str | None
    unscored_rows: list[int]
    replicates_split: bool
    predictions: PredictionTable


def compare_run_pair(run: RunPredictions, reference: RunPredictions) -> RunComparison:
    """Test the error of `run` minus that of `reference`, on the rows that both scored."""
    is_scored = ~pl.col("row").is_in(run.unscored_rows + reference.unscored_rows)
    run, reference = _filter_rows(run, is_scored), _filter_rows(reference, is_scored)
    _check_same_samples(reference, run)
    predictions, reference_predictions = run.predictions, reference.predictions
    if not predictions.table["fold"].equals(reference_predictions.table["fold"]):
        logger.info("%s and %s have different folds, which adds noise.", reference.name, run.name)

    group_indices = merge_groups(reference_predictions.group_indices, predictions.group_indices)
    fold_count = min(predictions.fold_count, reference_predictions.fold_count)
    comparison = compare_paired_errors(
        predictions.errors, reference_predictions.errors, group_indices, fold_count
    )
    # Folds that split a group understate a run's error, so a verdict in its favour is withheld.
    favoured_runs: dict[Verdict, RunPredictions] = {"better": run, "worse": reference}
    for verdict, favoured in favoured_runs.items():
        fold_numbers = favoured.predictions.get_matrix("fold")
        if favoured.replicates_split or splits_any_group(fold_numbers, group_indices):
            reason = f"the folds of {favoured.name} split groups or likely replicates"
            comparison = comparison.withhold_verdict(verdict, reason)
    return RunComparison(
        **dict(comparison),
        run=run.name,
        against=reference.name,
        mean_abs_error=np.abs(predictions.errors).mean(),
        against_mean_abs_error=np.abs(reference_predictions.errors).mean(),
    )


def _filter_rows(run: RunPredictions, predicate: pl.Expr) -> RunPredictions:
    return replace(run, predictions=PredictionTable(run.predictions.table.filter(predicate)))


def _check_same_samples(first: RunPredictions, second: RunPredictions) -> None:
    """Raise InputError unless the runs have the same response, rows, values and IDs."""
    prefix = f"cannot compare {first.name} with {second.name}"
    if first.response_name.casefold() != second.response_name.casefold():
        names = format_list([repr(first.response_name), repr(second.response_name)])
        raise InputError(f"{prefix}: the responses differ ({names})")
    first_samples, second_samples = first.predictions.samples, second.predictions.samples
    if unmatched_rows := sorted(set(first_samples["row"]) ^ set(second_samples["row"])):
        raise InputError(
            f"{prefix}: the samples differ; only one holds row {format_list(unmatched_rows)}"
        )
    first_response, second_response = first.predictions.response, second.predictions.response
    differs = ~np.isclose(
        first_response.values, second_response.values, rtol=_RESPONSE_RELATIVE_TOLERANCE, atol=0
    )
    differs |= first_response.censored != second_response.censored
    if first.id_column == second.id_column:
        differs |= first_samples["id"].ne_missing(second_samples["id"]).to_numpy()
    if differs.any():
        rows = format_list(first_samples["row"].filter(differs))
        raise InputError(f"{prefix}: the samples or their responses differ, in row {rows}")

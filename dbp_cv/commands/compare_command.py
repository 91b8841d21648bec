"""`dbp-cv compare`: paired comparisons of finished runs."""

from collections.abc import Sequence
from pathlib import Path

from dbp_cv.errors import InputError, logger
from dbp_cv.evaluation.run_comparison import RunPredictions, compare_run_pair
from dbp_cv.evaluation.score_records import RunComparison
from dbp_cv.storage.run_results import RunResults, diagnose_modified_tables


def compare_runs(directories: Sequence[Path]) -> list[RunComparison]:
    """Compare the run in each later directory with that in the first."""
    if len(directories) < 2:
        raise InputError("compare needs at least two run folders")
    runs = [RunResults(directory) for directory in directories]
    for run in runs:
        if not run.run_summary.converged:
            logger.warning("%s holds fits that failed the convergence gate", run.directory)
    reference, *others = runs
    with diagnose_modified_tables(*directories):
        return [
            compare_run_pair(_load_predictions(run), _load_predictions(reference)) for run in others
        ]


def _load_predictions(run: RunResults) -> RunPredictions:
    summary = run.run_summary
    return RunPredictions(
        name=str(run.directory),
        response_name=summary.response,
        id_column=summary.options.id,
        unscored_rows=summary.rows_not_scored,
        replicates_split=summary.replicates_split,
        predictions=run.predictions,
    )

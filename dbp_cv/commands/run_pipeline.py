"""The steps of `dbp-cv run`: load the data, fit the folds, check convergence and write results."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from dbp_cv.commands.run_fingerprints import RunFingerprints
from dbp_cv.config.inference_options import SamplingOptions
from dbp_cv.config.run_config import RunConfig
from dbp_cv.datasets.dataset import Dataset
from dbp_cv.datasets.dataset_builder import load_dataset
from dbp_cv.errors import ConvergenceError, InputError, logger
from dbp_cv.evaluation.fold_evaluation import FoldContext, evaluate_fold
from dbp_cv.evaluation.fold_plan import FoldTask, build_fold_tasks, plan_folds, plan_shared_folds
from dbp_cv.evaluation.fold_result import (
    CompletedFold,
    FoldResult,
    MemberDiagnostics,
    list_member_diagnostics,
)
from dbp_cv.inference.executors import execute_tasks
from dbp_cv.report.methods_text import write_scores_and_methods
from dbp_cv.report.summary_text import describe_convergence_failure
from dbp_cv.storage.checkpoint_store import CheckpointStore
from dbp_cv.storage.fold_file import FOLD_FILENAME, read_fold_assignments, write_fold_file
from dbp_cv.storage.inspection_tables import write_inspection_tables
from dbp_cv.storage.output_directory import FAILED_DIRECTORY_NAME, OutputDirectory
from dbp_cv.storage.run_tables import (
    RUN_FILENAMES,
    open_repeat_writer,
    remove_failure_diagnostics,
    write_failure_diagnostics,
    write_mean_spectrum,
    write_run_config,
    write_sensitivity,
)
from dbp_cv.storage.summary_file import SUMMARY_FILENAME, write_summary
from dbp_cv.storage.summary_records import ConvergenceSummary, RunSummary, TrainingSummary
from dbp_cv.utils.arrays import IntArray
from dbp_cv.utils.formatting import format_list
from dbp_cv.utils.progress import show_progress
from dbp_cv.utils.table_source import TableSource

if TYPE_CHECKING:
    from dbp_cv.evaluation.fold_aggregation import CrossValidationResult

# The number of further unconverged fits that the error message names.
_MAX_LISTED_FAILURES = 10


class RunPlan(NamedTuple):
    """One response's data and folds."""

    dataset: Dataset
    fold_numbers: IntArray  # Shape (repeat_count, sample_count).


def check_run_directory(directory: OutputDirectory, config: RunConfig) -> None:
    """Raise InputError if the run would replace a file that dbp-cv did not write."""
    report_filenames = ["report.html"] if config.cross_validation.report else []
    directory.check_no_foreign_files(RUN_FILENAMES + report_filenames)


def load_run_plans(source: TableSource, configs: Sequence[RunConfig]) -> list[RunPlan]:
    """Return a plan per response. Invalid input for any is rejected before the first fit."""
    datasets = [
        load_dataset(
            source,
            config.columns,
            config.model.method.requires_positive_response,
            config.cross_validation.order,
        )
        for config in configs
    ]
    options = configs[0].cross_validation
    seed = configs[0].model.sampling.seed

    def plan_response(dataset: Dataset) -> RunPlan:
        assignments = read_fold_assignments(options.fold_file) if options.fold_file else ()
        return RunPlan(dataset, plan_folds(dataset, options, seed, assignments))

    if len(datasets) == 1:
        return [plan_response(datasets[0])]
    plans = []
    for dataset in datasets:
        with _prefix_errors_with_response(dataset):
            plans.append(plan_response(dataset))
    if not options.has_fixed_folds:
        shared_folds = plan_shared_folds(datasets, options, seed)
        plans = list(map(RunPlan, datasets, shared_folds, strict=True))
    for dataset, fold_numbers in plans:
        with _prefix_errors_with_response(dataset):
            build_fold_tasks(dataset, options, seed, fold_numbers)  # Checks the training sizes.
    return plans


@contextmanager
def _prefix_errors_with_response(dataset: Dataset) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{dataset.load_summary.response}: {error}") from None


def run_pipeline(
    plan: RunPlan, config: RunConfig, directory: OutputDirectory, fingerprints: RunFingerprints
) -> RunSummary:
    """Cross-validate one response, resuming from any checkpoints, and publish its files."""
    dataset, fold_numbers = plan
    sampling = config.model.sampling
    tasks = build_fold_tasks(dataset, config.cross_validation, sampling.seed, fold_numbers)
    checkpoint_directory = directory.prepare_checkpoint_directory(fingerprints.checkpoint_key)
    checkpoints = CheckpointStore(checkpoint_directory)
    _run_pending_tasks(dataset, config, tasks, checkpoints)
    folds = [CompletedFold(task, checkpoints.load_without_details(task)) for task in tasks]
    convergence = _check_convergence(list_member_diagnostics(folds), sampling, directory)
    pinned_config = _pin_folds(config, fold_numbers, bool(fingerprints.other_responses))

    # Imported lazily, so that loading polars does not delay the first fit.
    from dbp_cv.evaluation.fold_aggregation import aggregate_fold_results

    with directory.open_staging_directory() as staging_directory:
        with open_repeat_writer(staging_directory) as write_repeat:
            result = aggregate_fold_results(
                dataset, config, folds, checkpoints.load_details, write_repeat
            )
        summary = _build_run_summary(result, convergence, config, pinned_config, fingerprints)
        write_mean_spectrum(staging_directory, dataset.samples.inputs)
        write_fold_file(staging_directory / FOLD_FILENAME, dataset.row_numbers, fold_numbers)
        write_run_config(staging_directory, pinned_config)
        write_inspection_tables(staging_directory, dataset, result.data_summary)
        write_sensitivity(staging_directory, dataset.samples.inputs.grid, result.sensitivity)
        write_summary(staging_directory, summary)
        write_scores_and_methods([summary], staging_directory)
        if config.cross_validation.report:
            from dbp_cv.report.run_page import write_run_report
            from dbp_cv.storage.run_results import RunResults

            # The page is rendered from the files, so that `dbp-cv report` reproduces it exactly.
            write_run_report(RunResults(staging_directory), staging_directory)
        directory.publish_files(staging_directory, replace_all=True)
    (directory.path / SUMMARY_FILENAME).touch()  # Make needs the summary to be the newest file.
    directory.remove_work_directory()
    remove_failure_diagnostics(directory.path / FAILED_DIRECTORY_NAME)
    return summary


def _run_pending_tasks(
    dataset: Dataset, config: RunConfig, tasks: list[FoldTask], checkpoints: CheckpointStore
) -> None:
    """Evaluate each task that has no checkpoint, and save its result."""
    pending_tasks = [task for task in tasks if task not in checkpoints]
    completed_count = len(tasks) - len(pending_tasks)
    if completed_count:
        logger.info("Resuming: %d of %d folds are done.", completed_count, len(tasks))
    with show_progress("Fitting folds", len(tasks), completed_count) as advance_progress:

        def save_result(task: FoldTask, result: FoldResult) -> None:
            checkpoints.save(task, result)
            advance_progress()
            if config.cross_validation.report and config.execution.jobs != 1:
                # Overlaps this slow import with the remaining fits.
                import_module("dbp_cv.report.run_page")

        context = FoldContext(dataset, config.model, config.cross_validation.limit)
        uses_stan = config.model.method.uses_stan
        execute_tasks(
            evaluate_fold, context, pending_tasks, config.execution, save_result, uses_stan
        )


def _check_convergence(
    diagnostics: list[MemberDiagnostics], sampling: SamplingOptions, directory: OutputDirectory
) -> ConvergenceSummary:
    """Return the summary of `diagnostics`.

    If a fit did not converge and `sampling` does not allow that, save the diagnostics and the
    checkpoints under failed/, and raise ConvergenceError.
    """
    criteria = sampling.convergence_criteria
    failures = [member for member in diagnostics if not member.summary.converged]
    if not failures or sampling.allow_unconverged:
        return ConvergenceSummary.from_members([member.summary for member in diagnostics], criteria)

    diagnostics_path = write_failure_diagnostics(directory.archive_failed_run(), diagnostics)
    first_failure, *other_failures = failures
    message = describe_convergence_failure(first_failure.task.name, first_failure.summary, criteria)
    if other_failures:
        names = (f"({member.task.name})" for member in other_failures)
        message += f" So did {format_list(names, max_items=_MAX_LISTED_FAILURES)}."
    raise ConvergenceError(
        f"{message} No results were written; the diagnostics are in {diagnostics_path}"
    )


def _pin_folds(config: RunConfig, fold_numbers: IntArray, folds_are_shared: bool) -> RunConfig:
    """Return the config that reproduces `fold_numbers` from the run's output directory."""
    updates: dict[str, Any]
    if config.cross_validation.has_fixed_folds or folds_are_shared:
        updates = {"fold_file": Path(FOLD_FILENAME), "fold_rows": None}
    else:
        updates = {"folds": max(int(fold_numbers.max()), 2)}  # `--folds` is at least 2.
    return replace(config, cross_validation=config.cross_validation.model_copy(update=updates))


def _build_run_summary(
    result: CrossValidationResult,
    convergence: ConvergenceSummary,
    config: RunConfig,
    pinned_config: RunConfig,
    fingerprints: RunFingerprints,
) -> RunSummary:
    """Map `result` to the keys of summary.json."""
    training_summary = TrainingSummary.from_parts(
        result.data_summary,
        convergence,
        result.weight_fractions,
        fingerprints.input_sha256,
        pinned_config.dump_resolved_options(),
    )
    competitors = result.competing_predictors
    return RunSummary(
        **dict(training_summary),
        **dict(result.performance),
        **dict(result.verdicts),
        per_draw=result.per_draw_errors,
        permutation_test=result.permutation_test,
        rival_columns=[competitor for competitor in competitors if competitor.column],
        row_order=next((competitor for competitor in competitors if not competitor.column), None),
        rows_not_scored=result.unscored_rows,
        replicates_split=result.replicates_split,
        folds=result.fold_count,
        repeats=result.repeat_count,
        key=fingerprints.output_key,
        simple_used=result.selected_feature_fractions,
        effects=tuple(result.effects),
        withheld=tuple(result.ablations),
        learning_curve=result.learning_curve,
        decompositions=tuple(result.parafac_summaries),
        folds_given=config.cross_validation.has_fixed_folds,
        handed_over=result.extrapolates_linearly,
        winsorized=config.model.method.winsorizes_response,
        shared_with=tuple(fingerprints.other_responses),
    )

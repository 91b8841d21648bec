"""`dbp-cv fit`: fit the model of a cross-validation fold, with every row for training."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dbp_cv.config.cross_validation_options import CrossValidationOptions
from dbp_cv.config.execution_options import ExecutionOptions
from dbp_cv.config.model_options import ModelConfig
from dbp_cv.config.run_config import RunConfig
from dbp_cv.datasets.dataset import Dataset, TrainingSet
from dbp_cv.datasets.dataset_builder import load_dataset
from dbp_cv.errors import ConvergenceError, InputError
from dbp_cv.evaluation.fold_plan import FIT_STREAM
from dbp_cv.inference.executors import execute_tasks
from dbp_cv.models.calibration_fitting import CalibrationFitter, ModelSelection
from dbp_cv.models.calibration_model import CalibrationModel
from dbp_cv.models.member_summaries import compute_weight_fractions
from dbp_cv.models.training_history import TrainingHistory, summarize_out_of_fold_errors
from dbp_cv.models.training_preparation import prepare_training_set
from dbp_cv.report.summary_text import describe_convergence_failure
from dbp_cv.spectra.samples import MIN_TRAINING_ROWS, Samples
from dbp_cv.storage.model_file import SavedModel, save_model_set
from dbp_cv.storage.output_directory import lock_output_directory
from dbp_cv.storage.summary_file import SUMMARY_FILENAME
from dbp_cv.storage.summary_records import ConvergenceSummary, FitSummary, TrainingSummary
from dbp_cv.utils.column_types import ColumnsByName
from dbp_cv.utils.hashing import hash_table_source
from dbp_cv.utils.processes import override_environment
from dbp_cv.utils.table_source import TableSource


class FitDiagnostics(NamedTuple):
    """The fields of `FitSummary` that describe a model's members, under the same names."""

    members: list[ColumnsByName]
    convergence: ConvergenceSummary
    chosen: dict[str, dict[str, float]]
    converged: bool


def train_model(
    source: TableSource, config: RunConfig, in_calling_thread: bool = False
) -> SavedModel:
    """Load `source`, and fit a model to all of its usable rows.

    With `in_calling_thread`, the fit uses no executor and leaves the process's state unchanged.
    """
    # A config that is shared with `run` may have cross-validation options, which do not apply.
    config = replace(config, cross_validation=CrossValidationOptions())
    method = config.model.method
    sha256 = hash_table_source(source)
    dataset = load_dataset(source, config.columns, method.requires_positive_response)
    row_count = len(dataset.samples)
    if row_count < MIN_TRAINING_ROWS:
        raise InputError(
            f"too few rows: {row_count} have a response; a fit needs {MIN_TRAINING_ROWS}"
        )
    training, exclusions = prepare_training_set(dataset, np.ones(row_count, bool), method)
    response = training.samples.response
    execution = None if in_calling_thread else config.execution
    model = _execute_fit_step(
        CalibrationFitter.fit, training.samples, config.model, execution, method.uses_stan
    )

    diagnostics = summarize_fit(model, config.model)
    training_summary = TrainingSummary.from_parts(
        dataset.build_summary(exclusions),
        diagnostics.convergence,
        diagnostics.chosen,
        sha256,
        config.dump_resolved_options(),
    )
    assert model.out_of_fold_predictions is not None
    summary = FitSummary(
        **dict(training_summary),
        members=diagnostics.members,
        cross_validation=summarize_out_of_fold_errors(model.out_of_fold_predictions, response),
    )
    row_numbers = dataset.row_numbers[training.row_mask]
    return SavedModel(model, summary, row_numbers, response, _build_history(dataset, training))


def train_and_save_models(
    source: TableSource, configs: Sequence[RunConfig], output_directory: Path
) -> list[SavedModel]:
    """Fit a model for each of `configs`, and save all of them in `output_directory` or none."""
    with lock_output_directory(output_directory, "models") as directory:
        directory.check_no_foreign_files([SUMMARY_FILENAME])
        models = [train_model(source, config) for config in configs]
        save_model_set(models, directory)
    return models


def run_model_selection(
    samples: Samples, config: ModelConfig, execution: ExecutionOptions
) -> ModelSelection:
    """Run the stage of a fit that needs no Stan and gives the out-of-fold predictions."""
    return _execute_fit_step(CalibrationFitter.select_model, samples, config, execution, False)


def fit_selected_model(
    selection: ModelSelection, config: ModelConfig, execution: ExecutionOptions
) -> CalibrationModel:
    """Complete the fit that `run_model_selection` began."""
    uses_stan = config.method.uses_stan
    return _execute_fit_step(
        CalibrationFitter.fit_selection, selection, config, execution, uses_stan
    )


def summarize_fit(model: CalibrationModel, config: ModelConfig) -> FitDiagnostics:
    """Describe the members of `model`.

    Raise `ConvergenceError` if a member has not converged, unless `config` allows that.
    """
    criteria = config.sampling.convergence_criteria
    members = model.regression.summarize_members()
    for member in members:
        if not member.converged and not config.sampling.allow_unconverged:
            raise ConvergenceError(describe_convergence_failure("the fit", member, criteria))
    return FitDiagnostics(
        members=[member.to_columns() for member in members],
        convergence=ConvergenceSummary.from_members(members, criteria),
        chosen=compute_weight_fractions(members),
        converged=model.converged,
    )


def _execute_fit_step[Argument, Result](
    step: Callable[[CalibrationFitter, Argument], Result],
    argument: Argument,
    config: ModelConfig,
    execution: ExecutionOptions | None,
    uses_stan: bool,
) -> Result:
    """Call a method of `CalibrationFitter` on an executor or, with no `execution`, directly."""
    fitter = CalibrationFitter(config, [FIT_STREAM, 0])
    if execution is None:
        # cmdstanpy sets this variable, so its previous value must be restored.
        with override_environment(STAN_NUM_THREADS="1") if uses_stan else nullcontext():
            return step(fitter, argument)
    results: list[Result] = []
    execute_tasks(
        step, fitter, [argument], execution, lambda _, result: results.append(result), uses_stan
    )
    return results[0]


def _build_history(dataset: Dataset, training: TrainingSet) -> TrainingHistory:
    """Return every row of `dataset`, on the training columns, with the excluded ones unusable."""
    samples = training.samples
    if not training.row_mask.all():
        inputs = dataset.samples.inputs.select_columns(training.column_mask)
        samples = Samples(inputs, dataset.samples.response, dataset.group_ids)
    return TrainingHistory(samples, tuple(dataset.labels), training.row_mask, is_complete=True)

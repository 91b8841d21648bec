"""`dbp-cv update`: make a new model from a saved one and some new lab results."""

import numpy as np

from dbp_cv.commands.fit_command import fit_selected_model, run_model_selection, summarize_fit
from dbp_cv.commands.lab_result_loading import load_lab_results
from dbp_cv.config.deployment_options import LabColumnOptions
from dbp_cv.config.execution_options import ExecutionOptions
from dbp_cv.config.run_config import resolve_run_config
from dbp_cv.deployment.model_update import apply_update, plan_update
from dbp_cv.deployment.validation_set import build_validation_set
from dbp_cv.storage.model_file import SavedModel
from dbp_cv.storage.summary_records import InputIdentity
from dbp_cv.utils.table_source import TableSource


def update(saved: SavedModel, source: TableSource, columns: LabColumnOptions) -> SavedModel:
    """Return `saved`, corrected or refitted as the lab results in `source` require."""
    input_identity = InputIdentity.from_source(source)
    results = load_lab_results(saved, source, columns)
    plan = plan_update(saved, build_validation_set(saved, results, accept_rescans=True))
    if plan.refit_obstacle:
        return apply_update(plan, plan.select_method(), None, input_identity)

    config = resolve_run_config(saved.summary.settings).model
    training = plan.history.training_samples
    selection = run_model_selection(training, config, ExecutionOptions())
    plan = plan.add_refit_candidate(selection)
    method = plan.select_method()
    refitted = None
    if method == "refit":
        model = fit_selected_model(selection, config, ExecutionOptions())
        changes = summarize_fit(model, config)._asdict() | {"samples": len(training)}
        summary = saved.summary.model_copy(update=changes)
        refitted = SavedModel(model, summary, np.arange(1, len(training) + 1), training.response)
    return apply_update(plan, method, refitted, input_identity)

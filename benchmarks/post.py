"""The ten regression problems of the published analysis, as input for other samplers."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from dbp_cv.config.run_config import resolve_run_config
from dbp_cv.datasets.dataset_builder import load_dataset
from dbp_cv.evaluation.fold_plan import plan_folds
from dbp_cv.features.design_matrix import DesignTransformer
from dbp_cv.features.extractors import FEATURE_EXTRACTORS
from dbp_cv.inference.families import Family
from dbp_cv.inference.mcmc_diagnostics import compute_rhat_and_ess
from dbp_cv.inference.problem import RegressionProblem, build_problem
from dbp_cv.inference.stan import toolchain

CONFIG_PATH = Path(__file__).parent.parent / "configs" / "trueman-2023.toml"
CONFIG = resolve_run_config({}, CONFIG_PATH)
SAMPLING = CONFIG.model.sampling


def build_fold_problems(table_path: Path) -> list[RegressionProblem]:
    """Return the regression problem of each training fold."""
    method = CONFIG.model.method
    dataset = load_dataset(table_path, CONFIG.columns, method.requires_positive_response)
    (fold_assignments,) = plan_folds(dataset, CONFIG.cross_validation, SAMPLING.seed)
    problems = []
    for fold in np.unique(fold_assignments):
        training = dataset.build_training_set(fold_assignments != fold).samples
        design = DesignTransformer.fit(training, FEATURE_EXTRACTORS["top"], "none", method.top)
        columns = design.transform(training.inputs)
        family = Family.fit("gamma", "log", training.response)
        problems.append(
            build_problem(*columns, training.response, family, method.prior, CONFIG.model.priors)
        )
    return problems


def build_peer_data(problem: RegressionProblem) -> dict[str, Any]:
    """Return `problem` as JSON-compatible data for stan/plain.stan."""
    row_count, column_count = problem.penalized_columns.shape
    return {
        "N": row_count,
        "D": column_count,
        "X": problem.penalized_columns.tolist(),
        "y": problem.response.values.tolist(),
        "location": problem.hyperparameters.gamma_location[0],
    }


def compile_plain_program(optimised: bool = False) -> Path:
    """Return the executable of stan/plain.stan, compiling it if necessary.

    It has dbp-cv's compiler options if `optimised`, and otherwise CmdStan's defaults.
    """
    installed = toolchain.ensure_compiled_program()
    if not isinstance(installed, toolchain.Toolchain):
        sys.exit("the wheel's precompiled program has no compiler; set CMDSTAN or use a checkout")
    program = replace(
        installed,
        source_path=Path(__file__).with_name("stan") / "plain.stan",
        compile_options=toolchain.COMPILE_OPTIONS if optimised else ({}, {}),
    )
    if not program.executable.exists():
        program = toolchain.compile_into_cache(program)
    return program.executable


def compute_min_bulk_ess(draws: np.ndarray) -> float:
    """Return the smallest bulk ESS in `draws`, of shape (chains, draws, parameters)."""
    return compute_rhat_and_ess(np.moveaxis(draws, 2, 0))[1]

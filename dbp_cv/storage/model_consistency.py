"""Checks that the parts of a model file agree, which the types in its schema cannot express."""

from collections.abc import Mapping, Sized
from typing import Any

import numpy as np
from pydantic import NonNegativeInt, PositiveInt

from dbp_cv.config.base_options import PositiveFinite, Record, RegexString
from dbp_cv.config.model_options import MethodOptions
from dbp_cv.models.calibration_model import CalibrationModel
from dbp_cv.models.training_history import TrainingHistory
from dbp_cv.spectra.samples import Inputs, Response
from dbp_cv.storage.stan_members import split_stan_members
from dbp_cv.utils.arrays import IntArray


class _RequiredSettings(Record):
    """The keys of `summary.settings` that commands read."""

    response: str
    covariate: list[str]
    candidate: list[str]
    id: str | None = None
    group: str = ""
    spectrum: RegexString | None = None
    detection_limit: PositiveFinite | None = None
    features: str
    preprocess: str
    chains: PositiveInt
    seed: NonNegativeInt


def check_consistency(
    model: CalibrationModel,
    stored_settings: Mapping[str, Any],
    row_numbers: IntArray,
    response: Response,
    history: TrainingHistory | None,
) -> None:
    """Raise if the settings or the array sizes contradict `model`, or if it cannot predict.

    The error messages name stored keys.
    """
    settings = _RequiredSettings.model_validate(stored_settings, strict=True)
    MethodOptions.model_validate({"preprocess": settings.preprocess})
    variable_names = {term.name for term in model.variable_encoding.terms}
    if variable_names != {*settings.covariate, *settings.candidate}:
        raise ValueError("summary.settings and model.variables name different covariates")
    regressions = [member.regression for member in split_stan_members(model.regression)]
    if not (regressions or (history and history.is_complete)):
        raise ValueError("it has neither model.members nor a whole history")

    grids = [model.grid, history.samples.inputs.grid] if history else [model.grid]
    axes = [axis for grid in grids for axis in (grid.names, grid.excitation, grid.emission)]
    check_equal_lengths("the grid's axes", *axes)
    matrices = [matrix for regression in regressions for matrix in regression.training_columns]
    check_equal_lengths(
        "the training rows", row_numbers, response.values, response.censored, *matrices
    )
    for regression in regressions:
        posterior = regression.posterior
        check_equal_lengths(
            "the posterior draws",
            posterior.penalized_coefficients,
            posterior.unpenalized_coefficients,
            *posterior.scales.values(),
            *posterior.sampler_statistics.values(),
        )
    if model.draw_count % settings.chains:
        raise ValueError(f"{model.draw_count} draws do not divide into {settings.chains} chains")
    if history:
        _check_history_lengths(history)
    with np.errstate(all="ignore"):
        model.predict_distribution(_build_probe_row(model, settings))


def check_equal_lengths(description: str, *sequences: Sized) -> None:
    """Raise `ValueError`, starting with `description`, if `sequences` differ in length."""
    lengths = sorted(set(map(len, sequences)))
    if len(lengths) > 1:
        raise ValueError(f"{description} have different lengths: {lengths}")


def _check_history_lengths(history: TrainingHistory) -> None:
    samples = history.samples
    check_equal_lengths(
        "the rows of history",
        samples.inputs.spectra,
        *samples.inputs.variables.values(),
        samples.response.values,
        samples.response.censored,
        samples.group_ids,
        history.labels,
        history.usable_mask,
    )


def _build_probe_row(model: CalibrationModel, settings: _RequiredSettings) -> Inputs:
    """Return one arbitrary row that has every column of `model`, with a valid type."""
    values = {
        term.name: np.array(term.levels[:1] or [False if term.kind == "boolean" else 0.0])
        for term in model.variable_encoding.terms
    }
    return Inputs.from_spectra(
        model.grid,
        np.ones((1, len(model.grid.names))),
        {name: values[name] for name in settings.covariate},
        {name: values[name] for name in settings.candidate},
    )

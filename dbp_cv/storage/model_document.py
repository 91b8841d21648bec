"""Convert between a `CalibrationModel` and the layout of `model` in the model file.

The file has a list of Stan members and one ensemble. The regression is the Stan members, or the
ensemble if there are none. The extrapolation uses the ensemble in both cases. The bounds, which
each of these holds, are stored once. Dicts here are keyed by the attributes of `model_schema`.
"""

from collections.abc import Sequence
from typing import Any

from dbp_cv.models.bayesian_regression import BayesianRegression
from dbp_cv.models.calibration_model import CalibrationModel
from dbp_cv.models.extrapolation import LinearExtrapolation
from dbp_cv.models.gp_ensemble import GaussianProcessEnsemble
from dbp_cv.models.model_protocol import PredictiveModel
from dbp_cv.models.prediction_bounds import PredictionBounds
from dbp_cv.storage.model_consistency import check_equal_lengths
from dbp_cv.storage.stan_members import MixtureMember, combine_stan_members, split_stan_members
from dbp_cv.utils.arrays import FloatArray

TrainingColumns = tuple[FloatArray, FloatArray]  # The penalized and the unpenalized columns.


def disassemble_model(model: CalibrationModel) -> tuple[dict[str, Any], list[TrainingColumns]]:
    """Return the values of the document's `model` and `training_columns`."""
    members = split_stan_members(model.regression)
    ensemble = model.extrapolation.ensemble if model.extrapolation else None
    if not members and model.regression is not ensemble:
        raise TypeError(f"the model file has no layout for {type(model.regression).__name__}")
    stan_members = [
        {
            "weight": weight,
            "design": regression.design,
            "family": regression.family,
            "posterior": regression.posterior,
            "diagnostics": regression.diagnostics,
            "widening": widening,
        }
        for regression, weight, widening in members
    ]
    fields = vars(model) | {"stan_members": stan_members, "ensemble": ensemble}
    del fields["regression"]
    return fields, [member.regression.training_columns for member in members]


def assemble_model(
    fields: dict[str, Any], training_columns: Sequence[TrainingColumns]
) -> CalibrationModel:
    """Invert `disassemble_model`. Raise `ValueError` if the arguments contradict each other."""
    fields = dict(fields)
    stan_members = fields.pop("stan_members")
    ensemble_fields = fields.pop("ensemble")
    blend_range = fields.pop("extrapolation")
    bounds = fields["bounds"]
    check_equal_lengths("model.members and training_columns", stan_members, training_columns)
    if (ensemble_fields is None) != (blend_range is None):
        raise ValueError("only one of model.average and model.handover is null")

    extrapolation = None
    if ensemble_fields:
        ensemble = GaussianProcessEnsemble(**ensemble_fields, bounds=bounds)
        extrapolation = LinearExtrapolation(ensemble, **blend_range)
    regression: PredictiveModel
    if stan_members:
        pairs = zip(stan_members, training_columns, strict=True)
        members = tuple(_assemble_stan_member(member, columns, bounds) for member, columns in pairs)
        regression = combine_stan_members(members)
    elif extrapolation:
        regression = extrapolation.ensemble
    else:
        raise ValueError("it has neither model.members nor model.average")
    return CalibrationModel(**fields, regression=regression, extrapolation=extrapolation)


def _assemble_stan_member(
    fields: dict[str, Any], training_columns: TrainingColumns, bounds: PredictionBounds
) -> MixtureMember:
    regression = BayesianRegression(
        fields["design"],
        fields["family"],
        fields["posterior"],
        fields["diagnostics"],
        bounds,
        training_columns,
    )
    return MixtureMember(regression, fields["weight"], fields["widening"])

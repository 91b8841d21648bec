"""The result of one fold. Arrays by sample follow the order of the fold's held-out rows."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dbp_cv.datasets.data_summary import Exclusions
from dbp_cv.evaluation.fold_plan import FoldTask
from dbp_cv.evaluation.metrics import PredictionDraws
from dbp_cv.evaluation.score_records import FoldParafacSummary
from dbp_cv.models.feature_effects import FeatureEffect
from dbp_cv.models.member_summaries import CoefficientSummary, MemberSummary, ParameterSummary
from dbp_cv.utils.arrays import FloatArray
from dbp_cv.utils.column_types import ColumnsByName


@dataclass(frozen=True)
class BaselinePrediction:
    """One baseline's predictions of the held-out rows."""

    predicted: FloatArray
    selected_feature: str | None  # The index or wavelength, if the baseline selects one.


@dataclass(frozen=True)
class FoldScores:
    """The pointwise scores of a scored fold, and a description of its model."""

    prediction_columns: ColumnsByName  # See `score_pointwise`.
    # By covariate, the predictions with its values replaced by the training average.
    ablation_predictions: dict[str, FloatArray]
    effects: list[FeatureEffect]
    parafac_summaries: list[FoldParafacSummary]
    extrapolates_linearly: bool


@dataclass(frozen=True)
class FoldDetails:
    """The results of a scored fold that grow with the draw count or the wavelength count.

    They are too large to hold for all folds at once, so they are loaded fold by fold.
    """

    draws: PredictionDraws
    coefficients: list[CoefficientSummary]  # By member.
    parameters: list[ParameterSummary]  # By member.
    sensitivity: FloatArray  # By wavelength of the dataset; 0 where the fit dropped one.
    exclusions: Exclusions


@dataclass(frozen=True)
class FoldResult:
    """Everything that a run keeps of one `FoldTask`.

    A permutation has only `members` and `held_out_errors`. A learning curve fit has no `scores`
    or `details`, and is empty if its subset could not be fitted.
    """

    members: list[MemberSummary] = field(default_factory=list)  # By decreasing weight.
    held_out_errors: FloatArray | None = None
    training_row_count: int = 0
    predicted: FloatArray | None = None
    baselines: dict[str, BaselinePrediction] = field(default_factory=dict)
    scores: FoldScores | None = None
    details: FoldDetails | None = None


class CompletedFold(NamedTuple):
    """A task and its result."""

    task: FoldTask
    result: FoldResult

    @property
    def scores(self) -> FoldScores:
        """The result's scores. The task must be a scored one."""
        assert self.result.scores is not None
        return self.result.scores


class MemberDiagnostics(NamedTuple):
    """The diagnostics of one member of one fold's model."""

    task: FoldTask
    member_number: int  # From 1.
    summary: MemberSummary

    def to_row(self) -> dict[str, Any]:
        """Return the row of failed/diagnostics.parquet, in which None stands for NaN."""
        row = {
            "permutation": self.task.permutation,
            "percent": self.task.training_percent,
            "repeat": self.task.repeat,
            "fold": self.task.fold,
            "member": self.member_number,
        }
        return row | {
            name: None if isinstance(value, float) and math.isnan(value) else value
            for name, value in self.summary.to_columns().items()
        }


def list_member_diagnostics(folds: Iterable[CompletedFold]) -> list[MemberDiagnostics]:
    return [
        MemberDiagnostics(task, member_number, summary)
        for task, result in folds
        for member_number, summary in enumerate(result.members, start=1)
    ]

"""The reasons for which a prediction is out of domain or out of range."""

from enum import Enum, auto
from typing import NamedTuple

from dbp_cv.utils.arrays import BoolArray


class FlagCause(Enum):
    # Outside the applicability domain.
    HOTELLING_T2 = auto()
    Q_RESIDUAL = auto()
    EMPTY_SPECTRUM = auto()  # All zero or missing, or negated.
    MISSING_CELLS = auto()
    UNUSUAL_VARIABLE = auto()  # A covariate or a candidate.
    SPIKE = auto()
    # Over the training range.
    HIGH_PREDICTION = auto()
    HIGH_INTENSITY = auto()
    # Under the training range.
    LOW_PREDICTION = auto()
    LOW_INTENSITY = auto()


class PredictionFlag(NamedTuple):
    """A cause, with the name of the variable for `UNUSUAL_VARIABLE`."""

    cause: FlagCause
    variable: str = ""


PredictionFlags = dict[PredictionFlag, BoolArray]  # For each flag, a mask of the rows that have it.

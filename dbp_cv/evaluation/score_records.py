"""The records of evaluation results. Field names and their order are keys of summary.json."""

import math
from typing import Literal, Self

from dbp_cv.config.base_options import FloatOrNan, Record

Verdict = Literal["better", "unclear", "worse"]


class Estimate(Record):
    """A point estimate with its 95% interval."""

    estimate: FloatOrNan
    lower: FloatOrNan
    upper: FloatOrNan


MetricEstimates = dict[str, Estimate]


class Comparison(Record):
    """The difference of two mean absolute errors, with its 95% interval."""

    verdict: Verdict
    difference: FloatOrNan
    lower: FloatOrNan = math.nan
    upper: FloatOrNan = math.nan
    units: int  # The count of independent groups.
    reason: str | None = None  # Why the verdict is `unclear`, if the interval does not show it.
    units_needed: int | None = None  # The group count that would resolve this difference.

    def withhold_verdict(self, verdict: Verdict, reason: str) -> Self:
        """Return a copy that is `unclear` for `reason` if this has `verdict`, and else itself."""
        if self.verdict != verdict:
            return self
        return self.model_copy(update={"verdict": "unclear", "reason": reason})


class BaselineComparison(Comparison):
    """The model's error minus a baseline's."""

    baseline: str


class RunComparison(Comparison):
    """The error of the run in directory `run` minus that of the run in `against`."""

    run: str
    against: str
    mean_abs_error: FloatOrNan
    against_mean_abs_error: FloatOrNan


class ExceedanceCounts(Record):
    """The confusion counts of alarms for exceeding `limit`, averaged over repeats."""

    limit: float
    hits: float
    misses: float
    false_alarms: float
    correct_rejections: float
    undecided: float


class LargestError(Record):
    """One of the samples with the largest absolute errors."""

    row: int
    id: str | None
    observed: float
    censored: bool
    predicted: FloatOrNan
    abs_error: FloatOrNan
    in_domain: bool
    over_range: bool


class CompetingPredictor(Record):
    """An unused column, or the row order, that predicts about as well as the model."""

    column: str | None  # None for row order.
    mean_abs_error: float
    model_mean_abs_error: FloatOrNan  # On the same samples.
    samples: int
    role: Literal["result", "label", "order"] = "result"
    decides_verdict: bool = False  # Whether it changed `better` to `unclear`.


class PermutationTest(Record):
    """The model's error against its errors on permuted responses."""

    permutations: int
    as_good: int  # The count of permutations with an error no larger than the model's.
    p_value: float
    mean_abs_error: FloatOrNan
    shuffled_mean_abs_errors: list[FloatOrNan]


class MeanEffect(Record):
    """A predictor's effect on the average sample's prediction, over the fits that include it."""

    name: str
    kind: Literal["covariate", "index", "component"]
    per: str  # "SD", or the reference level.
    mean: FloatOrNan
    lowest: FloatOrNan
    highest: FloatOrNan
    fits: int


class CovariateAblation(Comparison):
    """The model's error minus its error with a covariate replaced by the training average."""

    column: str
    mean_abs_error: FloatOrNan  # With the covariate replaced.


class FoldParafacSummary(Record):
    """One fold's PARAFAC model."""

    components: int
    explained: FloatOrNan
    validated: bool | None  # None if the user fixed the component count.


class LearningCurvePoint(Record):
    """The errors at one training set size."""

    training_samples: float  # The mean over folds.
    mean_abs_errors: MetricEstimates  # By baseline name, and "model".


class Performance(Record):
    """The scores of predictions with known responses, from folds or from a saved model."""

    scores: MetricEstimates
    exceedance: ExceedanceCounts | None
    held_out: int
    worst: list[LargestError]
    out_of_domain_rows: list[int]
    over_range_rows: list[int]


class BaselineVerdicts(Record):
    """The comparisons with the baselines. `verdict` is against the best non-spectral one."""

    verdict: Verdict
    verdict_pls: Verdict
    verdict_simple: Verdict | None = None
    comparisons: dict[str, BaselineComparison]
    baselines: dict[str, MetricEstimates]

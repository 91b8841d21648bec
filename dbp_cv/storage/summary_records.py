"""The records behind each command's summary.json, and the summary within a model file.

Field names and their order are the stored keys, which docs/outputs.md documents. A field with a
default may be absent from the files of older releases.
"""

import math
import platform
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field

from dbp_cv.config.base_options import FloatOrNan, Record
from dbp_cv.config.inference_options import ConvergenceCriteria
from dbp_cv.datasets.data_summary import DataSummary, ExcludedRow
from dbp_cv.evaluation.drift_causes import Cause, Status
from dbp_cv.evaluation.score_records import (
    BaselineVerdicts,
    CompetingPredictor,
    CovariateAblation,
    FoldParafacSummary,
    LearningCurvePoint,
    MeanEffect,
    MetricEstimates,
    Performance,
    PermutationTest,
)
from dbp_cv.models.member_summaries import MemberSummary
from dbp_cv.storage.migrations import RUN_FORMAT_VERSION
from dbp_cv.storage.recorded_options import (
    RecordedParafacOptions,
    RecordedTableOptions,
    RecordedTrainingOptions,
)
from dbp_cv.utils.hashing import compute_stan_fingerprint, hash_table_source
from dbp_cv.utils.table_source import TableSource
from dbp_cv.utils.version import __version__

# The libraries whose versions can change a result, and so are recorded.
_RECORDED_LIBRARIES = ("cmdstanpy", "numpy", "scipy", "polars", "pyarrow")
# A subdirectory or model file name that cannot point outside the directory of its summary.
ChildName = Annotated[str, Field(pattern=r"^[^/\\.]+(\.model)?$")]


class ConvergenceSummary(Record):
    """The worst value of each MCMC diagnostic over the sampled fits, and the criteria applied."""

    fits: int
    unconverged: int
    retried: int
    max_rhat: FloatOrNan
    min_ess_bulk: FloatOrNan
    min_ess_tail: FloatOrNan
    divergences: int
    treedepth_hits: int
    gate: ConvergenceCriteria
    cmdstan: list[str]  # The distinct CmdStan versions.

    @classmethod
    def from_members(cls, members: Sequence[MemberSummary], criteria: ConvergenceCriteria) -> Self:
        """Summarize the diagnostics of `members`, skipping closed-form fits (zero attempts)."""
        sampled = [member for member in members if member.attempts]

        def drop_nan(values: Iterable[float]) -> list[float]:
            return [value for value in values if not math.isnan(value)] or [math.nan]

        return cls(
            fits=len(sampled),
            unconverged=sum(not member.converged for member in sampled),
            retried=sum(member.attempts > 1 for member in sampled),
            max_rhat=max(drop_nan(member.max_rhat for member in sampled)),
            min_ess_bulk=min(drop_nan(member.min_ess_bulk for member in sampled)),
            min_ess_tail=min(drop_nan(member.min_ess_tail for member in sampled)),
            divergences=sum(member.divergences for member in sampled),
            treedepth_hits=sum(member.treedepth_hits for member in sampled),
            gate=criteria,
            cmdstan=sorted({member.cmdstan for member in sampled}),
        )


class InputIdentity(Record):
    """The name and hash of an input table."""

    file: str | None  # None for a data frame.
    sha256: str

    @classmethod
    def from_source(cls, source: TableSource) -> Self:
        filename = source.name if isinstance(source, Path) else None
        return cls(file=filename, sha256=hash_table_source(source))


class TrainingSummary(DataSummary):
    """The fields that the summaries of `run` and `fit` share."""

    converged: bool
    convergence: ConvergenceSummary
    chosen: dict[str, dict[str, float]]  # See `compute_weight_fractions`.
    input: InputIdentity
    unit: str | None  # The response's unit of measurement.
    settings: dict[str, Any]  # As stored; `options` is the typed view.
    created: str
    versions: dict[str, str]

    @property
    def options(self) -> RecordedTrainingOptions:
        return RecordedTrainingOptions.from_settings(self.settings)

    @classmethod
    def from_parts(
        cls,
        data_summary: DataSummary,
        convergence: ConvergenceSummary,
        weight_fractions: dict[str, dict[str, float]],
        input_sha256: str,
        settings: dict[str, Any],
    ) -> Self:
        """Combine the arguments with the current time and the software versions."""
        options = RecordedTrainingOptions.from_settings(settings)
        filename = options.data and Path(options.data).name
        return cls(
            **dict(data_summary),
            converged=not convergence.unconverged,
            convergence=convergence,
            chosen=weight_fractions,
            input=InputIdentity(file=filename, sha256=input_sha256),
            unit=options.unit or data_summary.unit_in_cells,
            settings=settings,
            created=get_utc_timestamp(),
            versions={
                "dbp-cv": __version__,
                "python": platform.python_version(),
                "stan_program": compute_stan_fingerprint(),
                **{library: version(library) for library in _RECORDED_LIBRARIES},
            },
        )


class UpdateRecord(Record):
    """How `update` derived a model from its parent."""

    parent: str  # The parent model's ID.
    input: InputIdentity
    created: str
    method: str  # "none", "bias", "slope" or "refit".
    mean_abs_errors: dict[str, float]  # By method, out of fold on the new rows.
    not_refitted: str | None  # The reason that no refit was tried.
    rejected_slope: float | None = None  # A slope too far from 1 to be a candidate.
    rows: list[int]  # The rows that decided the method.
    skipped: list[ExcludedRow]
    offset: float
    slope: float
    interval_factor: float
    since: tuple[str, str] | None  # The time column, and its value where the change began.


class FitSummary(TrainingSummary):
    """The summary within a model file."""

    members: list[dict[str, Any]]  # Each has the columns of diagnostics.parquet.
    cross_validation: dict[str, float] | None = None  # Out-of-fold errors on the training rows.
    updates: tuple[UpdateRecord, ...] = ()  # Oldest first.


class ChangeEpisode(Record):
    """A detected change: its first row, the row that raised the alarm, and the errors during it."""

    cause: Cause | None = None  # None in the summaries of older releases.
    row: int
    when: str | None
    alarm_row: int
    alarm_when: str | None
    last_row: int | None  # None while the episode is ongoing.
    last_when: str | None
    results: int  # The count of lab results during the episode.
    bias: FloatOrNan
    rmse: FloatOrNan
    slope: FloatOrNan = math.nan
    misses: int = 0  # The count of results outside their 95% interval.
    unusable: dict[str, int] = Field(default_factory=dict)  # Row counts, by reason.


class ValidationSummary(Performance):
    """The summary of `dbp-cv validate`."""

    format_version: int = RUN_FORMAT_VERSION
    status: Status
    sentence: str = ""
    change: ChangeEpisode | None  # The episode that decides the status.
    episodes: tuple[ChangeEpisode, ...] = ()  # In chronological order.
    # `rmsep` and `coverage_95` since the last episode, where they contradict the model's claims.
    contradictions: MetricEstimates = Field(default_factory=dict)
    gross_error_rows: tuple[int, ...] = ()  # The rows outside their 99.9% interval.
    rmsep_without_gross_errors: FloatOrNan | None = None
    suspected_change: bool = False  # The latest e-value is above 1, but raised no alarm.
    evidence: float  # The maximum e-value.
    # The count of informative groups. A non-detect far above its prediction is uninformative.
    units: int
    skipped: list[ExcludedRow]
    model: str  # The model's ID.
    cross_validation: dict[str, float] | None
    response: str
    unit: str | None
    order: str | None
    input: InputIdentity
    created: str


class RunSummary(TrainingSummary, Performance, BaselineVerdicts):
    """The summary of `dbp-cv run` for one response."""

    format_version: int = RUN_FORMAT_VERSION
    per_draw: MetricEstimates
    permutation_test: PermutationTest | None
    rival_columns: list[CompetingPredictor]
    row_order: CompetingPredictor | None
    rows_not_scored: list[int]
    replicates_split: bool
    folds: int
    repeats: int
    key: str  # The fingerprint of the input, the options and the code.
    # By feature, the fraction of the folds in which the univariate baseline selected it.
    simple_used: dict[str, float] = Field(default_factory=dict)
    effects: tuple[MeanEffect, ...] = ()
    withheld: tuple[CovariateAblation, ...] = ()
    learning_curve: list[LearningCurvePoint] | None = None
    decompositions: tuple[FoldParafacSummary, ...] = ()
    folds_given: bool = False
    handed_over: bool = False  # Whether any fold's model extrapolates linearly.
    winsorized: bool = False  # Whether the fits clipped outlying training responses.
    shared_with: tuple[str, ...] = ()  # The other responses that share its folds.


class ResponseSummary(BaselineVerdicts):
    """One response's entry in an `OverviewSummary`."""

    response: str
    directory_name: ChildName = Field(validation_alias="folder", serialization_alias="folder")
    unit: str | None
    samples: int
    held_out: int
    converged: bool
    scores: MetricEstimates


class OverviewSummary(Record):
    """The summary of `dbp-cv run` for several responses."""

    format_version: int = RUN_FORMAT_VERSION
    kind: Literal["overview"] = "overview"
    responses: list[ResponseSummary]
    key: str  # The fingerprint of the runs that it lists.

    @classmethod
    def from_runs(cls, runs: Mapping[str, RunSummary], key: str = "") -> Self:
        """Summarize `runs`, whose keys are subdirectory names."""
        responses = [
            ResponseSummary(**dict(run), directory_name=name) for name, run in runs.items()
        ]
        return cls(responses=responses, key=key)


class ModelSetSummary(Record):
    """The summary of `dbp-cv fit` for several responses."""

    format_version: int = RUN_FORMAT_VERSION
    kind: Literal["models"] = "models"
    models: dict[str, ChildName]  # File names, by response.


class InspectionSummary(DataSummary):
    """The summary of `dbp-cv inspect`."""

    format_version: int = RUN_FORMAT_VERSION
    kind: Literal["inspection"] = "inspection"
    identical: list[list[int]]  # Sets of rows with identical spectra.
    explained: list[FloatOrNan]  # The variance fraction of each leading principal component.
    input: InputIdentity
    settings: dict[str, Any]  # As stored; `options` is the typed view.
    created: str

    @property
    def options(self) -> RecordedTableOptions:
        return RecordedTableOptions.from_settings(self.settings)


class ParafacComponentSummary(Record):
    """The peak positions, in nm, and the mean intensity of one PARAFAC component."""

    component: int
    name: str
    excitation: list[float]  # Highest peak first.
    emission: float
    mean_fmax: FloatOrNan


class ParafacRankSummary(Record):
    """The diagnostics of a PARAFAC model with a given component count."""

    components: int
    explained: FloatOrNan
    core_consistency: FloatOrNan
    congruence: list[FloatOrNan]  # By split-half pair; empty if there are too few samples.
    validated: bool


class ParafacOutlier(Record):
    """A sample with an outlying leverage or residual in a PARAFAC model."""

    row: int
    id: str | None
    leverage: FloatOrNan
    residual: FloatOrNan


class ParafacSummary(ParafacRankSummary):
    """The summary of `dbp-cv parafac`."""

    format_version: int = RUN_FORMAT_VERSION
    kind: Literal["parafac"] = "parafac"
    chosen_by: Literal["split halves", "user"]
    peaks: list[ParafacComponentSummary]
    ranks: list[ParafacRankSummary]
    outliers: list[ParafacOutlier]
    samples: int
    rows_left_out: list[ExcludedRow]
    rows_not_scored: list[int]
    masked: float  # The fraction of the table's cells.
    input: InputIdentity
    settings: dict[str, Any]  # As stored; `options` is the typed view.
    created: str

    @property
    def options(self) -> RecordedParafacOptions:
        return RecordedParafacOptions.from_settings(self.settings)


def get_utc_timestamp() -> str:
    """Return the current UTC time in ISO 8601 format, to the second."""
    return datetime.now(UTC).isoformat(timespec="seconds")

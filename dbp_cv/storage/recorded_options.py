"""Typed, read-only views of the `settings` mapping that a summary stores.

Attribute names are config keys. A stored mapping omits the options that were unset, and those
that its release did not have, so each default here is the behaviour without that key. A field with
no default is written by every release.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from dbp_cv.config.base_options import Record


class RecordedTableOptions(Record):
    """The options that select a table's columns and rows."""

    id: str | None = None
    group: str | None = None
    spectrum: str | None = None
    range: Sequence[str] = ()
    skip_range: Sequence[str] = ()
    excitation_range: Sequence[str] = ()
    exclude: Sequence[str] = ()

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        """Return a view of `settings`, ignoring unknown keys.

        The values are not validated again: they passed the rules of the release that wrote them,
        which today's rules may contradict.
        """
        return cls.model_construct(**settings)


class RecordedParafacOptions(RecordedTableOptions):
    """The options of `dbp-cv parafac`."""

    components: int | None = None
    scatter_width: float
    starts: int
    seed: int


class RecordedTrainingOptions(RecordedTableOptions):
    """The options of `dbp-cv run` or `dbp-cv fit`."""

    data: str | None = None  # The input's path; None for a data frame.
    response: str
    unit: str | None = None
    covariate: list[str]
    candidate: list[str]
    detection_limit: float | None = None

    features: str
    top: int
    preprocess: str
    likelihood: str
    link: str
    prior: str
    extrapolate: bool
    calibration: bool
    keep_suspects: bool = True  # Releases without this option trained on every row.
    components: int | None = None
    scatter_width: float  # Stored only with `--features parafac`.

    seed: int
    chains: int
    draws: int

    scheme: str
    order: str | None = None
    fold_file: str | None = None
    limit: float | None = None

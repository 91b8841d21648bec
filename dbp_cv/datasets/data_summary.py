"""Records of which parts of a table were used, excluded or imputed."""

from dataclasses import dataclass
from typing import Literal

from dbp_cv.config.base_options import Record
from dbp_cv.spectra.spectrum_kind import SpectrumKind
from dbp_cv.utils.arrays import BoolArray, FloatArray


class ExcludedRow(Record):
    row: int  # The data row's number, from 1.
    reason: str


class OutlierRecord(Record):
    row: int
    id: str | None
    fault: Literal["spectrum", "pair"]  # With "pair", the response does not fit the spectrum.
    share: float  # The fraction of the fits that flagged the row.


@dataclass(frozen=True)
class LoadSummary:
    """The fields of `DataSummary` that are known before any fit."""

    response: str
    samples: int
    non_detects: int
    unit_in_cells: str | None
    estimated_rows: tuple[int, ...]
    rows_left_out: list[ExcludedRow]
    corrections: dict[str, str] | None
    spectrum_kind: SpectrumKind
    unused_columns: list[str]
    cells_filled: int
    empty_columns: int
    saturated_rows: list[int]


@dataclass(frozen=True)
class Exclusions:
    """The rows and spectral columns of a dataset that training dropped or flagged.

    Each field is a mask for one fit, or the mean of those masks over several fits.
    """

    incomplete_rows: BoolArray | FloatArray
    incomplete_columns: BoolArray | FloatArray
    spectral_outliers: BoolArray | FloatArray
    response_outliers: BoolArray | FloatArray


class DataSummary(Record):
    """The keys of `summary.json` that describe the table. Rows are data row numbers, from 1."""

    response: str  # The column's heading, or "" if the table was read without a response.
    samples: int
    wavelengths: int  # The count of spectral columns that some fit used.
    non_detects: int
    unit_in_cells: str | None = None  # The unit in the response's heading or cells.
    estimated_rows: tuple[int, ...] = ()  # Results that the lab qualified as estimates.
    rows_left_out: list[ExcludedRow]
    corrections: dict[str, str] | None  # Those that `import` applied, if known.
    spectrum_kind: SpectrumKind = SpectrumKind()
    unused_columns: list[str]
    cells_filled: int  # Missing spectral cells that were interpolated.
    empty_columns: int
    saturated_rows: list[int]
    suspects: list[OutlierRecord]
    rows_with_gaps: list[int]  # Dropped by some fit for their missing values.
    columns_with_gaps: int
    ranges_with_gaps: list[str]
    likely_replicates: list[list[int]]
    replicate_evidence: list[str]

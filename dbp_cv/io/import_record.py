"""The import record: a JSON sidecar file that describes how its table was imported."""

import math
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from pydantic import Field, ValidationError

from dbp_cv.config.base_options import Record
from dbp_cv.errors import InputError
from dbp_cv.io.stated_spectrum_kind import infer_table_spectrum_kind
from dbp_cv.io.table import Table
from dbp_cv.spectra.spectrum_kind import SpectrumKind
from dbp_cv.utils.arrays import FloatArray
from dbp_cv.utils.table_source import TableSource

IMPORT_RECORD_SUFFIX = ".import.json"
AppliedCorrections = dict[str, str]  # The method of each correction, by the correction's name.
_NORM_RELATIVE_TOLERANCE = 1e-5  # It allows for a table that was saved again with fewer digits.


class ImportRecord(Record):
    """The content of the sidecar file. The field names are its JSON keys."""

    corrections: AppliedCorrections | None
    # The L1 norm of the first spectrum. It identifies the table even if other cells were edited.
    first_spectrum_size: float
    spectrum_kind: SpectrumKind = SpectrumKind()
    units: dict[str, str] = Field(default_factory=dict)  # Of the lab results, by column name.
    sha256: str | None = None  # Of the table as it was written.
    is_appended: bool = False  # Whether the table holds values that have no other source.


def get_import_record_path(table_path: Path) -> Path:
    return table_path.with_name(table_path.name + IMPORT_RECORD_SUFFIX)


def compute_spectrum_l1_norm(spectrum: FloatArray) -> float:
    """Return the sum of the absolute finite values of `spectrum`."""
    return float(np.abs(spectrum[np.isfinite(spectrum)]).sum())


def read_import_record(source: TableSource) -> ImportRecord | None:
    """Return the import record of `source`, or None if it has none."""
    if not isinstance(source, Path):
        return None
    record_path = get_import_record_path(source)
    if not record_path.is_file():
        return None
    try:
        return ImportRecord.model_validate_json(record_path.read_bytes())
    except ValidationError:
        raise InputError(f"{record_path} is damaged. Import again, or delete it") from None


def read_matching_import_record(
    source: TableSource, spectra: Iterable[FloatArray]
) -> ImportRecord | None:
    """Return the import record of `source`, in full only if one of `spectra` matches its norm.

    Otherwise the record may describe another table of the same name, so its corrections and scale
    are dropped. The table may also just have lost its first row, so the fields that can only
    cause an error, and never a wrong number, are kept.
    """
    if (record := read_import_record(source)) is None:
        return None
    if any(
        math.isclose(norm, record.first_spectrum_size, rel_tol=_NORM_RELATIVE_TOLERANCE)
        for norm in map(compute_spectrum_l1_norm, spectra)
    ):
        return record
    unscaled_kind = record.spectrum_kind.drop_scale()
    return record.model_copy(update={"corrections": None, "spectrum_kind": unscaled_kind})


def read_applied_corrections(source: TableSource, table: Table) -> AppliedCorrections | None:
    """Return the corrections that `import` applied to `table`, or None if they are unknown."""
    record = read_matching_import_record(source, table.spectra)
    return record.corrections if record else None


def read_spectrum_kind(source: TableSource, table: Table) -> SpectrumKind:
    """Return the spectrum kind that the header of `table` states, completed by its record."""
    record = read_matching_import_record(source, table.spectra)
    recorded_kind = record.spectrum_kind if record else SpectrumKind()
    return infer_table_spectrum_kind(table).fill_unknowns(recorded_kind)


def describe_correction_differences(
    actual: AppliedCorrections, expected: AppliedCorrections
) -> str:
    """Return a clause for each correction that differs between `actual` and `expected`."""
    return "; ".join(
        f"{name}: {actual.get(name, 'not done')} here, {expected.get(name, 'not done')} there"
        for name in actual | expected
        if actual.get(name) != expected.get(name)
    )


def check_corrections_match(
    source: TableSource, table: Table, expected: AppliedCorrections | None
) -> None:
    """Raise `InputError` if the corrections of `table` and `expected` are known and differ."""
    actual = read_applied_corrections(source, table)
    if actual is None or expected is None or actual == expected:
        return
    differences = describe_correction_differences(actual, expected)
    raise InputError(
        f"{source} was imported with other corrections than the model's table ({differences}). "
        "Import it with the same settings. If the instrument made up the difference itself, "
        f"delete {source}{IMPORT_RECORD_SUFFIX}"
    )

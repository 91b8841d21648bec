"""Combine previously imported tables, such as the one at --out, with new exports."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from dbp_cv.config.import_options import ImportOptions
from dbp_cv.errors import InputError
from dbp_cv.instruments.lab_join import get_sample_name
from dbp_cv.instruments.matched_scan import SCAN_COLUMN_SUFFIX
from dbp_cv.instruments.scan import Scan
from dbp_cv.instruments.scan_names import NameIndex
from dbp_cv.io.import_record import (
    AppliedCorrections,
    ImportRecord,
    describe_correction_differences,
    read_matching_import_record,
)
from dbp_cv.io.table import Table
from dbp_cv.io.units import are_units_compatible

type _RowsByCells = dict[tuple[object, ...], list[int]]


@dataclass(frozen=True)
class MergedScans:
    """The scans to import, and the non-spectral cells of those that have a row at --out."""

    scans: Sequence[Scan]
    existing_cells: Mapping[int, Mapping[str, object]] = field(default_factory=dict)  # By id(scan).

    def restore_cells(
        self,
        columns: dict[str, list[object]],
        row_scans: Sequence[Scan],
        lab_columns: Collection[str],
        output_path: Path,
    ) -> None:
        """Write the existing cells into `columns`, which have a row for each of `row_scans`.

        A value from the lab sheet or from a new scan has precedence over an existing cell.
        """
        names_by_key = {name.casefold(): name for name in columns}
        for row_index, scan in enumerate(row_scans):
            for existing_name, cell in self.existing_cells.get(id(scan), {}).items():
                name = names_by_key.get(existing_name.casefold(), existing_name)
                if name not in columns:
                    columns[name] = [None] * len(row_scans)
                has_new_source = name in lab_columns or scan.path != output_path
                has_new_value = has_new_source and columns[name][row_index] is not None
                if cell is not None and not has_new_value:
                    columns[name][row_index] = cell


class _ExistingRowIndex:
    """A lookup from a new scan to the rows of the existing table that hold the same sample."""

    def __init__(self, existing_scans: Sequence[Scan], options: ImportOptions) -> None:
        self._existing_scans = existing_scans
        self._options = options
        self._name_index = NameIndex([scan.name for scan in existing_scans])
        self._metadata_indexes: dict[tuple[str, ...], _RowsByCells] = {}  # By column names.

    def has_name(self, name: str) -> bool:
        return bool(self._name_index.find_indices(name))

    def find_rows(self, scan: Scan) -> list[int]:
        # Generated names repeat across files such as a probe's logs, so the metadata must match.
        if scan.has_generated_name and scan.metadata:
            rows_by_cells = self._index_metadata(tuple(scan.metadata))
            return rows_by_cells.get(tuple(scan.metadata.values()), [])
        find_indices = self._name_index.find_indices
        return find_indices(scan.name) or find_indices(get_sample_name(scan, self._options))

    def _index_metadata(self, column_names: tuple[str, ...]) -> _RowsByCells:
        """Return the row indices by their cells in `column_names`. The result is cached."""
        if column_names not in self._metadata_indexes:
            rows_by_cells = defaultdict(list)
            for row_index, scan in enumerate(self._existing_scans):
                cells = tuple(
                    scan.metadata.get(name + SCAN_COLUMN_SUFFIX, scan.metadata.get(name))
                    for name in column_names
                )
                rows_by_cells[cells].append(row_index)
            self._metadata_indexes[column_names] = rows_by_cells
        return self._metadata_indexes[column_names]


def merge_scans(
    existing_scans: Sequence[Scan],
    new_scans: Sequence[Scan],
    lab_columns: Collection[str],
    options: ImportOptions,
) -> MergedScans:
    """Append `new_scans` to `existing_scans`, which are the rows of the table at --out.

    A new scan that already has a row takes the position and cells of that row, which makes the
    command idempotent. If its spectrum differs, `find_replacement_obstacle` rejects the result.
    """
    replacements, appended_scans = _assign_rows(existing_scans, new_scans, options)
    scans = []
    existing_cells = {}
    for row_index, existing_scan in enumerate(existing_scans):
        row_scans = replacements.get(row_index) or [
            _drop_regenerated_metadata(existing_scan, lab_columns, options)
        ]
        for scan in row_scans:
            scans.append(scan)
            existing_cells[id(scan)] = existing_scan.metadata
    return MergedScans(scans + appended_scans, existing_cells)


def _assign_rows(
    existing_scans: Sequence[Scan], new_scans: Sequence[Scan], options: ImportOptions
) -> tuple[dict[int, list[Scan]], list[Scan]]:
    """Return the new scans that replace each existing row, and those that need a new row."""
    existing_rows = _ExistingRowIndex(existing_scans, options)
    replacements: dict[int, list[Scan]] = defaultdict(list)
    appended_scans: list[Scan] = []
    match_counts: Counter[int] = Counter()  # By a sample's first row.
    for scan in new_scans:
        if row_indices := existing_rows.find_rows(scan):
            # Repeated scans take the sample's rows in order, and any surplus shares the last row.
            row_index = row_indices[min(match_counts[row_indices[0]], len(row_indices) - 1)]
            match_counts[row_indices[0]] += 1
            name = existing_scans[row_index].name if scan.has_generated_name else scan.name
            replacements[row_index].append(replace(scan, name=name))
        elif scan.has_generated_name and existing_rows.has_name(scan.name):
            row_number = len(existing_scans) + len(appended_scans) + 1
            appended_scans.append(replace(scan, name=f"{scan.path.stem}_{row_number}"))
        else:
            appended_scans.append(scan)
    return replacements, appended_scans


def _drop_regenerated_metadata(
    scan: Scan, lab_columns: Collection[str], options: ImportOptions
) -> Scan:
    """Return `scan` without the columns that the lab sheet or --repeats will write again."""
    regenerated_keys = {name.casefold() for name in lab_columns}
    if options.repeats == "keep":
        regenerated_keys |= {"group", "scan"}
    metadata = {
        name.removesuffix(SCAN_COLUMN_SUFFIX) if lab_columns else name: cell
        for name, cell in scan.metadata.items()
        if name.casefold() not in regenerated_keys
    }
    return replace(scan, metadata=metadata)


def read_input_records(scans: Sequence[Scan]) -> dict[Path, ImportRecord | None]:
    """Return the import record of each input file. Only a previously imported table has one."""
    scans_by_path = defaultdict(list)
    for scan in scans:
        scans_by_path[scan.path].append(scan)
    records: dict[Path, ImportRecord | None] = dict.fromkeys(scans_by_path)
    for path, file_scans in scans_by_path.items():
        if file_scans[0].is_table_row:
            records[path] = read_matching_import_record(path, (scan.values for scan in file_scans))
    return records


def apply_recorded_kind(scan: Scan, record: ImportRecord | None) -> Scan:
    """Return `scan` with an unknown axis unit or quantity taken from `record`."""
    return replace(scan, kind=scan.kind.fill_unknowns(record.spectrum_kind)) if record else scan


def resolve_units(
    records: Mapping[Path, ImportRecord | None], lab_table: Table | None
) -> dict[str, str]:
    """Return the unit of each lab result, from `lab_table` and the imported tables' `records`."""
    lab_units = lab_table.origin.units if lab_table else {}
    units = {
        " ".join(name.split()): unit for name, unit in lab_units.items() if name and unit.strip()
    }
    for path, record in records.items():
        if record is None:
            continue
        for name, unit in record.units.items():
            if not are_units_compatible(units.setdefault(name, unit), unit):
                raise InputError(
                    f"{path} has {name!r} in {unit}, and another input has it in {units[name]}. "
                    "Convert them to one unit"
                )
    return units


def resolve_corrections(
    records: Mapping[Path, ImportRecord | None], options: ImportOptions
) -> tuple[AppliedCorrections, set[Path]]:
    """Return the corrections of the output table, and the input files that already have them."""
    requested = options.describe_corrections()
    corrections_by_path: dict[Path, AppliedCorrections] = {}
    corrected_paths = set()
    for path, record in records.items():
        recorded = (record and record.corrections) or {}
        if path == options.out or (recorded and recorded == requested):
            corrected_paths.add(path)
            corrections_by_path[path] = recorded
        elif repeated_names := recorded.keys() & requested.keys():
            raise InputError(
                f"{path} is already corrected for {', '.join(sorted(repeated_names))}. Leave that "
                "option out, or import the raw exports"
            )
        else:
            corrections_by_path[path] = recorded | requested
    first_path, first_corrections = next(iter(corrections_by_path.items()))
    for path, corrections in corrections_by_path.items():
        if corrections != first_corrections:
            differences = describe_correction_differences(corrections, first_corrections)
            raise InputError(
                f"{path} would have other corrections than {first_path} ({differences}). Use the "
                "same settings for both, or import all the raw exports without the table"
            )
    return first_corrections, corrected_paths

"""Pivot a lab sheet that has a row per result into a row per sample and a column per analyte."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from dbp_cv.config.import_options import ImportOptions
from dbp_cv.errors import InputError, logger
from dbp_cv.instruments.scan_loading import raise_collected_errors
from dbp_cv.instruments.time_join import find_time_columns
from dbp_cv.io.cell_parsing import escape_cell
from dbp_cv.io.lab_annotations import (
    AnnotationColumns,
    apply_annotations,
    assign_flag_columns,
    find_annotation_columns,
    find_mixed_analyte_column,
    merge_units,
)
from dbp_cv.io.lab_headings import find_documented_heading, find_documented_headings
from dbp_cv.io.lab_results import resolve_result_name
from dbp_cv.io.table import Table
from dbp_cv.io.units import is_known_unit, normalize_unit, split_heading_unit
from dbp_cv.spectra.grid import DEFAULT_WAVELENGTH_PREFIXES, parse_wavelength_name
from dbp_cv.utils.arrays import IntArray, factorize_labels
from dbp_cv.utils.formatting import format_list

MAX_ANALYTES = 5_000  # Bounds the width of the pivoted table.
_MAX_LISTED_ANALYTES = 20  # Limits the length of a log message.
_QUALITY_CONTROL_PATTERN = re.compile(r"blank|spike|reference (sample|material)", re.IGNORECASE)


@dataclass(frozen=True)
class LongSheet:
    """A lab sheet with one row per result."""

    table: Table
    analyte_column: str
    result_column: str
    row_analytes: list[str | None]  # For each row, the name of its column in the wide table.
    sample_indices: IntArray  # For each row, its sample, numbered in order of appearance.

    @classmethod
    def from_table(cls, table: Table, options: ImportOptions) -> Self | None:
        """Return None if neither `options` nor documented headings mark `table` as long."""
        names = table.column_names
        analyte_column = options.analyte_column or find_documented_heading(names, "analyte")
        result_column = options.result_column or find_documented_heading(names, "result")
        if not (analyte_column and result_column):
            _check_not_long(table, options)
            return None
        analyte_column = table.get_column(analyte_column).name
        result_column = resolve_result_name(table, result_column)
        if options.time:
            table = _drop_quality_control(table)
        row_analytes = _name_analytes(table, analyte_column)
        sample_indices = _index_samples(table, options, row_analytes)
        return cls(table, analyte_column, result_column, row_analytes, sample_indices)

    def build_sample_table(self) -> Table:
        """Return the first row of each sample, to which the scans are joined."""
        return _take_first_rows(self.table, self.sample_indices)

    def get_analyte_names(self) -> list[str]:
        return list(dict.fromkeys(filter(None, self.row_analytes)))

    def pivot_samples(self, selected_samples: Sequence[int], options: ImportOptions) -> Table:
        """Return a wide table with a row for each index in `selected_samples`, which ascend."""
        selected_rows = np.flatnonzero(np.isin(self.sample_indices, selected_samples))
        table = self.table.take_rows(selected_rows)
        # For each row of `table`, its row in the wide table.
        wide_rows = np.searchsorted(selected_samples, self.sample_indices[selected_rows])
        annotations = _find_result_annotations(table, self.result_column, options)
        results, row_units = apply_annotations(table, self.result_column, annotations)
        rows_by_analyte = self._group_by_analyte(table, selected_rows, results)

        result_columns = [self.analyte_column, self.result_column, *annotations.column_names]
        cells = _collect_sample_columns(table, wide_rows, result_columns)
        if duplicate_names := cells.keys() & rows_by_analyte.keys():
            raise InputError(
                f"{table.source}: {format_list(map(repr, duplicate_names))} is both an analyte and "
                "a column. Rename the column"
            )
        heading_unit = split_heading_unit(self.result_column)[1]
        default_unit = heading_unit or table.origin.units.get(self.result_column) or ""
        units = {}
        conflicts = []
        for analyte, rows in rows_by_analyte.items():
            values, unit = merge_units(
                [results[row] for row in rows], [row_units[row] for row in rows]
            )
            units[analyte] = unit or default_unit
            cells[analyte], conflicting_rows = _build_analyte_column(
                rows, values, wide_rows, len(selected_samples)
            )
            conflicts += [
                _build_conflict_error(table, analyte, first_row, second_row, results)
                for first_row, second_row in conflicting_rows
            ]
        raise_collected_errors(conflicts, "result")
        descriptions = (f"{analyte!r} {unit}".strip() for analyte, unit in units.items())
        logger.info("Analytes: %s", format_list(descriptions, _MAX_LISTED_ANALYTES))
        # A sheet of one analyte is also a valid wide sheet, so its result column is kept.
        if len(rows_by_analyte) == 1:
            (analyte,) = rows_by_analyte
            cells[self.result_column] = cells[analyte]
            units[self.result_column] = units[analyte]
        wide_table = _take_first_rows(table, wide_rows)
        return replace(wide_table, cells=cells, origin=replace(table.origin, units=units))

    def _group_by_analyte(
        self, table: Table, selected_rows: IntArray, results: Sequence[str | None]
    ) -> dict[str, list[int]]:
        """Return each analyte's rows of `table` that have a result.

        `table` holds the `selected_rows` of the whole sheet.
        """
        rows_by_analyte: dict[str, list[int]] = {name: [] for name in self.get_analyte_names()}
        for row, sheet_row in enumerate(selected_rows.tolist()):
            if results[row] is None:
                continue
            if (analyte := self.row_analytes[sheet_row]) is None:
                location = table.get_column(self.analyte_column).format_location(row)
                raise InputError(f"{location}: the result {results[row]!r} has no analyte")
            rows_by_analyte[analyte].append(row)
        return rows_by_analyte


def _take_first_rows(table: Table, group_indices: IntArray) -> Table:
    return table.take_rows(np.unique(group_indices, return_index=True)[1])


def _build_analyte_column(
    rows: list[int], values: Sequence[str | None], wide_rows: IntArray, sample_count: int
) -> tuple[list[str], list[tuple[int, int]]]:
    """Return each sample's first value, and the pairs of `rows` that disagree on one sample."""
    cells = [""] * sample_count
    first_rows: dict[int, int] = {}
    conflicting_rows = []
    for row, wide_row, value in zip(rows, wide_rows[rows].tolist(), values, strict=True):
        first_row = first_rows.setdefault(wide_row, row)
        if first_row == row:
            cells[wide_row] = value or ""
        elif value != cells[wide_row]:
            conflicting_rows.append((first_row, row))
    return cells, conflicting_rows


def _build_conflict_error(
    table: Table, analyte: str, first_row: int, second_row: int, results: Sequence[str | None]
) -> InputError:
    location = table.origin.format_location(table.line_numbers[second_row])
    return InputError(
        f"{location}: {analyte!r} is {results[second_row]}, and {results[first_row]} for the same "
        f"sample in {table.origin.row_label} {table.line_numbers[first_row]}. Keep one result, or "
        "give --id a column that tells them apart"
    )


def _check_not_long(table: Table, options: ImportOptions) -> None:
    """Raise InputError if `table` is long but its analyte and result columns are not named."""
    if options.analyte_column:
        raise InputError("--analyte-column needs --result-column")
    for result_column in table.column_names:
        if analyte_column := find_mixed_analyte_column(table, result_column, [options.id]):
            raise InputError(
                f"{table.source} has a row for each result, under headings that dbp-cv does not "
                f"know. Give them, as in --analyte-column {analyte_column!r} --result-column "
                f"{result_column!r}, and any --flag-column and --limit-column"
            )


def _drop_quality_control(table: Table) -> Table:
    """Drop blanks and spikes, which share a sample's timestamp but do not measure that sample."""
    if (activity_column := find_documented_heading(table.column_names, "activity")) is None:
        return table
    activities = table.cells[activity_column]
    control_activities = set(filter(_QUALITY_CONTROL_PATTERN.search, set(activities)))
    if not control_activities:
        return table
    logger.info(
        "Left out, as quality control: %s", format_list(map(repr, sorted(control_activities)))
    )
    is_sample = [activity not in control_activities for activity in activities]
    return table.take_rows(np.flatnonzero(is_sample))


def _name_analytes(table: Table, analyte_column: str) -> list[str | None]:
    """Return the name of each row's column in the wide table.

    If an analyte has several fractions, speciations or parameter codes, its name includes them.
    Names that differ only in letter case take the first spelling.
    """
    names = table.get_column(analyte_column).text
    for variant_column in find_documented_headings(table.column_names, "variant"):
        names = _append_variants(names, table.get_column(variant_column).text)
    first_spellings: dict[str, str] = {}
    headings: dict[str | None, str | None] = {None: None}
    for name in dict.fromkeys(filter(None, names)):
        heading = first_spellings.setdefault(name.casefold(), name)
        # A parameter code would parse as a wavelength, so it takes the prefix that NWIS gives it.
        is_wavelength = parse_wavelength_name(heading)[0] in DEFAULT_WAVELENGTH_PREFIXES
        headings[name] = f"p{heading}" if is_wavelength else heading
    if len(first_spellings) > MAX_ANALYTES:
        raise InputError(
            f"{table.source}: {analyte_column!r} names {len(first_spellings):,} analytes; "
            f"the limit is {MAX_ANALYTES:,}"
        )
    return [headings[name] for name in names]


def _append_variants(names: list[str | None], variants: list[str | None]) -> list[str | None]:
    """Append each row's variant to its name, if that name has more than one variant."""
    pairs = list(zip(names, variants, strict=True))
    variants_by_name: dict[str | None, set[str]] = defaultdict(set)
    for name, variant in set(pairs):
        if variant is not None:
            variants_by_name[name].add(variant)
    return [
        f"{name}, {variant}" if name and variant and len(variants_by_name[name]) > 1 else name
        for name, variant in pairs
    ]


def _index_samples(
    table: Table, options: ImportOptions, row_analytes: Sequence[str | None]
) -> IntArray:
    """Return each row's sample index. Rows share one if their join keys and their site agree."""
    key_columns = [options.id] if options.id else []
    if options.time:
        key_columns += find_time_columns(table, options.time)
    if not key_columns:
        if len(set(row_analytes) - {None}) > 1:
            raise InputError(
                f"{table.source} has a row for each result, so --by-row needs --id to tell its "
                "samples apart"
            )
        return np.arange(len(row_analytes))
    key_columns += find_documented_headings(table.column_names, "site")
    key_cells = [table.get_column(name).text for name in key_columns]
    return factorize_labels(zip(*key_cells, strict=True))


def _find_result_annotations(
    table: Table, result_column: str, options: ImportOptions
) -> AnnotationColumns:
    """Return the flag, limit and unit columns, which in a long sheet all belong to the result."""
    flag_column = options.flag_column and table.get_column(options.flag_column).name
    limit_column = options.limit_column and table.get_column(options.limit_column).name
    if flag_column:
        flag_columns = [flag_column]
    else:
        ignored_columns = [result_column, options.id, options.analyte_column]
        flags_by_result = assign_flag_columns(
            table, result_column, ignored_columns, "Give --flag-column"
        )
        flag_columns = flags_by_result.get(result_column, [])
    annotations = find_annotation_columns(table, result_column, True, flag_columns, limit_column)
    if annotations.unit_column is None:
        _check_no_mixed_units(table)
    return annotations


def _check_no_mixed_units(table: Table) -> None:
    """Raise InputError if a column holds several units, which may be those of the results."""
    for name in table.column_names:
        units = {normalize_unit(cell) for cell in set(table.cells[name]) if is_known_unit(cell)}
        if len(units) > 1:
            raise InputError(
                f"{table.source}: {name!r} holds several units. Rename it to 'Units' if they "
                "are those of the results, and otherwise delete it"
            )


def _collect_sample_columns(
    table: Table, wide_rows: IntArray, excluded_columns: Sequence[str]
) -> dict[str, list[str]]:
    """Return the columns that hold at most one value per sample, with a cell for each sample."""
    sample_count = len(np.unique(wide_rows))
    wide_row_list = wide_rows.tolist()
    cells = {}
    varying_columns = []
    for name in table.column_names:
        if name in excluded_columns:
            continue
        distinct_pairs = {
            (wide_row, cell)
            for wide_row, cell in zip(wide_row_list, table.get_column(name).text, strict=True)
            if cell
        }
        values_by_row = dict(distinct_pairs)
        if len(values_by_row) < len(distinct_pairs):
            varying_columns.append(name)
        else:
            cells[name] = [escape_cell(values_by_row.get(row, "")) for row in range(sample_count)]
    if varying_columns:
        logger.info(
            "Left out, as they vary among a sample's results: %s",
            format_list(map(repr, varying_columns)),
        )
    return cells

"""Matching of lab results with the columns that hold their flags, limits and units."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from operator import ne

from dbp_cv.errors import InputError, logger
from dbp_cv.io.cell_parsing import parse_number_candidates
from dbp_cv.io.lab_flags import (
    NON_DETECT_FLAGS,
    UNSTATED_NON_DETECT,
    classify_flag,
    find_censored_row,
    merge_result,
    read_flags,
)
from dbp_cv.io.lab_headings import (
    ANALYTE_HEADING,
    FLAG_HEADING,
    LIMIT_HEADING,
    POSSIBLE_FLAG_HEADING,
    RESULT_HEADING,
    UNIT_HEADING,
    find_documented_heading,
    find_documented_headings,
    match_headings,
    normalize_heading,
)
from dbp_cv.io.table import ID_HEADING, REPEATED_HEADING_SUFFIX, Table
from dbp_cv.io.units import is_known_unit, normalize_unit, split_heading_unit, split_result_suffix
from dbp_cv.utils.formatting import format_count, format_list

_UNAMBIGUOUS_FLAGS = frozenset({"<", "≤", "Detected"})  # No result or category looks like these.
_NWIS_REMARK_HEADING = re.compile(r"r(\d{5})")  # `r00681` holds the remarks on `p00681`.
_WORD_BOUNDARY = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")  # Also splits camelCase.


@dataclass(frozen=True)
class AnnotationColumns:
    """The names of the columns that annotate one result column."""

    flag_columns: Sequence[str]
    limit_column: str | None
    unit_column: str | None
    limit_unit_column: str | None = None

    @property
    def column_names(self) -> list[str]:
        optional_columns = self.limit_column, self.unit_column, self.limit_unit_column
        return [*self.flag_columns, *filter(None, optional_columns)]


def find_main_result_column(table: Table) -> str | None:
    """Return the result column that generic headings such as `Flag` or `Units` refer to, if any."""
    candidates = (
        find_documented_headings(table.column_names, "result")
        or list(filter(_is_result_heading, table.column_names))
        or _find_numeric_columns(table)
    )
    return candidates[0] if len(candidates) == 1 else None


def find_mixed_analyte_column(
    table: Table, result_column: str, ignored_columns: Collection[str | None]
) -> str | None:
    """Return a column which shows that `result_column` holds several analytes, if any."""
    if not _is_result_heading(result_column):
        return None
    names = [name for name in table.column_names if name not in ignored_columns]
    documented_names = find_documented_headings(names, "analyte")
    for name in (*documented_names, *match_headings(names, ANALYTE_HEADING)):
        column = table.get_column(name)
        # Numbers identify analytes only under a documented heading, such as `parm_cd`.
        is_numbering = column.kind == "number" and not find_documented_heading([name], "analyte")
        if not is_numbering and len({*column.text} - {None}) > 1:
            return name
    return None


def find_annotation_columns(
    table: Table,
    result_column: str,
    is_main_result: bool,
    flag_columns: Sequence[str],
    limit_column: str | None = None,
) -> AnnotationColumns:
    """Find the unit columns of `result_column`, and its limit column unless that is given.

    Generic headings such as `Units` count only if `is_main_result`.
    """
    generic_names = table.column_names if is_main_result else ()

    def find_columns(pattern: re.Pattern[str]) -> list[str]:
        specific_names = [
            name for name in table.column_names if _is_named_after(name, result_column, pattern)
        ]
        return specific_names or match_headings(generic_names, pattern)

    if limit_column:
        limit_columns = [limit_column]
    else:
        documented_limits = find_documented_headings(generic_names, "limit")
        limit_columns = documented_limits or find_columns(LIMIT_HEADING)
    if len(limit_columns) > 1:
        logger.warning(
            "%s has several limits, so none is used: %s. Import it with --limit-column",
            table.source,
            format_list(map(repr, limit_columns)),
        )
    unit_columns = find_documented_headings(generic_names, "unit") or [
        name
        for name in find_columns(UNIT_HEADING)
        if any(map(is_known_unit, set(table.cells[name])))
    ]
    return AnnotationColumns(
        flag_columns,
        limit_column=limit_columns[0] if len(limit_columns) == 1 else None,
        unit_column=next(iter(unit_columns), None),
        limit_unit_column=find_documented_heading(generic_names, "limit_unit"),
    )


def assign_flag_columns(
    table: Table,
    main_result_column: str | None,
    ignored_columns: Collection[str | None],
    remedy: str,
) -> dict[str, list[str]]:
    """Return the flag columns by result column. Only headings decide which result a flag is for.

    If a column flags censored values and belongs to no result, raise an `InputError` whose message
    includes the sentence `remedy`.
    """
    if main_result_column and (documented := find_documented_headings(table.column_names, "flag")):
        return {main_result_column: documented}
    flag_columns_by_result = defaultdict(list)
    for name in table.column_names:
        if name in ignored_columns:
            continue
        heading = REPEATED_HEADING_SUFFIX.sub("", name)
        is_generic = bool(match_headings([heading], POSSIBLE_FLAG_HEADING))
        if not (is_generic or _may_contain_flags(table, name)):
            continue
        result_column = (
            main_result_column if is_generic else find_flagged_result_column(table, name)
        )
        column = table.get_column(name)
        censored_row = find_censored_row(
            column, read_booleans=is_generic or result_column is not None
        )
        has_flag_heading = result_column and (
            match_headings([heading], FLAG_HEADING)
            or _is_named_after(name, result_column, FLAG_HEADING)
        )
        is_flag_column = censored_row is not None or has_flag_heading
        if result_column and result_column != name and is_flag_column:
            flag_columns_by_result[result_column].append(name)
        elif censored_row is not None and not _is_result_or_redundant(table, name):
            result_list = format_list(map(repr, _find_numeric_columns(table)))
            raise InputError(
                f"{column.format_location(censored_row)}: {column.text[censored_row]!r} marks a "
                f"result as beyond a limit, and the heading does not say which of {result_list}. "
                f"{remedy}. If it marks none, delete the column"
            )
    return flag_columns_by_result


def find_flagged_result_column(table: Table, flag_heading: str) -> str | None:
    """Return the column that a `flag_heading` such as `thm_flag` is named after, if any."""
    if match := _NWIS_REMARK_HEADING.fullmatch(flag_heading):
        result_column = f"p{match[1]}"
        return result_column if result_column in table.column_names else None
    candidates = [
        name
        for name in table.column_names
        if _is_named_after(flag_heading, name, POSSIBLE_FLAG_HEADING)
    ]
    return max(candidates, key=len, default=None)


def apply_annotations(
    table: Table, result_column: str, annotations: AnnotationColumns
) -> tuple[list[str | None], list[str | None]]:
    """Return each row's result with its flags and limit merged in, and each row's unit."""

    def get_cells(name: str | None) -> list[str | None]:
        return table.get_column(name).text if name else [None] * len(table.row_numbers)

    flags_by_column = [read_flags(table.get_column(name)) for name in annotations.flag_columns]
    merged_cells = []
    units = []
    for cell, limit, unit, limit_unit, *flags in zip(
        get_cells(result_column),
        get_cells(annotations.limit_column),
        get_cells(annotations.unit_column),
        get_cells(annotations.limit_unit_column),
        *flags_by_column,
        strict=True,
    ):
        uses_limit = False
        if limit or any(flags):
            cell, uses_limit = merge_result(
                cell, [*filter(None, flags)], limit, table.origin.number_format
            )
        merged_cells.append(cell)
        units.append(cell and (limit_unit if uses_limit and limit_unit else unit))
    changed_count = sum(map(ne, merged_cells, get_cells(result_column), strict=True))
    if changed_count:
        source_columns = [*annotations.flag_columns, *filter(None, [annotations.limit_column])]
        logger.info(
            "%s of %r take a flag or a limit from %s",
            format_count(changed_count, "result"),
            result_column,
            format_list(map(repr, source_columns)),
        )
    return merged_cells, units


def merge_units(
    cells: Sequence[str | None], units: Sequence[str | None]
) -> tuple[list[str | None], str | None]:
    """Return `cells` and their common unit.

    If `units` differ, each is appended to its cell instead, so that a fit rejects the column.
    """
    distinct_units = {normalize_unit(unit): unit for unit in dict.fromkeys(units) if unit}
    if len(distinct_units) < 2:
        return list(cells), next(iter(distinct_units.values()), None)
    cells_with_units = [
        f"{cell} {unit}" if cell and unit and cell != "ND" else cell
        for cell, unit in zip(cells, units, strict=True)
    ]
    return cells_with_units, None


def _is_result_heading(name: str) -> bool:
    """Return whether `name` is a generic result heading, such as `Result` or `result_va`."""
    return bool(
        find_documented_heading([name], "result")
        or match_headings([split_heading_unit(name)[0]], RESULT_HEADING)
    )


def _may_contain_flags(table: Table, name: str) -> bool:
    """Return whether the heading or the cells of column `name` suggest that it holds flags."""
    return bool(
        match_headings(_WORD_BOUNDARY.split(name), POSSIBLE_FLAG_HEADING)
        or _NWIS_REMARK_HEADING.fullmatch(name)
        or (FLAG_HEADING.search(name.casefold()) and find_flagged_result_column(table, name))
        or not _UNAMBIGUOUS_FLAGS.isdisjoint(table.cells[name])
    )


def _is_named_after(heading: str, result_column: str, affix_pattern: re.Pattern[str]) -> bool:
    """Return whether `heading` is `result_column`, with or without its unit, plus an affix."""
    normalized_heading = normalize_heading(heading)
    name_without_unit, _ = split_heading_unit(result_column)
    stems = {normalize_heading(result_column), normalize_heading(name_without_unit)}
    suffixes = {normalized_heading.removeprefix(stem) for stem in stems}
    prefixes = {normalized_heading.removesuffix(stem) for stem in stems}
    return any(map(affix_pattern.fullmatch, (prefixes | suffixes) - {normalized_heading}))


def _is_result_or_redundant(table: Table, name: str) -> bool:
    """Return whether column `name` holds results, or flags exactly another's inline non-detects."""
    column = table.get_column(name)
    distinct_cells = {*filter(None, column.text)}
    has_number = any(map(parse_number_candidates, distinct_cells))
    if has_number and any(cell[0] == "<" and len(cell) > 1 for cell in distinct_cells):
        return True
    is_flagged = [
        bool(flag and classify_flag(flag) in NON_DETECT_FLAGS) for flag in read_flags(column)
    ]
    return any(is_flagged) and any(
        [*map(_is_non_detect, table.get_column(result_column).text)] == is_flagged
        for result_column in _find_numeric_columns(table)
    )


def _is_non_detect(cell: str | None) -> bool:
    return cell is not None and bool(cell[0] in "<≤" or UNSTATED_NON_DETECT.fullmatch(cell))


def _find_numeric_columns(table: Table) -> list[str]:
    """Return the columns that contain a number, other than ids, flags and limits."""
    return [
        name
        for name in table.column_names
        if not (
            ID_HEADING.fullmatch(name)
            or match_headings([name], LIMIT_HEADING)
            or match_headings([name], FLAG_HEADING)
        )
        and any(map(_is_numeric_result, set(table.cells[name])))
    ]


def _is_numeric_result(cell: str) -> bool:
    value, _ = split_result_suffix(cell)
    return bool(parse_number_candidates(value.lstrip("<≤ ")))

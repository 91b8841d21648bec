"""Parsing of units and qualifiers: in a heading, in a units row, or after a result's number."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

from dbp_cv.errors import InputError, logger
from dbp_cv.io.cell_parsing import is_missing_cell, parse_number_candidates
from dbp_cv.io.table import Column

# Fragments of the regular expressions below.
_NUMERATOR = r"[kmµμunp]?(?:g|mol|eq|s)(?:[ -]?(?:c|n|p|cl2?))?|cfu|mpn|cells"
_DENOMINATOR = r"(?:100 ?)?[kmµμudc]?[lgm][23²³]?"
_RESULT_UNIT = (
    rf"(?:{_NUMERATOR})(?: ?/ ?{_DENOMINATOR}|[ ·.]?{_DENOMINATOR}[ ^]?(?:[-−]1|⁻¹))(?: as \w+)?"
    r"|pp[mbt]|[mµμun]m|%(?: ?[wv]/[wv])?|wt ?%|ntu|fnu|1/c?m|c?m[ ^]?(?:[-−]1|⁻¹)"
)
_INSTRUMENT_UNIT = r"a\.?u\.?|r\.?u\.?|abs\w*(?:/c?m)?|od|counts|cps|%[tr]|log\(?1/r\)?|°c|c?m|s"
_ESTIMATE_QUALIFIER = r"j[+-]?|e|est\.?|estimated"

_UNITS_ROW_UNIT = re.compile(rf"{_RESULT_UNIT}|{_INSTRUMENT_UNIT}|[(\[].*[)\]]", re.IGNORECASE)
# Other cells that a units row may have: its own label, dashes, or a date format.
_UNITS_ROW_FILLER = re.compile(r"units?:?|-+|[dmy]{2,4}[-/.].*", re.IGNORECASE)
_EMBEDDED_UNIT = re.compile(rf"(?<![\w/])(?:{_RESULT_UNIT})(?![\w/])", re.IGNORECASE)
_RESULT_WITH_SUFFIX = re.compile(
    r"(?P<value>[<≤]?=? *[-+−]?[\d.,]+(?:[ ']\d{3}[\d.,]*)*(?:e[-+]?\d+)?) *(?P<suffix>\D.*)",
    re.IGNORECASE,
)
_KNOWN_SUFFIX = re.compile(
    rf"(?:\(?(?P<leading_qualifier>{_ESTIMATE_QUALIFIER})\)? )?(?P<unit>{_RESULT_UNIT})?"
    rf"(?: ?\(?(?P<trailing_qualifier>{_ESTIMATE_QUALIFIER})\)?)?",
    re.IGNORECASE,
)
_HEADING_WITH_UNIT = re.compile(
    rf"(.*?)[\s,]*(?:\(({_RESULT_UNIT})\)|\[({_RESULT_UNIT})\]|(?<=\s)({_RESULT_UNIT}))",
    re.IGNORECASE | re.DOTALL,
)
_IDENTIFIER_WITH_UNIT = re.compile(
    r"(.+?)[_.](?:(pp[mb])|([mµun]g)[_.]?(?:per[_.])?l)[_.]?", re.IGNORECASE
)
_EQUIVALENT_UNITS = {"ppb": "ug/l", "ppm": "mg/l", "ppt": "ng/l"}  # In water.
_MIN_UNITS_PER_UNKNOWN_CELL = 4  # A units row has more known units than this per unknown word.


class StrippedResults(NamedTuple):
    """A column of lab results, separated from its unit and qualifiers."""

    column: Column  # Without units and qualifiers. Non-detects keep their `<`.
    unit: str | None
    estimated_indices: list[int]  # Of the cells that were qualified as estimates.


def is_units_row(cells: Sequence[str]) -> bool:
    """Return whether `cells` are units, with few other words and no number."""
    distinct_cells = {cell.strip() for cell in cells if not is_missing_cell(cell)}
    units = set(filter(_UNITS_ROW_UNIT.fullmatch, distinct_cells))
    unknown_cells = [
        cell for cell in distinct_cells - units if not _UNITS_ROW_FILLER.fullmatch(cell)
    ]
    unit_count = sum(cell.strip() in units for cell in cells)
    is_mostly_units = unit_count > _MIN_UNITS_PER_UNKNOWN_CELL * len(unknown_cells)
    return is_mostly_units and not any(map(parse_number_candidates, unknown_cells))


def is_known_unit(text: str) -> bool:
    return bool(re.fullmatch(_RESULT_UNIT, text.strip(), re.IGNORECASE))


def normalize_unit(unit: str) -> tuple[str, str]:
    """Return the canonical spelling of `unit`, and the chemical species that it refers to.

    Both `mg N L-1` and `mg/L as N` give `("mg/l", "n")`.
    """
    base_unit, _, species = re.sub(r"[µμ]", "u", unit.lower()).partition(" as ")
    if match := re.match(r"(\w*?(?:g|mol|eq))[ -]?(c|n|p|cl2?)(?=[ /])", base_unit):
        species = match[2]
        base_unit = match[1] + base_unit[match.end() :]
    negative_exponent = rf"(?<=[gql])[ ·.]?({_DENOMINATOR})[ ^]?(?:[-−]1|⁻¹)$"
    base_unit = re.sub(negative_exponent, r"/\1", base_unit).replace(" ", "")
    return _EQUIVALENT_UNITS.get(base_unit, base_unit), species


def split_heading_unit(heading: str, parse_identifier: bool = True) -> tuple[str, str | None]:
    """Return the name and the unit in a `heading` such as `thm (mg/L)` or `thm mg/L`.

    With `parse_identifier`, a heading such as `thm_mg_l` is split too.
    """
    if match := _HEADING_WITH_UNIT.fullmatch(heading):
        return match[1], match[2] or match[3] or match[4]
    if parse_identifier and (match := _IDENTIFIER_WITH_UNIT.fullmatch(heading)):
        return match[1], match[2] or f"{match[3]}/L"
    return heading, None


def are_units_compatible(first: str, second: str) -> bool:
    """Return False only if both texts contain a known unit, and those differ.

    A species, as in `mg/L as N`, counts only if both units state one.
    """
    first_match = _EMBEDDED_UNIT.search(first)
    second_match = _EMBEDDED_UNIT.search(second)
    if not (first_match and second_match):
        return True
    first_unit, first_species = normalize_unit(first_match[0])
    second_unit, second_species = normalize_unit(second_match[0])
    species_conflict = first_species and second_species and first_species != second_species
    return first_unit == second_unit and not species_conflict


def split_result_suffix(text: str) -> tuple[str, str]:
    """Return a result's number, with any `<`, and the text that follows it."""
    is_bare_number = parse_number_candidates(text.lstrip("<≤= "))
    match = None if is_bare_number else _RESULT_WITH_SUFFIX.fullmatch(text)
    return (match["value"], match["suffix"].strip()) if match else (text, "")


def has_unit_or_qualifier(text: str) -> bool:
    """Return whether `text` is a number followed by a known unit or qualifier."""
    _, suffix = split_result_suffix(text)
    return bool(suffix and _KNOWN_SUFFIX.fullmatch(suffix))


def strip_units_and_qualifiers(column: Column, expected_unit: str | None = None) -> StrippedResults:
    """Remove the suffixes of cells such as `85 ug/L` and `85 J`.

    Raise `InputError` for an unknown suffix, or if the units of the cells, the heading, the units
    row and `expected_unit` are not all compatible.
    """
    units_row_cell = column.origin.units.get(column.name, "").strip(" ()[]")
    unit = units_row_cell if is_known_unit(units_row_cell) else None
    heading_unit = _find_heading_unit(column.name)
    for first, second in combinations(filter(None, [unit, heading_unit, expected_unit]), 2):
        if not are_units_compatible(first, second):
            raise InputError(
                f"{column.origin.source}: {column.name!r} is in {first}, and {second} is expected. "
                "Convert the results, or correct the unit"
            )

    stripped_cells = list(column.text)
    estimated_indices = []
    cell_unit_count = 0
    for index, text in enumerate(column.text):
        value, suffix = split_result_suffix(text or "")
        if not suffix or not parse_number_candidates(value.lstrip("<≤= ")) or suffix[0] in ".,":
            continue
        if not (match := _KNOWN_SUFFIX.fullmatch(suffix)):
            raise InputError(
                f"{column.format_location(index)}: {text!r} is not a number, as {suffix!r} is no "
                "unit or qualifier that dbp-cv knows. It takes J and E for estimates; write a "
                "non-detect as <LIMIT"
            )
        if cell_unit := match["unit"]:
            for required_unit, reason in (
                (unit, "the other results are"),
                (expected_unit, "is expected"),
                (heading_unit, "its header says"),
            ):
                if required_unit and not are_units_compatible(cell_unit, required_unit):
                    raise InputError(
                        f"{column.format_location(index)}: {text!r} is not in {required_unit}, "
                        f"as {reason}. Convert them all to one unit"
                    )
            unit = unit or cell_unit
            cell_unit_count += 1
        if match["leading_qualifier"] or match["trailing_qualifier"]:
            estimated_indices.append(index)
        stripped_cells[index] = value

    is_unit_declared = units_row_cell or expected_unit or heading_unit
    if 0 < 2 * cell_unit_count < sum(map(bool, stripped_cells)) and not is_unit_declared:
        logger.warning(
            "Only %d of %r give a unit. All are taken to be in %s",
            cell_unit_count,
            column.name,
            unit,
        )
    unit = unit or split_heading_unit(column.name, parse_identifier=False)[1]
    return StrippedResults(replace(column, text=stripped_cells), unit, estimated_indices)


def _find_heading_unit(heading: str) -> str:
    """Return the known unit in `heading`, or else any text in its final brackets."""
    return split_heading_unit(heading)[1] or "".join(re.findall(r"[(\[](.*)[)\]]$", heading))

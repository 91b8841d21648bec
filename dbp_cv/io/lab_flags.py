"""Classification of a lab's flags, and merging of a result, its flags and its limit."""

import re
from collections.abc import Sequence
from contextlib import suppress
from enum import Enum, auto
from functools import lru_cache

from dbp_cv.errors import InputError
from dbp_cv.io.cell_parsing import BOOLEAN_VALUES, NumberFormat
from dbp_cv.io.lab_headings import normalize_heading
from dbp_cv.io.table import Column
from dbp_cv.io.units import split_result_suffix

NON_DETECT_WORD_PATTERN = r"n\.?d\.?|b\.?d\.?l\.?|non[- ]?detect(?:ed)?|not detected"
# A result that is a non-detect, and does not state its limit.
UNSTATED_NON_DETECT = re.compile(
    rf"{NON_DETECT_WORD_PATTERN}|<\s*(?:lod|loq|[mr]?dl|m?rl)", re.IGNORECASE
)


class FlagType(Enum):
    """The meaning of a flag. The members are in order of precedence."""

    LESS_THAN = auto()  # The result is the limit.
    NOT_DETECTED = auto()
    GREATER_THAN = auto()
    UNQUANTIFIED = auto()  # A non-detect, unless there is a result.
    REJECTED = auto()  # There is no valid result.
    MEASURED = auto()  # The result is valid, though it may be an estimate.
    UNKNOWN = auto()


NON_DETECT_FLAGS = frozenset({FlagType.LESS_THAN, FlagType.NOT_DETECTED})
CENSORING_FLAGS = NON_DETECT_FLAGS | {FlagType.GREATER_THAN}
_LIMIT_WORDS = (
    r"(the )?(method |lower |upper )?(detection|reporting|quanti(fic|t)ation)( limit| level)?"
    r"|[mr]?dl|m?rl|p?ql|lo[dq]"
)
# The letters are the qualifiers of EPA's laboratory programs and the remark codes of NWIS, and the
# phrases are the detection conditions of WQX. `left`, `right` and `none` are those of brms.
_FLAG_PATTERNS = {
    FlagType.LESS_THAN: r"<=?|≤|lt|less than|left",
    FlagType.NOT_DETECTED: rf"{UNSTATED_NON_DETECT.pattern}|[jbdhqm]{{0,2}}u[jbdhqm*+-]{{0,3}}"
    rf"|brl|bql|bld|< ?[\d.,]+|(not detected at |(present )?(below |< ?))({_LIMIT_WORDS})",
    FlagType.GREATER_THAN: rf">=?|≥|gt|greater than|right|(present )?(above |> ?)({_LIMIT_WORDS})",
    FlagType.UNQUANTIFIED: r"m|detected not quantified|present",
    FlagType.REJECTED: r"r|rejected|n[rs]|not (reported|sampled|analy[sz]ed)",
    FlagType.MEASURED: r"[abcdehjmnpqsv*+=\d-]{1,4}|est\.?|estimated|detect(ed)?|ok|none"
    r"|between [\w ]+ limit",
}
_BOOLEAN_FLAGS = BOOLEAN_VALUES | {"y": 1.0, "n": 0.0, "1": 1.0, "0": 0.0, "1.0": 1.0, "0.0": 0.0}
# Headings of boolean columns. The first two patterns match a normalized heading.
_CENSORED_HEADING = re.compile(r".*(cen|cens|censored|no[nt]detect(ed)?|bdl|below\w*)(flag)?")
_DETECTED_HEADING = re.compile(r".*detect(ed)?(flag)?")
_ND_HEADING_SUFFIX = re.compile(r"(\b|_)nd(_flag)?$", re.IGNORECASE)
_CODE_LIST = re.compile(r"[^\s,;/|]{1,4}(\s*[,;/|]\s*[^\s,;/|]{1,4})+")  # Such as `U, H`.
_CACHE_SIZE = 4096  # A long lab sheet repeats a few flags and limits many times.


@lru_cache(_CACHE_SIZE)
def classify_flag(text: str) -> FlagType:
    """Return the type of a flag. Of several codes, as in `U, H`, the first by precedence counts."""
    for flag_type, pattern in _FLAG_PATTERNS.items():
        if re.fullmatch(pattern, text.removeprefix("*") or text, re.IGNORECASE):
            return flag_type
    if not _CODE_LIST.fullmatch(text):
        return FlagType.UNKNOWN
    flag_types = set(map(classify_flag, re.split(r"\s*[,;/|]\s*", text))) - {FlagType.MEASURED}
    return min(flag_types, key=lambda flag_type: flag_type.value, default=FlagType.MEASURED)


def read_flags(column: Column) -> list[str | None]:
    """Return each row's flag. A boolean becomes `ND` or None, according to the heading."""
    if not _is_boolean_column(column):
        return column.text
    values = [cell and _BOOLEAN_FLAGS[cell.lower()] for cell in column.text]
    if (non_detect_value := _infer_non_detect_value(column.name)) is not None:
        return ["ND" if value == non_detect_value else None for value in values]
    if any(values):
        raise InputError(
            f"{column.origin.source}: {column.name!r} holds true and false, and its heading does "
            "not say which is a non-detect. End the heading in 'censored' or 'detected' or, if it "
            "marks no non-detects, take the word for a flag out of it"
        )
    return [None] * len(values)


def find_censored_row(column: Column, read_booleans: bool) -> int | None:
    """Return the index of the first row that `column` flags as below or above a limit, if any.

    A boolean column counts only with `read_booleans`, and if its heading says what true means.
    """
    if _is_boolean_column(column) and (
        not read_booleans or _infer_non_detect_value(column.name) is None
    ):
        return None
    flags = read_flags(column)
    censoring_flags = {
        flag for flag in set(flags) if flag and classify_flag(flag) in CENSORING_FLAGS
    }
    if not censoring_flags:
        return None
    return next(row for row, flag in enumerate(flags) if flag in censoring_flags)


def merge_result(
    result: str | None, flags: Sequence[str], limit: str | None, number_format: NumberFormat
) -> tuple[str | None, bool]:
    """Return one cell for `result`, `flags` and `limit`, and whether its number is the limit's.

    A non-detect becomes `<LIMIT`, or `ND` if neither number is positive. An unknown flag or a
    rejection is appended to the number, so that only a fit of that analyte fails.
    """
    flag_by_type = {classify_flag(flag): flag for flag in flags}
    if result and result[0] in "<≤>" and not UNSTATED_NON_DETECT.fullmatch(result):
        return result, False
    is_non_detect = (
        UNSTATED_NON_DETECT.fullmatch(result) if result else FlagType.UNQUANTIFIED in flag_by_type
    )
    if is_non_detect or flag_by_type.keys() & NON_DETECT_FLAGS:
        # A flag such as `<20` states the limit itself.
        limit_flags = (
            flag for flag in flags if _parse_or_zero(flag, number_format) > 0 and flag[0] == "<"
        )
        limit = next(limit_flags, limit)
        result_value = _parse_or_zero(result, number_format)
        limit_value = _parse_or_zero(limit, number_format)
        if result_value > 0 and (FlagType.LESS_THAN in flag_by_type or result_value >= limit_value):
            return f"<{result}", False
        if limit and limit_value > 0:
            return f"<{limit.lstrip('< ')}", True
        return "ND", False
    if FlagType.GREATER_THAN in flag_by_type:
        return f">{result or limit or ''}", not result
    rejection_flag = result and flag_by_type.get(FlagType.REJECTED)
    if invalid_flag := flag_by_type.get(FlagType.UNKNOWN) or rejection_flag:
        return f"{result or '?'} {invalid_flag}", False
    return result, False


def _is_boolean_column(column: Column) -> bool:
    return all(cell.lower() in _BOOLEAN_FLAGS for cell in set(column.text) if cell is not None)


def _infer_non_detect_value(heading: str) -> bool | None:
    """Return the boolean that means a non-detect under `heading`, or None if that is unclear."""
    normalized_heading = normalize_heading(heading)
    if _CENSORED_HEADING.fullmatch(normalized_heading):
        return True
    if _DETECTED_HEADING.fullmatch(normalized_heading):
        return False
    return True if _ND_HEADING_SUFFIX.search(heading) else None


@lru_cache(_CACHE_SIZE)
def _parse_or_zero(text: str | None, number_format: NumberFormat) -> float:
    """Return the number in `text`, ignoring `<` and any suffix, or 0 if there is none."""
    with suppress(ValueError):
        return number_format.parse_number(split_result_suffix(text or "")[0].lstrip("< "))
    return 0.0

"""Parse the non-spectral columns that a model uses: the response and the covariates."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dbp_cv.errors import InputError
from dbp_cv.io.lab_flags import NON_DETECT_WORD_PATTERN, UNSTATED_NON_DETECT
from dbp_cv.io.table import Column, check_no_missing_values
from dbp_cv.spectra.samples import Response
from dbp_cv.utils.arrays import BoolArray

# A non-detect that states its limit, such as `<5` or `ND (<5)`.
_STATED_NON_DETECT = re.compile(
    rf"(?:{NON_DETECT_WORD_PATTERN})?\s*\(?[<≤]=?\s*([^)]+)\)?", re.IGNORECASE
)


def parse_response_column(column: Column, limit: float | None, positive: bool) -> Response:
    """Return the lab results in `column`, with NaN for an empty cell.

    `limit` is the detection limit of the non-detects that state none. With `positive`, a zero is
    such a non-detect, and a negative result is an error.
    """
    results = [_parse_result(column, index, limit, positive) for index in range(len(column.text))]
    values, censored = np.array(results, dtype=float).reshape(-1, 2).T
    return Response(values, censored.astype(bool))


def _parse_result(
    column: Column, index: int, default_limit: float | None, positive: bool
) -> tuple[float, bool]:
    """Return the value of one cell, and whether it is the limit of a non-detect."""
    text = column.text[index]
    if text is None:
        return np.nan, False
    if UNSTATED_NON_DETECT.fullmatch(text):
        return _require_limit(column, index, default_limit), True
    if match := _STATED_NON_DETECT.fullmatch(text):
        limit = column.parse_number(index, match[1])
        if limit <= 0:
            raise InputError(
                f"{column.format_location(index)}: the limit in {text!r} must be above zero"
            )
        return limit, True
    if text[0] in ">*":
        raise InputError(
            f"{column.format_location(index)}: {text!r} is not a finite number, as {text[0]!r} "
            "may mark a result beyond a limit. Write a non-detect as <LIMIT and a measurement as "
            "a number, or leave the sample out with --exclude"
        )
    value = column.parse_number(index)
    if value > 0 or not positive:
        return value, False
    if value < 0:
        raise InputError(
            f"{column.format_location(index)}: {text} is negative, and this model needs a positive "
            "response. Write a non-detect as <LIMIT, or fit with --likelihood normal and no log "
            "link"
        )
    advice = ". For a true zero, fit with --likelihood normal"
    return _require_limit(column, index, default_limit, advice), True


def _require_limit(column: Column, index: int, limit: float | None, advice: str = "") -> float:
    if limit is None:
        raise InputError(
            f"{column.format_location(index)}: {column.text[index]!r} is a non-detect with no "
            f"limit. Give the limit with --detection-limit, or write the cell as <LIMIT{advice}"
        )
    return limit


def parse_variable_column(
    column: Column, row_mask: BoolArray, kind: str | None = None
) -> NDArray[Any]:
    """Return the cells in `row_mask`, none of which may be empty, as floats, booleans or strings.

    `kind` is "number", "boolean" or "text". By default, the cells decide it.
    """
    check_no_missing_values(column, row_mask)
    if kind is None and column.kind == "text":
        _check_not_mostly_numeric(column, row_mask)
        check_level_spelling(column, row_mask)
    match kind or column.kind:
        case "number":
            return column.parse_numbers()[row_mask]
        case "boolean":
            return column.parse_booleans()[row_mask].astype(bool)
    return np.array([column.text[index] for index in np.flatnonzero(row_mask)], dtype=str)


def check_level_spelling(column: Column, row_mask: BoolArray) -> None:
    """Raise `InputError` if two cells in `row_mask` differ only in letter case or whitespace."""
    spellings: dict[str, str] = {}
    for index in np.flatnonzero(row_mask):
        text = column.text[index] or ""
        first_spelling = spellings.setdefault("".join(text.casefold().split()), text)
        if first_spelling != text:
            raise InputError(
                f"{column.format_location(index)}: {text!r} and {first_spelling!r} differ only in "
                "letter case or spacing. Spell them alike if they are one, and rename one if they "
                "are not"
            )


def _check_not_mostly_numeric(column: Column, row_mask: BoolArray) -> None:
    """Raise if most cells are numbers, so that one "7.2?" does not make them all categories."""
    parse_errors = []
    for index in np.flatnonzero(row_mask):
        try:
            column.parse_number(index)
        except InputError as error:
            parse_errors.append(error)
    if parse_errors and len(parse_errors) < row_mask.sum() / 2:
        raise InputError(
            f"{parse_errors[0]}. Most of this column is numbers: correct the cell or, if the "
            "values are categories, give each a letter"
        )

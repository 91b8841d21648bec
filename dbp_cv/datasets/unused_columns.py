"""Classify the columns that a run was not given: dates, labels and other lab results."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from dbp_cv.errors import InputError
from dbp_cv.io.cell_parsing import parse_number_candidates
from dbp_cv.io.date_parsing import parse_order_column
from dbp_cv.io.lab_flags import NON_DETECT_WORD_PATTERN
from dbp_cv.io.table import Column, Table
from dbp_cv.spectra.samples import Response
from dbp_cv.utils.arrays import BoolArray, FloatArray

MAX_COLUMN_COUNT = 200  # Bounds the cost of trying each column as a predictor.
# A heading of only these words marks a column of numbers as no lab result, unlike `thm_7_day`.
_LABEL_WORDS = (
    "date|datetime|time|timestamp|hour|day|doy|week|month|year|"
    "batch|lot|run|plate|site|station|plant|instrument|operator"
)
_FILLER_WORDS = (
    "sample|sampling|collection|analysis|scan|lab|of|id|no|nr|num|number|code|order|index|julian"
)
_LABEL_HEADING = re.compile(
    rf"(?:{_FILLER_WORDS})*(?:{_LABEL_WORDS})s?(?:{_LABEL_WORDS}|{_FILLER_WORDS})*"
)
# A number with a unit or a qualifier, or a word for a non-detect.
_RESULT_CELL = re.compile(
    rf"[<>≤ ]*[\d.,]+(?: +\D+|\D*/\D+)|{NON_DETECT_WORD_PATTERN}", re.IGNORECASE
)


@dataclass(frozen=True)
class UnusedColumn:
    """A column outside the model, which might predict the response without the spectrum."""

    name: str | None  # None for row order.
    role: Literal["result", "label", "order"]
    values: NDArray[Any]  # Text for a label, and otherwise floats.
    known_mask: BoolArray  # The cells that are not empty.


def read_unused_columns(
    table: Table, names: Sequence[str], response: Response, row_mask: BoolArray
) -> list[UnusedColumn]:
    """Return the rows in `row_mask` of each named column, once for each role that it may have.

    `response` holds those rows. If it is missing, there is nothing for a column to predict.
    """
    if response.is_missing:
        return []
    return [
        unused_column
        for name in names[:MAX_COLUMN_COUNT]
        for unused_column in _classify_column(
            table.get_column(name), response.imputed_values, row_mask
        )
    ]


def _classify_column(column: Column, y: FloatArray, row_mask: BoolArray) -> Iterator[UnusedColumn]:
    text = np.array([cell or "" for cell in column.text])[row_mask]
    known_mask = text != ""
    levels = set(text.tolist()) - {""}
    if len(levels) < 2:
        return
    has_label_heading = bool(_LABEL_HEADING.fullmatch(re.sub("[^a-z]", "", column.name.lower())))
    has_repeats = 2 * len(levels) <= known_mask.sum()
    is_numeric = any(
        parse_number_candidates(cell.lstrip("<> ")) or _RESULT_CELL.fullmatch(cell)
        for cell in levels
    )
    is_code = any(levels == set(map(str, range(start, start + len(levels)))) for start in (0, 1))
    # Numbers are lab results, unless the heading says otherwise or they count up from 0 or 1.
    is_categorical = not is_numeric or (is_code and has_repeats)
    is_label = has_label_heading or (
        is_categorical and not _is_binning(text[known_mask], y[known_mask])
    )

    cell_mask = row_mask.copy()
    cell_mask[row_mask] = known_mask
    values = np.full(len(text), np.nan)
    with suppress(InputError):  # The cells are neither numbers nor dates.
        if is_label or not is_numeric:
            values[known_mask] = parse_order_column(column, cell_mask)
            yield UnusedColumn(column.name, "order", values, known_mask)
        else:
            values[known_mask] = column.parse_numbers()[cell_mask]
            yield UnusedColumn(column.name, "result", values, known_mask)
    if is_label and has_repeats:
        yield UnusedColumn(column.name, "label", text, known_mask)


def _is_binning(labels: NDArray[Any], y: FloatArray) -> bool:
    """Return whether `labels` cut the range of `y` into intervals, as "low" and "high" do.

    Batches may have disjoint ranges too, but then the widest gap in `y` lies between two of them.
    """
    order = y.argsort(kind="stable")
    is_boundary = labels[order][1:] != labels[order][:-1]
    is_disjoint = is_boundary.sum() == len(set(labels.tolist())) - 1
    return bool(is_disjoint and not is_boundary[np.diff(y[order]).argmax()])

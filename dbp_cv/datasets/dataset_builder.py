"""Build a `Dataset` from a table and the roles of its columns."""

from itertools import compress

import numpy as np

from dbp_cv.config.data_options import ColumnOptions
from dbp_cv.datasets.column_parsing import check_level_spelling
from dbp_cv.datasets.data_summary import ExcludedRow, LoadSummary
from dbp_cv.datasets.dataset import MAX_DATASET_ROWS, Dataset
from dbp_cv.datasets.filtering import find_excluded_rows, select_wavelength_ranges
from dbp_cv.datasets.replicates import build_group_ids
from dbp_cv.datasets.table_loader import (
    LoadedTable,
    ResponseColumn,
    TableSchema,
    VariableSchema,
    get_column_text,
    load_table,
    require_spectral_columns,
)
from dbp_cv.datasets.unused_columns import read_unused_columns
from dbp_cv.errors import InputError
from dbp_cv.io.import_record import read_applied_corrections, read_spectrum_kind
from dbp_cv.io.lab_results import resolve_result_name
from dbp_cv.io.table import ID_HEADING, Table, check_no_missing_values
from dbp_cv.spectra.samples import Response, Samples
from dbp_cv.utils.arrays import BoolArray, FloatArray, IntArray, factorize_labels
from dbp_cv.utils.formatting import format_list
from dbp_cv.utils.table_source import TableSource


def load_dataset(
    source: TableSource, roles: ColumnOptions, positive: bool, order: str | None = None
) -> Dataset:
    """Load a dataset for training, which needs a response. See `load_spectral_dataset`."""
    if not roles.response:
        raise InputError("name the column to predict with --response")
    return load_spectral_dataset(source, roles, positive, order)


def load_spectral_dataset(
    source: TableSource, roles: ColumnOptions, positive: bool = False, order: str | None = None
) -> Dataset:
    """Load the rows that have a spectrum and, if `roles` names a response, a result.

    `positive` requires results above zero, and `order` names the column of times. If `roles`
    names no response, the dataset's response `is_missing`.
    """
    loaded = load_table(source, _build_schema(roles, order), roles.sheet)
    table = loaded.table
    response_name = resolve_result_name(table, roles.response) if roles.response else ""
    unused_names = _list_unused_names(table, roles, response_name, order)
    label_column = roles.id or next(filter(ID_HEADING.fullmatch, unused_names), None)
    labels = get_column_text(table, label_column)
    excluded_mask = find_excluded_rows(table, labels, roles.exclude)
    range_mask = select_wavelength_ranges(table, roles)

    results = _read_results(loaded, roles, response_name, excluded_mask, positive)
    if response_name:
        eligible_mask = ~np.isnan(results.response.values)
        unused_names = [
            name
            for name in unused_names
            if name not in results.annotation_columns
            and table.cells[name] != table.cells[response_name]
        ]
    else:
        eligible_mask = ~excluded_mask

    has_value = ~np.isnan(table.spectra) & range_mask
    row_mask = eligible_mask & has_value.any(axis=1)
    _check_row_counts(table, eligible_mask, row_mask, has_response=bool(response_name))
    column_indices = np.flatnonzero(has_value[row_mask].any(axis=0))
    inputs = loaded.read_inputs(row_mask, column_indices, order)
    response = results.response.select_rows(row_mask)
    group_labels = _read_group_labels(table, roles.group, row_mask)
    labels = list(compress(labels, row_mask))
    unused_columns = read_unused_columns(
        table, [*filter(None, [roles.id]), *unused_names], response, row_mask
    )

    missing_cell_count = (~has_value)[np.ix_(row_mask, column_indices)].sum()
    is_saturated = eligible_mask & (table.saturated_mask & range_mask).any(axis=1)
    load_summary = LoadSummary(
        response=response_name,
        samples=int(row_mask.sum()),
        non_detects=int(response.censored.sum()),
        unit_in_cells=results.unit,
        estimated_rows=tuple(table.row_numbers[results.estimated_indices].tolist()),
        rows_left_out=_list_dropped_rows(table, row_mask, excluded_mask, eligible_mask),
        corrections=read_applied_corrections(source, table),
        spectrum_kind=read_spectrum_kind(source, table),
        unused_columns=unused_names,
        cells_filled=int(missing_cell_count - np.isnan(inputs.spectra).sum()),
        empty_columns=int(range_mask.sum()) - len(column_indices),
        saturated_rows=table.row_numbers[is_saturated].tolist(),
    )
    return Dataset(
        samples=Samples(inputs, response, build_group_ids(inputs.spectra, group_labels)),
        row_numbers=table.row_numbers[row_mask],
        ids=list(compress(get_column_text(table, roles.id), row_mask)),
        labels=labels,
        group_labels=group_labels,
        id_codes=None if roles.group else _encode_ids(labels, bool(roles.id), inputs.time),
        unused_columns=unused_columns,
        load_summary=load_summary,
    )


def _build_schema(roles: ColumnOptions, order: str | None) -> TableSchema:
    return TableSchema(
        named_columns=[
            *filter(None, [roles.response]),
            *roles.covariate,
            *roles.candidate,
            *filter(None, [roles.id, roles.group, order]),
        ],
        spectrum_pattern=roles.spectrum,
        covariates=[VariableSchema(name) for name in roles.covariate],
        candidates=[VariableSchema(name) for name in roles.candidate],
    )


def _list_unused_names(
    table: Table, roles: ColumnOptions, response_name: str, order: str | None
) -> list[str]:
    """Return the non-spectral columns with no role. Raise if one has two roles in the model."""
    model_names = [
        table.get_column(name).name
        for name in (*filter(None, [response_name]), *roles.covariate, *roles.candidate)
    ]
    other_names = [table.get_column(name).name for name in (roles.id, roles.group, order) if name]
    if duplicates := {name for name in model_names if model_names.count(name) > 1}:
        raise InputError(
            f"column {format_list(map(repr, sorted(duplicates)))} is named more than once among "
            "--response, --covariate and --candidate; give it one role"
        )
    return [name for name in table.column_names if name not in (*model_names, *other_names)]


def _read_results(
    loaded: LoadedTable,
    roles: ColumnOptions,
    response_name: str,
    excluded_mask: BoolArray,
    positive: bool,
) -> ResponseColumn:
    if not response_name:
        response = Response.create_missing(len(excluded_mask))
        return ResponseColumn(response, unit=None, estimated_indices=[], annotation_columns=[])
    return loaded.read_response(
        response_name,
        excluded_mask,
        unit=roles.response_unit,
        detection_limit=roles.detection_limit,
        positive=positive,
    )


def _check_row_counts(
    table: Table, eligible_mask: BoolArray, row_mask: BoolArray, has_response: bool
) -> None:
    """Raise if too many rows are eligible, or if none has a spectrum and so is in `row_mask`."""
    if eligible_mask.sum() > MAX_DATASET_ROWS:
        raise InputError(
            f"{table.source} has {eligible_mask.sum():,} samples; the limit is {MAX_DATASET_ROWS:,}"
        )
    require_spectral_columns(table)
    if row_mask.any():
        return
    if not has_response:
        raise InputError(f"{table.source} has no rows with a spectrum")
    if not eligible_mask.any():
        raise InputError(f"{table.source} has no rows with a response")
    raise InputError(f"{table.source} has no rows with both a response and a spectrum")


def _read_group_labels(table: Table, name: str | None, row_mask: BoolArray) -> list[str | None]:
    if name:
        check_no_missing_values(table.get_column(name), row_mask)
        check_level_spelling(table.get_column(name), row_mask)
    return list(compress(get_column_text(table, name), row_mask))


def _list_dropped_rows(
    table: Table, row_mask: BoolArray, excluded_mask: BoolArray, eligible_mask: BoolArray
) -> list[ExcludedRow]:
    reasons = np.select([excluded_mask, eligible_mask], ["excluded", "no spectrum"], "no response")
    return [
        ExcludedRow(row=int(row_number), reason=str(reason))
        for row_number, reason in zip(table.row_numbers[~row_mask], reasons[~row_mask], strict=True)
    ]


def _encode_ids(labels: list[str | None], is_explicit: bool, time: FloatArray | None) -> IntArray:
    """Return the `id_codes` of `find_replicates`, of shape (row_count, 2).

    The first column joins equal labels at one time, provided that `--id` named them
    (`is_explicit`). The second joins equal labels at any time.
    """
    distinct_codes = np.arange(len(labels))
    label_codes = factorize_labels(
        index if label is None else label for index, label in enumerate(labels)
    )
    if not label_codes.any():  # A label that every row shares identifies nothing.
        return np.column_stack([distinct_codes, distinct_codes])
    if not is_explicit:
        sample_codes = distinct_codes
    elif time is None:
        sample_codes = label_codes
    else:
        sample_codes = factorize_labels(zip(label_codes, time, strict=True))
    return np.column_stack([sample_codes, label_codes])

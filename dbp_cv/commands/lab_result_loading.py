"""Loading of the table of new lab results that `validate` and `update` are given."""

import numpy as np

from dbp_cv.commands.model_inputs import load_model_table
from dbp_cv.config.deployment_options import LabColumnOptions
from dbp_cv.datasets.data_summary import ExcludedRow
from dbp_cv.datasets.filtering import find_excluded_rows
from dbp_cv.datasets.table_loader import get_column_text
from dbp_cv.deployment.validation_set import LabResults
from dbp_cv.errors import InputError, logger
from dbp_cv.io.date_parsing import parse_order_column
from dbp_cv.io.units import split_heading_unit
from dbp_cv.storage.model_file import SavedModel
from dbp_cv.utils.formatting import format_list
from dbp_cv.utils.table_source import TableSource

MAX_RESULT_COUNT = 10_000  # Over 25 years of daily results.


def load_lab_results(
    saved: SavedModel, source: TableSource, columns: LabColumnOptions
) -> LabResults:
    """Return the rows of `source` that have a result, on the grid and in the unit of `saved`.

    Where `columns` names no column, the one that the model was fitted with is used.
    """
    fit_options = saved.summary.options
    loaded = load_model_table(
        saved,
        source,
        columns.response,
        columns.id,
        columns.order,
        columns.group,
        sheet=columns.sheet,
    )
    table = loaded.table
    labels = np.array(loaded.read_ids(columns.id), object)
    excluded_mask = find_excluded_rows(table, labels.tolist(), columns.exclude)
    response_column = loaded.read_response(
        columns.response or fit_options.response,
        excluded_mask,
        unit=saved.summary.unit or split_heading_unit(saved.summary.response)[1],
        detection_limit=columns.detection_limit or fit_options.detection_limit,
        positive=saved.model.bounds.floor > 0,
    )
    if response_column.estimated_indices:
        estimated_rows = table.row_numbers[response_column.estimated_indices]
        logger.info("Qualified as estimates: row %s.", format_list(estimated_rows))

    response = response_column.response
    skip_reasons = np.select(
        [excluded_mask, np.isnan(response.values)], ["excluded", "no result yet"], ""
    )
    has_result = skip_reasons == ""
    if has_result.sum() > MAX_RESULT_COUNT:
        raise InputError(
            f"{table.source} has {has_result.sum():,} results; the limit is {MAX_RESULT_COUNT:,}"
        )

    inputs = loaded.read_inputs(has_result)
    group_column = columns.group
    if not group_column and fit_options.group and table.has_column(fit_options.group):
        group_column = fit_options.group
    time_labels = np.array(get_column_text(table, columns.order), object)
    group_labels = np.array(get_column_text(table, group_column), object)
    times = None
    if columns.order and has_result.any():
        times = parse_order_column(table.get_column(columns.order), has_result)
    return LabResults(
        inputs,
        response.select_rows(has_result),
        table.row_numbers[has_result],
        labels[has_result],
        group_labels[has_result],
        columns.order,
        time_labels[has_result],
        times,
        skipped=[
            ExcludedRow(row=row_number, reason=str(reason))
            for row_number, reason in zip(table.row_numbers, skip_reasons, strict=True)
            if reason
        ],
    )

"""`dbp-cv predict`: score a table in batches, so that memory does not grow with its size."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from dbp_cv.commands.model_inputs import load_model_batches
from dbp_cv.config.deployment_options import PredictOptions
from dbp_cv.config.run_config import broadcast_to_responses
from dbp_cv.datasets.table_loader import get_column_text
from dbp_cv.errors import InputError
from dbp_cv.io.batch_writer import write_column_batches
from dbp_cv.models.calibration_model import CalibrationModel
from dbp_cv.report.model_text import describe_flags
from dbp_cv.spectra.grid import Grid
from dbp_cv.spectra.samples import Inputs
from dbp_cv.storage.model_file import SavedModel
from dbp_cv.utils.arrays import BoolArray
from dbp_cv.utils.column_types import ColumnsByName
from dbp_cv.utils.formatting import format_list
from dbp_cv.utils.table_source import TableSource

_PREDICTION_COLUMNS = (
    "predicted",
    "lower",
    "upper",
    "in_domain",
    "over_range",
    "under_range",
    "p_exceed",  # Only with a limit.
)
_DOMAIN_COLUMNS = ("leverage", "spectral_residual")  # Hotelling's T² and the Q residual.
_MAX_BATCH_DRAWS = 500_000  # Rows times posterior draws. It bounds the memory of a batch.
_CLOSED_FORM_BATCH_ROWS = 500  # The same bound, for a model that needs no draws.
_THREAD_COUNT = 2  # Each thread holds a batch, so a fixed count bounds the memory.
_ALLOCATOR_HINT_BYTES = 32_000_000  # Just under the largest block that glibc adapts to.
_MAX_LISTED_RANGES = 3  # Keeps the `reason` column short.

IdsByRow = dict[int, str | None]
_Job = Callable[[], ColumnsByName]


def predict_batches(
    models: Sequence[SavedModel], source: TableSource, options: PredictOptions
) -> Iterator[ColumnsByName]:
    """Yield the output columns of each batch of rows, for one model after another.

    With several models, the column `response` tells them apart.
    """
    responses = [saved.summary.response for saved in models]
    limits = broadcast_to_responses("limit", options.limit or None, responses)
    for saved, response, limit in zip(models, responses, limits, strict=True):
        response_label = response if len(models) > 1 else None
        yield from _run_in_order(_generate_jobs(saved, source, options, limit, response_label))


def _run_in_order(jobs: Iterator[_Job]) -> Iterator[ColumnsByName]:
    """Yield the result of each job in order, running them in threads while `jobs` reads on."""
    # glibc retains twice the largest block freed so far, up to this size. Without this allocation
    # it would return each batch's pages to the system, and fault them in again. With a Stan model
    # and 6,000 rows, it saves 13% of the CPU time.
    np.empty(_ALLOCATOR_HINT_BYTES, np.uint8)
    # The first job runs alone, since it fills the model's caches.
    yield from (job() for job in islice(jobs, 1))
    futures: deque[Future[ColumnsByName]] = deque()
    with ThreadPoolExecutor(_THREAD_COUNT) as executor:
        for job in jobs:
            futures.append(executor.submit(job))
            if len(futures) > _THREAD_COUNT:
                yield futures.popleft().result()
        yield from (future.result() for future in futures)


def _generate_jobs(
    saved: SavedModel,
    source: TableSource,
    options: PredictOptions,
    limit: float | None,
    response_label: str | None,
) -> Iterator[_Job]:
    """Read `source`, and yield for each batch a function that returns its output columns."""
    model_id = saved.id
    batch_size = _get_batch_size(saved.model)

    def score_batch(
        label_columns: ColumnsByName, inputs: Inputs, carried_columns: ColumnsByName
    ) -> ColumnsByName:
        columns = label_columns | _predict_columns(saved.model, inputs, limit)
        columns["is_training_sample"] = saved.find_training_spectra(inputs)
        columns["model"] = [model_id] * len(inputs)
        if conflicts := columns.keys() & carried_columns.keys():
            raise InputError(
                f"--carry {format_list(conflicts)}: the output has a column of that name already"
            )
        return columns | carried_columns

    for loaded in load_model_batches(
        saved, source, options.id, *options.carry, sheet=options.sheet
    ):
        table = loaded.table
        inputs = loaded.read_inputs()
        label_columns: ColumnsByName = {"row": table.row_numbers, "id": loaded.read_ids(options.id)}
        if response_label:
            label_columns["response"] = [response_label] * len(inputs)
        carried_columns = {
            table.get_column(name).name: get_column_text(table, name) for name in options.carry
        }
        for start in range(0, len(inputs), batch_size):
            rows = slice(start, start + batch_size)
            yield partial(
                score_batch,
                _slice_columns(label_columns, rows),
                inputs.select_rows(rows),
                _slice_columns(carried_columns, rows),
            )


def _get_batch_size(model: CalibrationModel) -> int:
    if model.requires_draws:
        return max(1, _MAX_BATCH_DRAWS // model.draw_count)
    return _CLOSED_FORM_BATCH_ROWS


def _slice_columns(columns: ColumnsByName, rows: slice) -> ColumnsByName:
    return {name: values[rows] for name, values in columns.items()}


def _predict_columns(model: CalibrationModel, inputs: Inputs, limit: float | None) -> ColumnsByName:
    prediction = model.predict_distribution(inputs, limit)
    columns: ColumnsByName = {
        name: prediction.columns[name] for name in _PREDICTION_COLUMNS if name in prediction.columns
    }
    missing_masks = np.isnan(inputs.spectra)
    columns["reason"] = [
        _explain_missing_prediction(model.grid, missing_mask) if np.isnan(predicted) else None
        for predicted, missing_mask in zip(columns["predicted"], missing_masks, strict=True)
    ]
    columns |= {name: prediction.columns[name] for name in _DOMAIN_COLUMNS}
    columns["flagged_for"] = describe_flags(prediction.flags)
    return columns


def _explain_missing_prediction(grid: Grid, missing_mask: BoolArray) -> str:
    if not missing_mask.any():
        return "the model's preprocessing needs values above zero"
    ranges = format_list(grid.format_ranges(missing_mask), _MAX_LISTED_RANGES)
    return f"the model needs missing or saturated cells, among {ranges}"


def write_predictions(
    path: Path, batches: Iterable[ColumnsByName]
) -> tuple[int, dict[str, IdsByRow]]:
    """Write `batches` to `path`, and return the row count and the rows that raised each flag.

    The flags are "out_of_domain", "over_range", "under_range" and "unpredicted".
    """
    row_count = 0
    flagged_rows: dict[str, IdsByRow] = defaultdict(dict)

    def record_batch(columns: ColumnsByName) -> ColumnsByName:
        nonlocal row_count
        row_count += len(columns["row"])
        flag_masks = {
            "out_of_domain": ~columns["in_domain"],
            "over_range": columns["over_range"],
            "under_range": columns["under_range"],
            "unpredicted": np.isnan(columns["predicted"]),
        }
        for flag, mask in flag_masks.items():
            flagged_rows[flag] |= {
                int(columns["row"][index]): columns["id"][index] for index in np.flatnonzero(mask)
            }
        return columns

    write_column_batches(path, map(record_batch, batches))
    return row_count, flagged_rows

"""`dbp-cv suggest`: choose the samples whose lab results would improve a model the most."""

import numpy as np

from dbp_cv.commands.model_inputs import load_model_table
from dbp_cv.config.deployment_options import SuggestOptions
from dbp_cv.datasets.table_loader import LoadedTable, TableSchema, get_column_text, load_table
from dbp_cv.errors import InputError, logger
from dbp_cv.io.table import Table
from dbp_cv.models.sample_selection import CandidatePool
from dbp_cv.storage.model_file import SavedModel
from dbp_cv.utils.arrays import BoolArray, IntArray
from dbp_cv.utils.column_types import ColumnsByName
from dbp_cv.utils.table_source import TableSource
from dbp_cv.utils.value_formatting import format_labelled_rows

MAX_CANDIDATE_COUNT = 5_000  # The selection holds a covariance matrix of rows by rows.
_PREDICTION_COLUMNS = ("predicted", "lower", "upper", "in_domain")


def suggest_samples(
    source: TableSource, saved: SavedModel | None, options: SuggestOptions
) -> ColumnsByName:
    """Return the rank, row and id of `options.count` samples, and any predictions of `saved`."""
    loaded = _load_candidates(source, saved, options)
    table = loaded.table
    ids = loaded.read_ids(options.id)
    inputs = loaded.read_inputs() if saved else loaded.read_nonempty_inputs()
    is_training = saved.find_training_spectra(inputs) if saved else np.zeros(len(inputs), bool)
    is_unlabeled = _find_unlabeled_rows(table, saved, options.response, is_training)
    pool = CandidatePool.from_inputs(inputs, ids, is_unlabeled, is_training)

    if pool.rejected_mask.any():
        rejected_ids = {
            int(table.row_numbers[index]): ids[index]
            for index in np.flatnonzero(pool.rejected_mask)
        }
        logger.warning(
            "not considered, being mostly gaps or unlike every other spectrum: %s",
            format_labelled_rows(rejected_ids),
        )
    if options.count > pool.candidate_count:
        raise InputError(
            f"--count {options.count} is more than the {pool.candidate_count} samples of "
            f"{table.source} that are sound, new to the model and without a result"
        )

    indices = _select_rows(pool, saved, options.count)
    columns: ColumnsByName = {
        "rank": np.arange(1, len(indices) + 1),
        "row": table.row_numbers[indices],
        "id": [ids[index] for index in indices],
    }
    if saved:
        prediction = saved.model.predict_distribution(inputs.select_rows(indices))
        columns |= {name: prediction.columns[name] for name in _PREDICTION_COLUMNS}
    return columns


def _load_candidates(
    source: TableSource, saved: SavedModel | None, options: SuggestOptions
) -> LoadedTable:
    named_columns = [name for name in (options.id, options.response) if name]
    if saved:
        loaded = load_model_table(saved, source, *named_columns, sheet=options.sheet)
    else:
        loaded = load_table(source, TableSchema(named_columns, options.spectrum), options.sheet)
    row_count = len(loaded.table.row_numbers)
    if row_count > MAX_CANDIDATE_COUNT:
        raise InputError(
            f"{loaded.table.source} has {row_count:,} samples; the limit is {MAX_CANDIDATE_COUNT:,}"
        )
    return loaded


def _find_unlabeled_rows(
    table: Table, saved: SavedModel | None, response_column: str | None, is_training: BoolArray
) -> BoolArray:
    """Return a mask of the rows that are new to the model and have an empty result cell."""
    name = response_column
    if not name and saved and table.has_column(saved.summary.options.response):
        name = saved.summary.options.response
    is_unlabeled = np.array([cell is None for cell in get_column_text(table, name)]) & ~is_training
    if response_column or is_unlabeled.any():
        return is_unlabeled
    # Without --response, a full column does not mean that every sample is already at the lab.
    return ~is_training


def _select_rows(pool: CandidatePool, saved: SavedModel | None, count: int) -> IntArray:
    if saved and saved.history and saved.history.is_complete:
        return pool.select_informative(
            saved.history.training_samples,
            saved.model.bounds,
            saved.summary.options.preprocess,
            count,
        )
    if saved:
        logger.info("This model's format lacks its training spectra, so the choice is an even one.")
    return pool.select_space_filling(count)

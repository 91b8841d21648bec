"""`dbp-cv indices`: the fluorescence peaks and optical indices of each sample."""

import numpy as np

from dbp_cv.config.optics_options import IndicesOptions
from dbp_cv.datasets.table_loader import (
    LoadedTable,
    TableSchema,
    load_table,
    require_spectral_columns,
)
from dbp_cv.errors import InputError, logger
from dbp_cv.io.import_record import read_spectrum_kind
from dbp_cv.spectra.absorbance import convert_to_absorbance
from dbp_cv.spectra.eem import EEM_FORMAT_DESCRIPTION, find_measured_columns
from dbp_cv.spectra.optical_indices import UV_VISIBLE_RANGE_NM, compute_optical_indices
from dbp_cv.spectra.samples import Response
from dbp_cv.spectra.suva import compute_suva
from dbp_cv.utils.arrays import FloatArray
from dbp_cv.utils.column_types import ColumnsByName
from dbp_cv.utils.formatting import format_list
from dbp_cv.utils.table_source import TableSource

MAX_LISTED_INDICES = 25  # In the message that names the empty columns.


def compute_index_table(source: TableSource, options: IndicesOptions) -> ColumnsByName:
    """Return the columns `row` and `id`, and one for each index of the table's kind of spectra."""
    named_columns = [name for name in (options.id, options.doc) if name]
    loaded = load_table(source, TableSchema(named_columns, options.spectrum), options.sheet)
    table = loaded.table
    spectra = _read_spectra(loaded, options)
    indices = compute_optical_indices(spectra, table.grid, find_measured_columns(spectra))
    if not indices:
        raise InputError(
            f"{table.source} has neither EEMs nor absorbance between {UV_VISIBLE_RANGE_NM[0]} and "
            f"{UV_VISIBLE_RANGE_NM[1]} nm: its columns run from {table.grid.names[0]} to "
            f"{table.grid.names[-1]}. EEMs are {EEM_FORMAT_DESCRIPTION}"
        )
    if options.doc:
        indices["suva254"] = compute_suva(indices["a254"], _read_doc(loaded, options.doc))
    if empty_names := [name for name, values in indices.items() if np.isnan(values).all()]:
        logger.info(
            "Empty, as the spectra lack what they need: %s.",
            format_list(empty_names, MAX_LISTED_INDICES),
        )
    return {"row": table.row_numbers, "id": loaded.read_ids(options.id), **indices}


def _read_spectra(loaded: LoadedTable, options: IndicesOptions) -> FloatArray:
    """Return EEMs unchanged, and any other spectra as absorbance per cm."""
    table = loaded.table
    require_spectral_columns(table)
    if table.grid.eem_grid and (options.doc or options.path_length != 1):
        raise InputError(f"--doc and --path-length are for absorbance, and {table.source} has EEMs")
    spectra = loaded.read_inputs().spectra
    if table.grid.eem_grid:
        return spectra
    kind = read_spectrum_kind(loaded.source, table)
    return convert_to_absorbance(spectra, kind, table.source) / options.path_length


def _read_doc(loaded: LoadedTable, column_name: str) -> Response:
    """Return the dissolved organic carbon of every row, in mg/L."""
    excluded_mask = np.zeros(len(loaded.table.row_numbers), bool)
    # A non-detect has no SUVA, so the value of the detection limit has no effect.
    return loaded.read_response(
        column_name, excluded_mask, unit="mg/L", detection_limit=1, positive=False
    ).response

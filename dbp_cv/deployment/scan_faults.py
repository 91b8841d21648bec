"""Detection of spectra that show an instrument fault: dark scans and frozen scans.

A frozen scan repeats an earlier spectrum exactly, as when a logger keeps writing its last reading.
In this module, rows with the same `scan_ids` value have the same spectrum.
"""

import numpy as np

from dbp_cv.models.outliers import GROSS_FACTOR
from dbp_cv.models.training_history import MAX_REPLICATE_COUNT
from dbp_cv.spectra.samples import Samples
from dbp_cv.storage.model_file import SavedModel
from dbp_cv.utils.arrays import BoolArray, FloatArray, IntArray


def find_dark_scans(saved: SavedModel, samples: Samples) -> BoolArray:
    """Return a mask of the spectra that hold only dark noise although the result is ordinary."""
    response = samples.response
    domain = saved.model.domain
    is_ordinary = ~response.censored & (response.values >= saved.response.imputed_values.min())
    _, intensities = domain.measure_spectra(samples.inputs.spectra)
    return is_ordinary & (np.abs(intensities) < domain.min_intensity / GROSS_FACTOR**2)


def infer_scan_times(scan_ids: IntArray, results: FloatArray, empty_mask: BoolArray) -> FloatArray:
    """Return surrogate times for a table that has none.

    Rows with one spectrum are replicates, and share a time. They get successive times if the
    spectrum is in `empty_mask`, or has more than `MAX_REPLICATE_COUNT` different results.
    """
    distinct_pairs = np.unique(np.c_[scan_ids, results], axis=0)
    result_counts = np.bincount(distinct_pairs[:, 0].astype(int))
    is_successive = empty_mask | (result_counts[scan_ids] > MAX_REPLICATE_COUNT)
    return np.arange(len(scan_ids), dtype=float) * is_successive


def find_frozen_scans(scan_ids: IntArray, times: FloatArray) -> BoolArray:
    """Return a mask of the rows that have the spectrum of a row with an earlier time."""
    first_times = np.full(len(scan_ids), np.inf)
    np.minimum.at(first_times, scan_ids, times)
    return times > first_times[scan_ids]


def has_training_result(saved: SavedModel, samples: Samples) -> BoolArray:
    """Return a mask of the rows whose result is that of the nearest training spectrum.

    This distinguishes a training row from a scan that is frozen at a training spectrum.
    `samples.group_ids` are scan ids. If `saved` holds no training spectra, any result matches.
    """
    if not (saved.history and saved.history.is_complete):
        return np.isin(samples.response.values, saved.response.values)
    training = saved.history.samples
    matches = np.zeros(len(samples), bool)
    for scan_id in np.unique(samples.group_ids):
        row_mask = samples.group_ids == scan_id
        differences = training.inputs.spectra - samples.inputs.spectra[row_mask.argmax()]
        squared_distances = np.nansum(differences**2, axis=1)
        nearest_results = training.response.values[squared_distances == squared_distances.min()]
        matches[row_mask] = np.isin(samples.response.values[row_mask], nearest_results)
    return matches

"""Descriptive statistics of a dataset's raw spectra. No model is fitted to them."""

from dataclasses import dataclass

import numpy as np

from dbp_cv.datasets.dataset import Dataset
from dbp_cv.datasets.replicates import build_group_ids
from dbp_cv.spectra.eem import compute_fluorescence_mask
from dbp_cv.spectra.grid import Grid
from dbp_cv.spectra.imputation import impute_spectra
from dbp_cv.utils.arrays import BoolArray, FloatArray, IntArray, decompose_gram_matrix

COMPONENT_COUNT = 3  # The report plots components 2 and 3 against component 1.

# The size of the subsample that the report plots. It bounds file size and drawing time.
MAX_PREVIEW_EEMS = 48
MAX_PREVIEW_EEM_WAVELENGTHS = 48  # Along each axis.
MAX_PREVIEW_CURVES = 150
MAX_PREVIEW_CURVE_POINTS = 600


@dataclass(frozen=True)
class SpectraPca:
    """A principal component analysis of spectra. Each array but the last has a row per sample."""

    rms_intensities: FloatArray  # Before centring.
    scores: FloatArray  # COMPONENT_COUNT columns, which are zero beyond the rank of the spectra.
    residual_norms: FloatArray  # Of the part of a centred spectrum outside the components.
    explained_fractions: FloatArray  # Of the total variance, for each component.


def compute_spectra_pca(spectra: FloatArray, grid: Grid) -> SpectraPca:
    """Analyse `spectra` with missing cells imputed and, for EEMs, scatter excluded."""
    column_indices = np.arange(len(grid.names))
    eem_grid = grid.eem_grid
    if eem_grid and (fluorescence_mask := compute_fluorescence_mask(eem_grid)).any():
        column_indices = eem_grid.column_indices[fluorescence_mask]
    values = impute_spectra(spectra.take(column_indices, axis=1))
    rms_intensities = np.sqrt(np.einsum("ij,ij->i", values, values) / len(column_indices))

    values -= values.mean(axis=0)
    gram = values @ values.T
    singular_values, left_vectors = decompose_gram_matrix(gram, COMPONENT_COUNT)
    scores = np.zeros((len(values), COMPONENT_COUNT))
    scores[:, : len(singular_values)] = left_vectors * singular_values
    squared_scores = scores**2
    residual_norms = np.sqrt(np.maximum(np.diag(gram) - squared_scores.sum(axis=1), 0))
    explained_fractions = squared_scores.sum(axis=0) / (gram.trace() or 1)
    return SpectraPca(rms_intensities, scores, residual_norms, explained_fractions)


def find_identical_rows(dataset: Dataset) -> list[list[int]]:
    """Return the row numbers of each set of two or more samples with the same spectrum."""
    row_numbers = dataset.row_numbers
    group_ids = build_group_ids(dataset.samples.inputs.spectra, [None] * len(row_numbers))
    groups = (row_numbers[group_ids == group_id] for group_id in range(group_ids.max() + 1))
    return [rows.tolist() for rows in groups if len(rows) > 1]


def select_preview_rows(is_flagged: BoolArray, intensities: FloatArray, grid: Grid) -> IntArray:
    """Return the sorted indices of the samples to plot.

    Flagged samples fill up to half of the subsample. The others are evenly spaced in rank of
    intensity, from the weakest to the strongest.
    """
    max_count = MAX_PREVIEW_EEMS if grid.eem_grid else MAX_PREVIEW_CURVES
    flagged_indices = np.flatnonzero(is_flagged)[: max_count // 2]
    other_indices = np.setdiff1d(np.arange(len(is_flagged)), flagged_indices)
    ranked_indices = other_indices[np.argsort(intensities[other_indices], kind="stable")]
    ranks = _select_evenly_spaced(len(ranked_indices), max_count - len(flagged_indices))
    return np.sort(np.concatenate([flagged_indices, ranked_indices[ranks]]))


def select_preview_columns(grid: Grid) -> IntArray:
    """Return the indices of the spectral columns to plot, evenly spaced along each axis."""
    if not grid.eem_grid:
        positions = _select_evenly_spaced(len(grid.names), MAX_PREVIEW_CURVE_POINTS)
        return np.concatenate(grid.emission_scans)[positions]
    cell_columns = grid.eem_grid.column_indices
    excitation_indices, emission_indices = (
        _select_evenly_spaced(length, MAX_PREVIEW_EEM_WAVELENGTHS) for length in cell_columns.shape
    )
    column_indices = cell_columns[np.ix_(excitation_indices, emission_indices)]
    return column_indices[column_indices >= 0]


def _select_evenly_spaced(length: int, max_count: int) -> IntArray:
    """Return at most `max_count` evenly spaced indices into a sequence of `length`."""
    return np.linspace(0, length - 1, min(length, max_count)).round().astype(int)

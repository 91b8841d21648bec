"""Preparation of the rows that a fit trains on. A fold and `dbp-cv fit` share this step."""

from dataclasses import replace

import numpy as np

from dbp_cv.config.model_options import MethodOptions
from dbp_cv.datasets.data_summary import Exclusions
from dbp_cv.datasets.dataset import Dataset, TrainingSet
from dbp_cv.models.outliers import find_gross_errors
from dbp_cv.spectra.absorbance import check_absorbance
from dbp_cv.utils.arrays import BoolArray


def prepare_training_set(
    dataset: Dataset, row_mask: BoolArray, method: MethodOptions
) -> tuple[TrainingSet, Exclusions]:
    """Return the training set of the rows in `row_mask`, and the rows and columns that it omits.

    Outliers are listed in the exclusions even if `method.keep_suspects` keeps them in training.
    """
    if method.features == "indices" and not dataset.samples.inputs.grid.eem_grid:
        check_absorbance(dataset.load_summary.spectrum_kind, "the table")
    training = dataset.build_training_set(row_mask)
    dataset_indices = np.flatnonzero(training.row_mask)
    gross_errors = find_gross_errors(training.samples)
    spectral_outliers = np.zeros(len(row_mask), bool)
    spectral_outliers[dataset_indices] = gross_errors.spectral_outliers
    response_outliers = np.zeros(len(row_mask), bool)
    response_outliers[dataset_indices] = gross_errors.response_outliers
    exclusions = Exclusions(
        incomplete_rows=row_mask & ~training.row_mask,
        incomplete_columns=~training.column_mask,
        spectral_outliers=spectral_outliers,
        response_outliers=response_outliers,
    )
    if np.any(gross_errors) and not method.keep_suspects:
        inlier_mask = training.row_mask & ~spectral_outliers & ~response_outliers
        inliers = training.samples.select_rows(inlier_mask[dataset_indices])
        training = replace(training, samples=inliers, row_mask=inlier_mask)
    return training, exclusions

"""Predictions from unused columns."""

import numpy as np
from support import load_test_dataset
from support.leakage import build_leakage_frame, perturb_row

from dbp_cv.evaluation.competing_predictors import predict_from_column


def test_held_out_row_changes_no_other_prediction_in_its_fold():
    folds = np.arange(32) % 3
    splits = [[(folds != fold, folds == fold) for fold in range(3)]]

    def predict_from_all_columns(frame):
        dataset, _ = load_test_dataset(frame, covariate=["warm"])
        assert {column.role for column in dataset.unused_columns} == {"result", "label", "order"}
        return np.vstack(
            [
                predicted
                for column in dataset.unused_columns
                for predicted in predict_from_column(dataset.samples, column, splits)
            ]
        )

    before = predict_from_all_columns(build_leakage_frame())
    after = predict_from_all_columns(perturb_row(build_leakage_frame(), 5))
    other_rows = (folds == folds[4]) & (np.arange(32) != 4)
    np.testing.assert_array_equal(before[:, other_rows], after[:, other_rows])
    assert not np.array_equal(before[:, folds == 0], after[:, folds == 0], equal_nan=True)

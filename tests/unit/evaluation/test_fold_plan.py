"""Planning the folds of a dataset."""

import numpy as np
import pytest
from support import load_test_dataset, plan_test_folds, simulate_eem_frame

from dbp_cv.errors import InputError
from dbp_cv.evaluation.fold_plan import plan_folds
from dbp_cv.storage.fold_file import read_fold_assignments


def test_repeats_differ_and_identical_spectra_share_a_fold():
    frame = simulate_eem_frame(20)
    fold_numbers = plan_test_folds(frame.vstack(frame[3]), repeats=5)
    assert (fold_numbers[:, 3] == fold_numbers[:, 20]).all()
    assert len(np.unique(fold_numbers, axis=0)) == 5
    assert plan_test_folds(frame, scheme="loo").tolist() == [list(range(1, 21))]


def test_fold_file_may_not_split_a_group(tmp_path):
    path = tmp_path / "folds.csv"
    path.write_text("row,fold\n" + "".join(f"{index + 1},{index % 2 + 1}\n" for index in range(20)))
    frame = simulate_eem_frame(20).with_columns(pair=np.arange(20) // 2)
    dataset, options = load_test_dataset(frame, group="pair", fold_file=path)
    with pytest.raises(InputError, match="splits data rows 1, 2"):
        plan_folds(dataset, options, 2023, read_fold_assignments(path))

"""Saving and loading fold results."""

from dataclasses import asdict, replace

import numpy as np
import pytest
from support import load_test_dataset
from support.leakage import build_leakage_frame

from dbp_cv.config.run_config import resolve_run_config
from dbp_cv.evaluation.fold_evaluation import FoldContext, evaluate_fold
from dbp_cv.evaluation.fold_plan import FoldTask
from dbp_cv.evaluation.fold_result import FoldResult
from dbp_cv.storage.checkpoint_store import CheckpointStore

TASK = FoldTask(0, 1, 1, np.arange(32) % 3 + 1, np.arange(32), None)


def test_scored_fold_round_trips_exactly(tmp_path):
    flags = {"response": "thm_ppb", "features": "auto", "preprocess": "none", "draws": 10}
    dataset, _ = load_test_dataset(build_leakage_frame(), covariate=["plant", "ph"])
    result = evaluate_fold(FoldContext(dataset, resolve_run_config(flags).model, 80), TASK)
    store = CheckpointStore(tmp_path)
    store.save(TASK, result)

    without_details = store.load_without_details(TASK)
    assert without_details.details is None
    loaded = replace(without_details, details=store.load_details(TASK))
    assert loaded.scores.effects
    np.testing.assert_equal(asdict(loaded), asdict(result))


def test_missing_or_corrupt_checkpoint_is_not_in_the_store(tmp_path):
    store = CheckpointStore(tmp_path)
    assert TASK not in store
    errors = np.arange(100.0)
    store.save(TASK, FoldResult(held_out_errors=errors))
    assert TASK in store
    assert replace(TASK, training_percent=50) not in store

    (path,) = tmp_path.iterdir()
    content = path.read_bytes()
    for corrupt_content in (content[:-30], content.replace(errors.tobytes(), (-errors).tobytes())):
        path.write_bytes(corrupt_content)
        assert TASK not in store


def test_unknown_type_is_rejected_and_leaves_no_checkpoint(tmp_path):
    with pytest.raises(TypeError, match="cannot store a value of type set"):
        CheckpointStore(tmp_path).save(TASK, FoldResult(members={1}))
    assert not any(tmp_path.iterdir())

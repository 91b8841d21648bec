"""No information may leak from a held-out row into its fold. Add each new fitted step to CASES."""

from typing import NamedTuple

import numpy as np
import polars as pl
import pytest
from support import QUICK_OPTIONS, get_spectral_names, replace_cells
from support.leakage import build_leakage_frame, perturb_row

import dbp_cv
from dbp_cv.config.optical_index_labels import OPTICAL_INDEX_LABELS
from dbp_cv.features.extractors import FEATURE_EXTRACTORS

VARIABLE_OPTIONS = {"covariate": ["plant", "ph"], "candidate": ["warm"]}
CASES = {
    "default": VARIABLE_OPTIONS,
    "asinh components": {"features": "components", "preprocess": "asinh", **VARIABLE_OPTIONS},
    "auto, grouped": {"features": "auto", "group": "batch", **VARIABLE_OPTIONS},
    "auto, reweighted": {"features": "auto", "response": "exact", "preprocess": "none"},
    "auto, shortlisted": {"features": "auto", "group": "batch", **VARIABLE_OPTIONS},
    "scatter correction": {"preprocess": ["msc", "emsc", "asinh"], "link": "log"},
    "outlier": {"response": "mistyped", "features": "auto", "range": "300:500"},
    "snv identity": {"preprocess": "snv", "link": "identity", "relevant": 2},
    "derivative normal": {"preprocess": "sg1", "likelihood": "normal", "prior": "horseshoe"},
    "forward": {"scheme": "forward", "order": "batch"},
    "order": {"order": "batch", **VARIABLE_OPTIONS},
}
# With these folds, row 5 (index 4) is held out in fold 2 and is a training row of fold 3.
FIXED_FOLD_OPTIONS = QUICK_OPTIONS | {
    "folds": None,
    "fold_rows": [list(range(first_row, 33, 3)) for first_row in (1, 2, 3)],
}


class FoldOutputs(NamedTuple):
    coefficients: pl.DataFrame
    parameters: pl.DataFrame
    members: pl.DataFrame
    predictions: pl.DataFrame
    baselines: pl.DataFrame


def read_fold_outputs(results, fold, excluded_row):
    """Return all that `fold` fitted, and its predictions of every row but `excluded_row`."""
    predictions = results.predictions.table.filter(pl.col("row") != excluded_row, fold=fold)
    member_columns = "member", "weight", "basis", "preprocess", "link", "kernel", "attempts"
    return FoldOutputs(
        results.table("coefficients").filter(fold=fold),
        results.table("parameters").filter(fold=fold),
        results.table("diagnostics").filter(fold=fold).select(member_columns),
        predictions,
        results.table("baselines").filter(pl.col("row").is_in(predictions["row"].to_list())),
    )


def find_changed_outputs(before, after, fold, excluded_row):
    """Return the fields of FoldOutputs that differ between the runs `before` and `after`."""
    outputs = (read_fold_outputs(results, fold, excluded_row) for results in (before, after))
    return {
        name
        for name, old, new in zip(FoldOutputs._fields, *outputs, strict=True)
        if not old.equals(new)
    }


@pytest.mark.parametrize("case", CASES)
def test_changing_a_held_out_row_changes_nothing_in_its_fold(stan, tmp_path, monkeypatch, case):
    if "shortlisted" in case:
        monkeypatch.setattr("dbp_cv.models.gp_search.MAX_SEARCH_ROW_COUNT", 12)
    frame = build_leakage_frame()
    options = QUICK_OPTIONS | CASES[case]
    before = dbp_cv.cross_validate(frame, tmp_path / "before", **options)
    row = before.predictions.table.filter(fold=2)["row"][-1]
    after = dbp_cv.cross_validate(perturb_row(frame, row), tmp_path / "after", **options)

    assert not find_changed_outputs(before, after, 2, row)
    # Positive control: the change affects a fold that trains on that row.
    assert "parameters" in find_changed_outputs(before, after, 3, row)
    if "reweighted" in case:
        members = read_fold_outputs(before, 2, row).members
        assert members["basis"].str.starts_with("reweighted").any()
    if case == "outlier":
        assert before.summary["suspects"]
    if case == "forward":
        assert "parameters" not in find_changed_outputs(before, after, 1, row)


@pytest.mark.parametrize("name", FEATURE_EXTRACTORS)
def test_no_feature_extractor_leaks_a_held_out_row(stan, tmp_path, name):
    frame = build_leakage_frame(excitations=15)  # Fine enough to resolve the peaks.
    options = FIXED_FOLD_OPTIONS | VARIABLE_OPTIONS | {"features": name, "keep_suspects": True}
    before = dbp_cv.cross_validate(frame, tmp_path / "before", **options)
    after = dbp_cv.cross_validate(perturb_row(frame, 5), tmp_path / "after", **options)
    assert set(before.table("diagnostics")["basis"]) == {FEATURE_EXTRACTORS[name].name}
    assert not find_changed_outputs(before, after, 2, 5)
    assert before.table("baselines")["used"].is_in(list(OPTICAL_INDEX_LABELS)).any()


@pytest.mark.parametrize("features", ["top", "auto"])
@pytest.mark.parametrize(("cell", "width"), [(None, 60), ("saturated", 60), ("saturated", 1)])
def test_held_out_missing_values_change_nothing_in_their_fold(
    stan, tmp_path, features, cell, width
):
    frame = build_leakage_frame()
    options = FIXED_FOLD_OPTIONS | {"features": features}
    spectral_names = get_spectral_names(frame)
    # A training row lacks these cells, so that the fold must choose which rows or columns to drop.
    for name in spectral_names[100:104]:
        frame = replace_cells(frame, name, {0: None})
    before = dbp_cv.cross_validate(frame, tmp_path / "before", **options)
    missing_names = spectral_names[7 : 7 + width]
    if width == 1:
        # A single cell affects a fit only if the fit uses its wavelength, so take the top-ranked.
        missing_names = [read_fold_outputs(before, 3, 5).coefficients["name"][0]]
    for name in missing_names:
        frame = replace_cells(frame, name, {4: cell})
    after = dbp_cv.cross_validate(frame, tmp_path / "after", **options)
    assert not find_changed_outputs(before, after, 2, 5)
    assert "coefficients" in find_changed_outputs(before, after, 3, 5)


def test_held_out_missing_values_do_not_leak_into_parafac(stan, tmp_path):
    frame = build_leakage_frame(excitations=15)
    options = FIXED_FOLD_OPTIONS | {"features": "parafac", "components": 3, "keep_suspects": True}
    columns = get_spectral_names(frame)
    spectra = frame[columns].to_numpy().copy()
    random_values = np.random.default_rng(0).random(spectra.shape)
    missing_fractions = np.full((32, 1), 0.05)
    results = []
    for held_out_fraction in (0.05, 0.4):
        missing_fractions[4] = held_out_fraction
        values = np.where(random_values < missing_fractions, np.nan, spectra)
        table = frame.with_columns(pl.DataFrame(values, columns, orient="row").fill_nan(None))
        results.append(dbp_cv.cross_validate(table, tmp_path / str(held_out_fraction), **options))
    before, after = results
    assert not find_changed_outputs(before, after, 2, 5)
    assert "coefficients" in find_changed_outputs(before, after, 3, 5)


def test_held_out_rows_are_no_evidence_of_replicates_among_the_training_rows(stan, tmp_path):
    frame = build_leakage_frame()
    source_rows = np.arange(32)
    source_rows[[2, 5]] = 0, 3  # Two pairs among the training rows are too few to detect.

    def run_with_copied_spectra(name):
        noise = np.random.default_rng(0).normal(1, 1e-3, 32)
        spectra = frame[source_rows].select(pl.col(get_spectral_names(frame)) * noise)
        table = frame.with_columns(spectra)
        return dbp_cv.cross_validate(table, tmp_path / name, **FIXED_FOLD_OPTIONS)

    before = run_with_copied_spectra("before")
    source_rows[[4, 10, 16, 22]] = 1, 7, 13, 19
    after = run_with_copied_spectra("after")
    assert [1, 3] in after.summary["likely_replicates"]
    assert before.summary["likely_replicates"] == []
    assert not find_changed_outputs(before, after, 2, 0) & {"coefficients", "parameters", "members"}

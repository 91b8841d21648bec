"""Replicates are detected and kept in one fold, and distinct samples are not grouped."""

from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from support import (
    get_spectral_names,
    load_test_dataset,
    plan_test_folds,
    simulate_eem_frame,
)
from support.replicates import simulate_replicates

from benchmarks.unrelated import simulate_unrelated_table, simulate_waters
from dbp_cv.report import data_notes
from dbp_cv.utils.arrays import factorize_labels

TRIPLICATES = np.arange(42) // 3
SHUFFLED = np.random.default_rng(0).permutation(TRIPLICATES)
UNEVEN = np.repeat(np.arange(16), [1, 2, 3, 4] * 4)


def detect_replicates(frame, **options):
    group_ids, evidence = load_test_dataset(frame, **options)[0].replicates
    return group_ids.tolist(), evidence


@pytest.mark.parametrize(
    "sample_ids", [TRIPLICATES, SHUFFLED, np.arange(24) % 12, np.arange(40) // 8]
)
def test_similar_spectra_are_replicates_regardless_of_response(sample_ids):
    assert detect_replicates(simulate_replicates(sample_ids)) == (
        factorize_labels(sample_ids).tolist(),
        ["spectra"],
    )


@pytest.mark.parametrize("sample_ids", [UNEVEN, np.r_[np.arange(34), np.arange(8)]])
def test_uneven_clusters_and_sparse_duplicates_are_not_split(sample_ids):
    group_ids, _ = detect_replicates(simulate_replicates(sample_ids, scan_noise=0.001))
    assert len(set(zip(sample_ids, group_ids, strict=True))) == sample_ids.max() + 1
    assert max(group_ids) > sample_ids.max() / 2


@pytest.mark.parametrize("sample_ids", [TRIPLICATES, UNEVEN])
def test_consecutive_rows_with_near_equal_responses_are_replicates(sample_ids):
    group_ids, evidence = detect_replicates(
        simulate_replicates(sample_ids, scan_noise=1, lab_noise=0.001)
    )
    assert evidence == ["rows"]
    assert (
        len(set(zip(sample_ids, group_ids, strict=True)))
        == sample_ids.max() + 1
        <= max(group_ids) + 3
    )


def test_near_equal_responses_among_similar_spectra_are_replicates():
    sample_ids = np.random.default_rng(0).permutation(np.arange(90) // 3)
    group_ids, evidence = detect_replicates(
        simulate_replicates(sample_ids, scan_noise=0.1, lab_noise=0.001)
    )
    assert evidence == ["responses"]
    assert len(set(zip(sample_ids, group_ids, strict=True))) < 1.3 * 30


def test_repeated_ids_are_replicates_and_a_group_overrides_all_evidence():
    frame = simulate_eem_frame(42).with_columns(bottle=SHUFFLED, distinct_id=np.arange(42))
    assert detect_replicates(frame, id="bottle") == (factorize_labels(SHUFFLED).tolist(), ["ids"])
    dissimilar = simulate_replicates(SHUFFLED, scan_noise=1, lab_noise=0.03).with_columns(
        pl.Series("Sample ID", SHUFFLED)
    )
    assert detect_replicates(dissimilar) == (factorize_labels(SHUFFLED).tolist(), ["ids"])
    frame = simulate_replicates(TRIPLICATES).with_columns(id=TRIPLICATES, distinct_id=np.arange(42))
    assert detect_replicates(frame, id="id", group="distinct_id") == (list(range(42)), [])


@pytest.mark.parametrize("seed", range(10))
def test_distinct_samples_are_not_grouped_when_precise_rounded_sorted_or_skewed(seed):
    frame = simulate_eem_frame(40, seed)
    y = pl.col("thm_ppb")
    for variant in (
        frame,
        frame.with_columns(thm_ppb="thm_true"),
        frame.with_columns((y / 10).round() * 10),
        frame.sort(y),
        frame.with_columns(y**5),
    ):
        assert detect_replicates(variant)[1] == []


def test_repeated_sampling_of_a_site_gives_no_replicates():
    frame = simulate_eem_frame(60).with_columns(sample=np.arange(60) % 6, week=np.arange(60) // 6)
    assert (
        detect_replicates(frame)[1] == detect_replicates(frame, id="sample", order="week")[1] == []
    )


@pytest.mark.parametrize("row_count", [59, 60])
def test_sampling_in_rotation_gives_no_replicates(row_count):
    frame = simulate_eem_frame(row_count)
    stage = np.resize([1, 0.58, 0.38], row_count)
    y = stage * np.random.default_rng(0).lognormal(4, 0.15, row_count)
    assert (
        detect_replicates(frame.with_columns(pl.col(get_spectral_names(frame)) * stage, thm_ppb=y))[
            1
        ]
        == []
    )


@pytest.mark.parametrize(
    ("sample_count", "scan_count", "lab_noise"), [(3, 10, 0), (4, 10, 0.03), (8, 35, 0)]
)
def test_many_scans_of_a_few_samples_are_replicates(sample_count, scan_count, lab_noise):
    sample_ids = np.random.default_rng(0).permutation(
        np.arange(sample_count * scan_count) // scan_count
    )
    assert (
        detect_replicates(simulate_replicates(sample_ids, lab_noise=lab_noise))[0]
        == factorize_labels(sample_ids).tolist()
    )


def test_many_scans_with_gain_noise_that_share_a_result_are_replicates():
    for seed in range(5):
        rng = np.random.default_rng(seed)
        sample_ids = rng.permutation(np.arange(48) // 8)
        frame = simulate_eem_frame(6, seed)[sample_ids].drop("sample", "thm_true")
        spectra = frame.select(get_spectral_names(frame)).to_numpy() * rng.normal(1, 0.05, (48, 1))
        noisy = pl.DataFrame(rng.normal(spectra, 0.001), get_spectral_names(frame), orient="row")
        assert (
            detect_replicates(frame.with_columns(*noisy))[0]
            == factorize_labels(sample_ids).tolist()
        )


def test_rounded_spectra_of_two_columns_are_not_isolated_clusters():
    for seed in range(5):
        rng = np.random.default_rng(seed)
        amounts = rng.lognormal(-2.5, 0.15, 100)
        spectra = {"254": amounts.round(3), "280": rng.normal(0.7 * amounts, 0.002).round(3)}
        frame = pl.DataFrame(spectra | {"thm_ppb": 800 * amounts * rng.normal(1, 0.1, 100)})
        assert detect_replicates(frame)[1] == []


def simulate_unrelated_replicates(sample_ids, scan_noise, seed=0):
    """Return `simulate_replicates`, with a response that the spectra do not explain."""
    rng = np.random.default_rng([seed, 2])
    y = rng.lognormal(4, 0.4, sample_ids.max() + 1)[sample_ids] * rng.normal(
        1, 0.03, len(sample_ids)
    )
    return simulate_replicates(sample_ids, scan_noise, seed=seed).with_columns(thm_ppb=y)


def count_split_samples(sample_ids, group_ids):
    return len(set(zip(sample_ids, group_ids, strict=True))) - len(set(sample_ids))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "kind",
    [
        "shuffled replicates, 5% gain",
        "shuffled replicates, 10% gain",
        "four sets of shuffled replicates",
    ],
)
def test_replicates_with_gain_noise_or_in_four_clusters_are_detected(kind, seed):
    table, options = simulate_unrelated_table(kind, seed)
    assert max(detect_replicates(table, **options)[0]) + 1 == len(table) // 3


@pytest.mark.parametrize("variant", ["plain", "sorted", "negative", "non-detects"])
def test_a_random_intercept_detects_replicates_without_isolated_clusters(monkeypatch, variant):
    monkeypatch.setattr("dbp_cv.datasets.replicates._find_isolated_clusters", lambda *_: None)
    sample_ids = np.random.default_rng(0).permutation(np.arange(72) // 3)
    frame = simulate_unrelated_replicates(sample_ids, 0.01).with_columns(truth=sample_ids)
    y = pl.col("thm_ppb")
    frame = {
        "sorted": frame.sort(y),
        "negative": frame.with_columns(y - 60),
        "non-detects": frame.with_columns(thm_ppb=pl.when(y > 40).then(y).otherwise(pl.lit("<40"))),
    }.get(variant, frame)
    group_ids, evidence = detect_replicates(frame, likelihood="normal")
    assert evidence == ["intercept"]
    assert count_split_samples(frame["truth"], group_ids) <= 3 * (variant == "non-detects")


@pytest.mark.parametrize("row_count", [20, 42])
@pytest.mark.parametrize("kind_count", [1, 2, 5])
def test_water_types_are_not_replicates(kind_count, row_count):
    for seed in range(5):
        table, options = simulate_waters(kind_count, seed, row_count)
        assert detect_replicates(table, **options)[1] == []


@pytest.mark.parametrize("seed", range(3))
def test_outliers_non_detects_zeros_and_drift_are_no_evidence(seed):
    frame = simulate_eem_frame(40, seed)
    y = pl.col("thm_ppb")
    walk = 100 + np.random.default_rng(seed).normal(0, 3, 40).cumsum()
    for response in (
        pl.when(pl.int_range(40) == 7).then(9999).otherwise(y),
        pl.when(y > 70).then(y).otherwise(pl.lit("<70")),
        (y - 70).clip(0),
        y - 70,
        pl.Series(walk),
    ):
        assert detect_replicates(frame.with_columns(thm_ppb=response), likelihood="normal")[1] == []


def test_a_copied_result_is_evidence_and_a_rounded_one_is_not():
    frame = simulate_unrelated_replicates(SHUFFLED, scan_noise=1)
    copied = np.random.default_rng(0).lognormal(4, 0.4, 14)[SHUFFLED]
    assert detect_replicates(frame.with_columns(thm_ppb=copied)) == (
        factorize_labels(SHUFFLED).tolist(),
        ["responses"],
    )
    assert (
        detect_replicates(simulate_eem_frame(42).with_columns(pl.col("thm_ppb").round()))[1] == []
    )


def test_an_intercept_that_a_covariate_explains_is_no_evidence():
    site = np.arange(48) // 4
    offsets = np.random.default_rng(0).uniform(0, 200, 12)[site]
    frame = simulate_eem_frame(48).with_columns(
        pl.col("thm_ppb") + offsets, site=pl.Series(site).cast(str) + "a"
    )
    assert detect_replicates(frame) == (site.tolist(), ["rows"])
    assert detect_replicates(frame, covariate=["site"])[1] == []


@pytest.mark.parametrize("row_count", range(1, 11))
def test_tiny_and_constant_tables_are_not_grouped(row_count):
    assert (
        detect_replicates(simulate_eem_frame(row_count))[1]
        == detect_replicates(simulate_eem_frame(row_count).with_columns(thm_ppb=5))[1]
        == []
    )


@pytest.mark.parametrize("evidence", ["ids", "spectra", "rows", "intercept", "responses"])
def test_every_kind_of_evidence_has_a_description(evidence):
    summary = SimpleNamespace(likely_replicates=[[1, 2]], replicate_evidence=[evidence])
    assert "these are likely replicates: rows (1, 2)" in data_notes.describe_replicates(summary)


@pytest.mark.parametrize("scheme", ["random", "stratified", "loo", "forward"])
def test_no_fold_scheme_splits_replicates(scheme):
    frame = simulate_replicates(SHUFFLED).with_columns(day=np.arange(42))
    (folds,) = plan_test_folds(frame, scheme=scheme, order="day")
    assert len(set(zip(SHUFFLED, folds, strict=True))) == 14

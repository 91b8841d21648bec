"""Simulated tables that can cause a false verdict or false replicate groups, and clean controls."""

from collections.abc import Iterable
from datetime import date, timedelta
from typing import Any

import numpy as np
import polars as pl

from dbp_cv.datasets.simulation import simulate_eems
from dbp_cv.utils.arrays import FloatArray

type SimulatedCase = tuple[pl.DataFrame, dict[str, Any]]  # A table, and a user's options for it.
type ExtraColumns = dict[str, Any]

ROW_COUNT = 42  # Divisible into triplicates, three sites and six batches.
BATCH_COUNT = 6
EXCITATION_COUNT = 12
EMISSION_COUNT = 25
SPECTRAL_NOISE_SD = 0.005
# Each kind's position is part of its random seed, so append new ones.
UNRELATED_KINDS = (
    "normal",
    "skewed",
    "one wild value",
    "replicates",
    "shuffled replicates",
    "drift",
    "drift at three sites",
    "shuffled replicates, 5% gain",
    "shuffled replicates, 10% gain",
    "four sets of shuffled replicates",
    "batches",
    "consecutive batches, no label",
    "shuffled batches, no label",
    "drift, no --order",
    "drift, no date",
)


def format_dates(day_offsets: Iterable[Any]) -> pl.Series:
    """Return the ISO dates that are `day_offsets` days after 2024-01-01."""
    return pl.Series([str(date(2024, 1, 1) + timedelta(int(days))) for days in day_offsets])


def simulate_unrelated_table(kind: str, seed: int) -> SimulatedCase:
    """Return a table whose spectra do not determine its response. See UNRELATED_KINDS."""
    rng = np.random.default_rng([seed, 1 + UNRELATED_KINDS.index(kind)])
    _, names, eems = simulate_eems(ROW_COUNT, EXCITATION_COUNT, EMISSION_COUNT, 0, seed)
    spectra = np.array(list(eems))
    response = rng.normal(70, 15, ROW_COUNT)
    extra_columns: ExtraColumns = {}
    options: dict[str, Any] = {"response": "y"}
    if kind == "skewed":
        response = rng.lognormal(2, 1.5, ROW_COUNT)
    elif kind == "one wild value":
        response[rng.integers(ROW_COUNT)] = 9999
    elif "replicates" in kind:
        spectra, response = _simulate_replicates(kind, spectra, rng)
    elif "batches" in kind:
        spectra, response, extra_columns = _simulate_batches(kind, spectra, rng)
    elif "drift" in kind:
        spectra, response, extra_columns = _simulate_drift(kind, spectra, rng)
        if "day" in extra_columns:
            options |= {"order": "day", "covariate": ["site"] if "sites" in kind else []}
    table = pl.DataFrame(spectra, names, orient="row")
    return table.with_columns(y=response, **extra_columns), options


def simulate_waters(kind_count: int, seed: int, row_count: int = ROW_COUNT) -> SimulatedCase:
    """Return independent samples of `kind_count` kinds of water, with a real signal.

    Several kinds are sampled in rotation. Each varies by 7% in concentration, and a little in
    composition. The dates and the labels are irrelevant.
    """
    rng = np.random.default_rng([seed, 0, kind_count])
    columns, names, eems = simulate_eems(
        row_count + kind_count, EXCITATION_COUNT, EMISSION_COUNT, 0, seed
    )
    # Each row is a true response followed by its spectrum.
    profiles = np.column_stack([columns["thm_true"], np.array(list(eems))])
    samples = profiles[kind_count:]
    if kind_count > 1:
        sources = profiles[:kind_count] * np.geomspace(1, 0.4, kind_count)[:, None]
        samples = sources[np.arange(row_count) % kind_count] + 0.03 * samples
        samples *= rng.normal(1, 0.07, (row_count, 1))
    spectra = rng.normal(samples[:, 1:], SPECTRAL_NOISE_SD)
    relative_lab_sd = 0.03 if kind_count > 1 else 0.1
    table = pl.DataFrame(spectra, names, orient="row").with_columns(
        y=samples[:, 0] * rng.normal(1, relative_lab_sd, row_count),
        date=format_dates(7 * np.arange(row_count)),
        analyst=pl.Series(rng.choice([*"ABC"], row_count)),
        batch=np.arange(row_count) * BATCH_COUNT // row_count + 1,
    )
    return table, {"response": "y"}


def _simulate_replicates(
    kind: str, spectra: FloatArray, rng: np.random.Generator
) -> tuple[FloatArray, FloatArray]:
    """Return the spectra and responses of triplicates, each scan with a random gain."""
    row_count = 12 if "four sets" in kind else ROW_COUNT
    sample_indices = np.arange(row_count) // 3
    if "shuffled" in kind:
        sample_indices = rng.permutation(sample_indices)
    gain_sd = 0.1 if "10%" in kind else 0.05 if "5%" in kind else 0.02
    gains = rng.normal(1, gain_sd, (row_count, 1))
    scans = rng.normal(spectra[sample_indices] * gains, SPECTRAL_NOISE_SD)
    response = rng.lognormal(4, 0.4, ROW_COUNT)[sample_indices] * rng.normal(1, 0.05, row_count)
    return scans, response


def _simulate_batches(
    kind: str, spectra: FloatArray, rng: np.random.Generator
) -> tuple[FloatArray, FloatArray, ExtraColumns]:
    """Give each batch its own background spectrum and its own mean response."""
    batch_indices = np.arange(ROW_COUNT) * BATCH_COUNT // ROW_COUNT
    if "consecutive" not in kind:
        batch_indices = rng.permutation(batch_indices)
    column_count = spectra.shape[1]
    peak_positions = rng.uniform(0, column_count, (BATCH_COUNT, 1))
    backgrounds = 0.3 * np.exp(-(((np.arange(column_count) - peak_positions) / 20) ** 2))
    response = rng.lognormal(4, 0.4, BATCH_COUNT)[batch_indices] * rng.normal(1, 0.08, ROW_COUNT)
    extra_columns = {} if "no label" in kind else {"batch": batch_indices + 1}
    return spectra + backgrounds[batch_indices], response, extra_columns


def _simulate_drift(
    kind: str, spectra: FloatArray, rng: np.random.Generator
) -> tuple[FloatArray, FloatArray, ExtraColumns]:
    """Let the response and four spectral components follow independent random walks."""
    site_count = 3 if "sites" in kind else 1
    steps = rng.normal(0, 0.1, (ROW_COUNT // site_count, site_count, 5))
    walks = np.exp(steps.cumsum(axis=0)).reshape(-1, 5)
    mixtures = rng.normal(walks[:, 1:] @ spectra[:4] / 4, SPECTRAL_NOISE_SD)
    response = 60 * walks[:, 0]
    if "no --order" in kind:  # The rows are shuffled, so only the dates show the drift.
        days = rng.permutation(ROW_COUNT)
        return mixtures[days], response[days], {"date": format_dates(days)}
    if "no date" in kind:
        return mixtures, response, {}
    sites = np.resize([*"abc"[:site_count]], ROW_COUNT)
    return mixtures, response, {"day": np.arange(ROW_COUNT) // site_count, "site": sites}

"""Simulated tables with gross errors or storm samples."""

import numpy as np
import polars as pl

from dbp_cv.models.outliers import find_gross_errors
from support import (
    get_spectral_names,
    load_test_dataset,
    replace_cells,
    simulate_eem_frame,
)

FRAME = simulate_eem_frame(40)

COLUMNS = get_spectral_names(FRAME)


def scale_rows(frame, columns, factors):
    """Multiply `columns` by `factors`, which maps row indices to factors."""
    factor = pl.Series([float(factors.get(index, 1)) for index in range(len(frame))])
    return frame.with_columns(pl.col(columns) * factor)


def find_outliers(frame, **options):
    """Return the fault of each gross error, as summary.json names it, by row index."""
    masks = find_gross_errors(load_test_dataset(frame, **options)[0].samples)
    return {
        int(index): fault
        for fault, mask in zip(("spectrum", "pair"), masks, strict=True)
        for index in np.flatnonzero(mask)
    }


CORRUPTED_TABLES = {
    "typo": (scale_rows(FRAME, "thm_ppb", {16: 10}), {16: "pair"}),
    "three typos": (
        scale_rows(FRAME, "thm_ppb", {1: 10, 2: 10, 30: 100}),
        dict.fromkeys([1, 2, 30], "pair"),
    ),
    "tenth": (scale_rows(FRAME, "thm_ppb", {16: 0.1}), {16: "pair"}),
    "tenfold scan": (scale_rows(FRAME, COLUMNS, {16: 10}), {16: "spectrum"}),
    "two blanks": (scale_rows(FRAME, COLUMNS, {3: 0, 16: 1e-3}), {3: "spectrum", 16: "spectrum"}),
    "negated scan": (scale_rows(FRAME, COLUMNS, {16: -1}), {16: "pair"}),
    "codes": (
        replace_cells(FRAME, COLUMNS[9], {3: "-9999", 4: "-9999"}),
        {3: "spectrum", 4: "spectrum"},
    ),
    "one of each": (
        scale_rows(scale_rows(FRAME, COLUMNS, {5: 10}), "thm_ppb", {9: 10}),
        {5: "spectrum", 9: "pair"},
    ),
}


def add_storms(frame, storm_count, intensity, yield_per_storm, seed):
    """Add to the first rows a fluorophore that no other row has, and the THM that it forms."""
    rng = np.random.default_rng(seed)
    amounts = np.zeros(len(frame))
    amounts[:storm_count] = rng.uniform(0.7, 1.3, storm_count)
    band = intensity * np.exp(-0.5 * ((np.arange(len(COLUMNS)) - 100) / 8) ** 2)
    spectra = frame.select(COLUMNS).to_numpy() + np.outer(amounts, band)
    results = frame["thm_ppb"] + yield_per_storm * amounts * rng.normal(1, 0.08, len(frame))
    return frame.with_columns(*pl.DataFrame(spectra, COLUMNS, orient="row"), thm_ppb=results)

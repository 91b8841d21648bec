"""Peaks and indices, against spectra whose exact values are known."""

import numpy as np
import polars as pl
import pytest
from support import replace_cells, simulate_eem_frame

import dbp_cv
from dbp_cv.errors import InputError

SLOPES = np.array([0.012, 0.018])  # Per nm.


def build_absorbance_frame(wavelengths):
    """Return an exponential absorbance spectrum for each of `SLOPES`."""
    spectra = 0.2 * np.exp(-np.outer(SLOPES, np.subtract(wavelengths, 254)))
    return pl.DataFrame(spectra, [f"{nm:g}" for nm in wavelengths], orient="row")


def build_planar_eem(excitations, emissions, slope=0.0):
    """Return one EEM whose intensity is linear in both wavelengths."""
    return pl.DataFrame(
        {
            f"{excitation}_{emission}": [1 + slope * (excitation + 2 * emission)]
            for excitation in excitations
            for emission in emissions
        }
    )


@pytest.mark.parametrize("wavelengths", [np.arange(240, 701), np.arange(700, 239, -2.5)])
def test_slopes_are_recovered_from_exact_exponentials(wavelengths):
    frame = build_absorbance_frame(wavelengths).with_columns(doc=pl.Series(["4", "<0.5"]))
    indices = dbp_cv.indices(frame, doc="doc", path_length=2)
    for name in ("s275_295", "s350_400"):
        np.testing.assert_allclose(indices[name], SLOPES, rtol=1e-10)
    np.testing.assert_allclose(indices["slope_ratio"], 1, rtol=1e-10)
    np.testing.assert_allclose(indices["e2_e3"], np.exp(115 * SLOPES), rtol=1e-9)
    assert indices["suva254"].to_list() == [pytest.approx(2.5, rel=1e-3), None]


def test_no_index_is_extrapolated_or_interpolated_across_a_wide_step():
    frame = build_absorbance_frame([*range(255, 340), *range(375, 399)])
    indices = dbp_cv.indices(frame).row(0, named=True)
    assert [name for name, value in indices.items() if value] == ["row", "a280", "s275_295"]

    frame = build_planar_eem(range(255, 370, 5), range(300, 600, 4), slope=0.01)
    indices = dbp_cv.indices(frame).row(0, named=True)
    assert indices["peak_c"] == pytest.approx(1 + 0.01 * (350 + 2 * 480))
    assert [indices[name] for name in ("hix", "fi", "fri_1", "fri_4_pct")] == [None] * 4


def test_a_saturated_cell_or_zero_column_nulls_only_the_indices_that_use_it():
    frame = simulate_eem_frame(3, excitations=43, emissions=81)
    frame = replace_cells(frame, "350_452", {1: "saturated"}).with_columns(**{"275_308": 0})
    indices = dbp_cv.indices(frame)
    assert indices["peak_c"].is_null().to_list() == [False, True, False]
    assert indices["peak_b"].is_null().all()
    assert indices["peak_t"].is_not_null().all()


def test_fri_regions_are_mean_intensities_without_scatter():
    frame = build_planar_eem(range(220, 451, 5), range(250, 601, 2))
    indices = dbp_cv.indices(frame.with_columns(**{"300_300": 1e6}))
    np.testing.assert_allclose(indices.select(r"^fri_\d$"), 1)
    np.testing.assert_allclose(indices.select("^fri_._pct$"), 20)


def test_unsupported_spectra_and_inapplicable_options_are_rejected(caplog):
    with pytest.raises(InputError, match="neither EEMs nor absorbance"):
        dbp_cv.indices(build_absorbance_frame(np.arange(200, 1800, 10)))
    with pytest.raises(InputError, match="are for absorbance"):
        dbp_cv.indices(simulate_eem_frame(), doc="thm_ppb")
    dbp_cv.indices(build_absorbance_frame(np.arange(240, 300)).with_columns(doc=400), doc="doc")
    assert "needs DOC in mg/L" in caplog.text

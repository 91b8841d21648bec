"""Blank subtraction, the inner-filter effect, scatter and Raman normalization."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.exports import (
    EMISSION,
    EXCITATION,
    FLAT_EEM,
    format_delimited,
    format_matrix,
    import_eems,
    import_table,
    make_eem,
    write_file,
)
from support.import_inputs import SPECTRA, write_spectrum_files

from dbp_cv.errors import InputError


@pytest.fixture
def sample_path(tmp_path):
    return write_file(tmp_path / "a.csv", format_matrix(make_eem()))


def test_corrections_are_applied_in_order(tmp_path, sample_path):
    blank = write_file(tmp_path / "blank.csv", format_matrix(2 * FLAT_EEM))
    absorbance = write_file(tmp_path / "abs.csv", "wavelength,b,a\n600,9,0\n200,9,0.8\n")
    options = "--blank", blank, "--raman", blank, "--absorbance", absorbance, "--path-length", 2
    (values,) = import_eems(tmp_path, sample_path, *options, "--dilution", 5)
    total = (600 - EXCITATION[:, None] + 600 - EMISSION) / 1000
    assert_allclose(values, (make_eem() - 2) * 10 ** (total / 2) / (2 * (427 - 371)) * 5)


def test_sample_queue_gives_each_sample_its_blank_and_absorbance(tmp_path):
    queue = tmp_path / "queue"
    for level, name in enumerate("AB", start=1):
        write_file(queue / f"{name}SEM.dat", format_matrix(make_eem()))
        write_file(queue / f"{name}BEM.dat", format_matrix(level * FLAT_EEM))
        write_file(queue / f"{name}ABS.dat", f"600\t0.{level}\n200\t0.{level}\n")
    values = import_eems(tmp_path, queue, "--blank", queue, "--absorbance", queue)
    assert_allclose(values, [(make_eem() - 1) * 10**0.1, (make_eem() - 2) * 10**0.2])


def test_lab_sheet_may_supply_per_sample_corrections(tmp_path, sample_path):
    for level in 1, 2:
        write_file(tmp_path / "blanks" / f"day{level}.csv", format_matrix(level * FLAT_EEM))
    lab = write_file(tmp_path / "lab.csv", "id;water;times;area\na;day2;2,5;10\n")
    options = ["--lab", lab, "--id", "id", "--blank", tmp_path / "blanks"]
    options += ["--dilution", "times", "--raman-area", "area"]
    with pytest.raises(InputError, match=r"needs one blank named 'a'.*--blank-column"):
        import_eems(tmp_path, sample_path, *options)
    options += ["--blank-column", "water"]
    assert_allclose(import_eems(tmp_path, sample_path, *options)[0], (make_eem() - 2) / 4)
    write_file(lab, "id;water;times;area\na;day2;;10\n")
    with pytest.raises(InputError, match="line 2, column 'times': a needs a value"):
        import_eems(tmp_path, sample_path, *options)


def test_cells_outside_the_absorbance_range_are_missing(tmp_path, sample_path, caplog):
    absorbance = write_file(tmp_path / "abs.dat", "200\t1\n450\t1\n")
    (values,) = import_eems(tmp_path, sample_path, "--absorbance", absorbance)
    assert_allclose(values, np.where(EMISSION <= 450, 10 * make_eem(), np.nan))
    assert "have no absorbance" in caplog.text
    assert "Dilute the sample" in caplog.text


@pytest.mark.parametrize(
    ("option", "text", "message"),
    [
        ("--blank", format_matrix(FLAT_EEM[1:], excitation=EXCITATION[1:]), "on the sample's grid"),
        ("--raman", format_matrix(FLAT_EEM[:5], excitation=EXCITATION[:5]), "no Raman peak"),
        ("--raman", format_matrix(FLAT_EEM[:2], excitation=[300, 400]), "no Raman peak"),
        ("--raman", format_matrix(-FLAT_EEM), "no Raman peak"),
        (
            "--absorbance",
            format_delimited([["nm", "b"], [200, 0], [600, 0]], ","),
            "absorbance named 'a'",
        ),
        ("--absorbance", "200,95\n600,99\n", "not transmittance"),
    ],
    ids=range(6),
)
def test_unusable_reference_is_rejected(tmp_path, sample_path, option, text, message):
    with pytest.raises(InputError, match=message):
        import_eems(tmp_path, sample_path, option, write_file(tmp_path / "other.csv", text))


def test_masking_removes_the_four_scatter_bands(tmp_path, sample_path):
    (values,) = import_eems(tmp_path, sample_path, "--scatter", "mask", "--scatter-width", 3)
    masked = EMISSION[np.isnan(values[0])]  # At 240 nm, water's Raman line lies at 261.3 nm.
    assert masked.tolist() == [260, 262.5, 477.5, 480, 482.5, 520]
    assert EMISSION[np.isnan(values[EXCITATION == 350][0])].tolist() == [
        347.5,
        350,
        352.5,
        395,
        397.5,
        400,
    ]
    assert_array_equal(values[~np.isnan(values)], make_eem()[~np.isnan(values)])


def test_interpolation_removes_scatter_but_never_fills_or_uses_a_saturated_cell(tmp_path):
    baseline = FLAT_EEM * EMISSION
    values = baseline + 300 * (abs(EMISSION - EXCITATION[:, None]) <= 5)
    values[6, EMISSION == 300] = values[8, EMISSION == 327.5] = 5000
    path = write_file(tmp_path / "a.csv", format_matrix(values))
    options = "--scatter", "interpolate", "--band", "rayleigh1=5", "--saturation", 5000
    (result,) = import_eems(tmp_path, path, *options)
    is_missing = values == 5000
    is_missing[8] |= abs(EMISSION - 320) <= 5  # Its neighbour is saturated.
    is_missing[1] |= EMISSION <= 255  # It has no neighbour on one side.
    assert_allclose(result, np.where(is_missing, np.nan, baseline))


def test_cell_saturated_in_the_blank_is_saturated_in_the_sample(tmp_path, sample_path):
    values = FLAT_EEM.copy()
    values[2, 9] = 9999.9
    blank = write_file(tmp_path / "blank.csv", format_matrix(values))
    table = import_table(tmp_path, sample_path, "--blank", blank, "--rows", "emission")
    assert_array_equal(table.saturated_mask[0], values.ravel() > 1)


def test_negligible_absorbance_is_extrapolated(tmp_path, sample_path):
    absorbance = write_file(tmp_path / "abs.dat", "200\t0.5\n440\t0.01\n450\t0.01\n")
    (values,) = import_eems(tmp_path, sample_path, "--absorbance", absorbance)
    excitation_absorbance, emission_absorbance = (
        np.interp(axis, [200, 440], [0.5, 0.01]) for axis in (EXCITATION[:, None], EMISSION)
    )
    assert_allclose(values, make_eem() * 10 ** ((excitation_absorbance + emission_absorbance) / 2))


def test_two_column_water_scan_gives_the_raman_area(tmp_path, sample_path):
    wavelengths = np.arange(365, 451)
    peak = 100 - 2 * np.abs(wavelengths - 397).clip(max=26)
    water = write_file(
        tmp_path / "in/water raman.txt", format_delimited(zip(wavelengths, peak, strict=True), "\t")
    )
    (values,) = import_eems(tmp_path, sample_path, "--raman", water)
    assert_allclose(values, make_eem() / (56 * 48 + 26 * 52))
    write_file(tmp_path / "in/a.csv", format_matrix(make_eem()))
    assert_allclose(
        import_table(tmp_path, water.parent, "--raman", water.parent).spectra[0], values.ravel()
    )
    write_file(water, format_delimited(zip(wavelengths, 500 - wavelengths, strict=True), "\t"))
    with pytest.raises(InputError, match="no Raman peak near 397 nm"):
        import_table(tmp_path, sample_path, "--raman", water)


def test_blank_grid_and_dilution_apply_to_one_dimensional_spectra(tmp_path):
    directory = write_spectrum_files(tmp_path / "in", ["a.csv", "blank.csv"])
    table = import_table(tmp_path, directory, "--blank", directory, "--dilution", 2)
    assert_allclose(table.spectra, [2 * (SPECTRA[0] - SPECTRA[1])])
    write_file(
        directory / "b.csv", format_delimited(zip(EMISSION + 1, EMISSION + 1, strict=True), ",")
    )
    with pytest.raises(InputError, match="different grids"):
        import_table(tmp_path, directory)
    assert_allclose(import_table(tmp_path, directory, "--interpolate").spectra[1], EMISSION[1:])
    grid_path = write_file(tmp_path / "earlier.csv", "id,300,301\na,1,2\n")
    assert_allclose(import_table(tmp_path, directory, "--grid", grid_path).spectra[1], [300, 301])

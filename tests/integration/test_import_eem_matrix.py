"""The orientation of an EEM matrix, and its distinction from a table of spectra."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.exports import (
    EXCITATION,
    format_matrix,
    format_shimadzu,
    import_table,
    make_eem,
    write_file,
)

from dbp_cv.errors import InputError


def test_japanese_export_states_its_orientation(tmp_path):
    flat = np.ones_like(make_eem())
    path = write_file(
        tmp_path / "a.txt",
        format_shimadzu(flat, "励起波長/蛍光波長").replace("RawData", "要約"),
        "cp932",
    )
    assert set(import_table(tmp_path, path).grid.excitation) == set(EXCITATION)


def test_undetectable_orientation_requires_rows_option(tmp_path):
    path = write_file(tmp_path / "a.csv", ",300,350\n300,1,2\n350,3,4\n")
    with pytest.raises(InputError, match=r"a\.csv: cannot tell the orientation.*--rows"):
        import_table(tmp_path, path)
    assert import_table(tmp_path, path, "--rows", "emission").spectra.tolist() == [[1, 3, 2, 4]]
    assert import_table(tmp_path, path, "--rows", "excitation").spectra.tolist() == [[1, 2, 3, 4]]


@pytest.mark.parametrize("rows", ["excitation", "emission"], ids=["wide", "transposed"])
@pytest.mark.parametrize(
    ("ids", "corner"),
    [
        (np.arange(100, 160), ""),
        (np.arange(100, 400, 10), ""),
        (np.arange(301, 331), "sample"),
        (np.arange(1001, 1301), ""),
        (np.array([204, 210, 233, 236, 250, 291]), ""),
        (np.arange(200, 300, 10), "Sample ID"),
    ],
)
@pytest.mark.parametrize(
    "wavelengths", [np.arange(200, 700, 5), np.arange(900, 1700, 8)], ids=["uv", "nir"]
)
def test_sample_numbers_are_not_an_eem_axis(tmp_path, wavelengths, ids, corner, rows):
    spectra = np.random.default_rng(1).uniform(1, 2, (len(ids), 1)) * np.exp(-wavelengths / 60)
    text = format_matrix(spectra, ids, wavelengths, corner, rows=rows)
    path = write_file(tmp_path / "a.csv", text)
    try:
        table = import_table(tmp_path, path)
    except InputError as error:
        suggested_layout = "samples" if rows == "excitation" else "wavelengths"
        assert f"--rows {suggested_layout}" in str(error)
        table = import_table(tmp_path, path, "--rows", suggested_layout)
    assert_array_equal(table.spectra, spectra)
    assert_array_equal(table.grid.emission, wavelengths)
    assert list(map(float, table.get_column("id").text)) == ids.tolist()


@pytest.mark.parametrize("rows", ["excitation", "emission"])
@pytest.mark.parametrize("start", [250, 380])
def test_scan_in_steps_of_one_nm_is_an_eem(tmp_path, rows, start):
    emission = np.arange(start, 520.0)
    path = write_file(
        tmp_path / "a.csv", format_matrix(make_eem(emission=emission), emission=emission, rows=rows)
    )
    assert_array_equal(import_table(tmp_path, path).spectra[0], make_eem(emission=emission).ravel())


def test_rows_option_confirms_an_axis_that_resembles_sample_numbers(tmp_path):
    excitation = np.arange(270.0, 281)
    path = write_file(
        tmp_path / "a.csv", format_matrix(make_eem(excitation=excitation), excitation)
    )
    with pytest.raises(InputError, match="If it is an EEM, give --rows"):
        import_table(tmp_path, path)
    assert_array_equal(
        import_table(tmp_path, path, "--rows", "emission").spectra[0],
        make_eem(excitation=excitation).ravel(),
    )


def test_preamble_that_contradicts_the_intensities_is_rejected(tmp_path):
    path = write_file(tmp_path / "a.csv", "XYDATA\n" + format_matrix(make_eem(), rows="excitation"))
    with pytest.raises(InputError, match="cannot tell the orientation"):
        import_table(tmp_path, path)

"""Saturated cells, and scans on different grids."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.exports import (
    EMISSION,
    EXCITATION,
    format_hitachi,
    format_matrix,
    format_two_columns,
    import_table,
    make_eem,
    write_file,
)
from support.import_inputs import ABSORBANCES, write_eem_directory

from dbp_cv.errors import InputError
from dbp_cv.instruments.source_file import read_absorbance
from dbp_cv.io.gap_interpolation import interpolate_short_gaps


@pytest.fixture
def directory(tmp_path):
    return write_eem_directory(tmp_path / "eems")


def test_saturated_cells_are_reported_and_never_interpolated(tmp_path, caplog):
    values = make_eem()
    values[3, 40] = 9999.9
    path = write_file(tmp_path / "a.txt", format_hitachi(values))
    table = import_table(tmp_path, path)
    assert "a.txt: 1 saturated" in caplog.text
    assert_array_equal(table.saturated_mask[0], values.ravel() == 9999.9)
    assert np.isnan(interpolate_short_gaps(table)[table.saturated_mask]).all()
    assert import_table(tmp_path, path, "--saturation", "inf").spectra.max() == 9999.9


def test_plateau_suggests_a_saturation_limit(tmp_path, caplog):
    path = write_file(tmp_path / "a.csv", format_matrix(make_eem().clip(max=90)))
    assert not import_table(tmp_path, path).saturated_mask.any()
    assert "--saturation 90" in caplog.text
    assert (
        import_table(tmp_path, path, "--saturation", 90).saturated_mask.sum()
        == (make_eem() >= 90).sum()
    )


def test_absorbance_of_exactly_ten_is_saturated(tmp_path):
    values = np.r_[10, 10, ABSORBANCES[0, 2:]]
    path = write_file(
        tmp_path / "a.csv", format_two_columns(values, "s1,,\nWavelength (nm),Abs,\n")
    )
    assert_array_equal(import_table(tmp_path, path).saturated_mask[0], values == 10)
    assert_array_equal(np.isnan(read_absorbance(path)[0].values), values == 10)
    assert_array_equal(import_table(tmp_path, path, "--saturation", "inf").spectra[0], values)


@pytest.mark.parametrize(("label", "maximum"), [("%T", 10), ("Intensity", 10), ("Abs", 10.5)])
def test_other_readings_of_ten_are_kept(tmp_path, label, maximum):
    values = np.r_[10, maximum, ABSORBANCES[0, 2:]]
    path = write_file(tmp_path / "a.csv", format_two_columns(values, f"nm,{label}\n"))
    assert_array_equal(import_table(tmp_path, path).spectra[0], values)


def test_different_grids_are_rejected_by_name_or_interpolated(tmp_path, directory):
    excitation, emission = EXCITATION[2:] - 5, EMISSION[:-4] + 1
    write_file(
        directory / "odd.csv",
        format_matrix(excitation[:, None] + 2 * emission, excitation, emission),
    )
    with pytest.raises(InputError, match=r"(?s)different grids.*s10\.csv.*\n.*odd\.csv"):
        import_table(tmp_path, directory)
    table = import_table(tmp_path, directory, "--interpolate")
    assert set(table.grid.excitation) == set(EXCITATION[2:-1])
    assert set(table.grid.emission) == set(EMISSION[1:-4])
    interpolated = table.spectra[table.get_column("id").text.index("odd")]
    assert_allclose(interpolated, table.grid.excitation + 2 * table.grid.emission)


def test_grid_option_uses_the_axes_of_an_earlier_table(tmp_path, directory):
    grid_path = write_file(tmp_path / "earlier.csv", "id,245_400,245_401\na,1,2\n")
    assert import_table(tmp_path, directory, "--grid", grid_path).grid.names == (
        "245_400",
        "245_401",
    )
    write_file(grid_path, "id,200_400\na,1\n")
    with pytest.raises(InputError, match=r"beyond the range of .*007\.csv"):
        import_table(tmp_path, directory, "--grid", grid_path)

"""Detection and transposition of tables with a sample in each column."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.tables import (
    NIR_WAVELENGTHS,
    SAMPLE_VALUES,
    SPECTRA,
    THM,
    WAVELENGTH_AXES,
    build_rows,
    make_sample_ids,
    read_rows,
)

from dbp_cv.errors import InputError
from dbp_cv.io.spectral_columns import NO_SPECTRUM_PATTERN


@pytest.mark.parametrize("levels", [np.sort(THM), np.arange(24) * 10.0, np.arange(24) // 3 * 5.0])
@pytest.mark.parametrize("axis", WAVELENGTH_AXES[:2])
def test_transposed_table_may_have_sorted_results(read_in_format, levels, axis):
    rows = build_rows(None, axis, np.column_stack([levels, SPECTRA]))
    assert_array_equal(
        read_in_format([list(row) for row in zip(*rows, strict=True)]).spectra, SPECTRA
    )


def test_transposed_table_needs_no_response(read_in_format):
    rows = [
        ["nm", *range(1, 25)],
        *([nm, *SPECTRA[:, i].tolist()] for i, nm in enumerate(NIR_WAVELENGTHS)),
    ]
    table = read_in_format(rows, named=[])
    assert_array_equal(table.spectra, SPECTRA)
    assert table.get_column("sample").text == make_sample_ids("{}", 1)
    rows[5][3] = "x"
    with pytest.raises(InputError, match=r"column 4, row '908': 'x'"):
        read_in_format([[str(cell) for cell in row] for row in rows], named=[])


@pytest.mark.parametrize("axis", [*WAVELENGTH_AXES, [254, 280, 365]])
def test_dilution_series_in_the_first_column_is_not_an_axis(read_in_format, axis):
    rows = [[100 * (i + 1), 0.5, *row[: len(axis)]] for i, row in enumerate(SPECTRA.tolist())]
    assert len(read_in_format([["thm", "NO3", *axis], *rows]).row_numbers) == 24


@pytest.mark.parametrize("wavelength_count", [3, 9])
def test_few_wavelengths_under_an_axis_label_are_transposed(read_in_format, wavelength_count):
    names = [f"F{index}" for index in range(1, 25)]
    values = SPECTRA[:, :wavelength_count]
    rows = [
        ["Wavelength", *names],
        *np.column_stack([NIR_WAVELENGTHS[:wavelength_count], values.T]).tolist(),
    ]
    table = read_in_format(rows, named=[])
    assert table.get_column("sample").text == names
    assert_array_equal(table.spectra, values)


def test_sorted_results_in_the_header_are_not_wavelengths(read_in_format):
    results = np.sort(THM + 250)
    rows = [["thm", *results.tolist()], *np.column_stack([NIR_WAVELENGTHS, SPECTRA.T]).tolist()]
    assert_array_equal(read_in_format(rows).spectra, SPECTRA)


def test_lab_sheet_ids_are_not_an_axis(read_in_format):
    rows = [["id", "thm"], *([1000 + 10 * i, thm] for i, thm in enumerate(THM.tolist()))]
    assert len(read_in_format(rows, ["id"], spectrum=NO_SPECTRUM_PATTERN).row_numbers) == 24


def test_ambiguous_orientation_is_rejected(tmp_path):
    ids = ["QC", *range(501, 524)]
    rows = [
        ["bottle", 254, 280, 365],
        *([i, *row[:3]] for i, row in zip(ids, SPECTRA, strict=True)),
    ]
    with pytest.raises(InputError, match="--spectrum"):
        read_rows(tmp_path, rows)
    assert_array_equal(read_rows(tmp_path, rows, spectrum=r"^\d").spectra, SPECTRA[:, :3])


@pytest.mark.parametrize("title_rows", [[], [["Instrument", "Cary 60"]]])
def test_transposed_table_may_lack_its_corner_cell_as_in_r(tmp_path, title_rows):
    names = [f"S{i}" for i in range(24)]
    body = [
        [label, *row] for label, row in zip(["thm", *NIR_WAVELENGTHS], SAMPLE_VALUES.T, strict=True)
    ]
    table = read_rows(tmp_path, [*title_rows, names, *body], named=["thm"])
    assert table.get_column("sample").text == names
    assert_array_equal(table.spectra, SPECTRA)


def test_several_wavelength_columns_are_rejected(tmp_path):
    rows = [["nm", "a", "nm", "b"], *([nm, 0.1, nm, 0.2] for nm in NIR_WAVELENGTHS)]
    with pytest.raises(InputError, match="dbp-cv import"):
        read_rows(tmp_path, rows)

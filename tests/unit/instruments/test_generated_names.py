"""Sample names that a file states, and those that a reader generates."""

import pytest
from numpy.testing import assert_array_equal
from support.exports import (
    EMISSION,
    format_delimited,
    format_jcamp,
    format_two_columns,
    import_table,
    write_file,
)
from support.import_inputs import ABSORBANCES

from dbp_cv.instruments.readers import read_scans
from dbp_cv.instruments.source_file import SourceFile

SAMPLE_IDS = ["K1", "K10", "river"]


def format_table(corner, names=SAMPLE_IDS):
    return format_delimited(
        [
            [corner, *EMISSION],
            *([name, *spectrum] for name, spectrum in zip(names, ABSORBANCES, strict=True)),
        ],
        ",",
    )


UNNAMED_LAYOUTS = {
    "rows": format_table("site"),
    "columns": format_delimited(
        [["nm", *["Abs"] * 3], *zip(EMISSION, *ABSORBANCES, strict=True)], ","
    ),
    "stacked": "".join(format_two_columns(values, "nm,Abs\n") for values in ABSORBANCES),
    "jcamp": "".join(map(format_jcamp, ABSORBANCES)),
}


@pytest.mark.parametrize(
    "corner",
    ["axis: wavelength (nm) / data: absorbance (a.u.)", "Wavenumber", "[nm]", "Sample/Wavelength"],
)
def test_names_under_an_axis_label_are_the_ids(tmp_path, corner):
    path = write_file(tmp_path / "a.csv", format_table(corner))
    table = import_table(tmp_path, path, "--repeats", "average")
    assert (table.column_names, table.get_column("id").text) == (("id",), SAMPLE_IDS)
    assert_array_equal(table.spectra, ABSORBANCES)


def test_numeric_column_with_a_unit_is_not_an_id_column(tmp_path):
    table = import_table(
        tmp_path, write_file(tmp_path / "a.csv", format_table("UV254 (cm-1)", [1, 2, 2]))
    )
    assert table.get_column("UV254 (cm-1)").text == ["1", "2", "2"]


@pytest.mark.parametrize("layout", UNNAMED_LAYOUTS)
def test_generated_names_are_marked(tmp_path, layout):
    scans = read_scans(SourceFile(write_file(tmp_path / "a.txt", UNNAMED_LAYOUTS[layout])))
    assert [scan.name for scan in scans if scan.has_generated_name] == ["a_1", "a_2", "a_3"]


@pytest.mark.parametrize("layout", UNNAMED_LAYOUTS)
def test_generated_names_are_never_averaged(tmp_path, layout):
    path = write_file(tmp_path / "a.txt", UNNAMED_LAYOUTS[layout])
    assert_array_equal(import_table(tmp_path, path, "--repeats", "average").spectra, ABSORBANCES)


def test_stated_names_are_not_marked_as_generated(tmp_path):
    for text in format_table("id", ["a_1", "a_2", "a_3"]), format_two_columns(ABSORBANCES[0]):
        scans = read_scans(SourceFile(write_file(tmp_path / "a.txt", text)))
        assert not any(scan.has_generated_name for scan in scans)

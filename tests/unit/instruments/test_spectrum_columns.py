"""Text files whose spectra run down their columns."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.exports import EMISSION, format_delimited, import_table, write_file
from support.import_inputs import SPECTRA, build_two_column_rows, read_content

from dbp_cv.errors import InputError


def format_lines(format_row):
    """Return a line for each wavelength from 200 to 238 nm."""
    return "".join(f"{format_row(wavelength)}\n" for wavelength in range(200, 240, 2))


@pytest.mark.parametrize("decimal_mark", ".,")
def test_spaces_may_separate_two_columns(tmp_path, decimal_mark):
    text = "My scan\n" + format_delimited(zip(EMISSION, SPECTRA[0], strict=True), "   ").replace(
        ".", decimal_mark
    )
    assert_array_equal(
        import_table(tmp_path, write_file(tmp_path / "a.txt", text)).spectra[0], SPECTRA[0]
    )


def test_mistyped_wavelength_does_not_split_a_scan(tmp_path):
    for wavelength in ("250.0", "300.0", "520.0"):
        text = format_delimited(build_two_column_rows(EMISSION, SPECTRA)[0], ",").replace(
            wavelength + ",", wavelength + "o,"
        )
        with pytest.raises(InputError, match=f"'{wavelength}o' is not a wavelength"):
            import_table(tmp_path, write_file(tmp_path / "a.csv", text))


def test_dark_and_reference_columns_are_not_samples(tmp_path):
    rows = [["Wave", "Sample", "Dark", "Reference"], *zip(EMISSION, *SPECTRA, strict=True)]
    path = write_file(tmp_path / "a.txt", format_delimited(rows, ";"))
    with pytest.raises(InputError, match="name the spectrum with --column"):
        import_table(tmp_path, path)
    assert_array_equal(import_table(tmp_path, path, "--column", "sample").spectra, SPECTRA[:1])
    write_file(path, format_delimited(rows, ";").replace("Sample", "Absorbance"))
    assert_array_equal(import_table(tmp_path, path).spectra, SPECTRA[:1])


@pytest.mark.parametrize(
    ("heading", "names"),
    [
        ("Date: 2020-01-0{i}\nSample: {name}\nnm,Abs", ["a", "a", "b"]),
        ("2020-01-0{i}\n{name}\nnm,Abs", ["a", "a", "b"]),
        ("10{i}\nnm,Abs", ["101", "102", "103"]),
    ],
)
def test_stacked_scans_are_named_by_their_titles(tmp_path, heading, names):
    body = format_lines(lambda x: f"{x},0.{x}")
    text = "\n".join(f"{heading.format(i=i, name=name)}\n{body}" for i, name in enumerate("aab", 1))
    assert [scan.name for scan in read_content(tmp_path / "a.txt", text)] == names


@pytest.mark.parametrize("remark_index", [1, 3, 10, 18])
@pytest.mark.parametrize("remark", ["lamp change\n", "Page 2\nnm,Abs\n"])
def test_remark_within_a_scan_and_settings_above_it_lose_no_values(tmp_path, remark_index, remark):
    body = format_lines(lambda x: f"{x},0.{x}").splitlines(keepends=True)
    text = "#GR\n200\n2\n20\n8\n1.0\n#DATA\n" + "".join(
        [*body[:remark_index], remark, *body[remark_index:]]
    )
    (scan,) = read_content(tmp_path / "a.txt", text)
    assert_allclose(scan.values[0], np.arange(200, 240, 2) / 1000)


@pytest.mark.parametrize(
    ("heading", "row", "names"),
    [
        ("s,,,t,\nnm,Abs,,nm,Abs", "{x},0.{x},,{x},1", ["s", "t"]),
        ("s,,u,,t,\nnm,Abs,nm,Abs,nm,Abs", "{x},0.{x},,,{x},1", ["s", "t"]),
        ("Wavelength (nm),Raman shift (cm-1),Intensity", "7{x},{x},0.{x}", ["a"]),
        ("Pixel,Wavelength,Intensity", "1{x},{x},0.{x}", ["a"]),
        ("Abs,nm", "0.{x},{x}", ["a"]),
        ("nm,s,Std.Dev.,t,Std.Dev.", "{x},0.{x},0.1,1,0.1", ["s", "t"]),
        ("YUNITS,ABSORBANCE\nY2UNITS,HT[V]\nXYDATA", "{x},0.{x},300", ["a"]),
        ("nm,White River,R,Ref,B", "{x},0.{x},1,2,3", ["White River", "R", "Ref", "B"]),
    ],
)
def test_headings_identify_the_sample_columns(tmp_path, heading, row, names):
    scans = read_content(
        tmp_path / "a.txt", f"{heading}\n" + format_lines(lambda x: row.format(x=x))
    )
    assert [scan.name for scan in scans] == names
    assert_array_equal(scans[0].axes.emission, range(200, 240, 2))
    assert_allclose(scans[0].values[0], scans[0].axes.emission / 1000)

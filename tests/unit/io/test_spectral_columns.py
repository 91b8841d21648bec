"""Detection of the spectral columns from their names."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from support.tables import NIR_WAVELENGTHS, SPECTRA, build_rows, read_rows

from dbp_cv.errors import InputError
from dbp_cv.io.table_reader import read_table


def make_names(pattern, *range_arguments):
    return [pattern.format(nm) for nm in range(*range_arguments)]


def detect_spectral_names(names, **options):
    return list(read_table(pl.DataFrame({name: [1.0] for name in names}), **options).grid.names)


@pytest.mark.parametrize(
    "spectrum", [["250_300", "f250_302.5", "260_300"], [str(nm) for nm in range(900, 940, 2)]]
)
def test_label_named_like_a_wavelength_is_not_spectral(read_csv_text, caplog, spectrum):
    table = read_csv_text(
        ",".join(["X1", "2019", *spectrum]) + "\n" + "1," * len(spectrum) + "1,1\n"
    )
    assert (table.column_names, table.grid.names) == (("X1", "2019"), tuple(spectrum))
    assert "'X1', '2019'" in caplog.text


def test_named_columns_and_pattern_override_detection(read_csv_text):
    text = "254,280,band_a,band_b\n1,2,3,4\n"
    assert read_csv_text(text, named=["254"]).grid.names == ("280",)
    assert read_csv_text(text, spectrum="^band", named=["BAND_B"]).grid.names == ("band_a",)


@pytest.mark.parametrize(
    "other_names", [["F1"], ["X1"], ["1"], ["X1", "X2", "X3"], ["F1", "x2", "f3"]]
)
@pytest.mark.parametrize(
    "spectrum",
    [
        make_names("A{}", 242, 300, 2),
        make_names("Abs {} nm", 700, 200, -25),
        make_names("X{}", 200, 700, 5),
        make_names("F{}", 200, 700, 50),
        make_names("{}", 50, 150),
        make_names("EEM250_{}", 300, 400, 5),
        ["X254", "X280", "X365"],
        ["254"],
    ],
)
def test_serially_numbered_column_is_not_spectral(other_names, spectrum):
    assert detect_spectral_names(["thm", *other_names, *spectrum]) == spectrum
    assert detect_spectral_names([*spectrum, *other_names, "NO3"]) == spectrum


def test_serially_numbered_column_does_not_replace_a_prefixed_spectrum():
    assert detect_spectral_names(["F1", "A254", "A280", "A365"]) == ["A254", "A280", "A365"]
    assert detect_spectral_names(["F1", "PCB153", "PCB180"]) == []
    assert detect_spectral_names(["F1", "F2", "F3", *make_names("V{}", 1, 200)]) == []


@pytest.mark.parametrize(
    "spectrum", [make_names("X{}", 1, 6), make_names("X{}", 1, 200), make_names("{}", 0, 400, 4)]
)
def test_spectrum_may_start_at_a_small_number(spectrum):
    assert detect_spectral_names(["thm", *spectrum]) == spectrum


def test_default_prefixes_take_precedence_and_competing_series_are_rejected():
    plain = make_names("{}", 300, 320)
    a_names = make_names("A{}", 200, 300)
    t_names = make_names("T{}", 200, 300)
    assert detect_spectral_names(a_names + plain) == plain
    assert detect_spectral_names(a_names + make_names("F{}", 1, 13)) == a_names
    assert detect_spectral_names(a_names + t_names, spectrum="^[AT]") == a_names + t_names
    for competing_names in t_names, ["254", "280", "365"]:
        with pytest.raises(InputError, match=r"could be any of 'A200' to 'A299'.*--spectrum"):
            detect_spectral_names(a_names + competing_names)


@pytest.mark.parametrize(
    "pattern",
    [
        "A{}",
        "nm_{}",
        "wl{}",
        "Wave_{}",
        "spc.{}",
        "NIR.{} nm",
        "{} cm-1",
        "{} (cm⁻¹)",
        "X{}.nm",
        "{:.6e}",
    ],
)
def test_common_wavelength_headings_are_parsed(read_in_format, pattern):
    table = read_in_format(build_rows(wavelengths=[pattern.format(nm) for nm in NIR_WAVELENGTHS]))
    assert_array_equal(table.grid.emission, NIR_WAVELENGTHS)
    assert_array_equal(table.spectra, SPECTRA)


@pytest.mark.parametrize(
    "pattern",
    [
        "Ex{0}_Em{1}",
        "EX{0}EM{1}",
        "{0}/{1}",
        "f{0}/{1}",
        "Em{1} Ex{0}",
        "ex{0}.em{1}",
        "Ex {0} nm/Em {1} nm",
    ],
)
def test_common_eem_headings_are_parsed(read_in_format, pattern):
    pairs = [(ex, em + 0.5) for ex in range(250, 290, 5) for em in range(300, 350, 10)]
    grid = read_in_format(build_rows(wavelengths=[pattern.format(*pair) for pair in pairs])).grid
    assert list(zip(grid.excitation, grid.emission, strict=True)) == pairs


@pytest.mark.parametrize("separators", [",.", ".,", " ,", "\N{NO-BREAK SPACE}."])
def test_wavelength_may_have_a_thousands_separator(read_in_format, separators):
    axis = np.arange(960.5, 1040, 2)
    names = [f"{value:,}".translate(str.maketrans(",.", separators)) for value in axis]
    assert_array_equal(read_in_format(build_rows(wavelengths=names)).grid.emission, axis)


@pytest.mark.parametrize("other_name", ["250/365", "F470/520", "a275_295"])
def test_ratios_and_slopes_are_not_wavelengths(tmp_path, other_name):
    table = read_rows(tmp_path, [["a254", "a280", "a365", other_name], *SPECTRA[:, :4]])
    assert table.grid.names == ("a254", "a280", "a365")

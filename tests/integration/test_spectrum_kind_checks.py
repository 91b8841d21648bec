"""Imports, models and indices never mix spectra of different axis units or quantities."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from support.exports import (
    EMISSION,
    FLAT_EEM,
    format_delimited,
    format_jcamp,
    format_matrix,
    import_table,
    run_import,
    write_file,
)

import dbp_cv as api
from dbp_cv.errors import InputError
from dbp_cv.instruments.readers import read_scans
from dbp_cv.instruments.scan_loading import get_common_kind
from dbp_cv.instruments.source_file import SourceFile, read_absorbance
from dbp_cv.spectra.spectrum_kind import SpectrumKind

VALUES = np.linspace(0.9, 0.1, len(EMISSION)).round(4)


def make_kind(axis_unit=None, quantity=None):
    return SpectrumKind(axis_unit=axis_unit, quantity=quantity)


def format_columns(heading, values=VALUES):
    return f"{heading}\n" + format_delimited(zip(EMISSION, values, strict=True), ",")


@pytest.mark.parametrize(
    ("text", "axis_unit", "quantity"),
    [
        (format_columns("cm-1,%T"), "cm-1", "percent transmittance"),
        (format_columns("Wavelength,Reflectance\nnm,%"), "nm", "percent reflectance"),
        (format_columns("XUNITS,1/CM\nYUNITS,ABSORBANCE\nXYDATA"), "cm-1", "absorbance"),
        (format_columns("Wavelength (nm),Abs\n-,-"), "nm", "absorbance"),
        (format_columns("Title,absorbance of x\nx,y"), None, None),
        (
            format_delimited(
                [["nm", "A", "T", "R (2)"], *zip(EMISSION, *[VALUES] * 3, strict=True)], ","
            ),
            "nm",
            None,
        ),
        (
            format_delimited([["id", *(f"T{x}" for x in EMISSION)], ["a", *VALUES]], ","),
            None,
            "transmittance",
        ),
        (
            format_delimited(
                [["id", *EMISSION], ["", *["Abs"] * len(EMISSION)], ["a", *VALUES]], ","
            ),
            None,
            "absorbance",
        ),
        (
            format_delimited(
                [["id", *EMISSION], ["", *["1/cm"] * len(EMISSION)], ["a", *VALUES]], ","
            ),
            None,
            None,
        ),
        (format_jcamp(VALUES, quantity="TRANSMITTANCE"), "nm", "fractional transmittance"),
        (format_matrix(FLAT_EEM, corner="EmWl [nm]"), "nm", "intensity"),
    ],
    ids=range(11),
)
def test_readers_keep_the_stated_kind(tmp_path, text, axis_unit, quantity):
    scans = read_scans(SourceFile(write_file(tmp_path / "a.csv", text)))
    assert get_common_kind(scans) == make_kind(axis_unit, quantity)


def test_a_row_of_units_may_not_contradict_the_column_names(tmp_path):
    rows = [["id", *(f"A{x}" for x in EMISSION)], ["", *["%T"] * len(EMISSION)], ["a", *VALUES]]
    with pytest.raises(InputError, match=r"row of units .* percent transmittance, not absorbance"):
        import_table(tmp_path, write_file(tmp_path / "a.csv", format_delimited(rows, ",")))


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ("nm,Abs", "cm-1,Abs", r"a\.csv is on an axis in nm; .*b\.csv is on an axis in cm-1"),
        ("nm,%T", "nm,T (fraction)", "percent transmittance; .* fractional transmittance"),
        ("nm,%T", "nm,Transmittance", "percent transmittance; .* is transmittance"),
        ("nm,Abs", "nm,Kubelka-Munk", "absorbance; .* Kubelka-Munk"),
        ("nm,Abs", "nm,Abs 1st derivative", "absorbance; .* first derivative of absorbance"),
    ],
)
def test_conflicting_kinds_are_rejected_as_samples_and_as_blanks(tmp_path, first, second, message):
    sample = write_file(tmp_path / "a.csv", format_columns(first))
    other = write_file(tmp_path / "b.csv", format_columns(second, VALUES / 2))
    for arguments in [other], ["--blank", other]:
        with pytest.raises(InputError, match=message):
            import_table(tmp_path, sample, *arguments, "--interpolate")


def test_a_spectrum_of_unknown_kind_joins_any_other(tmp_path):
    paths = [
        write_file(tmp_path / f"{index}.csv", format_columns(heading))
        for index, heading in enumerate(["x,y", "nm,y", "x,Abs"])
    ]
    scans = [scan for path in paths for scan in read_scans(SourceFile(path))]
    assert get_common_kind(scans) == make_kind("nm", "absorbance")


@pytest.mark.parametrize(
    ("heading", "message"),
    [
        ("nm,T", "transmittance, not absorbance"),
        ("Wavelength,a\nnm,%T", "percent transmittance, not absorbance"),
        ("##YUNITS=TRANSMITTANCE\n##XYPOINTS=(XY..XY)", "transmittance, not absorbance"),
        ("cm-1,Abs", "on an axis in cm-1, not nm"),
    ],
)
def test_the_inner_filter_correction_requires_absorbance(tmp_path, heading, message):
    sample = write_file(tmp_path / "a.csv", format_matrix(FLAT_EEM, corner="EmWl [nm]"))
    values = np.full(len(EMISSION), 0.5)
    absorbance = write_file(tmp_path / "optical/a.csv", format_columns(heading, values))
    with pytest.raises(InputError, match=message):
        import_table(tmp_path, sample, "--absorbance", absorbance)
    write_file(absorbance, format_columns("nm,Abs", values))
    assert_allclose(
        np.nanmax(import_table(tmp_path, sample, "--absorbance", absorbance).spectra), 10**0.5
    )


def write_spectra(path, heading, values):
    rows = "".join(f"{nm},{value}\n" for nm, value in zip(range(240, 300, 2), values, strict=True))
    return write_file(path, f"{heading}\n{rows}")


def make_wide_table(prefix):
    spectra = np.random.default_rng(0).uniform(0.1, 0.9, (12, 30))
    columns = {f"{prefix}{nm}": spectra[:, i] for i, nm in enumerate(range(240, 300, 2))}
    return pl.DataFrame({"thm": 100 * spectra[:, 7], **columns})


def test_a_model_rejects_a_table_of_another_quantity(tmp_path):
    api.fit(make_wide_table("A"), response="thm", features="auto").save(tmp_path / "m")
    assert api.load(tmp_path / "m").summary.spectrum_kind.quantity == "absorbance"
    assert len(api.predict(tmp_path / "m", make_wide_table(""))) == 12
    for command in api.predict, api.validate, api.update:
        with pytest.raises(InputError, match="transmittance, not absorbance"):
            command(tmp_path / "m", make_wide_table("T"))


def test_an_imported_table_keeps_its_kind_for_models_and_later_imports(tmp_path):
    make_wide_table("T").write_csv(tmp_path / "t.csv")
    table = tmp_path / "table.csv"
    run_import(tmp_path / "t.csv", "--out", table)
    with pytest.raises(InputError, match="transmittance, not absorbance"):
        api.predict(api.fit(make_wide_table("A"), response="thm", features="auto"), table)
    scan = write_spectra(tmp_path / "a.csv", "nm,Abs", np.linspace(0.5, 0.1, 30))
    with pytest.raises(InputError, match="not of one kind"):
        run_import(table, scan, "--out", table)
    run_import(scan, "--out", table)
    other = write_spectra(tmp_path / "b.csv", "Wavenumber (cm-1),Abs", np.linspace(0.5, 0.1, 30))
    with pytest.raises(InputError, match="nm, not cm-1"):
        run_import(other, "--grid", table, "--out", tmp_path / "other.csv")


@pytest.mark.parametrize(
    ("heading", "value", "expected"),
    [
        ("nm,Abs", 0.3, 0.3),
        ("nm,%T", 10, 1),
        ("nm,T (fraction)", 0.01, 2),
        ("nm,T (fraction)", 50, None),
        ("nm,Transmittance", 0.5, None),
        ("nm,%R", 50, None),
        ("Wavenumber (cm-1),Abs", 0.3, None),
    ],
)
def test_indices_read_absorbance_or_transmittance_of_stated_scale(
    tmp_path, heading, value, expected
):
    scan = write_spectra(tmp_path / "a.csv", heading, [value] * 30)
    run_import(scan, "--out", tmp_path / "table.csv")
    if expected:
        assert api.indices(tmp_path / "table.csv")["a254"].item() == pytest.approx(expected)
    else:
        with pytest.raises(InputError, match="has no indices"):
            api.indices(tmp_path / "table.csv")


def test_index_features_reject_transmittance():
    with pytest.raises(InputError, match="transmittance, not absorbance"):
        api.fit(make_wide_table("T"), response="thm", features="indices")


def test_transmittance_is_not_absorbance_once_the_first_row_is_deleted(tmp_path):
    for name, value in ("a", 10), ("b", 20):
        write_spectra(tmp_path / f"scans/{name}.csv", "nm,%T", [value] * 30)
    table = tmp_path / "table.csv"
    run_import(tmp_path / "scans", "--out", table)
    header, _, second_row = table.read_text().splitlines()
    table.write_text(f"{header}\n{second_row}\n")
    with pytest.raises(InputError, match="transmittance, not absorbance"):
        api.indices(table)


def test_a_sample_may_be_named_like_a_quantity(tmp_path):
    scan = write_spectra(
        tmp_path / "a.csv", "Wavelength (nm),Intake,Transmission,UV", ["1,2,3"] * 30
    )
    run_import(scan, "--out", tmp_path / "table.csv")
    assert api.indices(tmp_path / "table.csv")["a254"].to_list() == [1, 2, 3]


def test_a_heading_states_the_quantity_even_if_the_file_name_contains_it(tmp_path):
    path = write_spectra(tmp_path / "Transmittance_a.csv", "nm,Transmittance", [0.5] * 30)
    assert read_absorbance(path)[0].kind.quantity == "transmittance"

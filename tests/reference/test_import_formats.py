"""Real spectra, plate scans and vendors' files, against their known contents."""

import json
import random

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.exports import import_table, write_file

from dbp_cv.errors import InputError
from dbp_cv.instruments.readers import read_scans
from dbp_cv.instruments.source_file import SourceFile
from dbp_cv.io.table_reader import read_table

UNSUPPORTED_FILES = {
    "asd/soil.asd": "ASD format.*ViewSpec",
    "spc/shimadzu_01.spc": "Shimadzu SPC.*UVProbe",
}


def load_expected(path):
    expected = json.loads(path.with_name("expected.json").read_text())
    return expected["files"][path.name] if "files" in expected else expected


def test_every_export_has_its_axes_sum_and_spot_values(reference, tmp_path):
    expected = json.loads((reference / "exports/expected.json").read_text())
    files = {
        key: properties
        for key, properties in expected.items()
        if "sum" in properties and key not in UNSUPPORTED_FILES
    }
    assert len(files) == 32
    for key, properties in files.items():
        options = ["--sheet", "Matriz"] * ("Matriz" in key)
        table = import_table(tmp_path, reference / "exports" / key, *options)
        assert table.saturated_mask.sum() == 10 * key.endswith("pmppp_salt.csv"), key
        spectra = np.where(table.saturated_mask, 10, table.spectra)  # A Cary's over-range readings.
        spectra = spectra[:1] if key.endswith("nir.spc") else spectra
        grid = table.grid
        axes = properties["axes"]
        coordinates = {"sample": np.arange(len(spectra)) + 1, "excitation": grid.excitation}
        for name, axis in axes.items():
            unique_values = np.unique(coordinates.get(name, grid.emission))
            assert (len(unique_values), unique_values[0], unique_values[-1]) == pytest.approx(
                tuple(axis.values())
            ), key
        assert np.nansum(spectra) == pytest.approx(properties["sum"], rel=1e-7), key
        assert np.isnan(spectra).sum() == properties.get("missing", 0), key
        for *leading_coordinates, wavelength, value in properties["spots"]:
            column_mask = np.isclose(grid.emission, wavelength, rtol=1e-9)
            column_mask &= (
                grid.excitation == leading_coordinates[0] if "excitation" in axes else True
            )
            row = int(leading_coordinates[0]) - 1 if "sample" in axes else 0
            assert spectra[row, column_mask].tolist() == pytest.approx([value], rel=1e-9), key


@pytest.mark.parametrize(("file", "message"), UNSUPPORTED_FILES.items())
def test_unsupported_vendor_format_is_rejected_by_name(reference, tmp_path, file, message):
    with pytest.raises(InputError, match=message):
        import_table(tmp_path, (reference / "exports" / file).parent / file.split("/")[1])


@pytest.mark.parametrize(
    "file",
    ["jcamp/tannic_acid.jdx", "spc/nir.spc", "opus/BF_lo_01_soil_cal.1", "omnic/sample1.spa"],
)
def test_truncated_vendor_file_is_read_completely_or_rejected(reference, tmp_path, file, capsys):
    source = reference / "exports" / file
    data = source.read_bytes()
    expected = [scan.values for scan in read_scans(SourceFile(source))]
    for length in (*range(0, 700, 37), *random.Random(1).choices(range(len(data)), k=40)):
        path = write_file(tmp_path / source.name, data[:length])
        try:
            assert_allclose([scan.values for scan in read_scans(SourceFile(path))], expected)
        except InputError as error:
            assert str(path) in str(error)
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    "file",
    [
        "plate_tecan/scan.csv",
        "plate_tecan/scan_overflow_emptied.csv",
        "plate_biotek/scan.txt",
        "plate_biotek/scan_overflow.txt",
        "plate_biotek/scan_without_results.txt",
        "row_names/micronir.xlsx",
        "cary_ceiling/aaq_ans.csv",
        "dpt_folder/RS-1.dpt",
    ],
)
def test_export_has_its_shape_sum_and_spot_value(reference, tmp_path, file):
    path = reference / "exports" / file
    expected = load_expected(path)
    table = import_table(tmp_path, path.parent if path.suffix == ".dpt" else path)
    ids = table.get_column("id").text
    spot = expected["spot"]
    assert list(table.spectra.shape) == expected["shape"]
    assert ids == expected.get("ids", ids)
    assert table.saturated_mask.sum() == (0 if "emptied" in file else expected.get("saturated", 0))
    expected_sum = expected.get("sum", expected.get("sum_of_others"))
    assert np.nansum(table.spectra) == pytest.approx(expected_sum, rel=1e-6)
    spectrum = table.spectra[ids.index(spot.get("id", ids[0]))]
    assert spectrum[table.grid.emission == spot["wavelength"]].tolist() == [spot["value"]]


def test_column_names_with_slashes_are_an_eem(reference):
    path = reference / "exports/eem_slash_names/table.csv"
    expected = load_expected(path)
    table = read_table(path)
    spot = expected["spot"]
    grid = table.grid
    assert list(table.spectra.shape) == expected["shape"]
    assert np.nansum(table.spectra) == pytest.approx(expected["sum"])
    spectrum = table.spectra[table.get_column("GRnumber").text.index(spot["id"])]
    is_spot = (grid.excitation == spot["excitation"]) & (grid.emission == spot["emission"])
    assert spectrum[is_spot].tolist() == [spot["value"]]


@pytest.mark.parametrize(
    ("file", "message"), [("plate_softmax/scan.txt", "SoftMax Pro"), ("matlab/corn.mat", "MATLAB")]
)
def test_softmax_and_matlab_files_are_rejected_by_name(reference, tmp_path, file, message):
    with pytest.raises(InputError, match=message):
        import_table(tmp_path, reference / "exports" / file)


def test_vendor_edge_cases_have_their_values(reference, tmp_path):
    directory = reference / "exports/vendor_edge_cases"
    table = import_table(tmp_path, *sorted(directory.glob("difdup*")))
    assert_array_equal(table.spectra, [range(404, 414), range(504, 514)])
    assert_allclose(*import_table(tmp_path, *directory.glob("*.spc")).spectra, rtol=0)


@pytest.mark.parametrize(
    "stems",
    [
        ("absorbance_nm", "absorbance_wavenumber"),
        ("absorbance_wavenumber", "kubelka_munk"),
        ("transmittance_fraction", "transmittance_percent"),
        ("absorbance_nm", "uv_transmittance"),
    ],
)
def test_vendor_files_of_different_kinds_are_rejected(reference, tmp_path, stems):
    paths = [reference / f"exports/vendor_edge_cases/{stem}.jdx" for stem in stems]
    with pytest.raises(InputError, match="not of one kind"):
        import_table(tmp_path, *paths, "--interpolate")


def test_one_scan_with_four_results_is_read(reference):
    assert len(read_table(reference / "cases/one_scan_four_results.csv").row_numbers) == 40

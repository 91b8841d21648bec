"""Real EEM exports, against their known contents."""

import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.exports import format_matrix, import_table, write_file
from support.import_inputs import SPECIFIC_READERS, accepts_file

from dbp_cv.errors import InputError
from dbp_cv.instruments.source_file import read_absorbance
from dbp_cv.io.csv_writer import write_csv
from dbp_cv.io.table_reader import read_table

UNSUPPORTED_FILES = {
    "cary_eclipse/custom_cary.csv": "synchronous scan",
    "edinburgh_f900/F900.txt": "Edinburgh",
    "shimadzu_two_column/shimadzu.TXT": "no excitation axis",
    "perkinelmer_ls45/0124 SCX3 230 550#01.sp": "single scan",
}


@pytest.fixture(scope="module")
def expected(reference):
    return json.loads((reference / "instruments" / "expected.json").read_text())


def test_every_eem_has_its_grid_sum_and_spot_values(reference, expected, tmp_path):
    eems = {
        key: properties
        for key, properties in expected.items()
        if "sum" in properties and key not in UNSUPPORTED_FILES
    }
    assert len(eems) == 20
    for key, properties in eems.items():
        file, _, sample = key.partition("#")
        table = import_table(tmp_path, reference / "instruments" / file)
        row = table.get_column("id").text.index(sample) if sample else 0
        values = np.where(table.saturated_mask[row], 9999.9, table.spectra[row])
        excitations, emissions = table.grid.excitation, table.grid.emission
        for name, axis in ("ex", excitations), ("em", emissions):
            assert len(set(axis)) == properties[f"n_{name}"], key
            assert {axis.min(), axis.max()} == {
                properties[f"{name}_first"],
                properties[f"{name}_last"],
            }, key
        assert values.sum() == pytest.approx(properties["sum"], rel=1e-12), key
        for excitation, emission, value in properties["spots"]:
            assert values[(excitations == excitation) & (emissions == emission)].tolist() == [
                value
            ], key


def test_every_absorbance_has_its_spot_values(reference, expected):
    spectra = {key: properties for key, properties in expected.items() if "n" in properties}
    assert len(spectra) == 2
    for key, properties in spectra.items():
        (spectrum,) = read_absorbance(reference / "instruments" / key)
        assert len(spectrum.values) == properties["n"]
        for wavelength, value in properties["spots"]:
            assert spectrum.values[spectrum.wavelengths == wavelength].tolist() == [value]


@pytest.mark.parametrize(("file", "reason"), UNSUPPORTED_FILES.items())
def test_unsupported_layouts_are_rejected_with_the_reason(reference, tmp_path, file, reason):
    with pytest.raises(InputError, match=reason):
        import_table(tmp_path, reference / "instruments" / file)


def test_corrections_reproduce_eemr(reference, expected, tmp_path):
    directory = reference / "instruments/complete_set_cary"
    eemr_results = expected["complete_set_cary#upstream"]
    samples = sorted(directory.glob("sample*"))
    raw = import_table(tmp_path, *samples).spectra

    def compute_ratio(*options):
        corrected = import_table(tmp_path, *samples, *options).spectra
        return np.divide(corrected, raw, out=np.full_like(raw, np.nan), where=raw != 0)

    assert 1 / compute_ratio("--raman", directory / "nano.csv")[raw != 0] == pytest.approx(
        eemr_results["raman_area"], abs=5e-7
    )
    subtracted = import_table(tmp_path, samples[0], "--blank", directory / "nano.csv").spectra.sum()
    assert subtracted == pytest.approx(eemr_results["sample1_minus_blank_sum"], rel=1e-5)
    factors = compute_ratio("--absorbance", directory / "absorbance.csv")
    ranges = np.column_stack([np.nanmin(factors, axis=1), np.nanmax(factors, axis=1)])
    assert ranges.round(4).tolist() == list(eemr_results["ife_factor_range"].values())


def test_trueman_table_round_trips_through_single_exports(reference, tmp_path):
    original = read_table(reference / "trueman" / "dataset-plant.csv")
    excitation, emission = np.unique(original.grid.excitation), np.unique(original.grid.emission)
    ids = [f"{row * 7 % 38:03}" for row in original.row_numbers]
    for i, (name, spectrum) in enumerate(zip(ids, original.spectra, strict=True)):
        rows = ("emission", "excitation")[i % 2]
        write_file(
            tmp_path / "eems" / f"{name}.csv",
            format_matrix(spectrum.reshape(len(excitation), -1), excitation, emission, rows=rows),
        )
    values = {name: original.get_column(name).text for name in original.column_names}
    write_csv(tmp_path / "lab.csv", {"id": ids, **values})

    reimported = import_table(
        tmp_path, tmp_path / "eems", "--lab", tmp_path / "lab.csv", "--id", "id"
    )
    assert reimported.grid.names == original.grid.names
    assert_array_equal(reimported.spectra, original.spectra)
    assert {name: reimported.get_column(name).text for name in reimported.column_names} == {
        "id": ids,
        **values,
    }


def test_no_two_readers_accept_a_real_export(reference):
    for path in (*reference.glob("instruments/*/*"), *reference.glob("exports/*/*.*")):
        assert sum(accepts_file(reader, path) for reader in SPECIFIC_READERS) <= 1, path

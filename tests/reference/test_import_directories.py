"""Researchers' directories and lab sheets, against the same corrections in plain NumPy."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from support import QUICK_OPTIONS, read_run_numbers
from support.exports import format_delimited, import_table, write_file

import dbp_cv as api
from dbp_cv.errors import InputError
from dbp_cv.io.table_reader import read_table


def load_aqualog(path):
    """Return ascending excitations, ascending emissions, and values with a row per excitation."""
    cells = np.genfromtxt(path, delimiter="\t")
    return cells[0, :0:-1], cells[1:, 0], cells[1:, :0:-1].T


def compute_expected_corrections(sample_path, blank_path, absorbance):
    """Return the EEM corrected for its blank and the inner filter, and the blank's Raman area."""
    excitation, emission, values = load_aqualog(sample_path)
    blank = load_aqualog(blank_path)[2]
    wavelengths, absorbances = absorbance[::-1].T
    excitation_absorbance = np.interp(excitation, wavelengths, absorbances)[:, None]
    total = excitation_absorbance + np.interp(emission, wavelengths, absorbances, left=np.nan)
    raman_band = np.arange(371, 428, 2)
    blank_at_350 = [np.interp(350, excitation, column) for column in blank.T]
    raman_area = np.trapezoid(np.interp(raman_band, emission, blank_at_350), raman_band)
    return (values - blank) * 10 ** (total / 2), raman_area


def test_manual_exports_subtract_their_blanks(reference, tmp_path):
    directory = reference / "exports/aqualog_waterfall"
    table = import_table(tmp_path, directory, "--blank", directory)
    for spectrum, name in zip(table.spectra, ["CAMAS01", "LCEP02"], strict=True):
        sample, blank = (
            np.loadtxt(directory / f"{name} (01) - Waterfall Plot {part}.dat", skiprows=1)
            for part in ("Sample", "Blank")
        )
        assert_allclose(spectrum, (sample - blank)[:, :0:-1].T.ravel())


def test_waterfall_directory_imports_with_its_corrections(reference, tmp_path):
    directory = reference / "exports/aqualog_waterfall"
    lab = write_file(tmp_path / "lab.csv", "id,doc\nLCEP02,2\nCAMAS01,1\n")
    options = "--blank", directory, "--absorbance", directory, "--raman", directory
    table = import_table(tmp_path, directory, *options, "--lab", lab, "--id", "id")
    for name, spectrum in zip(["LCEP02", "CAMAS01"], table.spectra, strict=True):
        sample, blank, absorbance = (
            directory / f"{name} (01) - {kind}.dat"
            for kind in ("Waterfall Plot Sample", "Waterfall Plot Blank", "Abs Spectra Graphs")
        )
        values, area = compute_expected_corrections(
            sample, blank, np.genfromtxt(absorbance, delimiter="\t")[3:, [0, 9]]
        )
        assert_allclose(spectrum, values.ravel() / area, rtol=1e-9)


def test_queue_imports_with_its_log_and_lab_sheet(reference, tmp_path, caplog):
    queue = reference / "exports/aqualog_queue_with_log/queue"
    options = ["--lab", queue.with_name("Metatable_Manual_240729.xlsx"), "--id", "data_identifier"]
    options += ["--blank", queue, "--absorbance", queue, "--raman-area", "RSU_area_1s"]
    table = import_table(tmp_path, queue, *options, "--integration-time", "integration_time_s")
    sample, blank, absorbance = (next(queue.glob(f"*{kind}.dat")) for kind in ("SEM", "BEM", "ABS"))
    expected = (
        compute_expected_corrections(sample, blank, np.loadtxt(absorbance))[0] / 2647.12614 / 5
    )
    # Wavelengths within 0.005 nm are not interpolated, which limits the agreement.
    assert_allclose(table.spectra[0], expected.ravel(), rtol=1e-6)
    assert np.isfinite(table.spectra).all()
    assert table.get_column("data_identifier").text == ["CDRCKJ01Tre"]
    assert "AqualogSampleQLog.txt" in caplog.text


def test_dilution_directory_imports_with_its_lab_sheet(reference, tmp_path):
    directory = reference / "exports/dilution_as_fraction"
    options = ["--lab", directory / "sample_metadata.xlsx", "--id", "data_identifier"]
    options += ["--raman-area", "RSU_area_1s", "--integration-time", "integration_time_s"]
    table = import_table(tmp_path, directory, *options, "--sample-fraction", "dilution")
    divisors = {"K010 UP 4s": 2904 * 4 * 0.035, "K010 T 2s": 2906 * 2 * 0.05341666666666667}
    expected = [
        load_aqualog(directory / f"{name}.dat")[2].ravel() / divisor
        for name, divisor in divisors.items()
    ]
    assert_allclose(table.spectra, expected, rtol=1e-12)


def test_sample_fractions_are_rejected_as_dilution_factors(reference, tmp_path):
    directory = reference / "exports/dilution_as_fraction"
    options = [directory, "--lab", directory / "sample_metadata.xlsx", "--id", "data_identifier"]
    options += ["--raman-area", "RSU_area_1s", "--integration-time", "integration_time_s"]
    with pytest.raises(InputError, match="--sample-fraction"):
        import_table(tmp_path, *options, "--dilution", "dilution")
    table = import_table(tmp_path, *options, "--sample-fraction", "dilution")
    factors_by_sample = {
        "K010 UP 4s": (2904, 4, 0.035),
        "K010 T 2s": (2906, 2, 0.05341666666666667),
    }
    for spectrum, (name, (area, time, fraction)) in zip(
        table.spectra, factors_by_sample.items(), strict=True
    ):
        raw = np.loadtxt(directory / f"{name}.dat", skiprows=1)[:, :0:-1].T.ravel()
        assert_allclose(spectrum, raw / area / time / fraction, rtol=1e-12)


def test_real_table_joins_its_lab_sheet_by_row_and_by_time(reference, tmp_path):
    spectra, lab = sorted((reference / "exports/spectra_and_lab_apart/mux").iterdir())
    options = spectra, "--lab", lab
    by_row = import_table(tmp_path, *options, "--by-row").get_column("DOC_mgL").text
    by_time = import_table(tmp_path, *options, "--time", "DateTime", "--tolerance", "12h")
    assert by_row[:3] == ["3.4", "1.9", "2.1"]
    assert by_time.get_column("DOC_mgL").text == by_row


def test_gasoline_gives_the_same_run_from_single_files_and_transposed(reference, stan, tmp_path):
    source = reference / "regression/nir_gasoline.csv"
    original = read_table(source)
    for row, spectrum in zip(original.row_numbers, original.spectra, strict=True):
        write_file(
            tmp_path / f"in/g{row}.txt",
            format_delimited(zip(original.grid.emission, spectrum, strict=True), "\t"),
        )
    results = zip(
        (f"g{row}" for row in original.row_numbers), original.get_column("octane").text, strict=True
    )
    lab = write_file(tmp_path / "lab.csv", format_delimited([("id", "octane"), *results], ","))
    import_table(tmp_path, tmp_path / "in", "--lab", lab, "--id", "id")
    cells = [line.split(",") for line in source.read_text().splitlines()]
    transposed_path = write_file(
        tmp_path / "turned.csv", format_delimited(zip(*cells, strict=True), ",")
    )
    first, *others = (
        read_run_numbers(
            api.cross_validate(
                table, tmp_path / f"run{i}", **QUICK_OPTIONS | {"response": "octane"}
            ).directory
        )
        for i, table in enumerate([source, tmp_path / "out/table.csv", transposed_path])
    )
    for name in ("predictions", "mae_draws", "baselines"):
        assert all(pl.DataFrame(other[name]).equals(pl.DataFrame(first[name])) for other in others)

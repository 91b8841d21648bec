"""Real tables with layout faults, and real lab sheets."""

import json

import pytest
from numpy.testing import assert_array_equal
from support import run_cli
from support.lab_sheets import read_response

from dbp_cv.errors import InputError
from dbp_cv.io.table_reader import read_table


def test_real_tables_with_layout_faults_are_read_or_rejected(reference):
    faults = reference / "faults"
    assert (
        len(read_table(faults / "transposed.csv", named=["octane"]).get_column("octane").text) == 30
    )
    with pytest.raises(InputError, match=r"line 42: 'Mean'.*line 43 \('SD'\)"):
        read_table(faults / "mean_and_sd_rows.csv")
    assert_array_equal(read_table(faults / "stray_f1.csv").grid.emission, range(242, 601, 2))
    assert_array_equal(read_table(faults / "row_counter_x1.csv").grid.emission, range(200, 700, 5))


@pytest.mark.parametrize(
    ("name", "options", "response", "non_detects", "total"),
    [
        ("flag_column", "--id sample_id", "result_va", 12, 17.0175 + 12 * 0.2),
        ("long_format", "--id sample_id", "Trichloromethane, wu", 12, None),
        ("long_format", "--time sample_dt --tolerance 30min", "Tribromomethane, wu", 39, None),
        ("repeated_heading", "--id SampleName", "DOC", 0, None),
        ("species_columns", "--id id", "HAA5", 0, None),
        ("samples_across", "", "Total Lithium Solid Digestion", 0, 854.47 + 1011.471 + 813.837),
    ],
)
def test_real_lab_sheets_give_the_expected_results(
    reference, tmp_path, name, options, response, non_detects, total
):
    directory = reference / "lab_sheets" / name
    expected = json.loads((directory / "expected.json").read_text())
    join = options.split() or ["--id", "Sample Description"]
    lab = next(directory.glob("lab.*"))
    output_path = tmp_path / "out/table.csv"
    run_cli("import", directory / "spectra.csv", "--lab", lab, *join, "--out", output_path)
    values, censored, _ = read_response(tmp_path, response)
    assert sum(censored) == non_detects
    assert sum(values) == pytest.approx(total or expected["sum"][response])

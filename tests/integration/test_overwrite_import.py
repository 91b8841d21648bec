"""`import` appends to its table, and never discards rows or edits unless given --overwrite."""

import os

import polars as pl
import pytest
from numpy.testing import assert_array_equal
from support import REPOSITORY_ROOT, read_directory_bytes
from support.exports import format_matrix, make_eem, run_import, write_file

from dbp_cv.errors import InputError
from dbp_cv.io.table_reader import read_table

MODEL_PATH = REPOSITORY_ROOT / "tests/formats/3/auto.model"
DATA_PATH = REPOSITORY_ROOT / "tests/formats/1/kinds/data.csv"


@pytest.fixture
def table_path(tmp_path):
    """A table of the samples a and b, beside the directory `new`, which holds c."""
    for height, name in enumerate(["old/a", "old/b", "new/c"], start=1):
        write_file(tmp_path / f"{name}.csv", format_matrix(make_eem(height)))
    run_import(tmp_path / "old", "--id", "probe", "--out", tmp_path / "history.csv")
    return tmp_path / "history.csv"


def edit_columns(path, **columns):
    """Add or replace `columns` in the CSV file at `path`, as a manual edit would."""
    frame = pl.read_csv(path, infer_schema=False)
    frame.with_columns(pl.Series(*item) for item in columns.items()).write_csv(path)


def assert_heights(path, heights, divisor=1):
    """Assert that the table at `path` holds the EEMs with these peak `heights`, in order."""
    expected = [make_eem(height).ravel() / divisor for height in heights]
    assert_array_equal(read_table(path).spectra, expected)


def test_appending_to_an_input_table_is_idempotent(tmp_path, table_path):
    edit_columns(table_path, thm=["<0.5", "80"])
    for _ in range(2):
        run_import(table_path, tmp_path / "new", "--out", table_path)
        table = read_table(table_path)
        assert table.cells == {"probe": ["a", "b", "c"], "thm": ["<0.5", "80", ""]}
        assert_heights(table_path, [1, 2, 3])


def test_appended_table_is_not_replaced_by_a_later_import(tmp_path, table_path):
    edit_columns(table_path, thm=["70", "80"])
    run_import(table_path, tmp_path / "new", "--out", table_path)
    original_content = table_path.read_bytes()
    for names in ["new"], ["old", "new"]:
        with pytest.raises(InputError, match="would lose"):
            run_import(*(tmp_path / name for name in names), "--id", "probe", "--out", table_path)
    assert table_path.read_bytes() == original_content


def test_lab_results_join_a_table_without_new_scans(tmp_path, table_path):
    lab_path = write_file(tmp_path / "lab.csv", "probe,thm\na,70\nb,80\n")
    run_import(table_path, "--lab", lab_path, "--id", "probe", "--out", table_path)
    assert read_table(table_path).cells == {"probe": ["a", "b"], "thm": ["70", "80"]}


def test_logs_with_the_same_filename_are_appended_with_their_timestamps(tmp_path):
    header = ",".join(map(str, ["time", *range(240, 264, 2)]))
    output_path = tmp_path / "table.csv"
    for day in 1, 2:
        rows = [f"2026-01-0{day} 0{hour}:00" + f",{day}.{hour}" * 12 for hour in (1, 2)]
        write_file(tmp_path / f"day{day}/probe.csv", "\n".join([header, *rows]))
    run_import(tmp_path / "day1", "--out", output_path)
    for _ in range(2):
        run_import(output_path, tmp_path / "day2", "--out", output_path)
        table = read_table(output_path)
        assert table.cells["id"] == [f"probe_{number}" for number in (1, 2, 3, 4)]
        assert [time[9:13] for time in table.cells["time"]] == ["1 01", "1 02", "2 01", "2 02"]
        assert table.spectra[:, 0].tolist() == [1.1, 1.2, 2.1, 2.2]


def test_appending_merges_a_column_of_the_table_and_the_lab_sheet(tmp_path, table_path):
    edit_columns(table_path, thm=["70", None])
    lab_path = write_file(tmp_path / "lab.csv", "probe,thm\nb,80\nc,90\n")
    run_import(
        table_path, tmp_path / "new", "--lab", lab_path, "--id", "probe", "--out", table_path
    )
    assert read_table(table_path).cells == {"probe": ["b", "c", "a"], "thm": ["80", "90", "70"]}
    assert_heights(table_path, [2, 3, 1])


def test_appending_applies_the_same_corrections_once_to_each_sample(tmp_path, table_path):
    run_import(tmp_path / "old", "--raman-area", 2, "--out", table_path)
    original_content = read_directory_bytes(tmp_path)
    with pytest.raises(InputError, match="Raman area: not done here, divided by there"):
        run_import(table_path, tmp_path / "new", "--out", table_path)
    assert read_directory_bytes(tmp_path) == original_content
    for output_path in tmp_path / "all.csv", table_path:
        run_import(table_path, tmp_path / "new", "--raman-area", 2, "--out", output_path)
        assert_heights(output_path, [1, 2, 3], divisor=2)


def test_appending_rejects_a_conflicting_spectrum_or_lab_result(tmp_path, table_path):
    edit_columns(table_path, thm=["70", "80"])
    lab_path = write_file(tmp_path / "lab.csv", "probe,thm\nb,81\nc,90\n")
    conflicting_scan = write_file(tmp_path / "other/a.csv", format_matrix(make_eem(9)))
    original_content = read_directory_bytes(tmp_path)
    with pytest.raises(InputError, match="would lose the spectrum of a"):
        run_import(table_path, conflicting_scan, "--out", table_path)
    with pytest.raises(InputError, match="would lose 'thm' of b"):
        run_import(
            table_path, tmp_path / "new", "--lab", lab_path, "--id", "probe", "--out", table_path
        )
    assert read_directory_bytes(tmp_path) == original_content


@pytest.mark.parametrize("repeats", ["keep", "average"])
def test_import_is_idempotent_when_a_glob_matches_its_output(tmp_path, repeats):
    for height, name in enumerate(["a_1", "a_2", "b_1"], start=1):
        write_file(tmp_path / f"{name}.csv", format_matrix(make_eem(height)))
    contents = set()
    for _ in range(3):
        paths = sorted(tmp_path.glob("*.csv"))
        run_import(*paths, "--repeats", repeats, "--out", tmp_path / "table.csv")
        contents.add((tmp_path / "table.csv").read_bytes())
    assert len(contents) == 1


@pytest.mark.parametrize("sidecar_state", ["current", "of 0.2.0", "of 0.2.0, copied", "deleted"])
@pytest.mark.parametrize("column", ["note", "thm"])
def test_import_does_not_replace_an_edited_table(tmp_path, table_path, sidecar_state, column):
    lab_path = write_file(tmp_path / "lab.csv", "probe,thm\na,70\nb,\n")
    arguments = tmp_path / "old", "--lab", lab_path, "--id", "probe", "--out", table_path
    run_import(*arguments)
    sidecar_path = tmp_path / "history.csv.import.json"
    if sidecar_state == "deleted":
        sidecar_path.unlink()
    elif sidecar_state != "current":
        sidecar_path.write_text(sidecar_path.read_text().replace("sha256", "unknown"))
        os.utime(sidecar_path, (0, 2**32 if "copied" in sidecar_state else 0))
    edit_columns(table_path, **{column: ["70", "80"]})
    original_content = read_directory_bytes(tmp_path)
    with pytest.raises(InputError, match="--overwrite"):
        run_import(*arguments)
    assert read_directory_bytes(tmp_path) == original_content
    run_import(*arguments, "--overwrite")
    assert read_table(table_path).cells == {"probe": ["a", "b"], "thm": ["70", ""]}


def test_import_replaces_its_unedited_table_but_no_other_file(tmp_path, table_path):
    run_import(tmp_path / "new", "--out", table_path)
    assert_heights(table_path, [3])
    for content in DATA_PATH.read_bytes(), b"a note", MODEL_PATH.read_bytes():
        (tmp_path / "user.csv").write_bytes(content)
        with pytest.raises(InputError, match="--overwrite"):
            run_import(tmp_path / "new", "--out", tmp_path / "user.csv")
        assert (tmp_path / "user.csv").read_bytes() == content

"""Joining scans to the lab sheet by name and by row order, and repeated scans."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.exports import format_matrix, import_table, make_eem, write_file
from support.import_inputs import (
    SPECTRA,
    write_eem_directory,
    write_probe_log,
    write_spectrum_files,
)

from dbp_cv.errors import InputError


@pytest.fixture
def directory(tmp_path):
    return write_eem_directory(tmp_path / "eems")


def test_lab_sheet_is_joined_and_unmatched_items_of_both_sides_are_listed(
    tmp_path, directory, caplog
):
    lab = "ID;thm;limit;site;note\nS10.csv;-1,5;<0,5;01;=1+1\nlost;2;1;02;\n007;1,234;1,5;03;@x\n"
    table = import_table(
        tmp_path, directory, "--lab", write_file(directory / "lab.csv", lab), "--id", "id"
    )
    assert table.get_column("id").text == ["S10.csv", "007", "s2"]
    assert_array_equal(table.get_column("thm").parse_numbers(), [-1.5, 1.234, np.nan])
    assert table.get_column("limit").text == ["<0.5", "1.5", None]
    assert table.get_column("site").text == ["01", "03", None]
    assert table.get_column("note").text == ["=1+1", "@x", None]
    assert_array_equal(table.spectra, [make_eem(height).ravel() for height in (3, 1, 2)])
    assert "lab.csv: s2" in caplog.text
    assert "with no export: lost" in caplog.text


def test_duplicates_on_both_sides_are_listed_together(tmp_path, directory):
    write_file(directory / "s2.txt", format_matrix(make_eem()))
    lab = write_file(tmp_path / "lab.csv", "id,thm\n7,1\ns10,2\ns10,3\ns2,4\n")
    with pytest.raises(InputError) as exception_info:
        import_table(tmp_path, directory, "--lab", lab, "--id", "id")
    for part in "duplicate sample 's2'", "duplicate id 's10'", "lines 3, 4", "007", "leading zeros":
        assert part in str(exception_info.value)


def test_repeats_are_averaged_or_kept_with_a_group(tmp_path):
    directory = write_spectrum_files(tmp_path / "in", ["s_1_1.csv", "s_1_2.csv", "s_2.csv"])
    lab = "--lab", write_file(tmp_path / "lab.csv", "id,thm\ns_2,7\ns_1,5\n"), "--id", "id"
    table = import_table(tmp_path, directory, *lab, "--repeats", "average")
    assert_allclose(table.spectra, [SPECTRA[2], SPECTRA[:2].mean(axis=0)])
    table = import_table(tmp_path, directory, *lab, "--repeats", "keep")
    assert table.get_column("group").text == ["s_2", "s_1", "s_1"]
    assert table.get_column("scan").text == ["s_2", "s_1_1", "s_1_2"]
    assert table.get_column("thm").text == ["7", "5", "5"]


def test_decimal_in_a_name_is_not_a_repeat_suffix(tmp_path):
    write_spectrum_files(tmp_path / "in", ["dose_0.5.csv", "dose_0.25.csv", "b.1.csv"])
    table = import_table(tmp_path, tmp_path / "in", "--repeats", "average")
    assert sorted(table.get_column("id").text) == ["b", "dose_0.25", "dose_0.5"]


def test_join_by_row_requires_its_option_and_equal_counts(tmp_path):
    log_path = write_probe_log(tmp_path / "log.fp")
    lab = write_file(tmp_path / "lab.csv", "doc\n1\nNA\n3\n")
    with pytest.raises(InputError, match="--lab needs --id or --time or --by-row"):
        import_table(tmp_path, log_path, "--lab", lab)
    assert import_table(tmp_path, log_path, "--lab", lab, "--by-row").get_column("doc").text == [
        "1",
        None,
        "3",
    ]
    with pytest.raises(InputError, match=r"3 scans, and .* has 2 rows"):
        import_table(tmp_path, log_path, "--lab", write_file(lab, "doc\n1\n\n3\n"), "--by-row")

"""Joining scans to the lab sheet by time."""

import pytest
from numpy.testing import assert_array_equal
from support.exports import import_table, write_file
from support.import_inputs import SPECTRA, write_probe_log

from dbp_cv.errors import InputError


def test_lab_rows_join_the_nearest_scan(tmp_path, caplog):
    log_path = write_probe_log(tmp_path / "log.fp")
    lab = "when;port;doc\n14/03/2024 10:15;a;1,5 mg/L\n14/03/2024 11:35;a;2\n14/03/2024 15:00;a;3\n"
    options = (
        log_path,
        "--lab",
        write_file(tmp_path / "lab.csv", lab),
        "--time",
        "when",
        "--tolerance",
    )
    table = import_table(tmp_path, *options, "30min")
    assert table.get_column("doc").text == [None, "1.5 mg/L", "2"]
    assert_array_equal(table.spectra, SPECTRA)
    assert "within 30min: line 4" in caplog.text
    assert import_table(tmp_path, *options, "0.5h", "--id", "port").get_column("doc").text == [
        "1.5 mg/L",
        None,
        "2",
    ]
    with pytest.raises(InputError, match="the closest is 5 min away"):
        import_table(tmp_path, *options, "1min")
    write_file(tmp_path / "lab.csv", lab.replace("14/", "04/"))
    with pytest.raises(InputError, match="day or the month first"):
        import_table(tmp_path, *options, "30min")


def test_time_of_day_is_used_and_ambiguous_times_are_rejected(tmp_path):
    def join_results(columns, timestamps, lab_timestamp):
        rows = [
            f"{timestamp},{','.join([f'{i}.5'] * 12)}" for i, timestamp in enumerate(timestamps)
        ]
        header = f"{columns},{','.join(map(str, range(200, 224, 2)))}"
        (tmp_path / "s.csv").write_text("\n".join([header, *rows]))
        (tmp_path / "lab.csv").write_text(f"{columns},y\n{lab_timestamp},7\n")
        options = "--lab", tmp_path / "lab.csv", "--time", "Date", "--tolerance", "5min"
        return import_table(tmp_path, tmp_path / "s.csv", *options).get_column("y").text

    hours = [f"2020-03-01,{hour}:00" for hour in (10, 11, 12)]
    assert join_results("Date,Time", hours, hours[1]) == [None, "7", None]
    with pytest.raises(InputError, match="any of 3 scans"):
        join_results("Date", ["2020-03-01"] * 3, "2020-03-01")
    with pytest.raises(InputError, match="time zone"):
        join_results(
            "Date", ["2020-03-01T10:00+02:00", "2020-03-01T11:00+02:00"], "2020-03-01 08:00"
        )

"""JCAMP-DX: compressed tables, decimal commas and multiple blocks."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.exports import EMISSION, format_jcamp, import_table, write_file
from support.import_inputs import SPECTRA, read_content

from dbp_cv.errors import InputError

VALUES = np.arange(1, 9) / 8


def format_jcamp_table(table, point_count):
    header = f"##TITLE=t\n##FIRSTX=400\n##LASTX={399 + point_count}\n##NPOINTS={point_count}"
    return f"{header}\n##XYDATA=(X++(Y..Y))\n{table}\n##END=\n"


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("400E04JJJ\n403E07", [504, 505, 506, 507]),
        ("400e04jU\n403e07", [-504, -505, -506, -507]),
        ("400E04\n401E05E06", [504, 505, 506]),
        ("400A0JB0\n403C0K", [10, 11, 20, 30, 32]),
        ("400@U\n403A0JJ\n405A2K\n406A4", [0, 0, 0, 10, 11, 12, 14]),
        ("400A0JJ\n403@", [10, 11, 12]),
        ("400 1E2 1.5E+01-2.5e-01+3", [100, 15, -0.25, 3]),
        ("400 1 ? 3", [1, np.nan, 3]),
    ],
)
def test_valid_tables_are_decoded(tmp_path, table, expected):
    (scan,) = read_content(tmp_path / "a.jdx", format_jcamp_table(table, len(expected)))
    assert_array_equal(scan.values[0], expected)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("400E04JJJ\n403E08", "check of the values fails"),
        ("400E04JJ\n402E06", "says NPOINTS=4"),
        ("400As9999999", "repeats more than the limit"),
        ("400 1 2 3 x", "cannot read"),
    ],
)
def test_damaged_tables_are_rejected(tmp_path, table, message):
    with pytest.raises(InputError, match=message):
        read_content(tmp_path / "a.jdx", format_jcamp_table(table, 4))


def test_text_after_the_end_record_is_ignored(tmp_path):
    (scan,) = read_content(tmp_path / "a.jdx", format_jcamp(VALUES, np.arange(8)) + "\x1a")
    assert_array_equal(scan.values[0], VALUES)


@pytest.mark.parametrize("link", ["", "##TITLE=all\n##DATA TYPE=LINK\n##BLOCKS=3\n"])
def test_every_spectrum_block_is_read(tmp_path, link):
    structure = "##TITLE=molecule\n##JCAMP-CS=3.7\n##END=\n"
    blocks = format_jcamp(VALUES, np.arange(8)) + structure + format_jcamp(2 * VALUES, np.arange(8))
    scans = read_content(tmp_path / "a.jdx", link + blocks + "##END=\n" * bool(link))
    assert_array_equal([scan.values[0] for scan in scans], [VALUES, 2 * VALUES])


def test_decimal_commas_are_read_correctly_or_rejected(tmp_path):
    text = format_jcamp(SPECTRA[0])
    table = import_table(
        tmp_path, write_file(tmp_path / "a.jdx", text.replace(".", ",").replace(",,", ".."))
    )
    assert_array_equal(table.spectra[0], SPECTRA[0])
    assert_array_equal(table.grid.emission, EMISSION)
    header, data = text.split("(X++(Y..Y))")
    with pytest.raises(InputError, match="says NPOINTS=109"):
        import_table(
            tmp_path,
            write_file(tmp_path / "a.jdx", header + "(X++(Y..Y))" + data.replace(".", ",")),
        )


@pytest.mark.parametrize(
    ("data", "values"),
    [("1A0JS2\n13B2", range(10, 23)), ("1A0UJJJ $$ T\n6A3", [10, 10, 10, 11, 12, 13])],
)
def test_repeat_counts_and_spaced_labels_are_read(tmp_path, data, values):
    header = (
        f"##TITLE=t\n##Y FACTOR=0.5\n##FIRSTX=1\n##LASTX={len(values)}\n##NPOINTS={len(values)}"
    )
    (scan,) = read_content(tmp_path / "a.jdx", f"{header}\n##XYDATA=(X++(Y..Y))\n{data}\n##END=\n")
    assert_array_equal(scan.values[0], np.array(values) / 2)

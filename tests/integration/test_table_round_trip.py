"""Property tests: every table format reads back, and corrupt files fail cleanly."""

import random
import re

import numpy as np
import openpyxl
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal
from support.exports import EEM_FORMATTERS, make_eem, write_file

from dbp_cv.errors import InputError
from dbp_cv.instruments.readers import read_scans
from dbp_cv.instruments.source_file import SourceFile, read_absorbance
from dbp_cv.io import delimited
from dbp_cv.io.csv_writer import write_csv
from dbp_cv.io.gap_interpolation import interpolate_short_gaps
from dbp_cv.io.table_reader import read_table

DETERMINISTIC = settings(derandomize=True, database=None, deadline=None, max_examples=200)
SHAPES = st.tuples(st.integers(1, 5), st.integers(1, 6))
FINITE_SPECTRA = arrays(float, SHAPES, elements=st.floats(allow_infinity=False))
TEXT_FORMATS = st.fixed_dictionaries(
    {
        "dialect": st.sampled_from([",.", "\t.", ";.", ";,", "\t,", ",,"]),
        "number": st.sampled_from(["{!r}", "{:.17e}", "{:.17E}"]),
        "encoding": st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"]),
        "ending": st.sampled_from(["\n", "\r\n", "\r"]),
        "titles": st.sampled_from([[], [["Results, May; draft"], []], [["Operator", "Zoë"]]]),
        "blank_rows": st.booleans(),
        "trailing": st.integers(0, 2),
        "padding": st.sampled_from(["", " "]),
        "quoted": st.booleans(),
        "row_names": st.booleans(),
        "case": st.sampled_from([str.lower, str.upper, str.title]),
        "missing": st.sampled_from(["", "NA", "N/A", "#N/A", "nan"]),
        "booleans": st.sampled_from([("F", "T"), ("false", "TRUE"), ("no", "Yes")]),
    }
)
SAMPLE_IDS = st.text("=+-@'\",;|\t\n aNAé0.", min_size=1, max_size=6).filter(
    lambda text: text == text.strip()
)
TEXT_INSERTIONS = [
    *',;\t\n" .-e²',
    "",
    "NA",
    "saturated",
    "inf",
    "1e999",
    '"a,b;c"',
    '"\n"',
    "1.234",
]
BYTE_INSERTIONS = [
    b"",
    b",",
    b";",
    b"\t",
    b'"',
    b"\n",
    b"\r",
    b"\0",
    b"\xff",
    b"NA",
    b"e999",
    b"-",
    b" ",
    b"saturated",
]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("tables") / "table"


def build_typed_rows(values):
    header = ["id", "thm", "ok", *(f"f250_{300 + j}.5" for j in range(values.shape[1]))]
    return [header] + [
        [f"0{i} é µ€", i + 0.25, i % 2 == 1, *row] for i, row in enumerate(values.tolist())
    ]


def build_frame(values):
    header, *rows = build_typed_rows(values)
    return pl.DataFrame(rows, schema=header, orient="row")


def encode_table(values, text_format):
    """Return the bytes of a table of spectra `values`, in one of `TEXT_FORMATS`."""
    separator, decimal_mark = text_format["dialect"]

    def format_value(cell):
        if isinstance(cell, bool):
            cell = text_format["booleans"][cell]
        elif isinstance(cell, float):
            cell = (
                text_format["missing"]
                if cell != cell
                else text_format["number"].format(cell).replace(".", decimal_mark)
            )
        cell = (
            f'"{cell}"'
            if text_format["quoted"] or separator in cell
            else cell + text_format["padding"]
        )
        return text_format["padding"] + cell

    header, *rows = build_typed_rows(values)
    rows = [list(map(text_format["case"], header)), *rows]
    if text_format["row_names"]:
        rows = [[str(i or ""), *row] for i, row in enumerate(rows)]
    lines = [
        separator.join(map(format_value, row)) + separator * text_format["trailing"]
        for row in text_format["titles"] + rows
    ]
    line_ending = text_format["ending"] * (1 + text_format["blank_rows"])
    return line_ending.join(lines).encode(text_format["encoding"])


def save_workbook(path, values):
    workbook = openpyxl.Workbook()
    for row in [["A title"], [], *build_typed_rows(values)]:
        workbook.active.append([cell if cell == cell else None for cell in row])
    workbook.save(path)


def assert_reads_back(source, values):
    table = read_table(source, named=["id", "thm"])
    row_indices = np.arange(len(values))
    assert_array_equal(table.spectra, values)
    assert_array_equal(table.grid.emission, 300.5 + np.arange(values.shape[1]))
    assert table.get_column("id").text == [f"0{i} é µ€" for i in row_indices]
    assert_array_equal(table.get_column("thm").parse_numbers(), row_indices + 0.25)
    assert_array_equal(table.get_column("ok").parse_booleans(), row_indices % 2)


def read_outcome(path, use_lazy_cells):
    """Return the content of the table, or the error message, with or without `LazyCells`."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "LARGE_FILE_BYTES", 0 if use_lazy_cells else np.inf)
        patch.setattr(delimited, "EAGER_SPLIT_LENGTH", 30)
        try:
            table = read_table(path, named=["id", "thm"])
        except InputError as error:
            return str(error)
    return (
        table.spectra.tobytes(),
        table.saturated_mask.tolist(),
        table.line_numbers.tolist(),
        table.cells,
    )


@DETERMINISTIC
@given(FINITE_SPECTRA, TEXT_FORMATS)
def test_every_text_format_round_trips(path, values, text_format):
    path.write_bytes(encode_table(values, text_format))
    assert_reads_back(path, values)


@settings(DETERMINISTIC, max_examples=400)
@given(TEXT_FORMATS, st.integers(0, 2**32), st.integers(0, 3))
def test_lazy_and_eager_splitting_give_the_same_table_or_error(
    path, text_format, seed, corruption_count
):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(4, 30)).round(4)
    values[rng.random(values.shape) < 0.05 * (seed % 2)] = np.nan
    text = encode_table(values, text_format | {"quoted": text_format["quoted"] and seed % 3 == 0})
    text = text.decode(text_format["encoding"])
    if seed % 3 == 1 and not text_format["quoted"]:  # Quote only the labels, as R does.
        text = re.sub(r"0\d é µ€", r'"\g<0>"', text)
    for offset in rng.integers(len(text) // 4, len(text), corruption_count):
        text = text[:offset] + rng.choice(TEXT_INSERTIONS) + text[offset + rng.integers(8) :]
    path.write_bytes(text.encode(text_format["encoding"]))
    assert read_outcome(path, use_lazy_cells=True) == read_outcome(path, use_lazy_cells=False)


@settings(DETERMINISTIC, max_examples=25)
@given(
    arrays(float, SHAPES, elements=st.just(np.nan) | st.decimals(-1e6, 1e6, places=3).map(float))
)
def test_every_typed_format_round_trips(path, values):
    assert_reads_back(build_frame(values), values)
    build_frame(values).write_parquet(path)
    assert_reads_back(path, values)
    save_workbook(path, values)
    assert_reads_back(path, values)


@DETERMINISTIC
@given(FINITE_SPECTRA, st.lists(SAMPLE_IDS, min_size=5, max_size=5))
def test_written_csv_round_trips(path, values, names):
    names = names[: len(values)]
    values[values == 1] = np.inf
    wavelengths = [str(j - 2) for j in range(values.shape[1])]
    write_csv(path, {"id": names}, wavelengths=wavelengths, spectra=values)
    table = read_table(path, named=["id"])
    assert table.get_column("id").text == names
    assert table.grid.names == tuple(wavelengths)
    assert_array_equal(np.where(table.saturated_mask, np.inf, table.spectra), values)


def corrupt_bytes(data, rng):
    """Replace up to four random ranges of `data`, most often near its start."""
    for _ in range(rng.randint(1, 4)):
        offset = rng.randrange(min(len(data), rng.choice([60, 400, 10**9])) + 1)
        insertion = rng.choice([*BYTE_INSERTIONS, rng.randbytes(2), data[offset // 2 : offset]])
        data = data[:offset] + insertion + data[offset + rng.choice([0, 1, 1, 5, 50, 10**9]) :]
    return data


def check_table_file(path):
    table = read_table(path)
    assert not np.isinf(interpolate_short_gaps(table)).any()
    assert all(
        len(table.get_column(name).text) == len(table.row_numbers) for name in table.column_names
    )


def check_export_file(path):
    for scan in read_scans(SourceFile(path)):
        assert scan.values.shape == (len(scan.axes.excitation), len(scan.axes.emission))


def generate_valid_files(path):
    """Yield a reader function and the bytes of a valid file, for each format."""
    values = np.arange(12).reshape(3, 4) / 8
    for write in build_frame(values).write_csv, build_frame(values).write_parquet:
        write(path)
        yield check_table_file, path.read_bytes()
    save_workbook(path, values)
    yield check_table_file, path.read_bytes()
    yield read_absorbance, b"nm,a,b\n200,0.5,0.25\n300,0.1,0.2\n"
    for format_eem in EEM_FORMATTERS.values():
        lines = write_file(path, format_eem(make_eem())).read_bytes().splitlines(keepends=True)
        yield check_export_file, b"".join(lines[:20])


@pytest.mark.filterwarnings("error")
def test_corrupt_files_are_read_or_raise_an_error_with_their_path(path):
    rng = random.Random(1)
    outcomes = set()
    for read_file, data in generate_valid_files(path):
        for _ in range(150):
            path.write_bytes(corrupt_bytes(data, rng))
            try:
                read_file(path)
                outcomes.add("read")
            except InputError as error:
                assert str(path) in str(error)
                outcomes.add("rejected")
    assert outcomes == {"read", "rejected"}

"""The contract of every reader, on the examples in `FORMATTERS_BY_READER`."""

import pkgutil

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from support.exports import (
    EEM_FORMATTERS,
    EMISSION,
    EXCITATION,
    FORMATTERS_BY_READER,
    SPECTRUM_READER_NAMES,
    format_cary,
    format_long_table,
    import_table,
    make_eem,
    write_file,
)
from support.import_inputs import READER_NAMES, SPECIFIC_READERS, accepts_file

from dbp_cv.errors import InputError
from dbp_cv.instruments import readers
from dbp_cv.instruments.readers import (
    read_scans,
    select_reader,
    spectrum_columns,
    unsupported_formats,
)
from dbp_cv.instruments.source_file import SourceFile


def test_every_reader_is_registered_and_has_an_example():
    modules = {module.name for module in pkgutil.iter_modules(readers.__path__)}
    assert modules == set(READER_NAMES.values())
    assert modules == {name for name, formatters in FORMATTERS_BY_READER.items() if formatters}


def test_exactly_one_reader_accepts_an_example(reader_example):
    reader, path = reader_example
    accepting_readers = [other for other in SPECIFIC_READERS if accepts_file(other, path)]
    assert accepting_readers == ([] if reader is spectrum_columns else [reader])
    assert select_reader(SourceFile(path)) is reader


def test_example_round_trips(reader_example):
    reader, path = reader_example
    if reader is unsupported_formats:
        with pytest.raises(InputError, match=r"a\.txt is an? .*\. (Measure|Save|Join) "):
            read_scans(SourceFile(path))
        return
    (scan,) = read_scans(SourceFile(path))
    assert (scan.name, scan.path) == ("A1" if READER_NAMES[reader] == "microplate" else "a", path)
    is_spectrum = READER_NAMES[reader] in SPECTRUM_READER_NAMES
    assert_array_equal(scan.axes.excitation, [0] if is_spectrum else EXCITATION)
    assert_array_equal(scan.axes.emission, EMISSION)
    assert_array_equal(scan.values, make_eem()[:1] if is_spectrum else make_eem())


@pytest.mark.parametrize("layout", EEM_FORMATTERS)
def test_every_eem_layout_gives_the_same_row(tmp_path, layout):
    table = import_table(
        tmp_path, write_file(tmp_path / "a.txt", EEM_FORMATTERS[layout](make_eem()))
    )
    assert table.get_column("id").text == ["a"]
    assert_array_equal(table.grid.excitation, np.repeat(EXCITATION, len(EMISSION)))
    assert_array_equal(table.grid.emission, np.tile(EMISSION, len(EXCITATION)))
    assert_array_equal(table.spectra[0], make_eem().ravel())


@pytest.mark.parametrize("layout", [format_cary, format_long_table])
def test_one_file_may_hold_several_eems(tmp_path, layout):
    path = write_file(tmp_path / "run.csv", layout({"007": make_eem(1), "b": make_eem(2)}))
    table = import_table(tmp_path, path)
    assert table.get_column("id").text == ["007", "b"]
    assert_array_equal(table.spectra, [make_eem(1).ravel(), make_eem(2).ravel()])


def test_long_table_is_read_from_parquet(tmp_path):
    pl.read_csv(format_long_table({"a": make_eem()}).encode()).write_parquet(
        tmp_path / "long.parquet"
    )
    assert_array_equal(
        import_table(tmp_path, tmp_path / "long.parquet").spectra[0], make_eem().ravel()
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (",250,260\n300,1,2\n310,3\n", r"line 3, column '260.*short"),
        (",250,260\n300,1,2\n310,3,4\n32", r"line 4, .*short"),
        (",250,260\n300,1,2\n310,3,4,5\n", r"line 3, column 4: the row is longer"),
        (",250,260\n300,1,2\n310,x,4\n", r"line 3, column '250': 'x'"),
        (",250,260\n3o0,500,600\n310,3,4\n", r"line 2, column 1: '3o0' is not a wavelength"),
        (",250,260\n300,1,2\n3l0,3,4\n320,5,6\n", r"line 3, column 1: '3l0' is not a wavelength"),
        (",250,260\n300,1,2\n,250,260\n300,3,4\n", "keep one matrix"),
        (",250,250\n300,1,2\n310,3,4\n", "excitation 250 nm more than once"),
        ("300,500,600\n310,500,600\n", "no excitation axis"),
        ("300\t1\n310\t2\n", "no excitation axis"),
        ("x,y,z\n,a_SYN_50.00,a_SYN_55.00\n250,1,2\n", "synchronous scan"),
        ("a_EX_250,,a_EX_260,\n300,1,304,2\n302,1,306,2\n", "cover different wavelengths"),
        ("sample,ex,em,value\na,250,300,1\na,250,300,2\n", "line 3: .* a second time"),
        ("sample,ex,em,value\na,250,,1\n", "line 2, column 'em': not a wavelength"),
        ("id,thm\na,1\n", "not an export"),
    ],
)
def test_malformed_export_is_rejected_with_its_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        import_table(tmp_path, write_file(tmp_path / "a.csv", text))
    assert not (tmp_path / "out" / "table.csv").exists()

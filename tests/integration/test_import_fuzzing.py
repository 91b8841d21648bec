"""The readers on generated, truncated and corrupted files."""

import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from support.exports import EMISSION, format_delimited, write_file
from support.import_inputs import (
    SAMPLE_NAMES,
    SPECTRA,
    SPECTRUM_LAYOUTS,
)

from dbp_cv.errors import InputError
from dbp_cv.instruments.readers import read_scans
from dbp_cv.instruments.source_file import SourceFile


@pytest.mark.parametrize("layout", SPECTRUM_LAYOUTS)
@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(
    start=st.sampled_from([-100, 190, 900.25, 3950]),
    step=st.sampled_from([0.5, 2, 3.875]),
    count=st.integers(90, 260),
    is_descending=st.booleans(),
    punctuation=st.sampled_from([(",", "."), ("\t", "."), (";", ","), ("\t", ",")]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_each_spectrum_layout_round_trips(
    tmp_path_factory, layout, start, step, count, is_descending, punctuation, encoding
):
    axis = start + step * np.arange(count)
    spectra = np.random.default_rng(count).normal(0.1, 1, (3, count)).round(5)
    order = slice(None, None, -1 if is_descending else 1)
    rows, sample_count = layout(axis[order], spectra[:, order])
    text = format_delimited(rows, punctuation[0]).replace(".", punctuation[1])
    scans = read_scans(
        SourceFile(write_file(tmp_path_factory.mktemp("p") / "a.txt", text, encoding))
    )
    assert [scan.name for scan in scans] == (SAMPLE_NAMES if sample_count > 1 else ["a"])
    for scan, values in zip(scans, spectra[:sample_count], strict=True):
        assert_array_equal(scan.axes.emission, axis)
        assert_array_equal(scan.values[0], values)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("layout", SPECTRUM_LAYOUTS)
def test_corrupted_file_gives_scans_or_an_error_that_names_it(tmp_path, layout):
    rng = random.Random(1)
    path = tmp_path / "a.csv"
    valid_content = format_delimited(layout(EMISSION[:30], SPECTRA[:, :30])[0], ",").encode()
    for _ in range(150):
        data = bytearray(
            valid_content[: rng.choice([len(valid_content), rng.randrange(len(valid_content))])]
            or b" "
        )
        for _ in range(rng.randrange(4)):
            offset = rng.randrange(len(data) or 1)
            data[offset : offset + rng.choice([0, 1, 9])] = rng.choice(
                [b",", b"\n", b"x", b'"', b"", b"nan"]
            )
        path.write_bytes(data)
        try:
            assert all(
                scan.values.shape[1] == len(scan.axes.emission)
                for scan in read_scans(SourceFile(path))
            )
        except InputError as error:
            assert str(path) in str(error)


@pytest.mark.filterwarnings("error")
def test_truncated_file_gives_scans_or_an_error_that_names_it(reader_example):
    _, path = reader_example
    data = path.read_bytes()
    random_lengths = random.Random(1).choices(range(len(data)), k=20)
    for length in *range(0, 400, 7), *random_lengths:
        path.write_bytes(data[:length])
        try:
            for scan in read_scans(SourceFile(path)):
                assert scan.values.shape == (len(scan.axes.excitation), len(scan.axes.emission))
        except InputError as error:
            assert str(path) in str(error)

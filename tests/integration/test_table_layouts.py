"""Slow, exhaustive checks of transposed tables and summary rows, in every source format."""

from functools import partial

import pytest
from numpy.testing import assert_array_equal
from support.tables import (
    SOURCE_FORMATS,
    SPECTRA,
    STATISTICS_BY_LABEL,
    THM,
    WAVELENGTH_AXES,
    build_rows,
    make_sample_ids,
    read_rows_in_format,
)

from dbp_cv.errors import InputError

ID_SERIES = [("G{}", 1), ("X{}", 1), ("{}", 1), ("{}", 101), ("{}", 1001)]


@pytest.fixture(params=SOURCE_FORMATS)
def read_in_format(request, tmp_path):
    return partial(read_rows_in_format, request.param, tmp_path)


@pytest.mark.parametrize("id_series", ID_SERIES)
@pytest.mark.parametrize("axis", WAVELENGTH_AXES)
def test_table_and_its_transpose_give_the_same_spectra(read_in_format, id_series, axis):
    rows = build_rows(make_sample_ids(*id_series), axis)
    assert_array_equal(read_in_format(rows).spectra, SPECTRA)
    assert_array_equal(
        read_in_format([[row[0], *row[2:]] for row in rows], named=[]).spectra, SPECTRA
    )
    transposed = [list(row) for row in zip(*rows, strict=True)]
    for variant in transposed, [transposed[0], *transposed[2:], transposed[1]], transposed[1:]:
        table = read_in_format(variant)
        assert_array_equal(table.spectra, SPECTRA)
        assert_array_equal(table.get_column("thm").parse_numbers(), THM)


@pytest.mark.parametrize("label", STATISTICS_BY_LABEL)
def test_summary_row_is_rejected_at_any_position(read_in_format, label):
    for row_index in 1, 10, 25:
        rows = build_rows()
        rows.insert(row_index, [label, *STATISTICS_BY_LABEL[label].round(3).tolist()])
        for variant in rows, [[*row[1:], row[0]] for row in rows], [["", *rows[0][1:]], *rows[1:]]:
            with pytest.raises(InputError, match="looks like a row of totals") as error_info:
                read_in_format(variant)
            assert repr(label) in str(error_info.value)


@pytest.mark.parametrize("label", ["SD", "Max", "Min", "n", "CV", "Std 1", None])
def test_sample_may_be_named_like_a_statistic(read_in_format, label):
    for row_index in 0, 23, THM.argmax(), THM.argmin():
        rows = build_rows()
        rows[1 + row_index][0] = label
        assert_array_equal(read_in_format(rows).spectra, SPECTRA)

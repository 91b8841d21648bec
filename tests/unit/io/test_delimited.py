"""Detection of the separator and the encoding."""

import pytest

from dbp_cv.errors import InputError
from dbp_cv.io.table_reader import read_table


def test_title_row_does_not_affect_separator_detection(read_csv_text):
    table = read_csv_text("Results of the laboratory, January\nid;thm\na;1,5\nb;2,5\n")
    assert table.get_column("thm").parse_numbers().tolist() == [1.5, 2.5]


def test_encoding_is_detected_from_a_late_non_ascii_character(tmp_path):
    text = "id,note\n" + f"a,{'x' * 1000}\n" * 1200 + "Québec,y\n"
    (tmp_path / "t.csv").write_text(text, encoding="cp1252")
    assert read_table(tmp_path / "t.csv").get_column("id").text[-1] == "Québec"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("word", ["µg/L", "°C", "m²", "Tromsø", "±", "0 é µ€"])
def test_encoding_is_detected_from_a_single_symbol(tmp_path, word, encoding):
    (tmp_path / "t.csv").write_text(f"id,thm,250\n{word},1,2\n", encoding=encoding)
    assert read_table(tmp_path / "t.csv").get_column("id").text == [word]


def test_unknown_encoding_is_rejected_with_advice(tmp_path):
    (tmp_path / "t.csv").write_text("id,thm\n処理水,1\n", encoding="cp932")
    with pytest.raises(InputError, match="Save it as CSV UTF-8"):
        read_table(tmp_path / "t.csv")

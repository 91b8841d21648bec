"""Reading many files: size limits, mixed kinds, notes and collected errors."""

import pytest
from support.exports import format_matrix, import_table, make_eem, write_file
from support.import_inputs import SPECTRA, write_eem_directory, write_spectrum_files

from dbp_cv.errors import InputError
from dbp_cv.instruments import scan_loading, source_file


@pytest.fixture
def directory(tmp_path):
    return write_eem_directory(tmp_path / "eems")


@pytest.mark.parametrize(
    ("module", "limit"), [(source_file, "MAX_FILE_BYTES"), (scan_loading, "MAX_TOTAL_BYTES")]
)
def test_exports_over_a_size_limit_are_rejected(tmp_path, directory, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 1000)
    with pytest.raises(InputError, match="over the limit"):
        import_table(tmp_path, directory)


def test_different_spectrum_kinds_are_rejected(tmp_path):
    directory = write_spectrum_files(
        write_spectrum_files(tmp_path / "in", ["a.csv"]), ["b.csv"], quantity="%T"
    )
    with pytest.raises(
        InputError, match=r"a\.csv is absorbance; .*b\.csv is percent transmittance"
    ):
        import_table(tmp_path, directory)
    with pytest.raises(InputError, match="--scatter is for EEMs"):
        import_table(tmp_path, directory / "a.csv", "--scatter", "mask")
    write_file(directory / "b.csv", format_matrix(make_eem()))
    with pytest.raises(InputError, match=r"EEMs, and also single spectra: .*a\.csv"):
        import_table(tmp_path, directory)


def test_all_bad_files_are_reported_together_and_only_notes_are_skipped(tmp_path, caplog):
    directory = write_spectrum_files(tmp_path / "in", ["a.csv", "b.csv", "c.csv"])
    write_file(directory / "notes.txt", "The lamp was changed.\n")
    assert len(import_table(tmp_path, directory).row_numbers) == 3
    assert "notes.txt" in caplog.text
    write_file(directory / "a.csv", "nm,Abs\n")
    write_file(
        directory / "c.csv", (directory / "c.csv").read_text().replace(str(SPECTRA[2, 5]), "?")
    )
    with pytest.raises(InputError, match=r"(?s)2 files cannot.*a\.csv is not.*c\.csv, line 7"):
        import_table(tmp_path, directory)

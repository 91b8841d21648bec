"""The output path and the config file of `dbp-cv import`."""

import pytest
from numpy.testing import assert_array_equal
from support.exports import format_matrix, import_table, make_eem, run_import, write_file
from support.import_inputs import write_eem_directory, write_spectrum_files

from dbp_cv.errors import InputError
from dbp_cv.io.table_reader import read_table


@pytest.fixture
def directory(tmp_path):
    return write_eem_directory(tmp_path / "eems")


def test_input_is_never_overwritten(tmp_path, directory):
    lab = write_file(tmp_path / "lab.csv", "id,thm\n007,1\n")
    for output_path in (
        lab,
        directory / "s2.csv",
        write_file(directory / "s2BEM.csv", format_matrix(make_eem())),
    ):
        original_content = output_path.read_bytes()
        with pytest.raises(InputError, match="also an input"):
            run_import(directory, "--lab", lab, "--id", "id", "--out", output_path)
        assert output_path.read_bytes() == original_content


def test_import_into_the_input_directory_is_repeatable(directory):
    for _ in range(2):
        run_import(directory, "--out", directory / "table.csv")
        assert len(read_table(directory / "table.csv").row_numbers) == 3


def test_output_table_among_the_inputs_keeps_its_samples(tmp_path):
    for name in "ab":
        directory = write_spectrum_files(tmp_path / name, [f"{name}{i}.csv" for i in range(3)])
        run_import(directory, "--out", tmp_path / f"{name}.csv")
    table_paths = [tmp_path / "a.csv", tmp_path / "b.csv"]
    run_import(*table_paths, "--out", table_paths[0])
    assert read_table(table_paths[0]).get_column("id").text == ["a0", "a1", "a2", "b0", "b1", "b2"]


def test_flag_overrides_config_and_config_paths_are_relative_to_it(tmp_path, directory):
    config = write_file(tmp_path / "c" / "import.toml", 'paths = "../eems/s*"\ndilution = 2\n')
    assert_array_equal(
        import_table(tmp_path, "--config", config).spectra[0], 2 * make_eem(2).ravel()
    )
    table = import_table(tmp_path, "--config", config, "--dilution", 4)
    assert_array_equal(table.spectra[0], 4 * make_eem(2).ravel())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("dilutoin = 2", "unknown key 'dilutoin'"),
        ("scatter = 'cut'", "key 'scatter'"),
        ("dilution = ", "line 1"),
        ("dilution = 0", "not a positive number"),
        ("dilution = true", "key 'dilution'"),
        ("scatter-width = 5", "--scatter-width needs --scatter"),
        ("scatter = 'mask'\nband = 'raman3'", "give one of rayleigh1"),
        ("scatter = 'mask'\nband = ['raman1=5', 'raman1=8']", "two widths"),
    ],
)
def test_invalid_config_is_rejected(tmp_path, directory, text, message):
    with pytest.raises(InputError, match=message):
        import_table(
            tmp_path, directory, "--config", write_file(tmp_path / "import.toml", text + "\n")
        )

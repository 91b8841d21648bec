"""Which files of a directory are samples, and in which order."""

import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import savemat
from support.exports import (
    FLAT_EEM,
    format_jcamp,
    format_two_columns,
    import_table,
    make_eem,
    write_file,
)
from support.import_inputs import (
    ABSORBANCES,
    FLAT_RAMAN_AREA,
    import_relative_eems,
    import_relative_ids,
    write_eem_directory,
    write_exports,
)

from dbp_cv.errors import InputError
from dbp_cv.io.table_reader import read_table


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def directory(tmp_path):
    return write_eem_directory(tmp_path / "eems")


def test_samples_are_in_natural_sort_order(tmp_path, directory):
    assert import_table(tmp_path, directory).get_column("id").text == ["007", "s2", "s10"]


@pytest.mark.parametrize("paths", ["q", "q/*"])
@pytest.mark.parametrize(
    "suffixes",
    [
        "SEM.dat|BEM.dat|ABS.dat|PEM.dat",
        "SEM.csv|BEM.csv|ABS.csv|PEM.csv",
        "_sem.TXT|_bem.TXT|_ABS.TXT|_pem.TXT",
        " (01) - Waterfall Plot Sample.dat| (01) - Waterfall Plot Blank.dat"
        "| (01) - Abs Spectra Graphs.dat| (01) - Sample - Blank Waterfall Plot.dat",
    ],
)
def test_aqualog_directory_gives_each_raw_sample_corrected_once(paths, suffixes):
    for level, name in enumerate("AB", start=1):
        contents = make_eem() + level, level * FLAT_EEM, "200,0.1\n600,0.1\n", make_eem()
        write_exports(
            {
                f"q/{name}{suffix}": content
                for suffix, content in zip(suffixes.split("|"), contents, strict=True)
            }
        )
    assert import_relative_ids(paths) == [name + suffixes.split(".")[0] for name in "AB"]
    assert_allclose(
        import_relative_eems(f"{paths} --blank q --absorbance q --raman q"),
        [make_eem() * 10**0.1 / FLAT_RAMAN_AREA / level for level in (1, 2)],
        atol=1e-12,
    )


@pytest.mark.parametrize("name", ["blank", "Blank 2", "day1_blk", "FieldBlank", "MQ", "nano"])
def test_blank_is_a_sample_only_alone_or_in_the_lab_sheet(name):
    write_exports(
        {"q/blanket.csv": make_eem() + 1, "q/CRABS.csv": make_eem() + 1, f"q/{name}.csv": FLAT_EEM}
    )
    write_exports({f"alone/{name}.csv": FLAT_EEM, "lab.csv": f"id,y\n{name},0\nCRABS,1\n"})
    assert import_relative_ids("q") == ["CRABS", "blanket"]
    assert_allclose(import_relative_eems("q --blank q"), [make_eem()] * 2, atol=1e-12)
    assert import_relative_ids("alone") == [name]
    assert import_relative_ids("q --lab lab.csv --id id") == [name, "CRABS", "blanket"]


def test_dpt_file_is_read_only_without_another_export_of_its_stem(tmp_path):
    directory = tmp_path / "in"
    for name in "a.dpt", "b.DPT", "c.0.dpt", "d.dpt":
        write_file(directory / name, format_two_columns(ABSORBANCES[0]))
    write_file(directory / "c.0", format_jcamp(ABSORBANCES[1]))
    write_file(directory / "d.csv", format_two_columns(ABSORBANCES[2]))
    table = import_table(tmp_path, directory)
    assert table.get_column("id").text == ["a", "b", "c.0", "d"]
    assert_array_equal(table.spectra, ABSORBANCES[[0, 0, 1, 2]])


def test_matlab_file_is_rejected_by_name(tmp_path):
    path = tmp_path / "a.mat"
    savemat(path, {"spectra": ABSORBANCES})
    for source in path, tmp_path:
        with pytest.raises(InputError, match=r"a\.mat is a MATLAB file"):
            import_table(tmp_path, source)
    with pytest.raises(InputError, match=r"a\.mat is a MATLAB file"):
        read_table(path)

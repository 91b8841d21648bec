"""Integration time, dilution, and exports that are already corrected."""

import pytest
from numpy.testing import assert_allclose
from support.exports import (
    FLAT_EEM,
    format_aqualog,
    format_long_table,
    format_matrix,
    make_eem,
    write_file,
)
from support.import_inputs import FLAT_RAMAN_AREA, import_relative_eems, write_exports

from dbp_cv.errors import InputError

WATER_EEM = 3 * FLAT_EEM  # Counts per second.
WATER_RAMAN_AREA = 3 * FLAT_RAMAN_AREA


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("name", "text", "certain_steps", "possible_steps"),
    [
        ("aPEM", format_matrix(make_eem()), "b", "ar"),
        ("a", format_matrix(make_eem(), corner="Sample - Blank"), "b", ""),
        ("a", format_aqualog(make_eem()), "br", "a"),
        ("a - Sample - Blank Waterfall Plot", format_matrix(make_eem()), "b", ""),
        ("a - Processed Graph_ RM_IFE_NRM", format_matrix(make_eem()), "bar", ""),
        ("a - Processed Graph_RM", format_matrix(make_eem()), "b", ""),
        ("a_blank_corrected", format_matrix(make_eem()), "b", ""),
        ("a_processed", format_matrix(make_eem()), "", "bar"),
        ("a", format_long_table({"a": make_eem()}).replace("a.u.", "R.U."), "r", "ba"),
        ("a_uncorrected", "Blank subtraction,Off\n" + format_matrix(make_eem()), "", ""),
    ],
    ids=range(10),
)
def test_no_correction_is_applied_twice(name, text, certain_steps, possible_steps):
    """The steps are b for blank, a for absorbance and r for Raman or other normalization."""
    write_exports(
        {
            f"q/{name}.dat": text,
            "w.csv": FLAT_EEM,
            "w_NRM.csv": FLAT_EEM,
            "od.csv": "200,1\n600,1\n",
        }
    )
    assert_allclose(import_relative_eems("q --dilution 2")[0], 2 * make_eem())
    for step, option, expected in [
        ("b", "--blank w_NRM.csv" if "r" in certain_steps else "--blank w.csv", make_eem() - 1),
        ("a", "--absorbance od.csv", make_eem() * 10),
        ("r", "--raman w.csv", make_eem() / FLAT_RAMAN_AREA),
        ("r", "--raman-area 2", make_eem() / 2),
        ("r", "--integration-time 2", make_eem() / 2),
    ]:
        for override, rejected_steps in (
            ("", certain_steps + possible_steps),
            ("--correct-processed", certain_steps),
        ):
            if step in rejected_steps:
                with pytest.raises(InputError, match=f"leave out {option.split()[0]}"):
                    import_relative_eems(f"q {option} {override}")
            else:
                assert_allclose(import_relative_eems(f"q {option} {override}")[0], expected)


@pytest.mark.parametrize("option", ["--blank", "--raman"])
def test_processed_scan_is_rejected_as_a_blank(option):
    write_exports({"a.csv": make_eem(), "w.dat": format_aqualog(FLAT_EEM)})
    with pytest.raises(InputError, match="a raw blank"):
        import_relative_eems(f"a.csv {option} w.dat")
    write_exports({"w_normalized.csv": FLAT_EEM})
    with pytest.raises(InputError, match=r"only one of .* is normalized"):
        import_relative_eems(f"a.csv {option} w_normalized.csv")


@pytest.fixture
def scaled_exports():
    """One sample, scanned undiluted for 2 s and diluted fourfold for 4 s, and a 5 s blank."""
    write_exports(
        {
            "eems/a.csv": 2 * (make_eem() + WATER_EEM),
            "eems/b.csv": 4 * (make_eem() / 4 + WATER_EEM),
            "water.csv": 5 * WATER_EEM,
            "lab.csv": "id,time,fraction,factor\na,2,1,1\nb,4,0.25,4\n",
        }
    )


def import_scaled_eems(arguments):
    return import_relative_eems(f"eems --lab lab.csv --id id {arguments}")


@pytest.mark.parametrize("dilution", ["--sample-fraction fraction", "--dilution factor"])
@pytest.mark.parametrize("raman", ["--raman water.csv", f"--raman-area {WATER_RAMAN_AREA}"])
def test_integration_time_and_dilution_cancel_out(scaled_exports, dilution, raman):
    values = import_scaled_eems(
        f"--blank water.csv {raman} --integration-time time --blank-time 5 {dilution}"
    )
    assert_allclose(values, [make_eem() / WATER_RAMAN_AREA] * 2, atol=1e-12)


def test_per_sample_blank_has_the_integration_time_of_its_sample(scaled_exports, tmp_path):
    for name, time in ("a", 2), ("b", 4):
        write_file(tmp_path / f"own/{name}.csv", format_matrix(time * WATER_EEM))
    values = import_scaled_eems("--blank own --integration-time time --sample-fraction 0.5")
    assert_allclose(values, [2 * make_eem(), make_eem() / 2], atol=1e-12)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--dilution 0.5", "0.5 is below 1.*--sample-fraction"),
        ("--dilution fraction", "line 3, column 'fraction': 0.25 is below 1.*--sample-fraction"),
        ("--sample-fraction 2", "2 is above 1.*--dilution"),
        ("--sample-fraction factor", "line 3, column 'factor': 4 is above 1"),
        ("--sample-fraction 0", "not a positive number"),
        ("--integration-time 0", "not a positive number"),
        ("--dilution 2 --sample-fraction 0.5", "not both"),
        ("--blank water.csv --integration-time time", "times of 2 and 4.*--blank-time"),
        ("--raman water.csv --integration-time 2", "needs --blank-time"),
        ("--blank water.csv --blank-time 5", "needs --integration-time"),
    ],
)
def test_ambiguous_scale_factor_is_rejected(scaled_exports, arguments, message):
    with pytest.raises(InputError, match=message):
        import_scaled_eems(arguments)

"""Which blank, water scan or absorbance spectrum each sample is matched to."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import REPOSITORY_ROOT
from support.exports import EMISSION, EXCITATION, FLAT_EEM, format_cary, format_long_table, make_eem
from support.import_inputs import FLAT_RAMAN_AREA, import_relative_eems, write_exports

from dbp_cv.errors import InputError


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("layout", [format_cary, format_long_table])
def test_blank_may_share_a_file_with_the_samples(layout):
    write_exports(
        {"run.csv": layout({"a": make_eem() + 1, "blank": FLAT_EEM, "b": make_eem() + 1})}
    )
    assert_allclose(import_relative_eems("run.csv --blank run.csv"), [make_eem()] * 2, atol=1e-12)


@pytest.mark.parametrize("option", ["--blank", "--raman"])
@pytest.mark.parametrize("blank", ["q", "q/a.csv", "q/*", "copy.csv"])
def test_sample_is_never_its_own_blank(option, blank):
    write_exports({"q/a.csv": make_eem(), "copy.csv": make_eem()})
    with pytest.raises(InputError, match=r"its own blank|no file that is named as their blank"):
        import_relative_eems(f"q {option} {blank}")


@pytest.mark.parametrize("option", ["--blank", "--raman"])
@pytest.mark.parametrize(
    ("samples", "blank"),
    [
        (["ASEM", "BSEM"], "ABEM"),
        (["BSEM"], "ABEM"),
        (["B - Waterfall Plot Sample"], "A - Waterfall Plot Blank"),
        (["A", "B"], "A"),
        (["A", "B"], "A_blank"),
        (["A", "B"], "A_blank2"),
        (["A", "B"], "blank a"),
    ],
)
def test_blank_named_after_one_sample_applies_to_no_other(option, samples, blank):
    write_exports({f"q/{name}.csv": make_eem() for name in samples} | {f"w/{blank}.csv": FLAT_EEM})
    with pytest.raises(InputError, match=r"needs one blank named 'B.*--blank-column"):
        import_relative_eems(f"q {option} w")
    write_exports({"lab.csv": "id,water\n" + "".join(f"{name},{blank}\n" for name in samples)})
    values = import_relative_eems(f"q {option} w --lab lab.csv --id id --blank-column water")
    assert_allclose(
        values[-1], make_eem() - 1 if option == "--blank" else make_eem() / FLAT_RAMAN_AREA
    )


@pytest.mark.parametrize("blank", ["blank1", "day1_blank", "water", "MQBEM"])
def test_blank_named_after_no_sample_applies_to_all(blank):
    write_exports({"q/1SEM.dat": make_eem(), "q/2SEM.dat": make_eem(), f"{blank}.dat": FLAT_EEM})
    assert_allclose(import_relative_eems(f"q --blank {blank}.dat"), [make_eem() - 1] * 2)


def test_blank_named_after_an_absent_sample_of_the_series_applies_to_no_other():
    write_exports({"q/s1.csv": make_eem(), "q/s2.csv": make_eem(), "q/s3_blank.csv": FLAT_EEM})
    with pytest.raises(InputError, match="needs one blank named 's1'"):
        import_relative_eems("q --blank q")


def test_user_named_blanks_match_their_samples():
    write_exports(
        {
            "q/A.csv": make_eem(),
            "q/B.csv": make_eem(),
            "q/A_blank.csv": FLAT_EEM,
            "q/blank-b.csv": 2 * FLAT_EEM,
        }
    )
    assert_allclose(import_relative_eems("q --blank q"), [make_eem() - 1, make_eem() - 2])


def test_single_sample_does_not_use_the_absorbance_of_another():
    write_exports({"q/BSEM.dat": make_eem(), "q/AABS.dat": "200,0.1\n600,0.1\n"})
    with pytest.raises(InputError, match="needs one absorbance named 'BSEM'"):
        import_relative_eems("q --absorbance q")


@pytest.fixture
def daily_directories():
    """Scans of one sample on three days, with a decreasing lamp intensity."""
    water = 1 + 20 * np.exp(-(((EMISSION - 1 / (1 / EXCITATION[:, None] - 3400e-7)) / 8) ** 2))
    for directory, lamp_intensity in ("days/1", 1), ("days/2", 0.9), ("tonight", 0.8):
        name = f"s{lamp_intensity * 10:.0f}"
        write_exports(
            {
                f"{directory}/{name}.csv": lamp_intensity * (make_eem() + water),
                f"{directory}/blank.csv": lamp_intensity * water,
            }
        )
        write_exports({f"{directory}/absorbance.csv": f"nm,{name}\n200,0.1\n600,0.1\n"})
    write_exports({"import.toml": (REPOSITORY_ROOT / "configs/import.toml").read_text()})


def test_example_config_corrects_lamp_drift(daily_directories):
    first, second = import_relative_eems("days/1 days/2 --config import.toml")
    (tonight,) = import_relative_eems("tonight --config import.toml")
    assert np.nanmax(first) > 0
    assert_allclose([second, tonight], [first, first], atol=1e-12)


def test_documented_command_corrects_lamp_drift(daily_directories):
    manual = (REPOSITORY_ROOT / "docs/import.md").read_text(encoding="utf-8")
    options = manual.split("dbp-cv import days/*/")[1].split("--out")[0].replace("'", "")
    first, tonight = import_relative_eems(f"days/1/s*.csv tonight/s*.csv {options}")
    assert first.max() > 0
    assert_allclose(tonight, first, atol=1e-12)


def test_blank_from_another_day_is_rejected(daily_directories):
    with pytest.raises(InputError, match=r"tonight.blank\.csv beside it.*\{folder\}/blank\.csv"):
        import_relative_eems("tonight/s8.csv --raman days/1/blank.csv")
    Path("tonight/blank.csv").unlink()
    with pytest.raises(InputError, match=r"tonight.blank\.csv does not exist"):
        import_relative_eems("days/1 tonight --config import.toml")

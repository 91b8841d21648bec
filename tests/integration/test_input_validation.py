"""Error messages for bad input, and the precedence of flags over config files."""

from types import SimpleNamespace

import polars as pl
import pytest
import tomli_w
from support import (
    QUICK_OPTIONS,
    REPOSITORY_ROOT,
    get_spectral_names,
    replace_cells,
    run_cli,
    simulate_eem_frame,
)
from support.exports import write_file

import dbp_cv as api
from dbp_cv.config.option_loading import get_fields_by_key
from dbp_cv.config.run_config import RUN_OPTION_GROUPS, resolve_run_config
from dbp_cv.errors import InputError

FRAME = simulate_eem_frame().with_columns(ph=pl.int_range(pl.len()) / 10, site=pl.lit("a"))


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (FRAME, {"response": "thm"}, "no column 'thm'.*'thm_ppb'"),
        (FRAME, {"covariate": ["toc"]}, "no column 'toc'"),
        (FRAME, {"covariate": ["THM_ppb"]}, "'thm_ppb' is named more than once"),
        (replace_cells(FRAME, "thm_ppb", {4: "-3"}), {}, "row 5, column 'thm_ppb': -3 is negative"),
        (replace_cells(FRAME, "thm_ppb", {4: "0"}), {}, "row 5.*--detection-limit"),
        (replace_cells(FRAME, "thm_ppb", {4: "ND"}), {"likelihood": "normal"}, "--detection-limit"),
        (replace_cells(FRAME, "thm_ppb", {4: ">200"}), {}, "row 5.*>200"),
        (replace_cells(FRAME, "thm_ppb", {4: "85 U"}), {}, "row 5.*'U' is no unit or qualifier"),
        (replace_cells(FRAME, "thm_ppb", {1: "8 ppb", 4: "1 mg/L"}), {}, "row 5.*not in ppb"),
        (replace_cells(FRAME, "thm_ppb", {4: "1 mg/L"}), {"unit": "µg/L"}, "row 5.*not in µg/L"),
        (replace_cells(FRAME, "thm_ppb", {4: "<0"}), {}, "above zero"),
        (
            replace_cells(FRAME, "ph", {2: None}),
            {"covariate": ["ph"]},
            "row 3, column 'ph'.*missing",
        ),
        (replace_cells(FRAME, "ph", {2: "7.2?"}), {"covariate": ["ph"]}, "row 3.*Most of this"),
        (replace_cells(FRAME, "site", {3: "A"}), {"group": "site"}, "row 4.*only in letter case"),
        (FRAME.head(5), {}, "too few rows: 5"),
        (FRAME.head(8), {}, "too few rows: fold 1 would train on 5"),
        (FRAME, {"folds": 31}, "too few rows for --folds 31"),
        (FRAME, {"group": "site"}, "one group"),
        (FRAME, {"covariate": ["sample"]}, "too few for .* covariate"),
        (FRAME.with_columns(thm_ppb=pl.lit(5.0)), {}, "not all equal"),
        (FRAME.drop(get_spectral_names(FRAME)), {}, "no columns named like wavelengths"),
        (FRAME.with_columns(pl.col(get_spectral_names(FRAME)) * 0), {}, "one group|varies"),
        (FRAME, {"folds": None, "fold_rows": [[1, 2], [3]]}, "no fold for data row 4"),
        (FRAME, {"fold_rows": [[1, 2], [31]]}, "names row 31"),
        (FRAME, {"fold_rows": [[1, 2], [2]]}, "row 2 twice"),
        (FRAME, {"scheme": "forward"}, "needs --order"),
        (FRAME, {"scheme": "loo", "repeats": 2}, "takes no --repeats"),
        (FRAME, {"top": 0}, "--top: .*greater than or equal to 1"),
        (FRAME, {"spectrum": "("}, "not a regular expression"),
        (FRAME, {"tops": 5}, "unknown key 'tops'. Did you mean 'top'"),
    ],
)
def test_bad_input_raises_a_specific_error(stan, tmp_path, frame, options, message):
    with pytest.raises(InputError, match=message):
        api.cross_validate(frame, tmp_path / "out", **QUICK_OPTIONS | options)
    assert not (tmp_path / "out").exists()


def test_bad_input_exits_with_code_2_and_writes_nothing(table, tmp_path):
    result = run_cli("run", table, "--response", "haa", "--out", tmp_path / "out", code=2)
    assert "eems.csv has no column 'haa'" in result.stderr
    assert list(tmp_path.iterdir()) == []
    result = run_cli("run", "absent.csv", "--response", "y", "--out", tmp_path, code=2)
    assert "no such file" in result.stderr


def test_flags_override_the_config_file_which_overrides_defaults(tmp_path):
    config_path = tmp_path / "c.toml"
    config_path.write_text(
        'top = 5\ndraws = 50\nfold-file = "f.csv"\nno_report = true\ncovariate = "ph"'
    )
    config = resolve_run_config({"top": 7, "draws": None}, config_path)
    options = SimpleNamespace(**config.dump_resolved_options())
    assert (options.top, options.draws, options.chains) == (7, 50, 4)
    assert options.fold_file == str(tmp_path / "f.csv")
    assert (options.report, options.covariate) == (False, ["ph"])
    assert resolve_run_config({"folds": 5}, config_path).cross_validation.fold_file is None
    config_path.write_text("drawz = 50")
    with pytest.raises(InputError, match=r"c\.toml: unknown key 'drawz'"):
        resolve_run_config({}, config_path)


def test_written_config_does_not_constrain_a_later_flag(tmp_path):
    config_path = tmp_path / "config.toml"
    flags = {"features": "components", "top": 9, "scheme": "forward", "order": "day"}
    config_path.write_text(tomli_w.dumps(resolve_run_config(flags).dump_explicit_options()))
    assert resolve_run_config({}, config_path).model.method.link == "log"
    config = resolve_run_config({"features": "auto", "scheme": "random"}, config_path)
    auto = SimpleNamespace(**config.dump_resolved_options())
    assert (auto.link, auto.preprocess, auto.top, auto.order) == ("auto", "auto", 9, "day")
    assert resolve_run_config({"likelihood": "normal"}, config_path).model.method.link == "identity"
    result = run_cli("fit", "a.csv", "--config", config_path, "--out", config_path, code=2)
    assert "also an input" in result.stderr


def test_config_unit_and_limits_apply_only_to_its_response(tmp_path):
    keys = 'unit = "ug/L"\nlimit = 80\ndetection_limit = 20\n'

    def resolve_values(text, response):
        config = resolve_run_config({"response": response}, write_file(tmp_path / "c.toml", text))
        return (
            config.columns.response_unit,
            config.cross_validation.limit,
            config.columns.detection_limit,
        )

    assert resolve_values(f'response = "thm"\n{keys}', "haa") == (None, None, None)
    assert resolve_values(f'response = "thm"\n{keys}', "THM") == ("ug/L", 80, 20)
    assert resolve_values(keys, "haa") == ("ug/L", 80, 20)


def test_every_option_is_a_documented_flag():
    help_text = run_cli("run", "--help").stdout
    manual = (REPOSITORY_ROOT / "docs/options.md").read_text()
    for name in get_fields_by_key(RUN_OPTION_GROUPS):
        if name not in ("data", "fold_rows", "implied"):
            flag = name.replace("_", "-")
            assert f"--{flag}" in help_text
            assert f"--{flag}" in manual or f"--no-{flag}" in manual

"""The precedence of flags and config files, and the config that a run writes."""

import tomllib

import pytest
import tomli_w
from support import REPOSITORY_ROOT

from dbp_cv.config.run_config import resolve_run_config
from dbp_cv.errors import InputError

FORMAT_1_DIRECTORY = REPOSITORY_ROOT / "tests/formats/1"


@pytest.fixture
def write_config(tmp_path):
    """A function that writes its text to a config file, and returns the path."""

    def write_text(text):
        config_path = tmp_path / "config.toml"
        config_path.write_text(text, encoding="utf-8")
        return config_path

    return write_text


@pytest.mark.parametrize(
    ("old_line", "new_line"),
    [
        ('prior = "regularized-horseshoe"', 'prior = "exponential"'),
        ('features = "top"', 'features = "components"'),
        ('preprocess = "auto"', 'preprocess = "snv"'),
        ('likelihood = "gamma"', 'likelihood = "normal"'),
        ('link = "auto"', 'link = "identity"'),
    ],
)
def test_edited_key_is_kept_when_a_flag_sets_another(write_config, old_line, new_line):
    default_text = tomli_w.dumps(resolve_run_config({}).dump_resolved_options())
    config_path = write_config(default_text.replace(old_line, new_line))
    config = resolve_run_config({"top": 10}, config_path)
    assert new_line in tomli_w.dumps(config.dump_resolved_options())
    file_options = resolve_run_config({}, config_path).dump_resolved_options()
    assert config.dump_resolved_options() == file_options | {"top": 10}
    config_path = write_config(tomli_w.dumps(config.dump_explicit_options()))
    assert resolve_run_config({"top": 10}, config_path) == config


def test_explicit_options_omit_defaults_and_resolved_auto_values(write_config):
    config_path = write_config('unit = "ug/L"\nchains = 4\nprior = "auto"')
    config = resolve_run_config({"features": "components", "jobs": 1}, config_path)
    expected = {"unit": "ug/L", "features": "components", "chains": 4}
    assert config.dump_explicit_options() == expected
    resolved_options = config.dump_resolved_options()
    assert resolved_options["implied"] == ("preprocess", "likelihood", "link", "prior")
    assert resolved_options["prior"] == "regularized-horseshoe"


def test_features_flag_changes_only_the_keys_that_the_file_does_not_set(write_config):
    def resolve_auto_method(**file_options):
        explicit_options = resolve_run_config(file_options).dump_explicit_options()
        config_path = write_config(tomli_w.dumps(explicit_options))
        return resolve_run_config({"features": "auto"}, config_path).model.method

    with pytest.raises(InputError, match="takes no --prior horseshoe"):
        resolve_auto_method(prior="horseshoe")
    method = resolve_auto_method()
    assert (method.prior, method.likelihood, method.link) == ("normal", "auto", "auto")
    method = resolve_auto_method(likelihood="normal", link="identity")
    assert (method.likelihood, method.link) == ("normal", "identity")


@pytest.mark.parametrize("run_name", ["run", "kinds/run-top", "kinds/run-components"])
def test_released_config_resolves_to_the_values_that_it_lists(run_name):
    config_path = FORMAT_1_DIRECTORY / run_name / "config.toml"
    file_values = tomllib.loads(config_path.read_text())
    resolved_options = resolve_run_config({}, config_path).dump_resolved_options()
    for key in file_values.keys() - {"data", "implied"}:
        assert resolved_options[key] == file_values[key]


def test_released_config_keeps_its_prior_unless_a_flag_changes_the_model(write_config):
    text = (FORMAT_1_DIRECTORY / "run/config.toml").read_text()
    for overrides, prior in ({"top": 10}, "normal"), ({"features": "top"}, "regularized-horseshoe"):
        assert resolve_run_config(overrides, write_config(text)).model.method.prior == prior
    edited_path = write_config(text.replace('"auto"\ntop', '"top"\ntop'))
    assert resolve_run_config({"top": 10}, edited_path).model.method.prior == "normal"


def test_released_default_config_repeats_its_model_unless_a_flag_selects_another():
    config_path = FORMAT_1_DIRECTORY / "kinds/run-top/config.toml"
    assert not resolve_run_config({"top": 10}, config_path).model.requires_model_selection
    method = resolve_run_config({"features": "auto"}, config_path).model.method
    assert (method.preprocess, method.link) == (["auto"], "auto")


def test_flag_resolves_again_only_the_unedited_keys_of_a_released_config(write_config, caplog):
    caplog.set_level("INFO", "dbp_cv")
    released_text = tomli_w.dumps(resolve_run_config({}).dump_resolved_options())

    def resolve_auto_method(text):
        return resolve_run_config({"features": "auto"}, write_config(text)).model.method

    with pytest.raises(InputError, match="takes no --prior horseshoe"):
        resolve_auto_method(released_text.replace("regularized-horseshoe", "horseshoe"))
    method = resolve_auto_method(released_text)
    assert (method.prior, method.likelihood, method.link) == ("normal", "auto", "auto")
    assert "set aside its 'likelihood'" in caplog.text
    edited_text = released_text.replace('"gamma"\nlink = "auto"', '"normal"\nlink = "identity"')
    method = resolve_auto_method(edited_text)
    assert (method.likelihood, method.link) == ("normal", "identity")


def test_conflict_between_fold_flags_and_the_file_is_reported(write_config, caplog):
    caplog.set_level("INFO", "dbp_cv")
    config = resolve_run_config({"folds": 5}, write_config("fold_rows = [[1], [2]]"))
    assert config.cross_validation.fold_rows is None
    assert "set aside its 'fold_rows'" in caplog.text
    with pytest.raises(InputError, match="takes no --folds"):
        resolve_run_config({"folds": 5}, write_config('scheme = "loo"'))


@pytest.mark.parametrize(
    "text", ['fold-file = "a"\nfold_file = "b"', "no_report = true\nreport = true"]
)
def test_conflicting_spellings_of_one_key_are_rejected(write_config, text):
    with pytest.raises(InputError, match="are one key, with different values"):
        resolve_run_config({}, write_config(text))

"""The typed view of a summary's settings."""

import pytest
from support import REPOSITORY_ROOT

from dbp_cv.config.run_config import resolve_run_config
from dbp_cv.storage.recorded_options import RecordedTrainingOptions
from dbp_cv.storage.summary_file import read_run_summary

FORMAT_1_DIRECTORY = REPOSITORY_ROOT / "tests/formats/1"


@pytest.mark.parametrize("name", ["run", "kinds/run-top", "kinds/run-components"])
def test_released_runs_have_every_option(name):
    summary = read_run_summary(FORMAT_1_DIRECTORY / name)
    options = summary.options
    for key in RecordedTrainingOptions.model_fields.keys() - {"scatter_width"}:
        value = getattr(options, key)
        assert value == summary.settings.get(key, value)
    assert "keep_suspects" not in summary.settings
    assert (options.keep_suspects, options.group, options.range) == (True, None, ())


def test_every_attribute_is_a_config_key(tmp_path):
    flags = {"data": tmp_path / "table.csv", "fold_file": tmp_path / "folds.csv"}
    flags |= dict.fromkeys(["response", "unit", "id", "group", "order", "spectrum"], "name")
    flags |= {"features": "parafac", "components": 3, "detection_limit": 1, "limit": 80}
    settings = resolve_run_config(flags).dump_resolved_options()
    assert RecordedTrainingOptions.model_fields.keys() <= settings.keys()

"""Options that take one value per response."""

import pytest

from dbp_cv.config.run_config import resolve_run_configs
from dbp_cv.errors import InputError


def test_units_and_limits_are_given_once_or_per_response(tmp_path):
    path = tmp_path / "config.toml"
    path.write_text('response = ["a", "b"]\nlimit = [80, 60]\nunit = "ppb"')

    def resolve_values(**flags):
        return [
            (config.columns.response, config.cross_validation.limit, config.columns.response_unit)
            for config in resolve_run_configs(flags, path)
        ]

    assert resolve_values() == [("a", 80, "ppb"), ("b", 60, "ppb")]
    assert resolve_values(response=["b", "c"]) == [("b", 60, "ppb"), ("c", None, None)]
    assert resolve_values(unit=["x", "y"], limit=[5]) == [("a", 5, "x"), ("b", 5, "y")]
    with pytest.raises(InputError, match="one for each response"):
        resolve_values(limit=[1, 2, 3])

"""The complete configuration of `run` and `fit`, resolved for each response."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from dbp_cv.config.base_options import PER_RESPONSE, Options, format_flag
from dbp_cv.config.command_arguments import FileOptions
from dbp_cv.config.config_migrations import find_implied_keys
from dbp_cv.config.cross_validation_options import CrossValidationOptions
from dbp_cv.config.data_options import ColumnOptions
from dbp_cv.config.execution_options import ExecutionOptions
from dbp_cv.config.inference_options import PriorOptions, SamplingOptions
from dbp_cv.config.model_options import MethodOptions, ModelConfig
from dbp_cv.config.optics_options import ParafacOptions
from dbp_cv.config.option_loading import (
    drop_unset_values,
    get_fields_by_key,
    read_config_file,
    validate_options,
)
from dbp_cv.errors import InputError, logger
from dbp_cv.utils.formatting import format_list

# In the order of `--help`.
RUN_OPTION_GROUPS = (
    FileOptions,
    ColumnOptions,
    CrossValidationOptions,
    ExecutionOptions,
    MethodOptions,
    PriorOptions,
    SamplingOptions,
    ParafacOptions,
)
# The keys that assign rows to folds explicitly.
_FIXED_FOLD_KEYS = ("fold_file", "fold_rows")


@dataclass(frozen=True)
class RunConfig:
    """All options of a run or a fit, for one response."""

    files: FileOptions
    columns: ColumnOptions
    cross_validation: CrossValidationOptions
    execution: ExecutionOptions
    model: ModelConfig

    def replace_data_path(self, data_path: Path | None) -> Self:
        """Return a copy whose `files.data` is the absolute `data_path`, or None for a frame."""
        files = self.files.model_copy(update={"data": data_path and data_path.absolute()})
        return replace(self, files=files)

    def dump_resolved_options(self) -> dict[str, Any]:
        """Return every option that determines the result by public key, defaults included.

        Output and execution options, and options whose value is None, are omitted.
        """
        return self._dump_options(exclude_unset=False)

    def dump_explicit_options(self) -> dict[str, Any]:
        """Return the subset of `dump_resolved_options` that was set explicitly.

        This is the content of a run's config.toml. It omits defaults and resolved "auto" values, so
        that they follow a later `--features` or `--likelihood`.
        """
        values = self._dump_options(exclude_unset=True)
        derived_keys = {"implied", *self.model.method.implied}
        return {key: value for key, value in values.items() if key not in derived_keys}

    def _dump_options(self, exclude_unset: bool) -> dict[str, Any]:
        model = self.model
        groups: list[Options] = [self.columns, model.method, model.priors, model.sampling]
        if model.method.features == "parafac":
            groups.append(model.parafac)
        groups.append(self.cross_validation)

        values = self.files.model_dump(include={"data"})
        for group in groups:
            values |= group.model_dump(exclude_unset=exclude_unset)
        return {
            key: str(value) if isinstance(value, Path) else value
            for key, value in values.items()
            if value is not None
        }


def resolve_run_configs(
    overrides: Mapping[str, Any], config_path: Path | None = None
) -> list[RunConfig]:
    """Return one config per response, in order, from `overrides` and the file at `config_path`."""
    overrides = drop_unset_values(overrides)
    file_values = read_config_file(config_path, RUN_OPTION_GROUPS)
    file_responses = _get_responses(file_values)
    responses = list(dict.fromkeys(_get_responses(overrides) or file_responses or [None]))
    return [
        _build_run_config(
            _select_response_values(overrides, response, responses),
            _select_response_values(file_values, response, file_responses or responses),
            config_path,
        )
        for response in responses
    ]


def resolve_run_config(overrides: Mapping[str, Any], config_path: Path | None = None) -> RunConfig:
    """Return the config of the only response. Raise `InputError` if there are several."""
    configs = resolve_run_configs(overrides, config_path)
    if len(configs) > 1:
        raise InputError("give one response here, and not several")
    return configs[0]


def broadcast_to_responses(key: str, values: object, responses: Sequence[str]) -> list[Any]:
    """Return one value of the option `key` per response, repeating a single distinct value."""
    value_list = _convert_to_list(values)
    if value_list and value_list.count(value_list[0]) == len(value_list):
        return value_list[:1] * len(responses)
    if len(value_list) != len(responses):
        raise InputError(
            f"{format_flag(key)} takes one value, or one for each response, but was given "
            f"{format_list(map(repr, value_list)) or 'none'} for {format_list(responses)}"
        )
    return value_list


def _convert_to_list(values: object) -> list[Any]:
    return list(values) if isinstance(values, list | tuple) else [values]


def _get_responses(values: Mapping[str, Any]) -> list[Any]:
    responses = _convert_to_list(values.get("response", []))
    if not all(isinstance(response, str) for response in responses):
        raise InputError(
            f"a response is the name of a column, in quotes, not {values['response']!r}"
        )
    return responses


def _find_response_index(response: str | None, responses: list[Any]) -> int | None:
    """Return the index of `response`, ignoring letter case unless there is an exact match."""
    if response in responses:  # Two columns may differ only in letter case.
        return responses.index(response)
    folded_names = [name and name.casefold() for name in responses]
    folded_response = response and response.casefold()
    return folded_names.index(folded_response) if folded_response in folded_names else None


def _select_response_values(
    values: Mapping[str, Any], response: str | None, responses: list[Any]
) -> dict[str, Any]:
    """Return `values` with each per-response option reduced to its value for `response`.

    Those options hold values for `responses`, and are dropped if `response` is not among them. A
    config file's unit or limit therefore never applies to a response that the file does not name.
    """
    response_index = _find_response_index(response, responses)
    selected_values = dict(values)
    for key, field in get_fields_by_key(RUN_OPTION_GROUPS).items():
        if PER_RESPONSE not in field.metadata or key not in values:
            continue
        value = selected_values.pop(key)
        response_values = (
            responses if key == "response" else broadcast_to_responses(key, value, responses)
        )
        if response_index is not None:
            selected_values[key] = response_values[response_index]
    return selected_values


def _build_run_config(
    overrides: dict[str, Any], file_values: dict[str, Any], config_path: Path | None
) -> RunConfig:
    """Return one response's config, and log each file key that `overrides` make inapplicable."""
    _check_fold_overrides(overrides, file_values, config_path)
    superseded_keys = find_implied_keys(file_values, overrides) + _find_superseded_keys(overrides)
    applicable_values = {
        key: value for key, value in file_values.items() if key not in superseded_keys
    }
    files, columns, cross_validation, execution, *model_groups = validate_options(
        RUN_OPTION_GROUPS, overrides, applicable_values, config_path
    )
    config = RunConfig(files, columns, cross_validation, execution, ModelConfig(*model_groups))

    for key in superseded_keys:
        if files.quiet or key not in file_values or key in overrides:
            continue
        if config.dump_resolved_options().get(key) != file_values[key]:
            logger.info("%s: the flags set aside its %r.", config_path, key)
    return config


def _get_fold_keys(values: Mapping[str, Any]) -> set[str]:
    return values.keys() & {"folds", "scheme", *_FIXED_FOLD_KEYS}


def _check_fold_overrides(
    overrides: Mapping[str, Any], file_values: Mapping[str, Any], config_path: Path | None
) -> None:
    if "fold_file" in overrides and overrides.get("scheme") in ("stratified", "loo"):
        raise InputError(f"give --fold-file or --scheme {overrides['scheme']}, not both")
    if _get_fold_keys(overrides) == {"folds"} and file_values.get("scheme") == "loo":
        raise InputError(
            f"{config_path} says scheme 'loo', which takes no --folds. Add --scheme random"
        )


def _find_superseded_keys(overrides: Mapping[str, Any]) -> list[str]:
    """Return the config file keys that `overrides` make inapplicable."""
    keys: list[str] = []
    if _get_fold_keys(overrides):
        keys += _FIXED_FOLD_KEYS
    if overrides.get("features", "parafac") != "parafac":
        keys += get_fields_by_key([ParafacOptions])
    return keys

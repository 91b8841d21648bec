"""Generate Typer commands from option groups, so that flags and config keys cannot diverge."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from inspect import Parameter, Signature
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import typer
from pydantic.fields import FieldInfo
from typer.core import TyperCommand, TyperOption

from dbp_cv.cli.console_output import apply_quiet_flag
from dbp_cv.config.base_options import PER_RESPONSE, define_option, format_flag, is_positional
from dbp_cv.config.option_loading import OptionGroups, get_fields_by_key, load_options
from dbp_cv.errors import InputError
from dbp_cv.utils.formatting import format_list

_CONFIG_OPTION = define_option(None, "A TOML file with any of these options; flags beat it.")


@dataclass(frozen=True)
class CommandSpec:
    """A command, with a flag for each field of `option_groups` that has a description.

    `handler` receives an instance of each group. If `accepts_config` is true, it instead receives
    the parsed flags by key and the path of `--config`. Its docstring is the command's help.
    """

    name: str
    handler: Callable[..., None]
    option_groups: OptionGroups
    accepts_config: bool = False


class _DuplicateCheckingCommand(TyperCommand):
    """Rejects different values for a single-valued flag, of which Typer would keep the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        # A first parse treats copies of those flags as repeatable, to collect all their values.
        parser = self.make_parser(ctx)
        single_valued_options = [
            copy.copy(parameter)
            for parameter in self.params
            if type(parameter) is TyperOption and not parameter.multiple
        ]
        for option in single_valued_options:
            option.multiple = True
            option.add_to_parser(parser, ctx)
        values_by_name = parser.parse_args(list(args))[0]

        for option in single_valued_options:
            distinct_values = list(dict.fromkeys(values_by_name.get(option.name or "", ())))
            if len(distinct_values) <= 1:
                continue
            if option.secondary_opts:  # A boolean flag and its negation.
                raise InputError(f"give {option.opts[0]} or {option.secondary_opts[0]}, not both")
            raise InputError(
                f"{option.opts[0]} takes one value, but was given "
                f"{format_list(map(repr, distinct_values))}. "
                "Keep one, or run the command once for each"
            )
        return super().parse_args(ctx, args)


def register_command(app: typer.Typer, command: CommandSpec) -> None:
    """Add `command` to `app`, through a function whose signature lists the flags."""

    def invoke_handler(config: Path | None = None, **flags: Any) -> None:
        if command.accepts_config:
            command.handler(flags, config)
        else:
            apply_quiet_flag(flags.get("quiet"))
            command.handler(*load_options(command.option_groups, flags))

    fields = {
        key: field
        for key, field in get_fields_by_key(command.option_groups).items()
        if field.description
    }
    if command.accepts_config:
        fields["config"] = FieldInfo.from_annotated_attribute(Path, _CONFIG_OPTION)
    parameters = [
        _build_parameter(key, field, command.accepts_config) for key, field in fields.items()
    ]
    invoke_handler.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    invoke_handler.__annotations__ = {
        parameter.name: parameter.annotation for parameter in parameters
    }
    help_text = command.handler.__doc__
    app.command(command.name, cls=_DuplicateCheckingCommand, help=help_text)(invoke_handler)


def _build_parameter(key: str, field: FieldInfo, accepts_config: bool) -> Parameter:
    """Return the Typer parameter for `field`. Its default is None, which means unset.

    Typer only parses the type. The option group applies defaults and bounds, as for a config file.
    """
    value_type: Any = _get_value_type(field.annotation)
    declaration = format_flag(key)
    help_text = field.description
    if value_type is bool:
        declaration += f"/{format_flag(f'no_{key}')}"
    elif isinstance(field.default, str | int | float):
        help_text = f"{help_text} [default: {field.default}]"
    if PER_RESPONSE in field.metadata:
        value_type = list[value_type]
        if key != "response":
            help_text = f"{help_text} Give it {PER_RESPONSE}."

    display: dict[str, Any] = {"help": help_text, "metavar": field.title, "show_default": False}
    typer_info = (
        typer.Argument(**display) if is_positional(field) else typer.Option(declaration, **display)
    )
    # A config file may supply a required value, so Typer must not demand it.
    is_required = field.is_required() and not accepts_config
    return Parameter(
        key,
        Parameter.KEYWORD_ONLY,
        default=Parameter.empty if is_required else None,
        annotation=Annotated[value_type | None, typer_info],
    )


def _get_value_type(annotation: Any) -> Any:
    """Return the type that Typer parses: `annotation` unwrapped, or `str` if a union allows it."""
    while get_origin(annotation) in (Union, UnionType, Annotated):
        members = [member for member in get_args(annotation) if member is not NoneType]
        annotation = str if str in members else members[0]
    return annotation

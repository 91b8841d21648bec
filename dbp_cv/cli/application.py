"""The table of commands, and the Typer application that is built from it."""

import typer

from dbp_cv.cli import data_commands, deployment_commands, model_commands
from dbp_cv.cli.flag_generation import CommandSpec, register_command
from dbp_cv.config import command_arguments
from dbp_cv.config.base_options import OverwriteOptions, QuietOptions
from dbp_cv.config.cross_validation_options import CrossValidationOptions
from dbp_cv.config.data_options import InspectOptions, SubsetOptions
from dbp_cv.config.deployment_options import (
    LabColumnOptions,
    PredictOptions,
    SuggestOptions,
    ValidateOptions,
)
from dbp_cv.config.import_options import ImportOptions
from dbp_cv.config.optics_options import IndicesOptions, InitializationOptions, ParafacOptions
from dbp_cv.config.run_config import RUN_OPTION_GROUPS
from dbp_cv.utils.version import __version__

# `fit` has no cross-validation flags, though its config file may hold those keys.
_FIT_OPTION_GROUPS = [
    *(group for group in RUN_OPTION_GROUPS if group is not CrossValidationOptions),
    OverwriteOptions,
]
# In the order of `dbp-cv --help`.
COMMANDS = (
    CommandSpec("run", model_commands.handle_run, RUN_OPTION_GROUPS, accepts_config=True),
    CommandSpec("fit", model_commands.handle_fit, _FIT_OPTION_GROUPS, accepts_config=True),
    CommandSpec("compare", model_commands.handle_compare, [command_arguments.CompareArguments]),
    CommandSpec("report", model_commands.handle_report, [command_arguments.ReportArguments]),
    CommandSpec("export", model_commands.handle_export, [command_arguments.ExportArguments]),
    CommandSpec("import", data_commands.handle_import, [ImportOptions], accepts_config=True),
    CommandSpec("simulate", data_commands.handle_simulate, [command_arguments.SimulateArguments]),
    CommandSpec("setup", model_commands.handle_setup, [QuietOptions]),
    CommandSpec(
        "inspect",
        data_commands.handle_inspect,
        [command_arguments.TableAndDirectoryArguments, InspectOptions],
    ),
    CommandSpec(
        "indices",
        data_commands.handle_indices,
        [command_arguments.IndicesArguments, IndicesOptions],
    ),
    CommandSpec(
        "parafac",
        data_commands.handle_parafac,
        [
            command_arguments.TableAndDirectoryArguments,
            ParafacOptions,
            SubsetOptions,
            InitializationOptions,
        ],
    ),
    CommandSpec(
        "predict",
        deployment_commands.handle_predict,
        [command_arguments.PredictArguments, PredictOptions],
    ),
    CommandSpec(
        "validate",
        deployment_commands.handle_validate,
        [command_arguments.ValidateArguments, LabColumnOptions, ValidateOptions],
    ),
    CommandSpec(
        "update",
        deployment_commands.handle_update,
        [command_arguments.UpdateArguments, LabColumnOptions],
    ),
    CommandSpec(
        "suggest",
        deployment_commands.handle_suggest,
        [command_arguments.SuggestArguments, SuggestOptions],
    ),
)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"dbp-cv {__version__}")
        raise typer.Exit


def _handle_global_options(
    version: bool = typer.Option(False, "--version", callback=_print_version, help="Show it."),
) -> None:
    """Calibrate a spectrum against a lab measurement, and say how far to trust it."""


def _build_app() -> typer.Typer:
    application = typer.Typer(
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    application.callback()(_handle_global_options)
    for command in COMMANDS:
        register_command(application, command)
    return application


app = _build_app()

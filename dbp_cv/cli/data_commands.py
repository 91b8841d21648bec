"""Handlers of the commands that create or analyse a table of spectra without a model.

Each docstring is the command's help. Imports are lazy, so that `--help` loads no numerical library.
"""

import sys
from pathlib import Path
from typing import Any

from dbp_cv.cli.console_output import apply_quiet_flag, print_result
from dbp_cv.config.command_arguments import (
    IndicesArguments,
    SimulateArguments,
    TableAndDirectoryArguments,
)
from dbp_cv.config.data_options import InspectOptions, SubsetOptions
from dbp_cv.config.import_options import ImportOptions
from dbp_cv.config.optics_options import IndicesOptions, InitializationOptions, ParafacOptions
from dbp_cv.config.option_loading import load_options
from dbp_cv.errors import logger
from dbp_cv.utils.output_paths import prepare_output_file


def handle_import(flags: dict[str, Any], config_path: Path | None) -> None:
    """Turn instrument exports, and a lab sheet, into one wide table."""
    from dbp_cv.commands.import_command import import_exports

    (options,) = load_options([ImportOptions], flags, config_path)
    apply_quiet_flag(options.quiet)
    summary = import_exports(options, config_path)
    if not options.quiet:
        print(summary)


def handle_simulate(arguments: SimulateArguments) -> None:
    """Write simulated EEMs with a thm_ppb column, and its noiseless truth in thm_true."""
    from dbp_cv.datasets.simulation import simulate_eems, write_simulated_exports
    from dbp_cv.io.csv_writer import write_csv
    from dbp_cv.storage.output_recognition import check_simulation_output

    columns, wavelength_names, spectra = simulate_eems(
        arguments.samples,
        arguments.excitations,
        arguments.emissions,
        arguments.noise,
        arguments.seed,
        arguments.exports,  # Only the exports' lab sheet includes HAAs.
    )
    if arguments.exports:
        write_simulated_exports(arguments.out, columns, wavelength_names, spectra)
    else:
        prepare_output_file(arguments.out, check_simulation_output, arguments.overwrite)
        write_csv(arguments.out, columns, wavelengths=wavelength_names, spectra=spectra)
    if not arguments.quiet:
        print(
            f"Simulated {arguments.samples:,} samples at {len(wavelength_names):,} wavelength "
            f"pairs: {arguments.out}"
        )


def handle_inspect(arguments: TableAndDirectoryArguments, options: InspectOptions) -> None:
    """Look at a table before fitting: its spectra, gaps, likely replicates and odd samples."""
    from dbp_cv.commands.inspect_command import inspect_table
    from dbp_cv.report.summary_text import format_inspection_summary

    summary = inspect_table(arguments.data, arguments.out, options)
    print_result(arguments, summary, format_inspection_summary)
    logger.info("Report: %s", arguments.out / "report.html")


def handle_indices(arguments: IndicesArguments, options: IndicesOptions) -> None:
    """Give Coble's peaks, FI, HIX, BIX and regions of EEMs, or A254, SUVA and slopes."""
    from dbp_cv.commands.indices_command import compute_index_table
    from dbp_cv.io.batch_writer import write_column_batches
    from dbp_cv.io.csv_writer import write_csv
    from dbp_cv.storage.output_recognition import check_indices_output

    if arguments.out:
        prepare_output_file(
            arguments.out, check_indices_output, arguments.overwrite, [arguments.data]
        )
    columns = compute_index_table(arguments.data, options)
    if arguments.out:
        write_column_batches(arguments.out, [columns])
        logger.info("Indices of %d samples: %s", len(columns["row"]), arguments.out)
    else:
        write_csv(sys.stdout, columns)


def handle_parafac(
    arguments: TableAndDirectoryArguments,
    parafac_options: ParafacOptions,
    subset_options: SubsetOptions,
    initialization_options: InitializationOptions,
) -> None:
    """Decompose EEMs into non-negative components, validated by split halves."""
    from dbp_cv.commands.parafac_command import decompose_table
    from dbp_cv.report.parafac_text import format_parafac_summary

    summary, _ = decompose_table(
        arguments.data, arguments.out, subset_options, parafac_options, initialization_options
    )
    print_result(arguments, summary, format_parafac_summary)
    logger.info("Report: %s", arguments.out / "report.html")

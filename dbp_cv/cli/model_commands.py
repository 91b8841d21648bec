"""Handlers of the commands that fit models or process their results.

Each docstring is the command's help. Imports are lazy, so that `--help` loads no numerical library.
"""

from pathlib import Path
from typing import Any

from dbp_cv.cli.console_output import apply_quiet_flag, print_result
from dbp_cv.config.base_options import QuietOptions
from dbp_cv.config.command_arguments import CompareArguments, ExportArguments, ReportArguments
from dbp_cv.config.run_config import RunConfig, resolve_run_configs
from dbp_cv.errors import InputError, logger
from dbp_cv.utils.files import expand_path_pattern
from dbp_cv.utils.output_paths import check_output_path, prepare_output_file


def _load_run_configs(
    flags: dict[str, Any], config_path: Path | None
) -> tuple[Path, list[RunConfig]]:
    """Return the input table's path and one config per response, and apply `quiet`."""
    configs = resolve_run_configs(flags, config_path)
    files = configs[0].files
    if files.data is None:
        raise InputError("name the table of spectra and lab results: dbp-cv COMMAND DATA")
    if config_path and files.out and files.out.resolve() == config_path.resolve():
        raise InputError(f"--out {files.out} is also an input; choose another name")
    apply_quiet_flag(files.quiet)
    return files.data, [config.replace_data_path(files.data) for config in configs]


def handle_run(flags: dict[str, Any], config_path: Path | None) -> None:
    """Cross-validate a model of each --response, and write the results to the folder --out."""
    from dbp_cv.commands.run_command import run_cross_validation
    from dbp_cv.report.data_notes import describe_replicates
    from dbp_cv.report.summary_text import format_run_overview, format_run_summary
    from dbp_cv.storage.summary_records import OverviewSummary

    data_path, configs = _load_run_configs(flags, config_path)
    files = configs[0].files
    summaries_by_name = {
        directory.name: summary
        for directory, summary in run_cross_validation(data_path, configs).items()
    }
    summaries = list(summaries_by_name.values())
    for summary in summaries:
        if summary.replicates_split:
            logger.warning(describe_replicates(summary, is_split=True))
    if len(summaries) == 1:
        print_result(files, summaries[0], format_run_summary)
    else:
        overview = OverviewSummary.from_runs(summaries_by_name)
        print_result(files, overview, lambda _: format_run_overview(summaries))
    if files.out and configs[0].cross_validation.report:
        logger.info("Report: %s", files.out / "report.html")


def handle_fit(flags: dict[str, Any], config_path: Path | None) -> None:
    """Fit on every row, and save a model file at --out; for several responses, a folder."""
    from dbp_cv.commands.fit_command import train_and_save_models, train_model
    from dbp_cv.report.summary_text import format_fit_summary
    from dbp_cv.storage.output_recognition import check_model_output

    overwrite = bool(flags.pop("overwrite"))  # It is a flag, but not a config key.
    data_path, configs = _load_run_configs(flags, config_path)
    files = configs[0].files
    if files.out is None:
        raise InputError("name the model file with --out")
    if len(configs) > 1:
        saved_models = train_and_save_models(data_path, configs, files.out)
        summaries = [saved_model.summary for saved_model in saved_models]
        print_result(files, summaries, lambda _: "\n\n".join(map(format_fit_summary, summaries)))
        return
    prepare_output_file(files.out, check_model_output, overwrite, [data_path])
    saved_model = train_model(data_path, configs[0])
    saved_model.save(files.out, overwrite)
    print_result(files, saved_model.summary, format_fit_summary)


def handle_compare(arguments: CompareArguments) -> None:
    """Compare runs on the same samples, each with the first, by paired absolute error."""
    from dbp_cv.commands.compare_command import compare_runs
    from dbp_cv.report.summary_text import format_run_comparisons

    # A pattern with no match is kept, so that the error names it.
    run_directories = [
        directory
        for pattern in arguments.run_directories
        for directory in expand_path_pattern(pattern) or [pattern]
    ]
    print_result(arguments, compare_runs(run_directories), format_run_comparisons)


def handle_report(arguments: ReportArguments) -> None:
    """Write report.html and its figures again, from the folder alone."""
    from dbp_cv.commands.report_command import regenerate_report

    regenerate_report(arguments.run_directory)
    if not arguments.quiet:
        print(arguments.run_directory / "report.html")


def handle_export(arguments: ExportArguments) -> None:
    """Write a model's posterior, sampler statistics and log-likelihood for ArviZ."""
    from dbp_cv.storage.model_file import SavedModel
    from dbp_cv.storage.netcdf_export import export_posterior

    check_output_path(arguments.out, [arguments.model])
    saved_model = SavedModel.load(arguments.model)
    export_posterior(saved_model, arguments.out, arguments.member, arguments.overwrite)


def handle_setup(options: QuietOptions) -> None:
    """Install and compile Stan ahead of time, if need be, and say what is in use."""
    from dbp_cv.inference.stan.toolchain import ensure_compiled_program

    program = ensure_compiled_program()
    if not options.quiet:
        print(f"{program.origin}\nCompiled program: {program.executable}")

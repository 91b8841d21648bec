"""The positional arguments, output paths and other options that belong to a single command."""

from pathlib import Path

from dbp_cv.config.base_options import (
    OverwriteOptions,
    PrintOptions,
    QuietOptions,
    define_argument,
    define_option,
)

_OPTIONAL_TABLE_HELP = "A .csv or .parquet file; without it, CSV is printed."


class FileOptions(PrintOptions):
    """The input and output of `run` and `fit`. A config file may supply either."""

    data: Path | None = define_argument(None, "A wide table: CSV, TSV, Parquet or xlsx.", "DATA")
    out: Path | None = define_option(
        None,
        "Where to write: a folder for run; for fit a file, or with several responses a folder.",
    )


class CompareArguments(PrintOptions):
    run_directories: list[Path] = define_argument(
        ..., "Run folders.", "DIR DIR...", alias="folders"
    )


class ReportArguments(QuietOptions):
    run_directory: Path = define_argument(..., "A run's folder.", "DIR", alias="folder")


class ExportArguments(OverwriteOptions, QuietOptions):
    model: Path = define_argument(..., "A file from `dbp-cv fit`.", "MODEL")
    out: Path = define_option(..., "A netCDF file, such as posterior.nc.")
    member: int = define_option(1, "Which member of an auto model; 1 is the heaviest.", ge=1)


class SimulateArguments(OverwriteOptions, QuietOptions):
    out: Path = define_option(..., "The CSV file to write or, with --exports, a new folder.")
    exports: bool = define_option(
        False, "Write a file for each scan, and a lab sheet with THMs and HAAs."
    )
    samples: int = define_option(40, "Rows.", ge=1)
    excitations: int = define_option(43, "From 240 to 450 nm.", ge=2, le=2000)
    emissions: int = define_option(81, "From 280 to 600 nm.", ge=2, le=2000)
    noise: float = define_option(0.08, "The lab's coefficient of variation, up to 1.", ge=0, le=1)
    seed: int = define_option(1, "The same seed gives the same table.", ge=0)


class TableAndDirectoryArguments(PrintOptions):
    """The input table and the output directory of `inspect` and `parafac`."""

    data: Path = define_argument(..., "A wide table of spectra.", "DATA")
    out: Path = define_option(..., "The folder to write.")


class IndicesArguments(OverwriteOptions, QuietOptions):
    data: Path = define_argument(..., "A wide table of EEMs or of absorbance.", "DATA")
    out: Path | None = define_option(None, _OPTIONAL_TABLE_HELP)


class ModelAndTableArguments(PrintOptions):
    """The inputs of the commands that apply a saved model to a table."""

    model: Path = define_argument(..., "A file from `dbp-cv fit` or `update`.", "MODEL")
    data: Path = define_argument(..., "A wide table of new samples.", "DATA")


class PredictArguments(OverwriteOptions, ModelAndTableArguments):
    out: Path = define_option(..., "A .csv or .parquet file.")
    fail_outside_domain: bool = define_option(False, "Exit 5 if a sample is out of domain.")


class ValidateArguments(ModelAndTableArguments):
    out: Path = define_option(..., "The folder to write.")
    fail_on_drift: bool = define_option(False, "Exit 6 if any alarm was raised.")


class UpdateArguments(OverwriteOptions, ModelAndTableArguments):
    out: Path = define_option(..., "The new model file.")


class SuggestArguments(OverwriteOptions, QuietOptions):
    data: Path = define_argument(..., "A wide table of samples to choose from.", "DATA")
    model: Path | None = define_option(
        None, "Choose what would teach this model the most.", "MODEL"
    )
    out: Path | None = define_option(None, _OPTIONAL_TABLE_HELP)

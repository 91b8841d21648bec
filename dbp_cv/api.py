"""The Python API: one function per command.

Keyword options are the command's flags, with underscores in place of hyphens.
"""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl
import pyarrow as pa

from dbp_cv.commands.predict_command import predict_batches
from dbp_cv.commands.run_command import run_cross_validation
from dbp_cv.config.data_options import InspectOptions, SubsetOptions
from dbp_cv.config.deployment_options import (
    LabColumnOptions,
    PredictOptions,
    SuggestOptions,
    ValidateOptions,
)
from dbp_cv.config.optics_options import IndicesOptions, InitializationOptions, ParafacOptions
from dbp_cv.config.option_loading import load_options
from dbp_cv.config.run_config import RunConfig, resolve_run_configs
from dbp_cv.errors import InputError
from dbp_cv.io.parquet_output import build_arrow_table
from dbp_cv.storage.model_file import SavedModel, load_saved_models
from dbp_cv.storage.run_results import RunResults
from dbp_cv.storage.summary_file import serialize_json
from dbp_cv.utils.table_source import TableSource

if TYPE_CHECKING:
    import pandas as pd

PathLike = str | os.PathLike[str]
type TableLike = pl.DataFrame | pd.DataFrame | PathLike


@dataclass(frozen=True)
class ValidateResult:
    """The result of `validate`.

    Attributes
    ----------
    summary : dict
        The content of summary.json, including the scores and the drift status.
    predictions : polars.DataFrame
        The lab results with the model's predictions.
    """

    summary: dict[str, Any]
    predictions: pl.DataFrame


@dataclass(frozen=True)
class ParafacResult:
    """The result of `parafac`.

    Attributes
    ----------
    summary : dict
        The content of summary.json, including the split-half validation.
    scores : polars.DataFrame
        Each sample's score on each component.
    loadings : polars.DataFrame
        Each component's excitation and emission loadings.
    """

    summary: dict[str, Any]
    scores: pl.DataFrame
    loadings: pl.DataFrame


def cross_validate(
    data: TableLike, out: PathLike, config: PathLike | None = None, **options: Any
) -> Any:
    """Cross-validate a model of each response, and write the results to a directory.

    If `out` already holds the results for the same data and options, they are reused.

    Parameters
    ----------
    data : polars.DataFrame, pandas.DataFrame or path-like
        A wide table of spectra and lab results, with one row per sample.
    out : path-like
        The output directory.
    config : path-like, optional
        A TOML file of options. Keywords take precedence over it.
    **options
        The options of `dbp-cv run`, such as `response`, `features` and `folds`.

    Returns
    -------
    RunResults or dict of str to RunResults
        The run's `summary` and its tables, through `table(name)`. With several responses, a dict
        by response.

    Raises
    ------
    InputError
        If an option or the table is invalid.
    ConvergenceError
        If a fit fails the convergence criteria and `allow_unconverged` is not set.
    SystemProblem
        If Stan or the cluster is unavailable, or `out` is locked or cannot be written.

    Examples
    --------
    >>> results = cross_validate("samples.csv", "results/thm", response="thm_ppb", folds=5)
    >>> verdict = results.summary["verdict"]
    >>> predictions = results.table("predictions")
    """
    source = convert_to_table_source(data)
    summaries = run_cross_validation(source, _resolve_configs(data, config, options | {"out": out}))
    return _unwrap_single_response(
        {summary.response: RunResults(directory) for directory, summary in summaries.items()}
    )


def fit(data: TableLike, config: PathLike | None = None, **options: Any) -> Any:
    """Fit a model of each response on all rows.

    Parameters
    ----------
    data : polars.DataFrame, pandas.DataFrame or path-like
        A wide table of spectra and lab results, with one row per sample.
    config : path-like, optional
        A TOML file of options. Keywords take precedence over it, and its cross-validation keys are
        ignored.
    **options
        The options of `dbp-cv fit`, such as `response`, `features` and `covariate`.

    Returns
    -------
    SavedModel or dict of str to SavedModel
        The model, whose `save(path)` writes its file. With several responses, a dict by response.

    Raises
    ------
    InputError
        If an option or the table is invalid.
    ConvergenceError
        If a fit fails the convergence criteria and `allow_unconverged` is not set.
    SystemProblem
        If Stan or the cluster is unavailable.

    Examples
    --------
    >>> fit("samples.csv", response="thm_ppb", features="auto").save("thm.model")
    """
    from dbp_cv.commands.fit_command import train_model

    source = convert_to_table_source(data)
    run_configs = _resolve_configs(data, config, options)
    models = [train_model(source, run_config) for run_config in run_configs]
    return _unwrap_single_response({model.summary.response: model for model in models})


def load(path: PathLike) -> Any:
    """Read a model file, or a directory of them.

    Parameters
    ----------
    path : path-like
        The output of `dbp-cv fit`, `dbp-cv update` or `SavedModel.save`.

    Returns
    -------
    SavedModel or dict of str to SavedModel
        The model. With several responses, a dict by response.

    Raises
    ------
    InputError
        If `path` does not hold a valid model.
    """
    models = load_saved_models(Path(path))
    return _unwrap_single_response({model.summary.response: model for model in models})


def predict(
    model: SavedModel | Mapping[str, SavedModel] | PathLike,
    data: TableLike,
    limit: float | Sequence[float] | None = None,
    id: str | None = None,
    carry: str | Sequence[str] = (),
    sheet: str | None = None,
) -> pl.DataFrame:
    """Predict the response of new samples. Stan is not needed.

    Parameters
    ----------
    model : SavedModel, mapping of str to SavedModel, or path-like
        A model, several models by response, or the path of either.
    data : polars.DataFrame, pandas.DataFrame or path-like
        A wide table with the model's wavelengths and covariates.
    limit : float or sequence of float, optional
        A threshold in the response's unit, or one per response. It adds the column `p_exceed`, the
        probability that a new measurement exceeds it.
    id : str, optional
        The column of sample labels. The default is the model's.
    carry : str or sequence of str, optional
        Columns to copy to the result, as text.
    sheet : str, optional
        The sheet to read, if `data` is a workbook. The default is the first with a table.

    Returns
    -------
    polars.DataFrame
        One row per sample and response, with the columns of `dbp-cv predict`. They include
        `predicted`, the 95% prediction interval `lower` and `upper`, and `in_domain`.

    Raises
    ------
    InputError
        If an option, the model file or the table is invalid.
    """
    (predict_options,) = load_options(
        [PredictOptions], {"limit": limit, "id": id, "carry": carry, "sheet": sheet}
    )
    loaded = load(model) if isinstance(model, str | os.PathLike) else model
    models = list(loaded.values()) if isinstance(loaded, Mapping) else [loaded]
    batches = predict_batches(models, convert_to_table_source(data), predict_options)
    return pl.DataFrame(pa.concat_tables(map(build_arrow_table, batches)))


def validate(
    model: SavedModel | PathLike, data: TableLike, out: PathLike | None = None, **options: Any
) -> ValidateResult:
    """Score a model against new lab results, and test for drift.

    Parameters
    ----------
    model : SavedModel or path-like
        A model or its file.
    data : polars.DataFrame, pandas.DataFrame or path-like
        A wide table of spectra and lab results, in time order unless `order` names a column.
    out : path-like, optional
        A directory for the results and the report. By default nothing is written.
    **options
        `response`, `id`, `order`, `group`, `detection_limit`, `exclude`, `sheet`, `limit` and
        `report`, as for `dbp-cv validate`.

    Returns
    -------
    ValidateResult
        The summary and the predictions. Drift is reported in the summary, and raises nothing.

    Raises
    ------
    InputError
        If an option, the model file or the table is invalid.
    SystemProblem
        If `out` is locked or cannot be written.
    """
    from dbp_cv.commands import validate_command

    column_options, validate_options = load_options([LabColumnOptions, ValidateOptions], options)
    summary, predictions = validate_command.validate(
        _resolve_model(model),
        convert_to_table_source(data),
        _convert_optional_path(out),
        column_options,
        validate_options,
    )
    return ValidateResult(json.loads(serialize_json(summary)), predictions)


def update(model: SavedModel | PathLike, data: TableLike, **options: Any) -> SavedModel:
    """Adapt a model to new conditions, such as another lamp or season, from new lab results.

    Parameters
    ----------
    model : SavedModel or path-like
        A model or its file. It is not modified.
    data : polars.DataFrame, pandas.DataFrame or path-like
        A wide table of spectra and lab results under the new conditions.
    **options
        `response`, `id`, `order`, `group`, `detection_limit`, `exclude` and `sheet`, as for
        `dbp-cv update`.

    Returns
    -------
    SavedModel
        The updated model. Its `summary.updates` records the method that was applied.

    Raises
    ------
    InputError
        If an option, the model file or the table is invalid.
    ConvergenceError
        If a refit fails the convergence criteria.
    SystemProblem
        If a refit needs Stan, and Stan is unavailable.
    """
    from dbp_cv.commands import update_command

    saved_model = _resolve_model(model)
    source = convert_to_table_source(data)
    (column_options,) = load_options([LabColumnOptions], options)
    return update_command.update(saved_model, source, column_options)


def suggest(
    data: TableLike, count: int, model: SavedModel | PathLike | None = None, **options: Any
) -> pl.DataFrame:
    """Select the samples to send to the lab.

    Parameters
    ----------
    data : polars.DataFrame, pandas.DataFrame or path-like
        A wide table of candidate samples.
    count : int
        The number of samples to select, from 1 to 1,000.
    model : SavedModel or path-like, optional
        With a model, each selection most reduces the predictive variance over the candidates.
        Without one, the Kennard-Stone algorithm is used.
    **options
        `id`, `response`, `spectrum` and `sheet`, as for `dbp-cv suggest`.

    Returns
    -------
    polars.DataFrame
        The `rank`, `row` and `id` of each selected sample, most informative first, and its
        prediction if there is a model.

    Raises
    ------
    InputError
        If an option, the model file or the table is invalid.
    """
    from dbp_cv.commands.suggest_command import suggest_samples

    (suggest_options,) = load_options([SuggestOptions], options | {"count": count})
    source = convert_to_table_source(data)
    saved_model = _resolve_model(model) if model else None
    return pl.DataFrame(build_arrow_table(suggest_samples(source, saved_model, suggest_options)))


def indices(data: TableLike, **options: Any) -> pl.DataFrame:
    """Compute the fluorescence peaks and indices of EEMs, or the indices of absorbance spectra.

    Parameters
    ----------
    data : polars.DataFrame, pandas.DataFrame or path-like
        A wide table of excitation-emission matrices (EEMs) or of absorbance spectra.
    **options
        `id`, `doc`, `path_length`, `spectrum` and `sheet`, as for `dbp-cv indices`.

    Returns
    -------
    polars.DataFrame
        One row per sample, and one column per peak or index.

    Raises
    ------
    InputError
        If an option or the table is invalid.
    """
    from dbp_cv.commands.indices_command import compute_index_table

    source = convert_to_table_source(data)
    (indices_options,) = load_options([IndicesOptions], options)
    return pl.DataFrame(build_arrow_table(compute_index_table(source, indices_options)))


def parafac(data: TableLike, out: PathLike | None = None, **options: Any) -> ParafacResult:
    """Decompose EEMs by non-negative PARAFAC, with split-half validation.

    Parameters
    ----------
    data : polars.DataFrame, pandas.DataFrame or path-like
        A wide table of excitation-emission matrices (EEMs).
    out : path-like, optional
        A directory for the results and the report. By default nothing is written.
    **options
        The options of `dbp-cv parafac`, such as `components`, `scatter_width`, `starts` and `seed`.

    Returns
    -------
    ParafacResult
        The summary, the scores and the loadings.

    Raises
    ------
    InputError
        If an option or the table is invalid.
    SystemProblem
        If `out` is locked or cannot be written.
    """
    from dbp_cv.commands.parafac_command import decompose_table

    option_groups = load_options([SubsetOptions, ParafacOptions, InitializationOptions], options)
    summary, tables = decompose_table(
        convert_to_table_source(data), _convert_optional_path(out), *option_groups
    )
    return ParafacResult(json.loads(serialize_json(summary)), **tables)


def inspect(data: TableLike, out: PathLike, **options: Any) -> dict[str, Any]:
    """Write a report on a table's spectra, missing values, likely replicates and outliers.

    Parameters
    ----------
    data : polars.DataFrame, pandas.DataFrame or path-like
        A wide table of spectra.
    out : path-like
        The output directory.
    **options
        The options of `dbp-cv inspect`, such as `response`, `id`, `group` and `range`.

    Returns
    -------
    dict
        The content of summary.json. Its key "suspects" lists the outliers.

    Raises
    ------
    InputError
        If an option or the table is invalid.
    SystemProblem
        If `out` is locked or cannot be written.
    """
    from dbp_cv.commands.inspect_command import inspect_table

    source = convert_to_table_source(data)
    (inspect_options,) = load_options([InspectOptions], options)
    summary = inspect_table(source, Path(out), inspect_options)
    return json.loads(serialize_json(summary))


def export(
    model: SavedModel | PathLike, path: PathLike, member: int = 1, overwrite: bool = False
) -> None:
    """Write a model's posterior as netCDF, for `arviz.from_netcdf`.

    Parameters
    ----------
    model : SavedModel or path-like
        A model or its file.
    path : path-like
        The output file, ending in .nc, .nc4, .netcdf, .h5 or .hdf5.
    member : int, default 1
        The ensemble member to export, counted from 1 in order of decreasing weight.
    overwrite : bool, default False
        Whether to replace a file at `path` that is not a posterior exported by dbp-cv.

    Raises
    ------
    InputError
        If the model file, `member` or `path` is invalid, or the existing file may not be replaced.
    SystemProblem
        If h5py is not installed, or `path` cannot be written.
    """
    from dbp_cv.storage.netcdf_export import export_posterior

    export_posterior(_resolve_model(model), Path(path), member, overwrite)


def convert_to_table_source(data: TableLike) -> TableSource:
    """Return `data` as a `Path` or a polars frame. A named pandas index becomes a column."""
    if isinstance(data, str | os.PathLike):
        return Path(data)
    if isinstance(data, pl.DataFrame):
        return data
    import pandas as pd

    if not isinstance(data, pd.DataFrame):
        raise InputError(f"data must be a polars or pandas DataFrame, or a path, not {type(data)}")
    frame = data.reset_index(allow_duplicates=True) if any(data.index.names) else data
    column_names = pd.Index(map(str, frame.columns))
    if column_names.has_duplicates:
        duplicate_name = column_names[column_names.duplicated()][0]
        raise InputError(f"the data frame has two columns called {duplicate_name!r}")
    # An object column may mix numbers with non-detects such as "<0.5".
    string_dtypes = {
        name: "string"
        for name, dtype in zip(column_names, frame.dtypes, strict=True)
        if dtype.kind == "O"
    }
    return pl.from_pandas(frame.set_axis(column_names, axis=1).astype(string_dtypes))


def _convert_optional_path(path: PathLike | None) -> Path | None:
    return Path(path) if path else None


def _resolve_model(model: SavedModel | PathLike) -> SavedModel:
    return model if isinstance(model, SavedModel) else SavedModel.load(model)


def _resolve_configs(
    data: TableLike, config_path: PathLike | None, options: dict[str, Any]
) -> list[RunConfig]:
    """Return one config per response, which records the path of `data` if it has one."""
    data_path = Path(data) if isinstance(data, str | os.PathLike) else None
    run_configs = resolve_run_configs(options, _convert_optional_path(config_path))
    return [run_config.replace_data_path(data_path) for run_config in run_configs]


def _unwrap_single_response(values_by_response: dict[str, Any]) -> Any:
    """Return the only value of `values_by_response`, or the whole dict if it has several."""
    if len(values_by_response) > 1:
        return values_by_response
    return next(iter(values_by_response.values()))

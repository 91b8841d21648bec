"""`dbp-cv export`: one member's posterior, as the netCDF groups that ArviZ reads."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import arviz
import numpy as np
import xarray as xr

from dbp_cv.errors import InputError, SystemProblem
from dbp_cv.inference.families import Family
from dbp_cv.inference.posterior import Posterior
from dbp_cv.models.member_summaries import (
    MEMBER_ATTRIBUTES,
    MemberPosterior,
    summarize_coefficients,
)
from dbp_cv.models.predictive_distributions import PosteriorPredictive
from dbp_cv.spectra.grid import Grid
from dbp_cv.spectra.samples import Response
from dbp_cv.storage.model_file import SavedModel
from dbp_cv.storage.output_recognition import check_posterior_output
from dbp_cv.utils.arrays import FloatArray
from dbp_cv.utils.files import write_atomically
from dbp_cv.utils.output_paths import prepare_output_file
from dbp_cv.utils.version import __version__

NETCDF_SUFFIXES = ".nc", ".nc4", ".netcdf", ".h5", ".hdf5"
# Each sampler statistic's name in Stan, its name in ArviZ, and its type.
_SAMPLER_STATISTICS: list[tuple[str, str, Any]] = [
    ("lp__", "lp", float),
    ("accept_stat__", "acceptance_rate", float),
    ("stepsize__", "step_size", float),
    ("treedepth__", "tree_depth", int),
    ("n_leapfrog__", "n_steps", int),
    ("divergent__", "diverging", bool),
    ("energy__", "energy", float),
]
_DIMENSIONS = {"beta": ["predictor"], "gamma": ["covariate"], "y": ["row"]}


def export_posterior(
    saved: SavedModel, path: Path, member_number: int = 1, overwrite: bool = False
) -> None:
    """Write the member `member_number`, counted from 1, to `path`.

    The log-likelihood and the posterior predictive draws are the member's own, without the
    prediction bounds or the residual model.
    """
    if not path.name.lower().endswith(NETCDF_SUFFIXES):
        raise InputError(
            f"cannot export to {path}: the output is a netCDF (HDF5) file, so its name must end "
            f"in one of {', '.join(NETCDF_SUFFIXES)}"
        )
    _require_h5py()
    prepare_output_file(path, check_posterior_output, overwrite)
    member_count = len(saved.model.regression.summarize_members())
    if not 1 <= member_number <= member_count:
        raise InputError(f"--member {member_number}: this model has {member_count}")
    # The file is built in memory, since the HDF5 library does not recover from a full disk.
    content = _build_data_tree(saved, member_number).to_netcdf(engine="h5netcdf")
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)


def _require_h5py() -> None:
    try:
        import h5py  # noqa: F401
    except ImportError as error:
        raise SystemProblem(
            f"export needs h5py, which could not be imported ({error}). It has no wheel for "
            "Python 3.15: install dbp-cv under Python 3.14, or install HDF5's headers and run "
            "`pip install h5py`"
        ) from None


def _build_data_tree(saved: SavedModel, member_number: int) -> xr.DataTree:
    member = saved.model.regression.compute_member_posterior(member_number - 1)
    options = saved.summary.options
    response = saved.response
    coordinates = {
        "predictor": _list_predictor_names(member, saved.model.grid),
        "covariate": member.unpenalized_names[1:],
        "row": saved.rows,
    }

    def build_group(draws: Mapping[str, Any], **attributes: Any) -> xr.Dataset:
        by_chain = {
            name: values.reshape(options.chains, -1, *values.shape[1:])
            for name, values in draws.items()
        }
        dataset = arviz.dict_to_dataset(by_chain, coords=coordinates, dims=_DIMENSIONS)
        # ArviZ's attributes include the time, which would make each export's bytes differ.
        return dataset.drop_attrs().assign_attrs(attributes)

    predictive = _build_training_predictive(member)
    log_likelihood = _compute_log_likelihood(predictive, member.family, response)
    # The spawn key keeps this stream independent of those that drew the posterior.
    seed = np.random.SeedSequence(options.seed, spawn_key=(member_number,))
    simulated = _simulate_results(predictive, member.family, response, seed)

    summary = member.summary.to_columns()
    attributes: dict[str, Any] = {"dbp_cv_version": __version__, "member": member_number}
    attributes |= {key: summary[key] for key in ("weight", "likelihood", *MEMBER_ATTRIBUTES)}
    observed = xr.Dataset(
        {"y": ("row", response.values), "censored": ("row", response.censored)}, {"row": saved.rows}
    )
    return xr.DataTree.from_dict(
        {
            "posterior": build_group(_collect_parameters(member.posterior), **attributes),
            "sample_stats": build_group(_collect_sampler_statistics(member.posterior)),
            "log_likelihood": build_group({"y": log_likelihood.T}),
            "posterior_predictive": build_group({"y": simulated.T}),
            "observed_data": observed[["y"]],
            "constant_data": observed[["censored"]],
        }
    )


def _list_predictor_names(member: MemberPosterior, grid: Grid) -> list[str]:
    """Return the name of the feature or component of each penalized coefficient."""
    if member.coefficient_map and member.coefficient_map.loadings is None:
        return summarize_coefficients(member, grid).name.tolist()
    coefficient_count = member.posterior.penalized_coefficients.shape[1]
    return [*(f"component {number}" for number in range(1, coefficient_count)), "remainder"]


def _collect_parameters(posterior: Posterior) -> dict[str, FloatArray]:
    """Return the draws of each parameter, under its name in the Stan program."""
    unpenalized = posterior.unpenalized_coefficients
    parameters = {"intercept": unpenalized[:, 0], "beta": posterior.penalized_coefficients}
    if unpenalized.shape[1] > 1:
        parameters["gamma"] = unpenalized[:, 1:]
    return posterior.scales | parameters


def _collect_sampler_statistics(posterior: Posterior) -> dict[str, Any]:
    """Return the statistics under ArviZ's names. A closed-form posterior has no divergences."""
    statistics = {
        arviz_name: posterior.sampler_statistics[stan_name].astype(dtype)
        for stan_name, arviz_name, dtype in _SAMPLER_STATISTICS
        if stan_name in posterior.sampler_statistics
    }
    return statistics or {"diverging": np.zeros(len(posterior.penalized_coefficients), bool)}


def _build_training_predictive(member: MemberPosterior) -> PosteriorPredictive:
    """Return the distribution of each training result, or of its logarithm if it is lognormal."""
    family = member.family
    center = member.compute_training_predictor()
    if family.likelihood != "lognormal":
        center = family.apply_inverse_link(center)
    noise = member.posterior.scales["noise"]
    is_gamma = np.full(len(noise), family.has_relative_noise)
    return PosteriorPredictive(center, noise, is_gamma, -np.inf)


def _compute_log_likelihood(
    predictive: PosteriorPredictive, family: Family, response: Response
) -> FloatArray:
    """Return the log-likelihood on the response's scale, of shape (row_count, draw_count)."""
    if family.likelihood != "lognormal":
        return predictive.compute_log_likelihood(response)
    log_response = Response(np.log(response.values), response.censored)
    log_jacobian = np.where(response.censored, 0, log_response.values)[:, None]
    return predictive.compute_log_likelihood(log_response) - log_jacobian


def _simulate_results(
    predictive: PosteriorPredictive,
    family: Family,
    response: Response,
    seed: np.random.SeedSequence,
) -> FloatArray:
    """Return draws of shape (row_count, draw_count).

    Those of a non-detect are censored at its limit, as its observed value is.
    """
    draws = predictive.draw_measurements(np.random.default_rng(seed))
    if family.likelihood == "lognormal":
        draws = np.exp(draws)
    return np.maximum(draws, np.where(response.censored, response.values, -np.inf)[:, None])

"""The exported posterior predictive draws, and the exports that are rejected."""

import subprocess
import sys

import arviz
import matplotlib.pyplot as plt
import numpy as np
import polars as pl
import pytest
from scipy import stats
from support import simulate_eem_frame
from support.stored_formats import FORMATS_DIRECTORY, KINDS_DIRECTORY, format_model_id

import dbp_cv
from dbp_cv.errors import InputError

MODEL_PATH = KINDS_DIRECTORY / "top.model"
LIMIT = 60
RESULTS = simulate_eem_frame(40)["thm_ppb"].to_numpy()
CENSORED = RESULTS < LIMIT
FRAME = simulate_eem_frame(40).with_columns(
    thm_ppb=pl.Series(np.where(CENSORED, f"<{LIMIT}", RESULTS.astype(str)))
)


def export_and_load(model, path, member=1):
    dbp_cv.export(model, path, member)
    return arviz.from_netcdf(path)


def get_draws(data, group):
    """Return the group's `y` with shape (draw_count, row_count)."""
    values = data[group]["y"].to_numpy()
    return values.reshape(-1, values.shape[-1])


def compute_linear_predictor(data):
    """Return eta with shape (draw_count, row_count), from the exported coefficients."""
    draws = arviz.extract(data)
    columns = stats.zscore(FRAME[draws["predictor"].values.tolist()].to_numpy(), ddof=1)
    return (draws["intercept"].values + columns @ draws["beta"].values).T


@pytest.mark.parametrize(
    ("features", "likelihood", "link", "family"),
    [
        ("top", "gamma", "log", "gamma"),
        ("top", "gamma", "identity", "gamma"),
        ("top", "normal", "identity", "normal"),
        ("top", "normal", "log", "normal"),
        ("auto", "auto", "identity", "normal"),
        ("auto", "auto", "log", "lognormal"),
    ],
)
def test_predictive_draws_follow_the_likelihood(stan, tmp_path, features, likelihood, link, family):
    options = {"features": features, "likelihood": likelihood, "link": link, "draws": 250}
    options |= {"top": 5} if features == "top" else {}
    saved = dbp_cv.fit(FRAME, response="thm_ppb", preprocess="none", keep_suspects=True, **options)
    data = export_and_load(saved, tmp_path / "p.nc")
    assert data.posterior.attrs["likelihood"] == family

    member = saved.model.regression.compute_member_posterior(0)
    if features == "top":
        eta = compute_linear_predictor(data)
    else:
        eta = member.compute_training_predictor().T
    noise = data.posterior["noise"].values.reshape(-1, 1)
    mean = member.family.apply_inverse_link(eta)
    distribution = {
        "gamma": stats.gamma(noise**-2, scale=mean * noise**2),
        "normal": stats.norm(mean, noise),
        "lognormal": stats.lognorm(noise, scale=mean),
    }[family]
    observed = data.observed_data["y"].values
    draws = get_draws(data, "posterior_predictive")
    expected = np.where(CENSORED, distribution.logcdf(observed), distribution.logpdf(observed))
    np.testing.assert_allclose(get_draws(data, "log_likelihood"), expected, rtol=1e-5, atol=1e-6)

    probabilities = distribution.cdf(draws)[:, ~CENSORED]
    assert stats.kstest(probabilities.ravel(), "uniform").pvalue > 0.001
    correlations = np.corrcoef(probabilities.T)[np.triu_indices(probabilities.shape[1], 1)]
    assert np.abs(correlations).max() < 0.2
    assert draws[:, CENSORED].min() == LIMIT
    np.testing.assert_allclose(
        (draws == LIMIT).mean(axis=0)[CENSORED],
        distribution.cdf(LIMIT).mean(axis=0)[CENSORED],
        atol=0.06,
    )


@pytest.mark.parametrize("path", sorted(FORMATS_DIRECTORY.rglob("*.model")), ids=format_model_id)
def test_every_stored_model_exports_reproducible_predictive_draws(tmp_path, path):
    data = export_and_load(path, tmp_path / "first.nc")
    draws = data.posterior_predictive["y"]
    observed = data.observed_data["y"]
    assert draws.dims == ("chain", "draw", "row")
    assert draws.shape == data.log_likelihood["y"].shape
    assert np.corrcoef(draws.mean(("chain", "draw")), observed)[0, 1] > 0.7
    assert "dbp_cv_version" in data.posterior.attrs
    dbp_cv.export(path, tmp_path / "second.nc")
    assert (tmp_path / "first.nc").read_bytes() == (tmp_path / "second.nc").read_bytes()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("plot", [arviz.plot_ppc_dist, arviz.plot_loo_pit])
def test_arviz_draws_its_predictive_plots(tmp_path, plot):
    saved = dbp_cv.fit(FRAME, response="thm_ppb", features="auto", preprocess="none", draws=100)
    plot(export_and_load(saved, tmp_path / "p.nc"), backend="matplotlib").savefig(
        tmp_path / "p.png"
    )
    assert plt.gcf().axes[0].lines
    plt.close("all")


@pytest.mark.parametrize("name", ["p.NC", "p.nc4", "p.netcdf", "p.h5", "p.Hdf5"])
def test_netcdf_and_hdf5_suffixes_are_accepted(tmp_path, name):
    dbp_cv.export(MODEL_PATH, tmp_path / name)
    assert (tmp_path / name).read_bytes().startswith(b"\x89HDF")


@pytest.mark.parametrize("name", ["coef.csv", "posterior", "p.nc.gz"])
def test_other_suffixes_are_rejected_and_leave_the_file_unchanged(tmp_path, name):
    (tmp_path / name).write_text("original")
    with pytest.raises(InputError, match=r"must end in one of \.nc,"):
        dbp_cv.export(MODEL_PATH, tmp_path / name)
    assert (tmp_path / name).read_text() == "original"


def test_a_missing_h5py_exits_with_code_4_and_the_remedy(tmp_path):
    script = "import sys; sys.modules['h5py'] = None; from dbp_cv.cli import main; main()"
    command = [sys.executable, "-c", script, "export", MODEL_PATH, "--out", tmp_path / "p.nc"]
    result = subprocess.run(command, capture_output=True, text=True)
    message = " ".join(result.stderr.split())
    assert result.returncode == 4, message
    assert "under Python 3.14" in message
    assert "pip install h5py" in message
    assert not any(tmp_path.iterdir())

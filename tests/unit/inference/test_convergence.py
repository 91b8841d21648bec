"""The convergence criteria, and R-hat and ESS against ArviZ."""

import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import signal

from dbp_cv.config.inference_options import ConvergenceCriteria, SamplingOptions
from dbp_cv.inference.convergence import check_convergence
from dbp_cv.inference.mcmc_diagnostics import compute_rhat_and_ess
from dbp_cv.inference.posterior import Posterior


def simulate_draws():
    """Return independent draws of every quantity that the convergence check reads."""
    rng = np.random.default_rng(0)
    return {
        "noise": rng.random(4000),
        "tau": rng.random(4000),
        "divergent__": np.zeros(4000),
        "treedepth__": np.full(4000, 3.0),
        "penalized": rng.normal(size=(4000, 2)),
        "unpenalized": rng.normal(size=(4000, 1)),
        "held_out": rng.normal(size=(1, 4000)),
    }


def is_converged(draws):
    scales = {name: draws[name] for name in ("noise", "tau")}
    statistics = {name: draws[name] for name in ("divergent__", "treedepth__")}
    posterior = Posterior("", 4, draws["penalized"], draws["unpenalized"], scales, statistics)
    criteria = SamplingOptions().convergence_criteria
    return check_convergence(posterior, draws["held_out"], criteria, 10, 1, 0).converged


@pytest.mark.parametrize(
    ("name", "corrupt_draws"),
    [
        ("divergent__", lambda draws: draws.put(7, 1)),
        ("treedepth__", lambda draws: draws.put(7, 10)),
        ("penalized", lambda draws: draws.put(7, np.nan)),
        ("tau", lambda draws: draws.fill(1)),
        ("noise", lambda draws: draws.put(range(4000), draws[:200].repeat(20))),
        ("unpenalized", lambda draws: draws.put(range(1000), draws[:1000] + 0.6)),
        ("held_out", lambda draws: draws.put(range(1000), draws[0, :1000] * 3)),
    ],
    ids=["divergence", "depth", "nan", "constant", "autocorrelated", "shifted chain", "held-out"],
)
def test_each_sampling_fault_fails_the_convergence_check(name, corrupt_draws):
    draws = simulate_draws()
    assert is_converged(draws)
    corrupt_draws(draws[name])
    assert not is_converged(draws)


def test_criteria_are_relaxed_only_for_fewer_draws():
    strict = ConvergenceCriteria(max_rhat=1.01, min_ess=400, is_relaxed=False)
    relaxed = ConvergenceCriteria(max_rhat=1.1, min_ess=40, is_relaxed=True)
    assert SamplingOptions().convergence_criteria == strict
    assert SamplingOptions(chains=8, draws=5000).convergence_criteria == strict
    assert SamplingOptions(chains=2, draws=200).convergence_criteria == relaxed


@pytest.mark.parametrize("shape", [(1, 4, 301), (40, 4, 1000), (3, 2, 10), (2, 3, 33)])
@pytest.mark.parametrize("autocorrelation", [-0.7, 0, 0.6, 0.95, 1])
def test_rhat_and_ess_equal_arviz(shape, autocorrelation):
    rng = np.random.default_rng(0)
    for decimals in (0, 1, 8):  # Rounding makes ties.
        draws = signal.lfilter([1], [1, -autocorrelation], rng.standard_t(3, shape)).round(decimals)
        expected = [
            array_stats.rhat(draws, method="rank").max(),
            array_stats.ess(draws, method="bulk").min(),
            array_stats.ess(draws, method="tail", prob=(0.05, 0.95)).min(),
        ]
        np.testing.assert_allclose(compute_rhat_and_ess(draws), expected, rtol=1e-10)

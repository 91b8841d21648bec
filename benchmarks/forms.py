"""The centered, non-centered and whitened parameterizations of one posterior, each on one core.

Usage: python -m benchmarks.forms TRUEMAN_CSV
"""

import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks import post
from benchmarks.measure import print_table
from benchmarks.peers import PeerFit, sample_with_stan
from dbp_cv.inference.problem import RegressionProblem
from dbp_cv.inference.sampling import sample_until_converged

FOLD_COUNT = 2  # Only the first folds are fitted, since the plain program is slow.


def sample_with_dbp_cv(problems: list[RegressionProblem]) -> Iterator[PeerFit]:
    """Yield each problem's draws, divergence count and mean leapfrog steps per draw."""
    for seed, problem in enumerate(problems):
        no_held_out_rows = problem.penalized_columns[:0], problem.unpenalized_columns[:0]
        posterior, diagnostics = sample_until_converged(
            problem, post.SAMPLING, np.random.default_rng(seed), no_held_out_rows
        )
        draws = np.column_stack(
            [
                posterior.penalized_coefficients,
                posterior.unpenalized_coefficients,
                posterior.scales["noise"],
                posterior.scales["tau"],
            ]
        )
        mean_step_count = float(posterior.sampler_statistics["n_leapfrog__"].mean())
        yield draws.reshape(4, 1000, -1), diagnostics.divergences, mean_step_count


def measure_fits(name: str, fits: Iterator[PeerFit]) -> list[object]:
    """Run the lazy `fits`, and return their row of the table."""
    start_time = time.perf_counter()
    draws_by_fold, divergence_counts, step_counts = zip(*fits, strict=True)
    seconds_per_fit = (time.perf_counter() - start_time) / len(draws_by_fold)
    ess = np.mean([post.compute_min_bulk_ess(draws) for draws in draws_by_fold])
    return [
        name,
        sum(divergence_counts),
        f"{np.mean(step_counts):.0f}",
        f"{ess:,.0f}",
        f"{ess / seconds_per_fit:,.1f}",
    ]


def main(table_path: Path) -> None:
    problems = post.build_fold_problems(table_path)[:FOLD_COUNT]
    fold_data = [post.build_peer_data(problem) for problem in problems]
    executable = post.compile_plain_program(optimised=True)
    fits_by_form = {
        "Centred": sample_with_stan(executable, fold_data, centred=True, core_count=1),
        "Non-centred": sample_with_stan(executable, fold_data, core_count=1),
        "Conditioned": sample_with_dbp_cv(problems),
    }
    print_table(
        ["Form", "Divergences", "Steps a draw", "Smallest bulk ESS", "ESS per second"],
        (measure_fits(name, fits) for name, fits in fits_by_form.items()),
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))

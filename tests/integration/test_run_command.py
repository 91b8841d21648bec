"""`dbp-cv run` and `dbp-cv compare`, end to end."""

import json
import os
import pty
import subprocess
import sys

import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest
from support import (
    CLI_COMMAND,
    QUICK_ARGUMENTS,
    QUICK_OPTIONS,
    REPOSITORY_ROOT,
    get_spectral_names,
    read_run_numbers,
    read_summary_json,
    run_cli,
    simulate_eem_frame,
)

import dbp_cv as api

REQUIRED_COLUMNS = {
    "mae_draws": "repeat draw median_abs_error mean_abs_error rmse",
    "predictions": "repeat row id group fold observed censored predicted mean_lower mean_upper "
    "lower upper in_domain over_range under_range",
    "prediction_draws": "repeat row draw mu y_rep log_lik",
    "coefficients": "repeat fold member rank name excitation emission correlation center scale "
    "mean sd lower upper",
    "parameters": "repeat fold member name mean sd lower upper",
    "spectrum": "name excitation emission mean",
    "diagnostics": "repeat fold member weight max_rhat min_ess_bulk min_ess_tail divergences "
    "treedepth_hits attempts seconds",
    "baselines": "baseline repeat row predicted used",
    "sensitivity": "name excitation emission mean lowest highest agreement",
    "samples": "row id pc1",
    "spectra": "row value",
}
UNCONVERGED_ARGUMENTS = ["--max-treedepth", 1, "--retries", 1]


@pytest.mark.parametrize("name", REQUIRED_COLUMNS)
def test_tables_have_the_required_columns_and_all_are_documented(finished_run, name):
    schema = pq.read_schema(finished_run / f"{name}.parquet")
    assert set(REQUIRED_COLUMNS[name].split()) <= set(schema.names)
    assert schema.metadata[b"format_version"] == b"1"
    manual = (REPOSITORY_ROOT / "docs/outputs.md").read_text()
    assert [column for column in schema.names if f"`{column}`" not in manual] == []


def test_error_draws_pair_the_same_draw_of_every_fold(finished_run):
    observed = pl.read_parquet(finished_run / "predictions.parquet").select(
        "row", "observed", "predicted"
    )
    draws = pl.read_parquet(finished_run / "prediction_draws.parquet").join(observed, on="row")
    error = (pl.col("mu") - pl.col("observed")).abs()
    expected = draws.group_by("draw").agg(median=error.median(), mean=error.mean()).sort("draw")
    written = pl.read_parquet(finished_run / "mae_draws.parquet")
    np.testing.assert_allclose(written["median_abs_error"], expected["median"])
    np.testing.assert_allclose(written["mean_abs_error"], expected["mean"])
    medians = draws.group_by("row").agg(pl.col("mu").median()).sort("row")
    np.testing.assert_allclose(observed["predicted"], medians["mu"])


def test_written_config_reproduces_the_run_for_any_job_count(finished_run, tmp_path):
    for jobs in (1, 16):
        output_directory = tmp_path / str(jobs)
        run_cli(
            "run",
            "--config",
            finished_run / "config.toml",
            "--out",
            output_directory,
            "--jobs",
            jobs,
        )
        assert read_run_numbers(output_directory) == read_run_numbers(finished_run)


def test_fold_file_round_trips_and_the_seed_changes_the_draws(table, finished_run, tmp_path):
    run_cli(
        "run",
        table,
        *QUICK_ARGUMENTS,
        "--fold-file",
        finished_run / "folds.csv",
        "--seed",
        5,
        "--out",
        tmp_path,
    )
    assert (tmp_path / "folds.csv").read_text() == (finished_run / "folds.csv").read_text()
    assert read_run_numbers(tmp_path)["mae_draws"] != read_run_numbers(finished_run)["mae_draws"]


def test_stdout_has_the_summary_as_text_or_json_and_stderr_is_empty(table, tmp_path):
    result = run_cli(
        "run", table, *QUICK_ARGUMENTS, "--limit", 80, "--unit", "µg/L", "--out", tmp_path
    )
    for phrase in ("Per-draw median absolute error", "RMSE", "intervals hold", "Verdict: better",
                   "Above 80.0 µg/L", "not used: sample, thm_true", "gate was eased"):  # fmt: skip
        assert phrase in result.stdout
    assert "complian" not in result.stdout
    assert result.stderr == ""
    arguments = ("run", table, *QUICK_ARGUMENTS, "--limit", 80, "--unit", "µg/L", "--out", tmp_path)
    assert json.loads(run_cli(*arguments, "--json").stdout) == read_summary_json(tmp_path)
    assert run_cli(*arguments, "--quiet").stdout == ""


def test_a_terminal_gets_a_progress_bar(table, tmp_path):
    controller, terminal = pty.openpty()
    command = [*CLI_COMMAND, "run", table, *QUICK_ARGUMENTS, "--out", tmp_path]
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=terminal, env=environment):
        os.close(terminal)
        terminal_output = b""
        while b"3/3" not in terminal_output:
            terminal_output += os.read(controller, 4096)
    assert b"Fitting folds" in terminal_output


def test_help_loads_no_numerical_library():
    code = "import sys, dbp_cv.cli; print([m for m in ('numpy', 'polars') if m in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_unconverged_run_writes_only_diagnostics_unless_allowed(table, tmp_path):
    result = run_cli(
        "run", table, *QUICK_ARGUMENTS, *UNCONVERGED_ARGUMENTS, "--out", tmp_path, code=3
    )
    assert "fold 1 failed the convergence gate after 2 attempt" in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["failed"]
    assert pl.read_parquet(tmp_path / "failed/diagnostics.parquet")["treedepth_hits"].min() > 0

    result = run_cli(
        "run",
        table,
        *QUICK_ARGUMENTS,
        *UNCONVERGED_ARGUMENTS,
        "--out",
        tmp_path,
        "--allow-unconverged",
    )
    assert "UNCONVERGED" in result.stdout
    assert "3 of 3 folds are done" in result.stderr
    assert read_summary_json(tmp_path)["converged"] is False
    assert not (tmp_path / "failed").exists()
    run_cli("run", table, *QUICK_ARGUMENTS, *UNCONVERGED_ARGUMENTS, "--out", tmp_path, code=3)


@pytest.mark.parametrize("options", [{}, {"link": "identity"}, {"features": "auto"}])
def test_errors_scale_with_the_response(stan, tmp_path, options):
    errors = []
    for factor in (1, 1000):
        frame = simulate_eem_frame().with_columns(pl.col("thm_ppb") * factor)
        results = api.cross_validate(frame, tmp_path / str(factor), **QUICK_OPTIONS | options)
        errors.append(results.summary["per_draw"]["mean_abs_error"]["estimate"])
    assert errors[1] / errors[0] == pytest.approx(1000, rel=0.03)


@pytest.mark.parametrize(("features", "tolerance"), [("top", 0), ("auto", 1e-6)])
def test_rounding_differences_between_processors_change_no_draw(stan, features, tolerance):
    """Stan's draws are identical, and those in closed form differ only by rounding."""

    def fit_draws(frame):
        regression = api.fit(frame, **QUICK_OPTIONS, features=features).model.regression
        members = regression.iter_member_posteriors()
        return np.array([member.posterior.unpenalized_coefficients for member in members])

    frame = simulate_eem_frame()
    perturbed = frame.with_columns(pl.col(get_spectral_names(frame)) * (1 + 3e-16))
    assert not perturbed.equals(frame)
    np.testing.assert_allclose(fit_draws(perturbed), fit_draws(frame), rtol=tolerance)


def test_permutation_test_detects_a_real_relationship(stan, tmp_path):
    permutation_test = api.cross_validate(
        simulate_eem_frame(), tmp_path, **QUICK_OPTIONS, permutations=4
    ).summary["permutation_test"]
    assert permutation_test["p_value"] == 1 / 5
    assert len(set(permutation_test["shuffled_mean_abs_errors"])) == 4
    assert (
        min(permutation_test["shuffled_mean_abs_errors"]) > 2 * permutation_test["mean_abs_error"]
    )


def test_compare_reports_the_paired_difference_and_rejects_different_samples(
    table, finished_run, tmp_path
):
    run_cli(
        "run",
        table,
        *QUICK_ARGUMENTS,
        "--preprocess",
        "snv",
        "--repeats",
        2,
        "--out",
        tmp_path / "snv",
    )
    (comparison,) = json.loads(run_cli("compare", finished_run, tmp_path / "snv", "--json").stdout)
    errors = [
        pl.read_parquet(directory / "predictions.parquet")
        .select((pl.col("predicted") - pl.col("observed")).abs().mean())
        .item()
        for directory in (tmp_path / "snv", finished_run)
    ]
    assert comparison["difference"] == pytest.approx(errors[0] - errors[1])
    assert comparison["units"] == 30
    assert "mean absolute error" in run_cli("compare", finished_run, tmp_path / "snv").stdout

    mismatched_inputs = {
        "responses differ": (simulate_eem_frame(), "thm_true"),
        "only one holds row 30": (simulate_eem_frame().head(29), "thm_ppb"),
        "samples or their responses differ": (simulate_eem_frame(seed=2), "thm_ppb"),
    }
    for message, (frame, response) in mismatched_inputs.items():
        api.cross_validate(frame, tmp_path / "other", **QUICK_OPTIONS | {"response": response})
        assert message in run_cli("compare", finished_run, tmp_path / "other", code=2).stderr
    assert "not the folder" in run_cli("compare", finished_run, tmp_path, code=2).stderr


def test_bundled_table_matches_the_simulator(tmp_path):
    run_cli("simulate", "--excitations", 22, "--emissions", 41, "--out", tmp_path / "new.csv")
    simulated, bundled = (
        pl.read_csv(tmp_path / "new.csv"),
        pl.read_csv(REPOSITORY_ROOT / "data/simulated.csv"),
    )
    assert simulated.columns == bundled.columns
    np.testing.assert_allclose(simulated.drop("sample"), bundled.drop("sample"), atol=2e-4)

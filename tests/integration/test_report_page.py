"""The HTML report of a run, from real runs on small simulated tables."""

import base64
import html
import json
import os
import re
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from matplotlib.image import imread

import dbp_cv
from dbp_cv.errors import InputError
from dbp_cv.report.data_notes import describe_replicates
from dbp_cv.report.display_labels import format_interval
from dbp_cv.report.plots.plotting import use_plot_style
from dbp_cv.report.plots.prediction_plots import plot_predicted_vs_observed
from dbp_cv.report.run_data import RunReportData
from dbp_cv.report.run_page import MAX_LISTED_FITS, write_run_report
from dbp_cv.report.summary_text import describe_exceedance
from dbp_cv.report.verdict_text import describe_permutation_test, describe_verdicts
from dbp_cv.storage.run_results import RunResults
from dbp_cv.utils.value_formatting import format_significant

MARKUP_ID = "<script>document.title='ran'</script>"
MARKUP_UNIT = r"$\x$<b>水"
MARKUP_CANDIDATE = "<img src=//example.invalid/x>"
COMMON_FIGURES = {
    "errors",
    "predicted-observed",
    "residuals-coverage",
    "domain",
    "sensitivity",
    "spectra",
    "principal-components",
}
FAST_OPTIONS = {"response": "thm_ppb", "folds": 3, "draws": 100, "chains": 2, "top": 8, "jobs": 1}


def run_module(*arguments, **subprocess_options):
    command = [sys.executable, "-m", "dbp_cv", *map(str, arguments), "--quiet"]
    return subprocess.run(command, capture_output=True, text=True, check=True, **subprocess_options)


def read_page(results):
    return (results.directory / "report.html").read_text(encoding="utf-8")


def read_page_text(results):
    """Return the page without tags, and with whitespace collapsed."""
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", read_page(results))).split())


def read_svgs(results):
    return {path.stem: path.read_bytes() for path in results.directory.glob("figures/*.svg")}


def parse_svg_labels(svg):
    return [node.text for node in ElementTree.fromstring(svg).findall(".//{*}text")]


@pytest.fixture(scope="module")
def eem_frame(tmp_path_factory):
    path = tmp_path_factory.mktemp("table") / "eem.csv"
    run_module("simulate", "--out", path, "--samples", 24, "--excitations", 8, "--emissions", 14)
    return pl.read_csv(path)


@pytest.fixture(scope="module")
def run_factory(tmp_path_factory):
    """A function that cross-validates a frame into a new directory."""

    def cross_validate(frame, **options):
        directory = tmp_path_factory.mktemp("run")
        options = FAST_OPTIONS | options
        return dbp_cv.cross_validate(frame, directory, allow_unconverged=True, **options)

    return cross_validate


@pytest.fixture(scope="module")
def eem_run(eem_frame, run_factory):
    """A run with markup in all user text, a non-detect, a candidate and an overbright row 1."""
    is_first = pl.int_range(pl.len()) == 0
    is_lowest = pl.col("thm_ppb") == pl.col("thm_ppb").slice(1).min()
    frame = eem_frame.with_columns(
        pl.col(r"^\d+_.*$") * pl.when(is_first).then(6).otherwise(1),
        pl.col("thm_true").alias(MARKUP_CANDIDATE),
        sample=pl.when(is_first).then(pl.lit(MARKUP_ID)).otherwise("sample"),
        thm_ppb=pl.when(is_lowest).then(pl.lit("<50")).otherwise(pl.col("thm_ppb").cast(str)),
    )
    return run_factory(
        frame,
        limit=80,
        repeats=2,
        top=60,
        id="sample",
        candidate=[MARKUP_CANDIDATE],
        unit=MARKUP_UNIT,
        likelihood="normal",
    )


@pytest.fixture(scope="module")
def curve_run(eem_frame, run_factory):
    """A run on one-dimensional spectra, with a coefficient for every wavelength."""
    new_names = {name: name[4:] for name in eem_frame.columns if name.startswith("240_")}
    frame = eem_frame.select("thm_ppb", *new_names).rename(new_names)
    return run_factory(frame, features="components")


@pytest.fixture
def run_copier(tmp_path):
    """A function that copies a run without its report. Keywords map tables to new columns."""

    def copy_run(results, **columns_by_table):
        report_files = shutil.ignore_patterns("figures", "*.html")
        directory = shutil.copytree(results.directory, tmp_path / "copy", ignore=report_files)
        for name, columns in columns_by_table.items():
            results.table(name).with_columns(**columns).write_parquet(directory / f"{name}.parquet")
        return RunResults(directory)

    return copy_run


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api", reason="playwright is not installed")
    paths = map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))
    executable = next(filter(None, paths), None)
    if executable is None:
        pytest.skip("Chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=executable, args=["--disable-quic"])


@pytest.mark.parametrize("has_policy", [True, False], ids=["with-policy", "without-policy"])
def test_page_makes_no_requests_and_escapes_markup(browser, eem_run, tmp_path, has_policy):
    """The Content-Security-Policy would hide a stray request, so one case removes it."""
    path = tmp_path / "standalone.html"
    page = read_page(eem_run)
    page_without_policy, removed_count = re.subn(r"<meta http-equiv[^>]*>", "", page)
    assert removed_count == 1
    path.write_text(page if has_policy else page_without_policy, encoding="utf-8")
    tab = browser.new_context(offline=True).new_page()
    requested_urls = []
    console_messages = []
    tab.on("request", lambda request: requested_urls.append(request.url))
    tab.on("console", lambda message: console_messages.append(message.text))
    tab.goto(path.as_uri())

    assert [url for url in requested_urls if not url.startswith("data:")] == [path.as_uri()]
    assert console_messages == []
    assert tab.locator("script").count() == 0
    assert tab.title().endswith("Cross-validation of thm_ppb")
    assert MARKUP_ID in tab.locator("#worst td").all_inner_texts()
    assert MARKUP_CANDIDATE in tab.inner_text("#strongest")
    is_loaded = tab.evaluate("[...document.images].map(image => image.naturalWidth > 0)")
    assert is_loaded == [True] * len(read_svgs(eem_run))


def test_embedded_figures_equal_the_svg_files(eem_run):
    svgs = read_svgs(eem_run)
    encoded_svgs = re.findall(r'base64,([^"]+)"', read_page(eem_run))
    assert set(svgs) == COMMON_FIGURES | {"coefficients", "selection", "effects"}
    assert set(map(base64.b64decode, encoded_svgs)) == set(svgs.values())
    for name in svgs:
        assert (eem_run.directory / f"figures/{name}.pdf").read_bytes().startswith(b"%PDF")
        assert imread(eem_run.directory / f"figures/{name}.png").shape[1] == 2160


def test_page_has_the_verdicts_and_every_score_with_its_interval(eem_run):
    summary = eem_run.run_summary
    text = read_page_text(eem_run)
    assert all(sentence in text for sentence in describe_verdicts(summary))
    assert describe_exceedance(summary) in text
    for scores in (summary.scores, *summary.baselines.values(), summary.per_draw):
        for name, score in scores.items():
            if not name.startswith("coverage"):
                assert f"{format_significant(score.estimate)} {format_interval(score)}" in text
    assert summary.input.sha256 in text
    assert "complian" not in text.lower()


def test_flags_appear_in_every_table_and_figure_of_predictions(eem_run):
    assert eem_run.summary["worst"][0]["row"] == 1
    accuracy_html = read_page(eem_run).split('id="drivers"')[0]
    rows = re.findall(r"<tr><th>1</th>\s*<td class=\"user\">.*?</tr>", accuracy_html, re.DOTALL)
    assert len(rows) == 2  # In the tables of largest errors and of flagged samples.
    assert all("over range" in row and "out of domain" in row for row in rows)
    for name in ("predicted-observed", "residuals-coverage"):
        labels = parse_svg_labels(read_svgs(eem_run)[name])
        assert {"Over range", "Out of domain", "Non-detect"} <= set(labels)


def test_unit_is_not_parsed_as_mathtext(eem_run):
    labels = parse_svg_labels(read_svgs(eem_run)["predicted-observed"])
    assert f"Observed thm_ppb ({MARKUP_UNIT})" in labels


@pytest.mark.parametrize("extreme_value", [None, 400.0, 1e30, -1e6])
def test_predicted_vs_observed_axes_include_every_value(eem_run, run_copier, extreme_value):
    is_replaced = (pl.col("row") == 2) & (pl.col("repeat") == 2) & (extreme_value is not None)
    columns = {
        name: pl.when(is_replaced).then(factor * (extreme_value or 0.0)).otherwise(name)
        for name, factor in {"lower": 0.5, "predicted": 1, "upper": 3}.items()
    }
    results = run_copier(eem_run, predictions=columns)
    predictions = results.predictions
    repeat_predictions = predictions.get_matrix("predicted")
    with use_plot_style():
        samples = RunReportData(results).samples
        (axes,) = plot_predicted_vs_observed(samples, "y", None, repeat_predictions).axes
    bounds = [predictions.get_matrix(name).mean(axis=0) for name in ("lower", "upper")]
    expected_y = np.concatenate([*repeat_predictions, *bounds])
    plotted_y = np.concatenate([line.get_ydata() for line in axes.lines])
    assert np.isin(expected_y, plotted_y).all()
    for (lower, upper), values in (
        (axes.get_xlim(), predictions.response.values),
        (axes.get_ylim(), expected_y),
    ):
        assert lower < values.min() <= values.max() < upper


def test_unselected_predictors_count_as_zero_in_mean_coefficients(eem_run):
    coefficients = eem_run.table("coefficients")
    run = RunReportData(eem_run)
    predictors = run.coefficients.table.join(run.selection.table, on="name")
    assert predictors["selected_count"].min() < 6
    for predictor in predictors.iter_rows(named=True):
        fit_rows = coefficients.filter(pl.col("name") == predictor["name"])
        assert predictor["mean"] == pytest.approx(fit_rows["mean"].sum() / 6)
        assert predictor["frequency"] == pytest.approx(len(fit_rows) / 6)
        assert (predictor["column_index"] is None) == (predictor["name"] == MARKUP_CANDIDATE)


def test_pca_coefficients_are_plotted_over_the_mean_spectrum(curve_run):
    svgs = read_svgs(curve_run)
    assert set(svgs) == COMMON_FIGURES | {"coefficients"}
    assert "Mean spectrum (grey)" in parse_svg_labels(svgs["coefficients"])
    assert "every fit uses the whole spectrum" in read_page_text(curve_run)


def test_row_limit_restricts_coefficients_to_the_last_fits(curve_run, run_copier, monkeypatch):
    max_rows = 2 * curve_run.summary["wavelengths"]
    monkeypatch.setattr("dbp_cv.report.run_data.MAX_COEFFICIENT_ROWS", max_rows)
    results = run_copier(curve_run, coefficients={"scale": 4.0})
    last_fits = curve_run.table("coefficients").filter(pl.col("fold") > 1)
    expected = last_fits.group_by("name").agg(pl.col("mean").mean() / 4).sort("name")
    actual = RunReportData(results).coefficients.table.sort("name")
    np.testing.assert_allclose(actual["mean"], expected["mean"])
    write_run_report(results, results.directory)
    assert "the last 2 of 3 fits" in read_page_text(results)


def test_fits_with_different_links_are_not_averaged(eem_run, run_copier):
    has_log_link = (pl.col("repeat") == 1) & (pl.col("fold") == 2)
    results = run_copier(
        eem_run,
        diagnostics={"link": pl.when(has_log_link).then(pl.lit("log")).otherwise("link")},
        coefficients={"mean": pl.when(has_log_link).then(1e9).otherwise("mean")},
    )
    coefficients = RunReportData(results).coefficients
    assert coefficients.link == "identity"
    assert coefficients.averaged_fit_count == 5
    assert coefficients.weight == pytest.approx(5 / 6)
    assert coefficients.table["mean"].abs().max() < 1e3


def test_ensemble_report_lists_members_and_has_no_coefficient_figure(eem_frame, run_factory):
    results = run_factory(eem_frame, features="auto", folds=2, preprocess="none")
    assert 'id="members"' in read_page(results)
    assert set(read_svgs(results)) == COMMON_FIGURES


def test_unconverged_run_is_marked_on_the_page_and_on_every_figure(eem_frame, run_factory):
    new_names = {name: f"band {index}" for index, name in enumerate(eem_frame.columns[3:20])}
    frame = eem_frame.select("thm_ppb", *new_names).rename(new_names)
    results = run_factory(frame, spectrum="band", max_treedepth=1, retries=0, permutations=1)
    page = read_page(results)
    text = read_page_text(results)
    svgs = read_svgs(results)
    assert page.index('id="unconverged"') < page.index('id="verdict"')
    assert text.count("FAILED") == 3
    assert describe_permutation_test(results.run_summary.permutation_test) in text
    assert all("UNCONVERGED" in parse_svg_labels(svg) for svg in svgs.values())
    assert "Position among the spectral columns" in parse_svg_labels(svgs["selection"])


def test_truncated_fit_table_lists_failed_fits_first(curve_run, run_copier):
    results = run_copier(curve_run)
    fits = curve_run.table("diagnostics")[[0] * 300].with_columns(fold=pl.int_range(1, 301))
    fits = fits.with_columns(converged=pl.col("fold") != 277)
    fits.write_parquet(results.directory / "diagnostics.parquet")
    write_run_report(results, results.directory)
    listed_folds = re.findall(r"<tr><th>(\d+)</th>", read_page(results).split('id="fits"')[1])
    assert (len(listed_folds), listed_folds[0]) == (MAX_LISTED_FITS, "277")
    assert "Failed" in parse_svg_labels(read_svgs(results)["convergence"])


def test_missing_and_infinite_values_are_formatted(curve_run, run_copier):
    results = run_copier(
        curve_run,
        diagnostics={"max_rhat": pl.lit(None, pl.Float64)},
        predictions={"upper": pl.when(pl.col("row") == 1).then(np.inf).otherwise("upper")},
    )
    path = results.directory / "summary.json"
    summary = json.loads(path.read_text(encoding="utf-8"))
    summary["scores"]["rpd"] = {"estimate": None, "lower": None, "upper": None}
    summary["scores"]["mean_abs_error"] |= {"lower": None, "upper": None}
    summary |= {"likely_replicates": [[1, 2], [3, 4]], "replicate_evidence": ["ids"]}
    path.write_text(json.dumps(summary), encoding="utf-8")
    write_run_report(results, results.directory)
    text = read_page_text(results)
    assert "RPD n/a n/a to n/a" in text
    assert describe_replicates(results.run_summary) in text
    assert not re.search(r"\b(None|nan)\b", text)


def test_error_names_a_corrupt_table(curve_run, run_copier):
    results = run_copier(curve_run)
    (results.directory / "coefficients.parquet").write_bytes(b"truncated")
    with pytest.raises(InputError, match=r"coefficients\.parquet"):
        write_run_report(results, results.directory)


def test_report_command_is_silent_and_reproducible_without_a_home(eem_run, run_copier, tmp_path):
    results = run_copier(eem_run)
    (results.directory / "prediction_draws.parquet").unlink()
    (tmp_path / "file").touch()
    (tmp_path / "matplotlibrc").write_text("text.usetex: True\nfont.size: 30\n")
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("XDG_", "MPL"))
    }
    environment |= {"HOME": str(tmp_path / "file" / "home"), "MATPLOTLIBRC": str(tmp_path)}
    process = run_module("report", results.directory, env=environment)
    assert process.stdout + process.stderr == ""
    assert read_page(results) == read_page(eem_run)
    for path in eem_run.directory.glob("figures/*"):
        assert (results.directory / "figures" / path.name).read_bytes() == path.read_bytes()

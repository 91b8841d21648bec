"""The workflow of docs/paper.md: its commands, `inspect`, the learning curve and methods.txt."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import polars as pl
from support import (
    CLI_COMMAND,
    QUICK_OPTIONS,
    REPOSITORY_ROOT,
    get_spectral_names,
    read_summary_json,
    replace_cells,
    simulate_eem_frame,
)

import dbp_cv
from dbp_cv.report.references import REFERENCES

ENSEMBLE_OPTIONS = QUICK_OPTIONS | {"features": "auto", "preprocess": "none"}


def read_methods(directory):
    """Return the paragraph of methods.txt, and its list of references."""
    paragraph, references = (directory / "methods.txt").read_text().split("References\n")
    return paragraph, references.splitlines()


def list_cited_references(paragraph):
    citations = re.findall(r"\(([A-Z][^()]* \d{4})\)", paragraph)
    return [REFERENCES[citation] for citation in sorted(set(citations))]


def test_documented_commands_produce_the_paper_outputs(stan, tmp_path):
    page = (REPOSITORY_ROOT / "docs/paper.md").read_text()
    script = "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL))
    environment = os.environ | {"PATH": f"{Path(CLI_COMMAND[0]).parent}:{os.environ['PATH']}"}
    process = subprocess.run(
        ["sh", "-ec", script], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    assert process.stdout.index("RPD") < process.stdout.index("Per-draw")
    assert read_summary_json(tmp_path / "components")["components"] == 4
    assert pl.read_csv(tmp_path / "indices.csv")["hix"].is_not_null().sum() == 40
    runs = read_summary_json(tmp_path / "study")["responses"]
    assert [(run["samples"], run["verdict"]) for run in runs] == [(40, "better"), (24, "better")]
    assert "microbial" in read_summary_json(tmp_path / "which")["effects"][0]["name"]
    scores = pl.read_csv(tmp_path / "study/scores.csv").filter(predictor="model", score="r2")
    assert scores["estimate"].to_list() == [run["scores"]["r2"]["estimate"] for run in runs]
    for name in ("overview.pdf", "../haa_ppb/figures/learning-curve.png"):
        assert (tmp_path / "study/figures" / name).stat().st_size
    for name, phrase in (("study", "Gaussian processes"), ("which", "regularized horseshoe")):
        paragraph, references = read_methods(tmp_path / name)
        assert phrase in paragraph
        assert references == list_cited_references(paragraph)
    assert len(pl.read_csv(tmp_path / "predictions.csv")) == 80


def test_methods_describe_the_options(stan, tmp_path):
    options = {"prior": "horseshoe", "likelihood": "normal", "preprocess": "snv", "repeats": 2}
    options |= {"scheme": "stratified", "range": "300:", "exclude": "row 3", "group": "sample"}
    dbp_cv.cross_validate(simulate_eem_frame(), tmp_path, **QUICK_OPTIONS, **options)
    text = (tmp_path / "methods.txt").read_text()
    for phrase in (
        "thm_ppb (n = 29)",
        "300 and above",
        "excluded 1 sample",
        "3 folds stratified by the response, repeated 2 times",
        "the same sample were kept",
        "preprocessed by snv",
        "the 10 at most",
        "normal regression (identity link) with a horseshoe prior",
        "4 chains of 200 draws",
    ):
        assert phrase in text
    assert "Piironen" not in text


def test_methods_cite_each_index_that_the_model_used(stan, tmp_path):
    frame = simulate_eem_frame(30, excitations=22, emissions=41)
    dbp_cv.cross_validate(frame, tmp_path, **QUICK_OPTIONS, features="indices")
    paragraph, references = read_methods(tmp_path)
    for phrase in (
        "peaks (Coble 1996)",
        "450/500 nm (McKnight et al. 2001)",
        "470/520 nm (Cory and McKnight 2005)",
        "the humification index (Zsolnay et al. 1999)",
        "normalised humification index (Ohno 2002)",
        "biological index (Huguet et al. 2009)",
        "integrals (Chen et al. 2003)",
        "single-predictor regression's choices included",
    ):
        assert phrase in paragraph
    assert "Helms" not in paragraph
    assert references == list_cited_references(paragraph)


def test_edited_methods_file_is_preserved_by_a_new_run(tmp_path):
    frame = simulate_eem_frame()
    dbp_cv.cross_validate(frame, tmp_path, **ENSEMBLE_OPTIONS)
    (tmp_path / "methods.txt").write_text("We sampled.")
    dbp_cv.cross_validate(frame, tmp_path, **ENSEMBLE_OPTIONS)
    assert (tmp_path / "methods.txt").read_text() == "We sampled."
    dbp_cv.cross_validate(frame, tmp_path, **ENSEMBLE_OPTIONS, seed=1)
    assert (tmp_path / "methods-edited-1.txt").read_text() == "We sampled."
    assert "(seed 1)" in (tmp_path / "methods.txt").read_text()


def test_inspect_lists_identical_spectra(tmp_path):
    frame = simulate_eem_frame(12)[[*range(12), 3]]
    assert dbp_cv.inspect(frame, tmp_path)["identical"] == [[4, 13]]


def test_inspect_detects_the_same_problems_as_a_run(tmp_path):
    frame = simulate_eem_frame(36)
    spectral_names = get_spectral_names(frame)
    rng = np.random.default_rng(0)
    frame = frame[np.arange(36) // 2].with_columns(sample=pl.int_range(36))
    frame = frame.with_columns(
        pl.col(spectral_names) * rng.normal(1, 1e-3, 36) * np.r_[30, [1] * 35]
    )
    for name in spectral_names[20:100]:
        frame = replace_cells(frame, name, {9: "saturated"})
    run = dbp_cv.cross_validate(frame, tmp_path / "run", **ENSEMBLE_OPTIONS).summary
    for response in (None, "thm_ppb"):
        inspection = dbp_cv.inspect(frame, tmp_path / "inspection", response=response)
        assert [outlier["row"] for outlier in inspection["suspects"]] == [1]
        assert [3, 4] in inspection["likely_replicates"]
        assert inspection["saturated_rows"] == [10]
        assert inspection["rows_with_gaps"] == run["rows_with_gaps"] == [10]
    assert inspection["likely_replicates"] == run["likely_replicates"]
    assert "suspected gross error" in (tmp_path / "inspection/report.html").read_text()


def test_learning_curve_decreases_and_changes_no_other_result(tmp_path):
    frame = simulate_eem_frame(60, noise=0.01)
    control = dbp_cv.cross_validate(frame, tmp_path / "control", **ENSEMBLE_OPTIONS).summary
    summary = dbp_cv.cross_validate(
        frame, tmp_path / "curve", **ENSEMBLE_OPTIONS, learning_curve=True
    ).summary
    assert (summary["scores"], summary["chosen"]) == (control["scores"], control["chosen"])
    points = summary["learning_curve"]
    assert [point["training_samples"] for point in points] == [10, 20, 30, 40]
    errors = [point["mean_abs_errors"]["model"]["estimate"] for point in points]
    assert errors[0] > errors[-1] == summary["scores"]["mean_abs_error"]["estimate"]

"""The terminal summary of a run on real data."""

import re

from support import QUICK_OPTIONS

import dbp_cv
from dbp_cv.report.summary_text import format_run_summary


def test_heinz_summary_names_the_univariate_wavelength(reference, tmp_path):
    options = QUICK_OPTIONS | {
        "features": "auto",
        "preprocess": "none",
        "response": "doc",
        "group": "stream",
        "covariate": "land_use",
        "folds": 10,
    }
    table = reference / "regression/uvvis_heinz_doc.csv"
    summary = dbp_cv.cross_validate(table, tmp_path, **options).run_summary
    text = format_run_summary(summary)
    assert re.search(r"than one peak or wavelength \(A254.*is ruled out.* groups to settle", text)
    assert summary.verdict_simple == "unclear"

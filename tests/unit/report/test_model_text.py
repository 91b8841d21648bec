"""Every baseline and every flag has its text."""

from dbp_cv.models.baseline_registry import BASELINES
from dbp_cv.models.prediction_flags import FlagCause
from dbp_cv.report.model_text import BASELINE_TITLES, FLAG_TEMPLATES


def test_every_baseline_has_a_title():
    assert BASELINE_TITLES.keys() == BASELINES.keys()


def test_every_flag_cause_has_a_template():
    assert FLAG_TEMPLATES.keys() == set(FlagCause)

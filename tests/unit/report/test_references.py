"""Citations of the optical indices."""

import re

import pytest
from support import REPOSITORY_ROOT

from dbp_cv.config.optical_index_labels import OPTICAL_INDEX_LABELS
from dbp_cv.report.references import REFERENCES, cite_indices

UNCITED_INDICES = {"a254", "a280", "a350"}


@pytest.mark.parametrize("name", sorted(set(OPTICAL_INDEX_LABELS) - UNCITED_INDICES))
def test_index_has_one_reference_that_the_manual_lists(name):
    (phrase,) = cite_indices([name])
    reference = REFERENCES[re.search(r"\((.*)\)", phrase)[1]]
    assert reference in (REPOSITORY_ROOT / "docs/optics.md").read_text(encoding="utf-8")

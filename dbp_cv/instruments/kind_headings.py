"""Parse the axis unit and the quantity from the rows above the numbers of a text export."""

import re
from collections.abc import Sequence

from dbp_cv.io.orientation import AXIS_LABEL_PATTERN
from dbp_cv.io.sheet import SheetRow
from dbp_cv.spectra.spectrum_kind import SpectrumKind

_MAX_HEADING_ROWS = 3  # A name, a unit and a comment, as Origin writes them.
# A sample named with one letter, such as "T" or "R (2)".
_LETTER_NAME_PATTERN = re.compile(r"[a-z]\b(?!\W*%)", re.IGNORECASE)
_UNIT_DECLARATION_PATTERN = re.compile(
    r"\W*([xy])[ _-]?(?:axis[ _])?units?\b[\s:=,]*(.*)", re.IGNORECASE
)


def parse_declared_kind(preamble: Sequence[SheetRow]) -> SpectrumKind:
    """Parse rows such as `XUNITS,NANOMETERS` and `Y Units: %T`."""
    matches = (_UNIT_DECLARATION_PATTERN.match(" ".join(row.cells[:2])) for row in preamble)
    labels_by_axis = {match[1].lower(): match[2] for match in matches if match}
    return SpectrumKind.from_labels(labels_by_axis.get("x", ""), labels_by_axis.get("y", ""))


def parse_column_kind(
    headings: Sequence[Sequence[str]],
    axis_index: int,
    value_index: int,
    sample_names: Sequence[str],
) -> SpectrumKind:
    """Parse the headings of one spectrum's two columns. The lowest heading row has precedence.

    A bare `Transmission` or `UV` is a sample's name, and not a quantity, if `sample_names` also
    holds an ordinary name such as `Intake`.
    """
    kind = SpectrumKind()
    unit_below = ""
    for index, heading in enumerate(reversed(headings[-_MAX_HEADING_ROWS:])):
        if index > 0 and len(heading) == 2 and not AXIS_LABEL_PATTERN.match(heading[axis_index]):
            break  # This row holds a setting and its value.
        label = heading[value_index]
        if label in sample_names and _is_plain_sample_name(label, sample_names):
            label = ""
        heading_kind = SpectrumKind.from_labels(heading[axis_index], f"{label} {unit_below}")
        kind = kind.fill_unknowns(heading_kind)
        unit_below = "%" if label.strip("()[] ") == "%" else ""
    return kind


def _is_plain_sample_name(label: str, sample_names: Sequence[str]) -> bool:
    """Return whether `label` only names a sample, and so states no quantity."""
    if _LETTER_NAME_PATTERN.match(label):
        return True
    has_unit = bool(re.search(r"[%(\[]", label))
    return not has_unit and not all(
        SpectrumKind.from_labels("", name).quantity for name in sample_names
    )

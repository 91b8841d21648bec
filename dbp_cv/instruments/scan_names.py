"""Parse the role and prior corrections that a scan's name states, and look up scans by name."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

from dbp_cv.errors import logger
from dbp_cv.utils.formatting import format_list

type ScanRole = Literal["sample", "processed", "blank", "absorbance", "transmittance"]
type CorrectionStep = Literal["blank subtraction", "inner-filter correction", "normalization"]

TABULAR_SUFFIXES = ".csv", ".tsv", ".txt", ".dat", ".asc", ".xlsx", ".xls", ".parquet", ".fp"
# OPUS uses a number as the suffix.
VENDOR_SUFFIX_PATTERN = re.compile(r"\.(j?dx|jcm|jcamp|spc|spa|asd|\d{1,4})", re.IGNORECASE)
NOTE_FILE_PATTERN = re.compile(
    r"(?<![a-z])(q?log|notes?|read.?me|meta(data)?|methods?|report|settings)(?![a-z])",
    re.IGNORECASE,
)
# File suffixes that are ignored when names are compared.
_IGNORED_FILE_SUFFIXES = *TABULAR_SUFFIXES, ".spc", ".spa", ".jdx", ".dx", ".asd", ".dpt"

# The suffixes that the Aqualog appends to a sample's name, in its queue and in manual exports.
_SUFFIX_REGEX_BY_ROLE: dict[ScanRole, str] = {
    "processed": r"PEM|Sample ?- ?Blank[ _]+(Waterfall|Contour).*|(?<=- )Sample - Blank"
    r"|Waterfall Plot Sample ?- ?Blank|Processed[ _](Graph|Contour).*",
    "sample": r"SEM|(Waterfall|Contour)[ _]Plot[ _]Sample"
    r"|(?<=- )Sample[ _](Waterfall|Contour)[ _]Plot",
    "blank": r"BEM|(Waterfall|Contour)[ _]Plot[ _]Blank"
    r"|(?<=- )Blank[ _](Waterfall|Contour)[ _]Plot",
    "absorbance": r"(?-i:ABS)|Abs[ _]Spectr(a|um)[ _]Graphs?",
    "transmittance": r"(?-i:PCT)",
}
_ROLE_GROUPS = "|".join(f"(?P<{role}>{regex})" for role, regex in _SUFFIX_REGEX_BY_ROLE.items())
_ROLE_SUFFIX_PATTERN = re.compile(f"[ _-]*(?:{_ROLE_GROUPS})$", re.IGNORECASE)

# The names that users give to a blank-subtracted sample, and to a blank.
_BLANK_SUBTRACTED_REGEX = (
    r"sample( - |-|[ _]minus[ _])blank|(blank|blk)[ _-]?(sub(tr[a-z]*)?|corr[a-z]*)"
)
_BLANK_PATTERN = re.compile(
    r"[ _-]*(blank|(?<![a-z])blk)(?![a-z])\d*[ _-]*|^(mq|mill?i-?q|nano(pure)?|ultrapure)[\d _-]*$"
    r"|^baseline \d+%t$",
    re.IGNORECASE,
)
# Other prefixes and suffixes that instruments add to a sample's name.
_AFFIX_REGEXES = (
    r"^\d{4}(-\d\d){5}-?",  # The queue's timestamp.
    r"^b\d+s\d+[ _-]?",  # The position in the queue.
    r" ?\(\d+\)$",  # A counter.
    r"\.sample(\.raw)?$",  # The processing stage.
)

_REGEX_BY_CORRECTION: dict[CorrectionStep, str] = {
    "blank subtraction": _BLANK_SUBTRACTED_REGEX,
    "inner-filter correction": r"(?-i:IFE)|(ife|inner[ _-]filter)[ _-]?corr[a-z]*",
    "normalization": r"normali[sz]ed|raman[ _-]?(units?|norm[a-z]*)|(?-i:NRM|R\.U|(?<=\()RU)",
}
_PROCESSED_REGEX = r"(pre|post)?processed|corrected"
_NEGATION_REGEX = r"off|no|not|non|none|false"
# A name of this form lists every correction that was applied.
_CORRECTION_LIST_PATTERN = re.compile(r"(Graph|Contour)_ ?(RM|IFE|NRM)")


class ScanName(NamedTuple):
    """A scan's or file's name, split into its base and the role that its suffix states."""

    base: str  # Case-folded, without the file suffix and the role suffix.
    role: ScanRole | None

    @staticmethod
    def strip_role_suffix(name: str) -> str:
        return _ROLE_SUFFIX_PATTERN.sub("", name)

    @classmethod
    def from_text(cls, name: str) -> ScanName:
        name = unicodedata.normalize("NFC", name.strip())
        stem, dot, suffix = name.rpartition(".")
        if f"{dot}{suffix}".lower() in _IGNORED_FILE_SUFFIXES:
            name = stem
        match = _ROLE_SUFFIX_PATTERN.search(name)
        role = next((role for role in _SUFFIX_REGEX_BY_ROLE if match and match[role]), None)
        return cls(cls.strip_role_suffix(name).casefold(), role)

    @property
    def is_blank(self) -> bool:
        """Whether the user named the scan as a blank. The instrument's suffix is in `role`."""
        has_blank_word = bool(_BLANK_PATTERN.search(self.base))
        return has_blank_word and not re.search(_BLANK_SUBTRACTED_REGEX, self.base)

    @property
    def target_sample(self) -> str:
        """The sample that a blank may be named after: `a` for both `A_blank` and `ABEM`."""
        return _BLANK_PATTERN.sub("", self.base)


class NameIndex:
    """A lookup from a name to its indices in a sequence of names."""

    def __init__(self, names: Sequence[str | None]) -> None:
        self._indices_by_name: dict[str, list[int]] = defaultdict(list)
        for index, name in enumerate(names):
            if name is not None:
                self._indices_by_name[name].append(index)

    @cached_property
    def _indices_by_base(self) -> dict[str, list[int]]:
        indices_by_base: dict[str, list[int]] = defaultdict(list)
        for name, indices in self._indices_by_name.items():
            indices_by_base[ScanName.from_text(name).base] += indices
        return {base: sorted(indices) for base, indices in indices_by_base.items()}

    def find_indices(self, name: str) -> list[int]:
        """Return the indices of the names that match `name`.

        An exact match has precedence. Next comes a match that ignores letter case and suffixes,
        and last one that also ignores the affixes that an instrument added to `name`.
        """
        if indices := self._indices_by_name.get(name):
            return indices
        variants = [ScanName.from_text(name).base]
        for affix_regex in _AFFIX_REGEXES:
            variants += [re.sub(affix_regex, "", variant) for variant in variants]
        for variant in sorted(variants, key=len, reverse=True):
            if indices := self._indices_by_base.get(variant):
                return indices
        return []

    def find_duplicates(self) -> dict[str, list[int]]:
        """Return the indices of each name that occurs more than once."""
        return {
            name: indices for name, indices in self._indices_by_name.items() if len(indices) > 1
        }


def detect_prior_corrections(name: str, header_notes: Iterable[str]) -> dict[CorrectionStep, bool]:
    """Return the corrections that `name` and `header_notes` confirm (True) or suggest (False)."""
    texts = [name, *(note for note in header_notes if not _contains_word(_NEGATION_REGEX, note))]
    confirmed = {
        step: True
        for step, regex in _REGEX_BY_CORRECTION.items()
        if any(_contains_word(regex, text) for text in texts)
    }
    has_processed_suffix = ScanName.from_text(name).role == "processed"
    if has_processed_suffix:
        confirmed["blank subtraction"] = True
    if _CORRECTION_LIST_PATTERN.search(name):
        return confirmed
    has_unspecific_suffix = has_processed_suffix and not _contains_word(
        _BLANK_SUBTRACTED_REGEX, name
    )
    remainder = re.sub("|".join(_REGEX_BY_CORRECTION.values()), "", name, flags=re.IGNORECASE)
    has_unspecific_word = _contains_word(_PROCESSED_REGEX, remainder)
    # Normalization is the last step, so any other step may have preceded it.
    if has_unspecific_suffix or has_unspecific_word or "normalization" in confirmed:
        return dict.fromkeys(_REGEX_BY_CORRECTION, False) | confirmed
    return confirmed


def _contains_word(word_regex: str, text: str) -> bool:
    return bool(re.search(rf"(?<![a-z])({word_regex})(?![a-z])", text, re.IGNORECASE))


def log_non_samples(items: Collection[object]) -> None:
    """Log the files or scans in `items` as excluded from the samples."""
    if items:
        logger.info("not read as samples: %s", format_list(sorted(map(str, items))))

"""The axis unit and the measured quantity of a spectrum, and the labels that state them."""

import re
from collections.abc import Iterable, Mapping

from dbp_cv.config.base_options import Record

ABSORBANCE = "absorbance"

_AXIS_UNIT_PATTERNS = {
    "nm": r"\b(nm|nanomet(er|re)s?)\b",
    "um": r"\b([uµμ]m|micromet(er|re)s?|microns?)\b",
    "cm-1": r"\bcm[-−.^ ]*1\b|\bcm⁻¹|\b1/cm\b|wave ?numbers?|raman.?shift|^wn$",
    "eV": r"\bev\b",
}
# A word that may occur in a sample name, as in "Transmission main", must be the whole label.
_WHOLE_LABEL = r"^\W*(percent )?({})\W*([(\[].*[)\]]\W*)?$"
_QUANTITY_PATTERNS = {
    ABSORBANCE: r"absorbance|\b(abs|od)\b|optical density|\blog\W*(1/t|t)\b|"
    + _WHOLE_LABEL.format("a|uva?|absorption"),
    "absorption coefficient": r"absorption coef",
    "transmittance": r"transmittance|% ?t\b|\bt ?%|"
    + _WHOLE_LABEL.format(r"t|t\*100|uvt|trans|transmission"),
    "reflectance": r"reflectance|% ?r\b|\br ?%|" + _WHOLE_LABEL.format("r|refl|reflection"),
    "log(1/R)": r"\blog(10)?\W*(1/)?r(eflectance)?\b",
    "Kubelka-Munk": r"kubelka|" + _WHOLE_LABEL.format(r"k-?m|f\(r\)"),
    "ATR units": r"\batr units\b",
    "photoacoustic": r"photoacoustic",
    "single beam": r"single.?(beam|channel)",
    "intensity": _WHOLE_LABEL.format(
        r"((raman|fluorescence|relative) )?intensity|counts|cps|fluorescence|luminescence"
    ),
}
_SCALE_PATTERNS = {"percent": r"%|percent|\*100", "fractional": r"fraction"}
_DERIVATIVE_ORDER_PATTERNS = {"first": r"\b(1st|first)\b", "second": r"\b(2nd|second)\b"}
_SCALE_PREFIX = re.compile(rf"\b({'|'.join(_SCALE_PATTERNS)}) ")
_COLUMN_NAME = re.compile(r"(\D*)\d+(?:[.,]\d+)?(?:e\+?\d+)?(.*)", re.IGNORECASE | re.DOTALL)


class SpectrumKind(Record):
    """The unit of a spectrum's axis and the quantity of its values. None means unknown.

    Transmittance and reflectance have the prefix `percent` or `fractional` if the source states
    the scale, and none otherwise.
    """

    axis_unit: str | None = None
    quantity: str | None = None

    @classmethod
    def from_labels(cls, axis_label: str = "", quantity_label: str = "") -> SpectrumKind:
        """Parse headings or vendor labels, such as `Wavelength (nm)` and `%T`."""
        return cls(
            axis_unit=_match_unique(_AXIS_UNIT_PATTERNS, _normalize_label(axis_label)),
            quantity=_parse_quantity(_normalize_label(quantity_label)),
        )

    @classmethod
    def from_column_names(cls, names: Iterable[str]) -> SpectrumKind:
        """Parse the text around the number in names such as `A240`, `nm_900` or `900 cm-1`."""
        affixes = {match.groups() for match in map(_COLUMN_NAME.fullmatch, names) if match}
        return cls.from_consensus(
            cls.from_labels(f"{prefix} {suffix}", prefix) for prefix, suffix in affixes
        )

    @classmethod
    def from_consensus(cls, kinds: Iterable[SpectrumKind]) -> SpectrumKind:
        """Keep each field for which `kinds` hold exactly one known value."""
        distinct = set(kinds)
        return cls(
            axis_unit=_get_unique({kind.axis_unit for kind in distinct}),
            quantity=_get_unique({kind.quantity for kind in distinct}),
        )

    def find_conflict(self, other: SpectrumKind) -> str | None:
        """Return a phrase such as `transmittance, not absorbance`, with this kind's value first.

        An unknown value conflicts with nothing, and an unstated scale with neither scale.
        """
        if self.axis_unit and other.axis_unit and self.axis_unit != other.axis_unit:
            return f"on an axis in {self.axis_unit}, not {other.axis_unit}"
        actual, expected = self.quantity, other.quantity
        if actual is None or expected is None:
            return None
        is_compatible = _is_refinement(actual, expected) or _is_refinement(expected, actual)
        return None if is_compatible else f"{actual}, not {expected}"

    def fill_unknowns(self, other: SpectrumKind) -> SpectrumKind:
        """Fill unknown values and an unstated scale from `other`. In a conflict, `self` wins."""
        quantity = self.quantity
        if quantity is None or (other.quantity and _is_refinement(other.quantity, quantity)):
            quantity = other.quantity
        return SpectrumKind(axis_unit=self.axis_unit or other.axis_unit, quantity=quantity)

    def drop_scale(self) -> SpectrumKind:
        """Return this kind without `percent` or `fractional`."""
        quantity = self.quantity and _SCALE_PREFIX.sub("", self.quantity)
        return SpectrumKind(axis_unit=self.axis_unit, quantity=quantity)


def _normalize_label(label: str) -> str:
    return label.replace("_", " ").strip().lower()


def _get_unique(values: set[str | None]) -> str | None:
    """Return the only value other than None, or else None."""
    known = values - {None}
    return known.pop() if len(known) == 1 else None


def _match_unique(patterns: Mapping[str, str], label: str) -> str | None:
    """Return the key of the only pattern that occurs in `label`, or else None."""
    return _get_unique({key for key, pattern in patterns.items() if re.search(pattern, label)})


def _parse_quantity(label: str) -> str | None:
    """Return the quantity that a normalized `label` states, with its scale and derivative."""
    if re.search(_QUANTITY_PATTERNS["log(1/R)"], label):  # As in "Absorbance, log(1/R)".
        quantity: str | None = "log(1/R)"
    else:
        quantity = _match_unique(_QUANTITY_PATTERNS, label)
    scale = _match_unique(_SCALE_PATTERNS, label)
    if scale and quantity in ("transmittance", "reflectance"):
        quantity = f"{scale} {quantity}"
    if not re.search(r"\bderiv(ative)?\b", label):
        return quantity
    order = _match_unique(_DERIVATIVE_ORDER_PATTERNS, label)
    derivative = f"{order} derivative" if order else "derivative"
    return f"{derivative} of {quantity}" if quantity else derivative


def _is_refinement(specific: str, general: str) -> bool:
    """Return whether the quantity `specific` is `general`, with or without a scale."""
    return general in (specific, _SCALE_PREFIX.sub("", specific))

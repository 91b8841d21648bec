"""Conversion of one-dimensional spectra to absorbance, on which their indices are defined."""

import numpy as np

from dbp_cv.errors import InputError
from dbp_cv.spectra.spectrum_kind import ABSORBANCE, SpectrumKind
from dbp_cv.utils.arrays import FloatArray

# The value that means full transmission, by `SpectrumKind.quantity`.
_FULL_SCALES = {"percent transmittance": 100.0, "fractional transmittance": 1.0}
_MAX_MEDIAN_TRANSMITTANCE = 1.5  # Above this, values that are labelled as fractions are percent.


def check_absorbance(kind: SpectrumKind, source: str) -> None:
    """Raise `InputError`, naming `source`, if `kind` is known not to be absorbance in nm."""
    quantity = kind.quantity if kind.quantity == "absorption coefficient" else ABSORBANCE
    if conflict := kind.find_conflict(SpectrumKind(axis_unit="nm", quantity=quantity)):
        raise InputError(
            f"{source} has no indices: its spectra are {conflict}. Export them as absorbance in nm"
        )


def convert_to_absorbance(spectra: FloatArray, kind: SpectrumKind, source: str) -> FloatArray:
    """Return absorbance unchanged, and -log10 of a transmittance whose scale `kind` states.

    Any other known `kind` raises `InputError`, naming `source`.
    """
    if full_scale := _FULL_SCALES.get(kind.quantity or ""):
        transmittance = np.where(spectra > 0, spectra / full_scale, np.nan)
        if np.mean(transmittance > _MAX_MEDIAN_TRANSMITTANCE) < 0.5:
            spectra = -np.log10(transmittance)
            kind = SpectrumKind(axis_unit=kind.axis_unit, quantity=ABSORBANCE)
    check_absorbance(kind, source)
    return spectra

"""The maxima and conventional names of PARAFAC components. Wavelengths are in nm."""

import numpy as np

from dbp_cv.utils.arrays import FloatArray

SPIKE_LABEL = "a spike or scatter, too narrow for a fluorophore"
_MIN_FLUOROPHORE_WIDTH_NM = 15  # An emission peak that is narrower at half maximum is a spike.
# A secondary maximum needs this height and this prominence, as fractions of the loading's maximum.
_MIN_PEAK_HEIGHT = 0.3
_MIN_PEAK_PROMINENCE = 0.1
# Each name applies to peak emissions below its limit, and from the previous limit up.
_NAMES_BY_EMISSION_LIMIT = (
    (295, "phenylalanine-like"),
    (320, "tyrosine-like (peak B)"),
    (370, "tryptophan-like (peak T)"),
    (425, "microbial humic-like (peak M)"),
    (480, "humic-like (peaks A and C)"),
    (560, "long-wave terrestrial humic-like"),
    (640, "unassigned"),
    (np.inf, "pigment-like"),
)


def find_excitation_maxima(
    excitations: FloatArray, loading: FloatArray, peak_excitation: float, peak_emission: float
) -> list[float]:
    """Return `peak_excitation`, and the highest other maximum of `loading` below `peak_emission`.

    Either end of the axis `excitations` can be a maximum.
    """
    from scipy.signal import find_peaks

    padded_indices, _ = find_peaks(
        np.r_[0, loading, 0], height=_MIN_PEAK_HEIGHT, prominence=_MIN_PEAK_PROMINENCE
    )
    indices = padded_indices - 1
    maxima = excitations[indices[np.argsort(-loading[indices], kind="stable")]]
    secondary_maxima = maxima[(maxima != peak_excitation) & (maxima < peak_emission)]
    return [peak_excitation, *secondary_maxima[:1]]


def is_spike(emissions: FloatArray, loading: FloatArray) -> bool:
    """Return whether `loading`, whose maximum is 1, is too narrow to be a fluorophore's."""
    width_at_half_maximum = np.gradient(emissions)[loading >= 0.5].sum()
    return bool(width_at_half_maximum < _MIN_FLUOROPHORE_WIDTH_NM)


def get_fluorophore_name(excitation: float, emission: float) -> str:
    """Return the conventional name of a peak in natural organic matter, not of a compound."""
    if (emission < 370 and excitation > 300) or (emission < 640 and excitation > 450):
        return "unassigned"
    return next(name for limit, name in _NAMES_BY_EMISSION_LIMIT if emission < limit)

"""Specific UV absorbance (SUVA): absorbance at 254 nm per concentration of organic carbon."""

import numpy as np

from dbp_cv.errors import logger
from dbp_cv.spectra.samples import Response
from dbp_cv.utils.arrays import FloatArray

CENTIMETRES_PER_METRE = 100

# In L/(mg m). Natural water is under 7, so a median outside this range suggests wrong units.
MIN_PLAUSIBLE_SUVA = 0.1
MAX_PLAUSIBLE_SUVA = 20


def compute_suva(absorbance_254: FloatArray, doc: Response) -> FloatArray:
    """Return SUVA in L/(mg m), and log a warning if its median is implausible.

    `absorbance_254` is per cm, and `doc` is dissolved organic carbon in mg/L. The result is NaN
    where `doc` is missing, a non-detect or not positive.
    """
    is_quantified = (doc.values > 0) & ~doc.censored
    suva = CENTIMETRES_PER_METRE * absorbance_254 / np.where(is_quantified, doc.values, np.nan)
    if np.isfinite(suva).any():
        median_suva = np.nanmedian(suva)
        if not MIN_PLAUSIBLE_SUVA < median_suva < MAX_PLAUSIBLE_SUVA:
            logger.warning(
                "the median SUVA is %.3g L/(mg m), unlike natural water's. It needs DOC in mg/L, "
                "and absorbance with its --path-length, not an absorption coefficient",
                median_suva,
            )
    return suva

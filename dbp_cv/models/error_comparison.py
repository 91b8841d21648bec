"""The test with which model selection accepts a more complex alternative."""

import numpy as np

from dbp_cv.utils.arrays import FloatArray, IntArray

# With tens of samples the least inner error is often chance, so an alternative must pass both.
MIN_ERROR_REDUCTION = 0.05  # As a fraction of the reference's total absolute error.
MIN_STANDARD_ERRORS = 1.5  # Of the paired difference, with each group as one observation.


def is_significant_improvement(
    errors: FloatArray, reference_errors: FloatArray, group_ids: IntArray
) -> bool:
    """Return whether the absolute `errors` are clearly less than `reference_errors`."""
    reductions = np.bincount(group_ids, reference_errors - errors)
    chance_bound = MIN_STANDARD_ERRORS * reductions.std() * np.sqrt(len(reductions))
    return bool(reductions.sum() > max(MIN_ERROR_REDUCTION * reference_errors.sum(), chance_bound))

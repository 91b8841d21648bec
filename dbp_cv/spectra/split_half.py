"""Split-half validation of PARAFAC (Murphy et al. 2013): the halves, and how well they agree."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dbp_cv.errors import InputError
from dbp_cv.spectra.parafac_solver import ParafacFactors
from dbp_cv.utils.arrays import BoolArray, IntArray

MIN_CONGRUENCE = 0.95  # The Tucker congruence from which two loadings count as equal.
MIN_SPLIT_HALF_GROUPS = 8  # Two independent samples for each quarter.
# A smaller component has vanished, since the data have a norm of 1. Vanished components would all
# be congruent with each other.
_MIN_COMPONENT_NORM = 1e-6


@dataclass(frozen=True)
class SplitHalfResult:
    """The agreement between halves, for one number of components."""

    component_count: int
    congruence: list[float]  # The smallest Tucker congruence in each pair of halves.

    @property
    def is_validated(self) -> bool:
        return min(self.congruence, default=0) >= MIN_CONGRUENCE


def build_half_masks(group_ids: IntArray) -> BoolArray:
    """Return the masks of three pairs of complementary halves, of shape (6, sample_count).

    Groups are assigned to quarters in rotation, and the quarters are paired in all three ways.
    """
    group_count = group_ids.max() + 1
    if group_count < MIN_SPLIT_HALF_GROUPS:
        raise InputError(
            f"split-half validation needs {MIN_SPLIT_HALF_GROUPS} independent samples, and there "
            f"are {group_count}. Give the number of components with --components"
        )
    first_halves = [np.isin(group_ids % 4, (0, quarter)) for quarter in (1, 2, 3)]
    return np.array([half for first_half in first_halves for half in (first_half, ~first_half)])


def compare_halves(factors: ParafacFactors) -> SplitHalfResult:
    """Return the agreement of `factors`, which has a model for each of `build_half_masks`."""
    model_count, component_count, _ = factors.scores.shape
    congruence = [
        _compute_min_congruence(factors, [index, index + 1]) for index in range(0, model_count, 2)
    ]
    return SplitHalfResult(component_count, congruence)


def select_component_count(results: Sequence[SplitHalfResult]) -> int:
    """Return the largest validated number of components, or 1 if none is validated."""
    return max((result.component_count for result in results if result.is_validated), default=1)


def _compute_min_congruence(factors: ParafacFactors, model_indices: list[int]) -> float:
    """Match the components of two models, and return the smallest congruence of their loadings."""
    from scipy.optimize import linear_sum_assignment

    mode_norms = [np.linalg.norm(factor[model_indices], axis=2) for factor in factors]
    if np.prod(mode_norms, axis=0).min() < _MIN_COMPONENT_NORM:
        return 0.0
    cosines_by_mode = []
    for loadings in (factors.excitation[model_indices], factors.emission[model_indices]):
        first, second = loadings / np.linalg.norm(loadings, axis=2, keepdims=True)
        cosines_by_mode.append(first @ second.T)
    cosines = np.array(cosines_by_mode)
    first_indices, second_indices = linear_sum_assignment(cosines.prod(axis=0), maximize=True)
    return float(cosines[:, first_indices, second_indices].min())

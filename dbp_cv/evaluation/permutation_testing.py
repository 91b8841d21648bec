"""The permutation test: a model's error against its errors on permuted responses."""

from collections import defaultdict

import numpy as np

from dbp_cv.errors import InputError
from dbp_cv.evaluation.score_records import PermutationTest
from dbp_cv.spectra.samples import Samples
from dbp_cv.utils.arrays import FloatArray, IntArray, factorize_labels


def permute_response_rows(samples: Samples, rng: np.random.Generator) -> IntArray:
    """Return, for each row, the index of the row whose response it takes.

    Whole groups exchange responses, and only with groups of the same size and categorical levels.
    """
    # The column of zeros gives every row one level if no variable is categorical.
    level_codes = factorize_labels(
        zip(np.zeros(len(samples)), *samples.inputs.categorical_variables.values(), strict=True)
    )
    groups_by_levels = defaultdict(list)
    for group_id in range(samples.group_ids.max() + 1):
        rows = np.flatnonzero(samples.group_ids == group_id)
        rows = rows[np.argsort(level_codes[rows], kind="stable")]
        groups_by_levels[tuple(level_codes[rows])].append(rows)
    # Each block holds the row indices of exchangeable groups, with shape (group_count, group_size).
    blocks = [np.array(groups) for groups in groups_by_levels.values()]
    if not any(np.ptp(samples.response.values[block], axis=0).any() for block in blocks):
        raise InputError(
            "--permutations has no valid shuffle: no two samples or groups with different "
            "responses have the same size and the same levels of the categorical covariates"
        )
    source_rows = np.arange(len(samples))
    for block in blocks:
        source_rows[block] = rng.permutation(block)
    return source_rows


def summarize_permutation_test(
    errors: FloatArray, permuted_mean_abs_errors: list[float]
) -> PermutationTest | None:
    """Return the test of the first repeat's `errors`, or None if there are no permutations."""
    permutation_count = len(permuted_mean_abs_errors)
    if not permutation_count:
        return None
    mean_abs_error = float(np.abs(errors).mean())
    as_good_count = sum(error <= mean_abs_error for error in permuted_mean_abs_errors)
    return PermutationTest(
        permutations=permutation_count,
        as_good=as_good_count,
        p_value=(1 + as_good_count) / (permutation_count + 1),
        mean_abs_error=mean_abs_error,
        shuffled_mean_abs_errors=permuted_mean_abs_errors,
    )

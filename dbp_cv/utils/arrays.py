"""Array type aliases, and the matrix and label operations that several layers share."""

from collections.abc import Hashable, Iterable

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.float64]
IntArray = NDArray[np.int64]
BoolArray = NDArray[np.bool_]

_DISTANCE_BATCH_ROWS = 500  # Bounds the memory of a distance matrix.
_EIGENVALUE_TOLERANCE = 1e-13  # Relative to the largest eigenvalue. Less is rounding error.
_INVERSE_GOLDEN_RATIO = 0.6180339887498949  # (sqrt(5) - 1) / 2


def apply_snv(spectra: FloatArray) -> FloatArray:
    """Return the standard normal variate: each row centred and scaled by its mean and SD."""
    row_sd = spectra.std(axis=1, keepdims=True)
    return (spectra - spectra.mean(axis=1, keepdims=True)) / np.where(row_sd, row_sd, 1)


def decompose_gram_matrix(
    gram: FloatArray, max_components: int | None = None
) -> tuple[FloatArray, FloatArray]:
    """Return the singular values, descending, and left singular vectors of X, given X @ X.T.

    Components at the level of rounding error are dropped.
    """
    eigenvalues, eigenvectors = np.linalg.eigh(gram)
    threshold = _EIGENVALUE_TOLERANCE * max(eigenvalues[-1], 0)
    indices = np.flatnonzero(eigenvalues > threshold)[::-1][:max_components]
    return np.sqrt(eigenvalues[indices]), normalize_signs(eigenvectors[:, indices])


def normalize_signs(vectors: FloatArray) -> FloatArray:
    """Return the columns of `vectors` with signs that do not depend on the LAPACK build.

    Each column gets a non-negative inner product with a fixed reference vector.
    """
    reference = np.sqrt(np.arange(2, len(vectors) + 2))
    return vectors * np.where(reference @ vectors < 0, -1, 1)


def generate_golden_ratio_sequence(count: int) -> FloatArray:
    """Return a low-discrepancy sequence: any consecutive run of it covers [0, 1) evenly."""
    return np.arange(count, dtype=np.float64) * _INVERSE_GOLDEN_RATIO % 1


def compute_sorted_quantiles(sorted_values: FloatArray, *probabilities: float) -> list[FloatArray]:
    """Return linearly interpolated quantiles along the last axis, which must be sorted.

    One sort is faster than a selection for each probability.
    """
    quantiles = []
    for position in np.array(probabilities) * (sorted_values.shape[-1] - 1):
        lower = sorted_values[..., int(position)]
        upper = sorted_values[..., int(np.ceil(position))]
        fraction = position % 1
        quantiles.append(lower * (1 - fraction) + upper * fraction)
    return quantiles


def compute_squared_distances(
    inner_products: FloatArray, left_squared_norms: FloatArray, right_squared_norms: FloatArray
) -> FloatArray:
    """Return squared Euclidean distances between vectors, clipped at zero against rounding.

    The arguments broadcast. For all pairs of n and m vectors, their shapes are (n, m), (n, 1)
    and (m,).
    """
    return np.maximum(left_squared_norms + right_squared_norms - 2 * inner_products, 0)


def find_nearest_rows(
    queries: FloatArray, references: FloatArray, skip_diagonal: bool = False
) -> tuple[IntArray, FloatArray]:
    """Return the index of each query's nearest reference row, and their squared distance.

    With `skip_diagonal`, the queries are the first rows of `references`, and none matches itself.
    """
    query_norms = np.einsum("ij,ij->i", queries, queries)
    reference_norms = np.einsum("ij,ij->i", references, references)
    nearest_indices = np.empty(len(queries), np.int64)
    nearest_distances = np.empty(len(queries))
    for start in range(0, len(queries), _DISTANCE_BATCH_ROWS):
        batch = slice(start, start + _DISTANCE_BATCH_ROWS)
        distances = compute_squared_distances(
            queries[batch] @ references.T, query_norms[batch, None], reference_norms
        )
        if skip_diagonal:
            np.fill_diagonal(distances[:, start:], np.inf)
        nearest_indices[batch] = distances.argmin(axis=1)
        nearest_distances[batch] = distances.min(axis=1)
    return nearest_indices, nearest_distances


def factorize_labels(labels: Iterable[Hashable]) -> IntArray:
    """Return an integer code for each label, numbered from 0 in order of first appearance."""
    codes: dict[Hashable, int] = {}
    return np.array([codes.setdefault(label, len(codes)) for label in labels], dtype=np.int64)


def merge_groups(first_ids: IntArray, second_ids: IntArray) -> IntArray:
    """Return the ids of the finest partition that joins the rows sharing either id.

    The ids are numbered as by `factorize_labels`. This is a union-find over `first_ids`.
    """
    nodes: list[int] = first_ids.tolist()
    parents = {node: node for node in nodes}

    def find_root(node: int) -> int:
        while parents[node] != node:
            parents[node] = parents[parents[node]]  # Path halving keeps the trees shallow.
            node = parents[node]
        return node

    representatives: dict[int, int] = {}
    for node, second_id in zip(nodes, second_ids.tolist(), strict=True):
        representative = representatives.setdefault(second_id, node)
        parents[find_root(node)] = find_root(representative)
    return factorize_labels(map(find_root, nodes))

"""Find rows that measure one sample, so that no fold tests a model on what it trained on."""

import hashlib
from collections.abc import Iterator, Sequence
from math import comb, exp, isqrt, log
from typing import NamedTuple

import numpy as np
from scipy.special import betainc, gammaln

from dbp_cv.datasets.random_intercept import (
    MIN_LOG_BAYES_FACTOR,
    Partition,
    SmoothModel,
    select_partition,
)
from dbp_cv.datasets.splitting import splits_any_group
from dbp_cv.spectra.samples import MIN_TRAINING_ROWS, Samples
from dbp_cv.utils.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    apply_snv,
    compute_squared_distances,
    decompose_gram_matrix,
    factorize_labels,
    merge_groups,
)

SIGNIFICANCE_LEVEL = exp(-MIN_LOG_BAYES_FACTOR)  # 0.007: the same odds, for tests with a p-value.
MIN_CLUSTER_COUNT = 3  # One or two isolated clusters may be water types, such as raw and treated.
LARGE_CLUSTER_GAP_RATIO = 3  # Gap over spread; clusters with less are not clearly apart.
SCAN_REPEATABILITY = 0.03  # Relative SD of intensity; a water type varies more than this.
MAX_SORTED_REVERSALS = 0.1  # Fraction of steps; allows a table that is sorted in a few blocks.
MAX_RUN_LENGTH = 6  # Of equal runs of rows; laboratories seldom replicate more.
CUT_COUNT = 12  # Candidate partitions from each tree; bounds the cost.
_ROUNDING_TOLERANCE = 1e-12  # Smaller spreads and distances are rounding error.


class ReplicateGroups(NamedTuple):
    group_ids: IntArray
    evidence: list[str]  # What joined rows: "ids", "spectra", "intercept", "rows" or "responses".


def build_group_ids(spectra: FloatArray, labels: Sequence[str | None]) -> IntArray:
    """Return ids that join the rows with identical spectra, or with a label other than None."""
    label_codes = factorize_labels(
        index if label is None else label for index, label in enumerate(labels)
    )
    # Adding zero turns -0.0 into 0.0, so that equal spectra have equal bytes.
    digests = (hashlib.sha256(spectrum + 0.0).digest() for spectrum in spectra)
    return merge_groups(label_codes, factorize_labels(digests))


def find_replicates(samples: Samples, id_codes: IntArray) -> ReplicateGroups:
    """Return the groups of `samples` with replicates joined, and the evidence that joined them.

    `id_codes` has shape (row_count, 2). Rows that share its first column are replicates. Its
    second column may name a tap or a site instead of a sample, so it is only a candidate.
    """
    group_ids = merge_groups(samples.group_ids, id_codes[:, 0])
    evidence = ["ids"] if group_ids.max() < samples.group_ids.max() else []
    if group_ids.max() < MIN_TRAINING_ROWS:
        return ReplicateGroups(group_ids, evidence)

    # The tests see the first row of each group, so that known replicates are no evidence of more.
    first_rows = np.unique(group_ids, return_index=True)[1]
    samples = samples.select_rows(first_rows)
    spectra = samples.inputs.spectra
    distances = [_compute_pareto_distances(spectra), _compute_pareto_distances(apply_snv(spectra))]
    labels = _find_isolated_clusters(distances, samples)
    if labels is None or _has_signal_within(samples, labels):
        labels = np.arange(len(first_rows))
    else:
        evidence.append("spectra")

    label_codes = factorize_labels(id_codes[first_rows, 1])
    partition = _find_shared_intercepts(samples, distances, label_codes)
    # It may join isolated clusters. If it cut across them, their union could chain all rows.
    if partition and not splits_any_group(partition.labels[None], factorize_labels(labels)):
        if len(set(partition.labels)) < len(set(labels)):
            evidence.append(partition.evidence)
        labels = partition.labels
    return ReplicateGroups(factorize_labels(labels[group_ids]), list(dict.fromkeys(evidence)))


def is_nearly_monotonic(values: FloatArray) -> bool:
    """Return whether the rows are sorted by `values`, apart from a few reversals."""
    rise_count = (np.diff(values) > 0).sum()
    fall_count = (np.diff(values) < 0).sum()
    return bool(min(rise_count, fall_count) <= MAX_SORTED_REVERSALS * (rise_count + fall_count))


def _compute_pareto_distances(spectra: FloatArray) -> FloatArray:
    """Return squared Euclidean distances between Pareto-scaled rows, floored at rounding error."""
    column_sd = spectra.std(axis=0)
    is_varying = column_sd > _ROUNDING_TOLERANCE * np.abs(spectra).max()
    scaled = (spectra - spectra.mean(axis=0)) / np.sqrt(np.where(is_varying, column_sd, np.inf))
    gram = scaled @ scaled.T
    squared_norms = gram.diagonal()
    distances = compute_squared_distances(gram, squared_norms[:, None], squared_norms)
    return np.maximum(distances, _ROUNDING_TOLERANCE * (squared_norms.max() or 1))


def _build_tree(squared_distances: FloatArray, method: str) -> tuple[FloatArray, list[IntArray]]:
    """Return the heights of a hierarchical clustering's merges, and the labels after each."""
    from scipy.cluster.hierarchy import linkage

    row_count = len(squared_distances)
    merges = linkage(np.sqrt(squared_distances[np.triu_indices(row_count, 1)]), method)
    cuts = [np.arange(row_count)]
    for node, (left, right) in enumerate(merges[:, :2], start=row_count):
        cuts.append(np.where((cuts[-1] == left) | (cuts[-1] == right), node, cuts[-1]))
    return merges[:, 2], cuts[1:]


def _find_isolated_clusters(distances: list[FloatArray], samples: Samples) -> IntArray | None:
    """Return the labels at the least probable gap in a single-linkage tree, if it is significant.

    `distances` are those of the raw spectra, and then of their SNV. For spectra scattered along
    one dimension, where gaps are likeliest, the k-th height is followed by one r times as great
    with a probability of about r ** -k. Equal heights, which rounded spectra have, count once.
    """
    y = samples.response.imputed_values
    has_varying_results = not samples.response.is_missing and len(np.unique(y)) > 1
    norms = np.linalg.norm(samples.inputs.spectra, axis=1)
    best_labels = None
    best_score = -log(SIGNIFICANCE_LEVEL)
    for is_raw, squared_distances in zip((True, False), distances, strict=True):
        heights, cuts = _build_tree(squared_distances, "single")
        ratios = heights[1:] / heights[:-1]
        height_ranks = 1 + np.r_[0, ~np.isclose(ratios[:-1], 1, rtol=1e-9)].cumsum()
        scores = height_ranks * np.log(ratios)
        for index in np.flatnonzero(scores > best_score):
            _, labels, sizes = np.unique(cuts[index], return_inverse=True, return_counts=True)
            cluster_count = (sizes > 1).sum()
            # Large clusters may be water types, unless their results or spectra do not vary.
            # SNV hides differences in concentration within a water type.
            pair_count = len(set(zip(labels, y, strict=True)))
            has_shared_results = has_varying_results and pair_count == len(sizes)
            is_tight = (
                is_raw
                and ratios[index] > LARGE_CLUSTER_GAP_RATIO
                and _center_within(norms, labels).std() < SCAN_REPEATABILITY * norms.mean()
            )
            is_replicated = sizes.max() < cluster_count or is_tight or has_shared_results
            if is_replicated and cluster_count >= MIN_CLUSTER_COUNT and scores[index] > best_score:
                best_labels = cuts[index]
                best_score = scores[index]
    return best_labels


def _center_within(values: FloatArray, labels: IntArray) -> FloatArray:
    """Subtract from each value the mean of its cluster."""
    return values - (np.bincount(labels, values) / np.bincount(labels))[labels]


def _has_signal_within(samples: Samples, labels: IntArray) -> bool:
    """Return whether the response follows the spectrum's intensity within clusters, by a t test.

    It does in distinct samples of one water type, and not in scans that differ by noise.
    Duplicates and triplicates are too small to be water types.
    """
    if samples.response.is_missing:
        return False
    _, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    x = _center_within(samples.inputs.spectra.mean(axis=1), labels)
    y = _center_within(samples.response.imputed_values, labels)
    unexplained_fraction = np.clip(1 - (x @ y) ** 2 / ((x @ x) * (y @ y) or 1), 0, 1)
    degrees_of_freedom = len(labels) - len(sizes) - 1
    p_value = betainc(degrees_of_freedom / 2, 0.5, unexplained_fraction)
    return bool(sizes.max() > MIN_CLUSTER_COUNT and p_value < SIGNIFICANCE_LEVEL)


def _find_shared_intercepts(
    samples: Samples, distances: list[FloatArray], label_codes: IntArray
) -> Partition | None:
    """Return the partition whose clusters share a random intercept in the response, if any does.

    Only the measured rows are tested: non-detects and zeros are equal without being replicates.
    """
    response = samples.response
    if response.is_missing:
        return None
    measured_mask = ~response.censored & (response.values != 0)
    y = response.values[measured_mask]
    columns = [np.ones(len(y))]
    for values in samples.inputs.select_rows(measured_mask).covariates.values():
        if values.dtype.kind == "f":
            columns.append(values - values[:1])
        else:
            columns.extend(values == np.unique(values)[:, None])  # An indicator for each level.
    if len(np.unique(y)) < MIN_CLUSTER_COUNT or len(y) < len(columns) + MIN_TRAINING_ROWS:
        return None

    design = np.column_stack(columns)
    design /= np.maximum(np.abs(design).max(axis=0), 1e-300)  # A column may be all zero.
    fixed_effects = design @ decompose_gram_matrix(design.T @ design)[1]  # Of full rank.
    measured_distances = [matrix[np.ix_(measured_mask, measured_mask)] for matrix in distances]
    model = SmoothModel.from_distances(measured_distances, fixed_effects, y)
    candidates = [
        *_propose_partitions(response.imputed_values, distances, label_codes),
        *_propose_ties(y, measured_mask, exact=True),
    ]
    if partition := select_partition(model, candidates, measured_mask):
        return partition
    # Near ties come last, since they also join different samples whose results happen to be close.
    near_ties = list(_propose_ties(y, measured_mask, exact=False))
    return select_partition(model, near_ties, measured_mask)


def _propose_partitions(
    y: FloatArray, distances: list[FloatArray], label_codes: IntArray
) -> Iterator[Partition]:
    """Yield the ids, cuts of average-linkage trees, and runs of consecutive rows."""
    row_count = len(y)
    max_size = isqrt(row_count)  # Replicates form more clusters than a cluster has rows.
    if np.bincount(label_codes).max() <= max_size:
        yield Partition(label_codes, "ids")
    for squared_distances in distances:
        heights, cuts = _build_tree(squared_distances, "average")
        for index in _select_cuts(heights, cuts, max_size):
            yield Partition(cuts[index], "intercept")
    if is_nearly_monotonic(y):
        return
    for run_length in range(2, min(MAX_RUN_LENGTH, max_size) + 1):
        yield Partition(np.arange(row_count) // run_length, "rows")
    # Uneven runs end at the response's largest steps. Their prior is penalized for that choice.
    steps = np.abs(np.diff(np.log(y) if y.min() > 0 else y))
    ranks = steps.argsort(kind="stable").argsort()
    cuts = [np.r_[0, (ranks > index).cumsum()] for index in range(row_count - 1)]
    for index in _select_cuts(np.sort(steps) + _ROUNDING_TOLERANCE, cuts, max_size):
        yield Partition(cuts[index], "rows", -log(comb(row_count - 1, index + 1)))


def _propose_ties(y: FloatArray, measured_mask: BoolArray, exact: bool) -> Iterator[Partition]:
    """Yield clusters of equal `y`, as when a result is copied to each scan, or of nearly equal `y`.

    `y` holds the rows in `measured_mask`. Each partition shares its prior with all partitions into
    clusters of those sizes, so ties are evidence only where the results have too many digits to
    tie by chance.
    """
    scales = [y, np.log(y)] if y.min() > 0 else [y]
    order = y.argsort(kind="stable")
    gaps = np.diff(scales[-1][order])
    heights = np.unique(np.r_[0, gaps])
    cuts = [np.r_[0, (gaps > height).cumsum()] for height in heights]
    max_size = isqrt(len(measured_mask))
    cut_indices = [0] if exact else _select_cuts(heights + _ROUNDING_TOLERANCE, cuts, max_size)
    for index in cut_indices:
        sizes = np.bincount(cuts[index])
        if sizes.mean() < 2 or sizes.max() > max_size:  # Duplicates at least.
            continue
        labels = -np.arange(1, len(measured_mask) + 1)  # Unmeasured rows stay singletons.
        labels[np.flatnonzero(measured_mask)[order]] = cuts[index]
        log_partition_count = (
            gammaln(len(y) + 1) - gammaln(np.r_[sizes, np.bincount(sizes)] + 1).sum()
        )
        # The noise is the least gap between clusters, on the scale on which that is larger.
        is_between = gaps > heights[index]
        variance_ratio = min(
            values.var() / np.diff(values[order])[is_between].min() ** 2 for values in scales
        )
        yield Partition(labels, "responses", -log_partition_count, (variance_ratio,))


def _select_cuts(heights: FloatArray, cuts: list[IntArray], max_size: int) -> list[int]:
    """Return the index of the widest gap in each of `CUT_COUNT` ranges of the allowed cuts.

    A cut is allowed if none of its clusters has over `max_size` rows.
    """
    allowed_count = sum(np.bincount(labels).max() <= max_size for labels in cuts)
    ratios = heights[1:] / heights[:-1]
    ranges = np.array_split(np.arange(allowed_count), CUT_COUNT)
    return [int(indices[ratios[indices].argmax()]) for indices in ranges if len(indices)]

"""R-hat and effective sample size (ESS) of Vehtari et al. (2021), vectorized over quantities.

A test checks that they equal ArviZ's. Importing ArviZ and looping over the quantities would take a
quarter of a run. Draws have shape (quantity_count, chain_count, draws_per_chain).
"""

from functools import cache
from statistics import NormalDist

import numpy as np

from dbp_cv.utils.arrays import BoolArray, FloatArray, compute_sorted_quantiles

_BATCH_DRAW_COUNT = 64_000  # Draws that are processed at a time, so that they fit the CPU cache.


def compute_rhat_and_ess(draws: FloatArray) -> tuple[float, float, float]:
    """Return the largest rank-normalized split R-hat, and the smallest bulk ESS and tail ESS.

    All three are NaN if any of `draws` is not finite.
    """
    if not np.isfinite(draws).all():
        return np.nan, np.nan, np.nan
    batches = np.array_split(draws, min(len(draws), 1 + draws.size // _BATCH_DRAW_COUNT))
    with np.errstate(all="ignore"):
        rhat, bulk_ess, tail_ess = np.hstack(
            [_diagnose_batch(np.ascontiguousarray(batch)) for batch in batches]
        )
    return float(rhat.max()), float(bulk_ess.min()), float(tail_ess.min())


def _diagnose_batch(draws: FloatArray) -> FloatArray:
    """Return the R-hat, bulk ESS and tail ESS of each quantity, of shape (3, quantity_count)."""
    half_length = draws.shape[2] // 2
    split_chains = np.concatenate([draws[..., :half_length], draws[..., -half_length:]], axis=1)

    (median,) = compute_sorted_quantiles(np.sort(split_chains.reshape(len(draws), -1)), 0.5)
    normalized = _normalize_ranks(split_chains)
    folded = _normalize_ranks(np.abs(split_chains - median[:, None, None]))
    rhat = np.maximum(_compute_rhat(normalized), _compute_rhat(folded))

    sorted_draws = np.sort(draws.reshape(len(draws), -1))
    lower_quantile, upper_quantile = compute_sorted_quantiles(sorted_draws, 0.05, 0.95)
    tail_ess = np.minimum(
        _compute_ess(split_chains <= lower_quantile[:, None, None]),
        _compute_ess(split_chains <= upper_quantile[:, None, None]),
    )
    return np.array([rhat, _compute_ess(normalized), tail_ess])


def _compute_rhat(chains: FloatArray) -> FloatArray:
    """Return the potential scale reduction factor of each quantity."""
    length = chains.shape[2]
    within_variance = chains.var(axis=2, ddof=1).mean(axis=1)
    between_variance = chains.mean(axis=2).var(axis=1, ddof=1)
    return np.sqrt(between_variance / within_variance + (length - 1) / length)


def _compute_autocorrelation(chains: FloatArray | BoolArray) -> FloatArray:
    """Return each quantity's multi-chain autocorrelation at each lag, computed by FFT."""
    length = chains.shape[2]
    chain_means = chains.mean(axis=2)
    padded_length = 1 << (2 * length - 1).bit_length()
    transform = np.fft.rfft(chains - chain_means[..., None], padded_length)
    power_spectrum = (transform.real**2 + transform.imag**2).mean(axis=1)
    autocovariance = np.fft.irfft(power_spectrum)[:, :length] / length
    within_variance = autocovariance[:, :1] * length / (length - 1)
    total_variance = autocovariance[:, :1] + chain_means.var(axis=1, ddof=1)[:, None]
    autocorrelation = 1 - (within_variance - autocovariance) / total_variance
    autocorrelation[:, 0] = 1
    return autocorrelation


def _compute_ess(chains: FloatArray | BoolArray) -> FloatArray:
    """Return the ESS of each quantity, by Geyer's initial monotone sequence."""
    autocorrelation = _compute_autocorrelation(chains)
    quantity_count, length = autocorrelation.shape
    paired_lags = autocorrelation[:, : (length - 1) // 2 * 2].reshape(quantity_count, -1, 2)
    pair_sums = paired_lags.sum(axis=2)
    initial_positive_mask = np.logical_and.accumulate(pair_sums[:, :-1] > 0, axis=1)
    monotone_sums = np.minimum.accumulate(pair_sums[:, :-1], axis=1) * initial_positive_mask

    # The even lag of the first pair beyond that sequence is added once.
    quantity_indices = np.arange(quantity_count)
    end_indices = initial_positive_mask.sum(axis=1)
    even_term = autocorrelation[quantity_indices, 2 * end_indices]
    last_term = np.where(pair_sums[quantity_indices, end_indices] < 0, even_term.clip(0), even_term)
    autocorrelation_time = 2 * monotone_sums.sum(axis=1) - 1 + last_term

    draw_count = chains[0].size
    ess = draw_count / np.maximum(autocorrelation_time, 1 / np.log10(draw_count))
    is_constant = (chains == chains[:, :1, :1]).all(axis=(1, 2))
    return np.where(is_constant, draw_count, ess)


def _normalize_ranks(draws: FloatArray) -> FloatArray:
    """Return the normal score of each draw's rank within its quantity. Ties share a mean rank."""
    values = draws.reshape(len(draws), -1)
    score_table = _build_normal_score_table(values.shape[1])
    scores = np.empty_like(values)
    for row_scores, row, order in zip(scores, values, values.argsort(axis=1), strict=True):
        sorted_row = row[order]
        # The boundaries of the runs of equal values.
        edges = np.flatnonzero(np.concatenate([[True], sorted_row[1:] != sorted_row[:-1], [True]]))
        starts, stops = edges[:-1], edges[1:]
        row_scores[order] = score_table[starts + stops - 1].repeat(stops - starts)
    return scores.reshape(draws.shape)


@cache
def _build_normal_score_table(draw_count: int) -> FloatArray:
    """Return the normal scores of the ranks 1, 1.5, 2, ..., `draw_count`."""
    ranks = np.arange(2 * draw_count - 1) / 2 + 1
    probabilities = (ranks - 3 / 8) / (draw_count + 1 / 4)
    return np.array([*map(NormalDist().inv_cdf, probabilities.tolist())])

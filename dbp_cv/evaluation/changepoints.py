"""Sequential change-point detection by a mixture test martingale, and the dating of its episodes.

The martingale is the Bayes factor of "a change has begun" against "no change", averaged over the
alternatives, the change point and the nuisance parameters. By Ville's inequality it ever reaches
1 / alpha with probability at most alpha under the null hypothesis. See Ramdas, Grünwald, Vovk and
Shafer (2023), Game-theoretic statistics and safe anytime-valid inference, arXiv:2210.01948.
"""

from collections.abc import Iterable
from itertools import groupby

import numpy as np

from dbp_cv.utils.arrays import FloatArray, IntArray

FALSE_ALARM_RATE = 0.05  # The conventional alpha, for all causes and all looks together.
ALARM_THRESHOLD = 1 / FALSE_ALARM_RATE  # By Ville's inequality.
MEDIAN_CHANGE_INDEX = 20  # Of the prior on the change point, whose tail is heavy.


def compute_log_evidence(
    likelihoods: Iterable[tuple[FloatArray, FloatArray]], prior: FloatArray, weights: FloatArray
) -> FloatArray:
    """Return the log martingale after each observation. It restarts after each alarm.

    Args:
        likelihoods: For each observation, its null likelihood at each node of the nuisance
            parameters, and the likelihood ratios, of shape (alternative_count, node_count).
        prior: The probability of each node.
        weights: The prior probability of each alternative. Together they are at most 1.
    """
    evidence = []
    shifted_index = MEDIAN_CHANGE_INDEX  # Of the observation since the last restart.
    null_posterior = prior
    change_terms = np.zeros(1)  # The martingale's term for each alternative and node.
    for null_likelihood, ratios in likelihoods:
        # These change-point probabilities sum to 1 over an unlimited number of observations.
        onset_prior = weights[:, None] * MEDIAN_CHANGE_INDEX / (shifted_index * (shifted_index + 1))
        scaled_likelihood = null_likelihood / (null_posterior @ null_likelihood)
        change_terms = (change_terms + onset_prior * null_posterior) * scaled_likelihood * ratios
        null_posterior = null_posterior * scaled_likelihood
        shifted_index += 1
        evidence.append(change_terms.sum())
        if evidence[-1] >= ALARM_THRESHOLD:
            null_posterior = prior
            change_terms = np.zeros(1)
            shifted_index = MEDIAN_CHANGE_INDEX
    return np.log(evidence)


def find_alarms(log_evidence: FloatArray) -> IntArray:
    """Return the indices at which the martingale reached ALARM_THRESHOLD."""
    return np.flatnonzero(log_evidence >= np.log(ALARM_THRESHOLD))


def _find_viterbi_path(log_ratios: FloatArray, alarms: IntArray) -> IntArray:
    """Return each observation's most probable state: 0 for no change, or a column's number from 1.

    The columns of `log_ratios` are the alternatives. Entering one costs its prior probability, and
    leaving it ALARM_THRESHOLD. The state at an alarm is never 0.
    """
    observation_count, alternative_count = log_ratios.shape
    emissions = np.column_stack([np.zeros(observation_count), log_ratios])
    emissions[alarms, 0] = -np.inf
    is_changed = np.arange(alternative_count + 1) > 0
    entry_log_prior = -np.log(MEDIAN_CHANGE_INDEX * alternative_count) * is_changed
    transitions = entry_log_prior - np.log(ALARM_THRESHOLD) * is_changed[:, None]
    np.fill_diagonal(transitions, 0)
    log_scores = np.where(is_changed, -np.inf, 0)
    backpointers = np.empty(emissions.shape, np.int64)
    for index, emission in enumerate(emissions):
        paths = log_scores[:, None] + transitions
        backpointers[index] = paths.argmax(axis=0)
        log_scores = paths.max(axis=0) + emission
    states = np.full(observation_count, log_scores.argmax())
    for index in range(observation_count - 1, 0, -1):
        states[index - 1] = backpointers[index, states[index]]
    return states


def find_segments(
    log_ratios: FloatArray, kinds: IntArray, alarms: IntArray, min_gap: int
) -> list[tuple[int, int]]:
    """Return the (start, stop) of each run of one kind of change that contains an alarm.

    Alternatives that differ only in size share one of `kinds`. A run joins the one before it
    if under `min_gap` observations lie between, unless it has an alarm and is of another kind.
    """
    path = np.r_[-1, kinds][_find_viterbi_path(log_ratios, alarms)]
    segments: list[tuple[int, int]] = []
    stop = 0
    last_kind = -1
    for kind, run in groupby(path):
        start, stop = stop, stop + len([*run])
        has_alarm = ((start <= alarms) & (alarms < stop)).any()
        is_near = bool(segments) and start - segments[-1][1] < min_gap
        if has_alarm and not (is_near and kind == last_kind):
            segments.append((start, stop))
            last_kind = kind
        elif is_near and kind >= 0:
            segments[-1] = segments[-1][0], stop
    return segments

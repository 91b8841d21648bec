"""The hypotheses that `validate` monitors: bias, slope, spread, gross errors, unusable spectra.

`changepoints.py` has the test. This module supplies its likelihoods and names its episodes.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import special

from dbp_cv.evaluation.changepoints import (
    ALARM_THRESHOLD,
    FALSE_ALARM_RATE,
    compute_log_evidence,
    find_alarms,
    find_segments,
)
from dbp_cv.evaluation.drift_causes import Cause
from dbp_cv.models.calibration_model import CalibrationModel, CalibrationPrediction
from dbp_cv.models.residual_model import StudentT
from dbp_cv.spectra.samples import Response
from dbp_cv.utils.arrays import BoolArray, FloatArray, IntArray, factorize_labels

MIN_RESULT_COUNT = 10  # Independent results needed to say that a model holds, or holds again.
EFFECT_SIZE = 2.0  # Of an added error, in SDs. Half of it is monitored too.
GROSS_ERROR_RATE = 0.001  # A stable model's: a gross error misses the 99.9% interval.
FAILED_SCAN_RATE = 0.01  # A stable instrument's fraction of unusable spectra.
FAULT_RATE = 0.1  # The fraction of gross errors, or of unusable spectra, after a change.

_NODE_COUNT = 5  # Gauss-Hermite nodes for each nuisance parameter.
_BLOCK_SIZE = 100  # Groups whose likelihoods are in memory at once.
_MAX_SCORE = -special.ndtri(GROSS_ERROR_RATE / 2)  # The normal score of a gross error.


class _Alternative(NamedTuple):
    """An alternative distribution of the normal scores."""

    cause: Cause
    offset: float = 0
    slope: float = 0
    sd: float = 1


_SIGNS = (1, -1)
_EFFECT_SIZES = (EFFECT_SIZE / 2, EFFECT_SIZE)
# Each family has the same prior probability, as do gross errors and unusable spectra.
_ALTERNATIVE_FAMILIES = [
    *([_Alternative("bias", offset=sign * EFFECT_SIZE)] for sign in _SIGNS),
    [_Alternative("bias", offset=sign * _EFFECT_SIZES[0]) for sign in _SIGNS],
    [_Alternative("slope", slope=sign * size) for sign, size in product(_SIGNS, _EFFECT_SIZES)],
    [_Alternative("spread", sd=np.hypot(1, EFFECT_SIZE))],
]
_FAMILY_WEIGHT = 1 / (len(_ALTERNATIVE_FAMILIES) + 2)
_TESTED_ALTERNATIVES = [alternative for family in _ALTERNATIVE_FAMILIES for alternative in family]
_ERROR_WEIGHTS = _FAMILY_WEIGHT / np.array(
    [*(len(family) for family in _ALTERNATIVE_FAMILIES for _ in family), 1]
)
# A bias at the limit of the scores would add no power to the test, but dates a large change.
_DATING_ALTERNATIVES = [
    *_TESTED_ALTERNATIVES,
    _Alternative("bias", _MAX_SCORE),
    _Alternative("bias", -_MAX_SCORE),
]
_UNUSABLE_RATES = np.array([FAULT_RATE, 1 - FAULT_RATE])
_UNUSABLE_WEIGHTS = np.full(len(_UNUSABLE_RATES), _FAMILY_WEIGHT / len(_UNUSABLE_RATES))


@dataclass(frozen=True)
class Episode:
    """A period in which the model did not hold, as indices of the monitored rows."""

    cause: Cause
    start: int
    alarm: int
    stop: int | None  # One past its last row, or None if it has not ended.


@dataclass(frozen=True)
class Monitoring:
    """The result of a sequential test."""

    log_evidence: FloatArray  # For each row, after its group.
    episodes: list[Episode]  # In order of time.


@dataclass(frozen=True)
class Residuals:
    """Lab results relative to a model's residual distribution, for each row or group."""

    values: FloatArray  # Observed less predicted, over the scale of a Student t.
    censored: BoolArray
    levels: FloatArray  # The prediction, in SDs from the mean of the training responses.
    df: float
    training_count: int  # The independent results from which that distribution was estimated.

    def compute_scores(
        self, offset: FloatArray | float = 0, scale: FloatArray | float = 1
    ) -> FloatArray:
        """Return normal scores, censored at the limit of a gross error."""
        probabilities = special.stdtr(self.df, (self.values - offset) / scale)
        return special.ndtri(probabilities).clip(-_MAX_SCORE, _MAX_SCORE)

    def find_gross_errors(self) -> BoolArray:
        scores = self.compute_scores()
        return (scores <= -_MAX_SCORE) | ((scores >= _MAX_SCORE) & ~self.censored)

    def average_groups(self, group_ids: IntArray) -> Residuals:
        """Return a value for each group, which is censored only if all its rows are."""
        censored = np.bincount(group_ids, ~self.censored) == 0
        sizes = np.bincount(group_ids)
        values = np.where(
            self.censored & ~censored[group_ids], self.values.clip(max=0), self.values
        )
        values, levels = (np.bincount(group_ids, array) / sizes for array in (values, self.levels))
        return replace(self, values=values, censored=censored, levels=levels)

    def count_informative(self) -> int:
        """Count all but the non-detects that were predicted well below their limit."""
        is_certain = special.stdtr(self.df, self.values) > 1 - FALSE_ALARM_RATE
        return int((~(self.censored & is_certain)).sum())


def compute_residuals(
    model: CalibrationModel, forecast: CalibrationPrediction, response: Response
) -> FloatArray:
    """Return `Residuals.values`.

    A spectrum outside the domain gets no allowance for that, or a new instrument would pass.
    """
    columns = forecast.columns
    if model.residual_model:
        distances = np.column_stack([columns["leverage"], columns["spectral_residual"]])
        predictive = model.residual_model.build_distribution(
            columns["predicted"], distances.clip(max=1)
        )
        return (response.values - predictive.center) / predictive.scale
    # The posterior predictive may be skewed, so each side has the SD that its 95% limit implies.
    lower, center, upper = (columns[name] for name in ("lower", "predicted", "upper"))
    widths = np.where((response.values < center) & (lower < center), center - lower, upper - center)
    return special.ndtri(0.975) * (response.values - center) / widths.clip(min=np.finfo(float).eps)


def monitor_errors(residuals: Residuals, group_ids: IntArray, ordered: bool = True) -> Monitoring:
    """Test rows for a bias, a slope, a wider spread and gross errors.

    `group_ids` are numbered in order of time, or of no meaning if not `ordered`.
    """

    group_ids = _shuffle_groups(group_ids, ordered)
    group_residuals = residuals.average_groups(group_ids)
    nodes, prior = _build_nuisance_prior(group_residuals)
    likelihoods = _iterate_likelihoods(group_residuals, nodes)
    log_evidence = compute_log_evidence(likelihoods, prior, _ERROR_WEIGHTS)
    scores = group_residuals.compute_scores()
    censored = group_residuals.censored
    levels = group_residuals.levels
    causes: list[Cause] = [
        *(alternative.cause for alternative in _DATING_ALTERNATIVES),
        "gross_errors",
    ]

    def identify_cause(segment: slice) -> Cause:
        """Return the likeliest cause. Levels are centered, so that a slope is not a bias."""
        centered = levels[segment] - levels[segment].mean()
        ratios = _compute_ratios(_DATING_ALTERNATIVES, scores[segment], censored[segment], centered)
        return causes[np.log(ratios).sum(axis=1).argmax()]

    log_ratios = np.log(_compute_ratios(_DATING_ALTERNATIVES, scores, censored, levels).T)
    kinds = factorize_labels(
        [
            *(
                (alternative.cause, alternative.offset + alternative.slope > 0)
                for alternative in _DATING_ALTERNATIVES
            ),
            None,
        ]
    )
    return _locate_episodes(log_evidence, log_ratios, kinds, identify_cause, group_ids, ordered)


def monitor_spectra(
    unusable_mask: BoolArray, group_ids: IntArray, ordered: bool = True
) -> Monitoring:
    """Test rows for a rise in the rate of groups that have no usable spectrum."""
    group_ids = _shuffle_groups(group_ids, ordered)
    rates = _UNUSABLE_RATES
    has_failed = np.bincount(group_ids, ~unusable_mask)[:, None] == 0
    ratios = np.where(has_failed, rates / FAILED_SCAN_RATE, (1 - rates) / (1 - FAILED_SCAN_RATE))
    likelihoods = ((np.ones(1), group_ratios[:, None]) for group_ratios in ratios)
    log_evidence = compute_log_evidence(likelihoods, np.ones(1), _UNUSABLE_WEIGHTS)
    kinds = np.zeros(len(rates), np.int64)
    return _locate_episodes(
        log_evidence, np.log(ratios), kinds, lambda _: "unusable_spectra", group_ids, ordered
    )


def _shuffle_groups(group_ids: IntArray, ordered: bool) -> IntArray:
    """Renumber the groups at random unless `ordered`, so that sorted rows are no trend."""
    return (
        group_ids
        if ordered
        else np.random.default_rng(0).permutation(np.unique(group_ids))[group_ids]
    )


def _locate_episodes(
    log_evidence: FloatArray,
    log_ratios: FloatArray,
    kinds: IntArray,
    identify_cause: Callable[[slice], Cause],
    group_ids: IntArray,
    ordered: bool,
) -> Monitoring:
    """Convert the test's results for each group to episodes of rows. See `find_segments`."""
    alarms = find_alarms(log_evidence)
    group_count = len(log_evidence)
    episodes = []
    if len(alarms):
        first_rows = np.unique(group_ids, return_index=True)[1].tolist()
        segments = [(0, group_count)]
        if ordered:
            segments = find_segments(log_ratios, kinds, alarms, MIN_RESULT_COUNT)
        for start, stop in segments:
            is_ongoing = stop == segments[-1][1] and group_count - stop < MIN_RESULT_COUNT
            episodes.append(
                Episode(
                    identify_cause(slice(start, stop)),
                    start=first_rows[start] if ordered else 0,
                    alarm=first_rows[alarms[np.searchsorted(alarms, start)]],
                    stop=None if is_ongoing else first_rows[stop],
                )
            )
    return Monitoring(log_evidence[group_ids], episodes)


def _build_nuisance_prior(residuals: Residuals) -> tuple[FloatArray, FloatArray]:
    """Return nodes of a stable model's true offset, slope and log scale, and their probabilities.

    Each was estimated from the training rows, so it has an error that all results share. Its
    variance is the inverse Fisher information of Student t observations, whose number is the
    residual degrees of freedom.
    """
    df = residuals.df
    points, weights = special.roots_hermitenorm(_NODE_COUNT)
    information = np.array([df + 1, df + 1, 2 * df]) / (df + 3)
    variances = 1 / information / max(residuals.training_count - len(information), 1)
    nodes = np.array([*product(points, repeat=3)]) * np.sqrt(variances)
    return nodes, np.prod([*product(weights / weights.sum(), repeat=3)], axis=1)


def _iterate_likelihoods(
    residuals: Residuals, nodes: FloatArray
) -> Iterator[tuple[FloatArray, FloatArray]]:
    """Yield the `likelihoods` of `compute_log_evidence`."""
    offset, slope, log_scale = nodes.T[:, :, None]
    for start in range(0, len(residuals.values), _BLOCK_SIZE):
        block = slice(start, start + _BLOCK_SIZE)
        values = residuals.values[block]
        levels = residuals.levels[block]
        censored = residuals.censored[block]
        null_distribution = StudentT(offset + slope * levels, np.exp(log_scale), residuals.df)
        log_likelihoods = null_distribution.compute_log_likelihood(Response(values, censored))
        scores = replace(residuals, values=values).compute_scores(
            null_distribution.center, null_distribution.scale
        )
        ratios = _compute_ratios(_TESTED_ALTERNATIVES, scores, censored, levels)
        # One typo is weak evidence of a bias, slope or spread. A cap keeps a supermartingale.
        is_gross = np.abs(scores) >= _MAX_SCORE
        ratios[:-1, is_gross] = ratios[:-1, is_gross].clip(max=ALARM_THRESHOLD)
        yield from zip(
            special.softmax(log_likelihoods, axis=0).T, ratios.transpose(2, 0, 1), strict=True
        )


def _compute_ratios(
    alternatives: list[_Alternative], scores: FloatArray, censored: BoolArray, levels: FloatArray
) -> FloatArray:
    """Return the likelihood ratios of `alternatives`, then of gross errors, on a new first axis.

    A non-detect and a gross error are known only to lie beyond their score.
    """
    is_gross = np.abs(scores) >= _MAX_SCORE
    sides = np.where(censored | (scores < 0), 1, -1)
    is_tail = is_gross | censored
    tail_probabilities = special.ndtr((sides * scores)[is_tail])
    ratios = np.empty((len(alternatives) + 1, *scores.shape))
    for ratio, (_, offset, slope, sd) in zip(ratios, alternatives, strict=False):
        standardized = (scores - offset - slope * levels) / sd
        ratio[:] = np.exp((scores**2 - standardized**2) / 2) / sd
        ratio[is_tail] = special.ndtr((sides * standardized)[is_tail]) / tail_probabilities
    # Half of the gross errors fall on each side.
    ratios[-1] = 1 - FAULT_RATE
    ratios[-1][is_tail] += FAULT_RATE / 2 / tail_probabilities
    return ratios.clip(min=np.finfo(float).tiny)

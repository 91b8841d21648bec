"""Bounds that keep a prediction plausible outside the range of the training rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dbp_cv.inference.families import Family
from dbp_cv.spectra.samples import Response
from dbp_cv.utils.arrays import FloatArray

HIGH_RESPONSE_QUANTILE = 0.8  # Above it, a prediction's upper tail can flag it as over range.
POSITIVE_FLOOR_FRACTION = 1e-6  # Of the least response. It keeps the mean of a Gamma positive.
SPIKE_BOUND_MULTIPLIER = 1.5  # Of a row's median predictor, so that a general rise is not clipped.


@dataclass(frozen=True)
class PredictionBounds:
    """The mean stays between `floor` and `ceiling`, and is at most linear above `max_response`."""

    max_response: float  # Of the training rows. With `--extrapolate` it is infinite.
    floor: float
    ceiling: float
    high_response_threshold: float = np.inf  # The training response's `HIGH_RESPONSE_QUANTILE`.
    min_response: float = -np.inf  # Of the training rows. With `--extrapolate` it is infinite.

    @classmethod
    def fit(
        cls, response: Response, positive: bool, extrapolate: bool = False, capped: bool = False
    ) -> Self:
        """Derive the bounds from the training `response`.

        `positive` keeps the floor above zero. `capped` allows only a finite margin beyond the
        training range. `extrapolate` removes every bound but a positive floor.
        """
        values = response.imputed_values
        minimum = float(values.min())
        maximum = float(values.max())
        # For a response that is never negative, the margin is its maximum.
        margin = max(abs(maximum), maximum - minimum) if capped and not extrapolate else np.inf
        floor = POSITIVE_FLOOR_FRACTION * minimum if positive else minimum - margin
        if minimum == 0 and not extrapolate:  # The response has true zeros and no negative values.
            floor = 0
        threshold = float(np.quantile(values, HIGH_RESPONSE_QUANTILE))
        if extrapolate:
            return cls(np.inf, floor, np.inf, threshold)
        return cls(maximum, floor, maximum + margin, threshold, minimum)

    @property
    def min_measurement(self) -> float:
        """The least value that a measurement can have."""
        return 0 if self.floor >= 0 else -np.inf

    def compute_mean(self, family: Family, linear_predictor: FloatArray) -> FloatArray:
        """Apply the inverse link and clip. Above `max_response`, a log link follows its tangent."""
        if family.link != "log" or np.isinf(self.max_response):
            return self.clip_predictions(family.apply_inverse_link(linear_predictor))
        excess = np.maximum(linear_predictor - np.log(self.max_response), 0)
        mean = family.apply_inverse_link(linear_predictor - excess) * (1 + excess)
        return self.clip_predictions(mean)

    def clip_spikes(
        self, scaled: FloatArray, influence: FloatArray, max_abs_value: float
    ) -> FloatArray:
        """Clip each row of `scaled` predictors at a multiple of its weighted median.

        The bound is at least `max_abs_value`, the training extreme. A concentrated sample raises
        all the predictors, whereas scatter or a bubble raises a few. `influence` holds each
        predictor's weight, with the sign of its correlation with the response.
        """
        if np.isinf(self.max_response):
            return scaled
        weighted_medians = np.quantile(
            np.nan_to_num(scaled) * np.sign(influence),
            0.5,
            axis=1,
            keepdims=True,
            weights=np.abs(influence) + 1e-300,
            method="inverted_cdf",
        )
        bound = np.maximum(max_abs_value, SPIKE_BOUND_MULTIPLIER * np.abs(weighted_medians))
        return np.clip(scaled, -bound, bound)

    def clip_predictions(self, predictions: FloatArray) -> FloatArray:
        """Return `predictions`, clipped to `floor` and `ceiling`."""
        return np.clip(predictions, self.floor, self.ceiling)

"""Linear extrapolation: blend a model's high predictions into those of a linear calibration.

A nonlinear model flattens or diverges above its training range, where limits are exceeded.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dbp_cv.models.gp_ensemble import EnsemblePrediction, GaussianProcessEnsemble, MemberPredictions
from dbp_cv.models.model_protocol import BasePrediction
from dbp_cv.spectra.samples import Inputs
from dbp_cv.utils.arrays import FloatArray

BLEND_START_QUANTILE = 0.9  # Of the training response. The blend is complete at its maximum.


@dataclass(frozen=True)
class LinearExtrapolation:
    """A linear calibration, and the range of its predictions over which it is blended in."""

    ensemble: GaussianProcessEnsemble  # Only its `linear_weight`s are used.
    start: float
    end: float

    @classmethod
    def from_ensemble(cls, ensemble: GaussianProcessEnsemble) -> Self:
        """Blend over the top of the training response, and at least a hundredth of its range."""
        response = ensemble.response
        end = float(response.max())
        start = min(
            float(np.quantile(response, BLEND_START_QUANTILE)), end - np.ptp(response) / 100
        )
        return cls(ensemble, start, end)

    def predict_members(self, inputs: Inputs, base: BasePrediction) -> MemberPredictions:
        """Return the ensemble's member predictions, reusing those of `base` if it has them."""
        if isinstance(base, EnsemblePrediction) and base.members.ensemble is self.ensemble:
            return base.members
        return self.ensemble.predict_members(inputs)

    def compute_blend_weights(self, base: FloatArray, linear: FloatArray) -> FloatArray:
        """Return the fraction of the distance from `base` to `linear` by which to move each row.

        Within the training range the blend only raises a prediction. The weight is zero where
        `linear` is NaN for want of a cell, which the base model may not need.
        """
        ramp = np.clip((linear - self.start) / (self.end - self.start), 0, 1)
        target = np.maximum(linear, np.minimum(base, self.end))
        return np.nan_to_num(ramp * (target - base) / np.where(linear == base, 1, linear - base))


def blend_predictions(base: FloatArray, linear: FloatArray, weights: FloatArray) -> FloatArray:
    """Interpolate from `base` to `linear`, ignoring a NaN in `linear` where `weights` is zero."""
    return base + np.where(weights > 0, weights * (linear - base), 0)

"""The protocol that the Stan regression, the Gaussian process ensemble and the baselines share."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from dbp_cv.features.optical_features import OpticalFeatures
from dbp_cv.models.member_summaries import MemberPosterior, MemberSummary
from dbp_cv.models.predictive_distributions import PosteriorPredictive
from dbp_cv.models.residual_model import ResidualModel
from dbp_cv.spectra.samples import Inputs, Samples
from dbp_cv.utils.arrays import BoolArray, FloatArray


@dataclass(frozen=True)
class BasePrediction:
    """The output of a `PredictiveModel`, before any correction or extrapolation."""

    point: FloatArray  # Shape (row_count,).
    mean_draws: FloatArray  # Shape (row_count, draw_count), or `point` as one column.
    predictive: PosteriorPredictive | None  # None for a model with no posterior.
    spike_mask: BoolArray  # The rows in which spike clipping more than halved a predictor.


class PredictiveModel(Protocol):
    """A fitted regression of the response on `Inputs`.

    A subclass must define `predict`. The other members default to those of a point predictor, which
    has no posterior. A *member* of a model is one of its regressions that does have a posterior.
    """

    def predict(self, inputs: Inputs) -> FloatArray:
        """Return one prediction per row, which depends on that row alone."""
        ...

    def predict_posterior(self, inputs: Inputs, with_draws: bool) -> BasePrediction:
        """Return the predictions and their posterior. Draws are optional unless `with_draws`."""
        point = self.predict(inputs)
        return BasePrediction(point, point[:, None], None, np.zeros(len(point), bool))

    def get_draw_count(self) -> int:
        """Return the number of posterior draws."""
        return 1

    @property
    def requires_draws(self) -> bool:
        """Whether a point prediction needs an array of shape (row_count, draw_count)."""
        return False

    @property
    def selected_feature(self) -> str | None:
        """The name of the one spectral feature that a univariate model uses."""
        return None

    @property
    def derived_features(self) -> tuple[OpticalFeatures, ...]:
        """The optical indices or PARAFAC scores that the members use instead of the spectrum."""
        return ()

    def summarize_members(self) -> list[MemberSummary]:
        """Return a summary of each member, in order of decreasing weight."""
        return []

    def compute_member_posterior(self, index: int) -> MemberPosterior:
        """Return the posterior of the member at `index` of `summarize_members`."""
        raise IndexError(f"{type(self).__name__} has no member at index {index}")

    def iter_member_posteriors(self) -> Iterator[MemberPosterior]:
        """Yield the posterior of each member, in the order of `summarize_members`."""
        for index in range(len(self.summarize_members())):
            yield self.compute_member_posterior(index)

    def approximate_residual_model(
        self, out_of_fold_predictions: FloatArray | None
    ) -> ResidualModel:
        """Return the Student t model that is closest to the posterior predictive distribution."""
        raise TypeError(f"{type(self).__name__} has no posterior predictive distribution")


# It returns None if the samples lack something that the model needs, such as covariates or times.
FitFunction = Callable[[Samples], PredictiveModel | None]

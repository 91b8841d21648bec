"""The model file's list of Stan members: one regression, or in versions 1 and 2 a mixture."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dbp_cv.models.bayesian_regression import BayesianRegression
from dbp_cv.models.member_summaries import MemberPosterior, MemberSummary
from dbp_cv.models.model_protocol import BasePrediction, PredictiveModel
from dbp_cv.models.predictive_distributions import (
    PosteriorPredictive,
    assign_draws,
    compute_draw_median,
)
from dbp_cv.models.residual_model import ResidualModel
from dbp_cv.models.training_history import find_duplicate_rows
from dbp_cv.spectra.samples import Inputs
from dbp_cv.utils.arrays import BoolArray, FloatArray


class MixtureMember(NamedTuple):
    """A Stan regression as the model file stores it."""

    regression: BayesianRegression
    weight: float = 1.0
    widening: float = 1.0  # The factor by which its predictive distribution is widened.


@dataclass(frozen=True)
class RegressionMixture(PredictiveModel):
    """A weighted average of Stan regressions with widened intervals, from versions 1 and 2."""

    members: tuple[MixtureMember, ...]

    def predict(self, inputs: Inputs) -> FloatArray:
        return self.predict_posterior(inputs, with_draws=True).point

    def predict_posterior(self, inputs: Inputs, with_draws: bool) -> BasePrediction:
        """Divide the draws among the members by weight, and center each on their average median."""
        member_draws, spike_masks = zip(
            *(member.regression.draw_means(inputs) for member in self.members), strict=True
        )
        medians = [compute_draw_median(draws)[:, None] for draws in member_draws]
        average = sum(
            member.weight * median for member, median in zip(self.members, medians, strict=True)
        )
        weights = np.array([[member.weight] for member in self.members])
        (member_indices,) = assign_draws(weights, member_draws[0].shape[1])

        mean_draws = np.empty_like(member_draws[0])
        widened_draws = np.empty_like(mean_draws)
        noise = np.empty(len(member_indices))
        is_gamma = np.empty(len(member_indices), bool)
        for index, (regression, _, widening) in enumerate(self.members):
            draw_mask = member_indices == index
            draws = member_draws[index][:, draw_mask]
            is_gamma[draw_mask] = regression.family.has_relative_noise
            noise[draw_mask] = widening * regression.posterior.scales["noise"][draw_mask]
            for output, factor in ((mean_draws, 1), (widened_draws, widening)):
                if regression.family.has_relative_noise:
                    output[:, draw_mask] = average * (draws / medians[index]) ** factor
                else:
                    output[:, draw_mask] = average + (draws - medians[index]) * factor

        bounds = self.members[0].regression.bounds
        mean_draws = bounds.clip_predictions(mean_draws)
        predictive = PosteriorPredictive(
            bounds.clip_predictions(widened_draws), noise, is_gamma, bounds.min_measurement
        )
        spike_mask = np.any(spike_masks, axis=0)
        return BasePrediction(compute_draw_median(mean_draws), mean_draws, predictive, spike_mask)

    def get_draw_count(self) -> int:
        return self.members[0].regression.get_draw_count()

    @property
    def requires_draws(self) -> bool:
        return True

    def summarize_members(self) -> list[MemberSummary]:
        return [
            replace(member.regression.summarize_members()[0], weight=member.weight)
            for member in self.members
        ]

    def compute_member_posterior(self, index: int) -> MemberPosterior:
        posterior = self.members[index].regression.compute_member_posterior(0)
        return replace(posterior, summary=self.summarize_members()[index])

    def approximate_residual_model(
        self, out_of_fold_predictions: FloatArray | None
    ) -> ResidualModel:
        regression, _, widening = self.members[0]
        residual_model = regression.approximate_residual_model(out_of_fold_predictions)
        return replace(residual_model, scale=widening * residual_model.scale)


def combine_stan_members(members: tuple[MixtureMember, ...]) -> PredictiveModel:
    """Return the one regression of a current file, or the mixture of an older one."""
    if len(members) == 1 and members[0].widening == 1:
        return members[0].regression
    return RegressionMixture(members)


def split_stan_members(model: PredictiveModel) -> tuple[MixtureMember, ...]:
    """Invert `combine_stan_members`. A model that Stan did not sample has no such members."""
    if isinstance(model, RegressionMixture):
        return model.members
    return (MixtureMember(model),) if isinstance(model, BayesianRegression) else ()


def find_training_rows_by_design(model: PredictiveModel, inputs: Inputs) -> BoolArray:
    """Return a mask of the rows of `inputs` whose penalized columns are those of a training row.

    Versions 1 and 2 store those columns, and not the training spectra.
    """
    regression = split_stan_members(model)[0].regression
    penalized, _ = regression.design.transform_training_rows(inputs)
    return find_duplicate_rows(penalized, regression.training_columns[0])

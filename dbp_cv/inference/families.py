"""GLM families: a likelihood with its link function."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dbp_cv.spectra.samples import Response
from dbp_cv.utils.arrays import FloatArray

# The transition scale of the Gamma's identity link, as a fraction of the mean response.
TRANSITION_SCALE_FRACTION = 0.05
_MAX_LOG_MEAN = 200  # Bounds the argument of exp, so that a mean and its square are finite.


@dataclass(frozen=True)
class Family:
    """A likelihood, and the link from its mean `mu` to the linear predictor `eta`.

    The Gamma's mean must be positive, so its identity link is smoothed near zero:
    eta = mu - transition_scale^2 / mu. Every other family has a `transition_scale` of 0.
    """

    likelihood: str
    link: str
    transition_scale: float  # In the response's unit. Stan and the model file call it `knee`.

    @classmethod
    def fit(cls, likelihood: str, link: str, response: Response) -> Self:
        """Return the family, with any transition scale set from the training `response`."""
        if (likelihood, link) != ("gamma", "identity"):
            return cls(likelihood, link, 0.0)
        mean_response = float(response.imputed_values.mean())
        return cls(likelihood, link, TRANSITION_SCALE_FRACTION * mean_response)

    @property
    def is_linear(self) -> bool:
        """Whether the mean equals the linear predictor."""
        return self.link == "identity" and not self.transition_scale

    @property
    def has_relative_noise(self) -> bool:
        """Whether the SD is proportional to the mean, as the Gamma's is."""
        return self.likelihood == "gamma"

    @property
    def has_constant_weights(self) -> bool:
        """Whether the weights of iteratively reweighted least squares (IRLS) are the same at
        every mean."""
        return (self.likelihood, self.link) in (("gamma", "log"), ("normal", "identity"))

    def linearize_response(self, y: FloatArray, mu: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the IRLS working response of `y` at the means `mu`, and the row weights.

        A row's working response has an SD of noise / weight.
        """
        derivative = self.compute_mean_derivative(mu)
        working_response = self.apply_link(mu) + (y - mu) / derivative
        return working_response, derivative / self.compute_unit_sd(mu)

    def apply_link(self, mu: FloatArray) -> FloatArray:
        """Return the linear predictor of each mean in `mu`."""
        if self.link == "log":
            return np.log(mu)
        if self.transition_scale:
            return mu - self.transition_scale**2 / mu
        return mu

    def apply_inverse_link(self, eta: FloatArray) -> FloatArray:
        """Return the mean of each linear predictor in `eta`."""
        if self.link == "log":
            return np.exp(np.clip(eta, -_MAX_LOG_MEAN, _MAX_LOG_MEAN))
        if self.transition_scale:
            return self.transition_scale * np.exp(np.arcsinh(eta / (2 * self.transition_scale)))
        return eta

    def compute_mean_derivative(self, mu: FloatArray) -> FloatArray:
        """Return d mu / d eta at each mean in `mu`."""
        if self.link == "log":
            return mu
        if self.transition_scale:
            return mu**2 / (mu**2 + self.transition_scale**2)
        return np.ones_like(mu)

    def compute_unit_sd(self, mu: FloatArray) -> FloatArray:
        """Return the SD of a measurement at each mean in `mu`, for a noise parameter of 1."""
        return mu if self.has_relative_noise else np.ones_like(mu)


NORMAL_IDENTITY_FAMILY = Family("normal", "identity", 0.0)

"""Sensitivity analysis of a model about its mean training sample, in the response's units."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dbp_cv.models.calibration_model import CalibrationModel
from dbp_cv.models.member_summaries import MemberPosterior
from dbp_cv.spectra.grid import Grid
from dbp_cv.spectra.samples import Inputs, Variables
from dbp_cv.utils.arrays import FloatArray

MAX_VARIABLE_COUNT = 30  # Bounds the cost, since each variable needs predictions of its own.
MAX_DIRECTION_COUNT = 200  # Finite differences, each towards one training spectrum.
# The half-width of the triangular filter, as a fraction of each axis.
EEM_FILTER_FRACTION = 1 / 8  # About the width of a fluorophore.
SCAN_FILTER_FRACTION = 1 / 50  # For a one-dimensional spectrum.
LOW_SD_QUANTILE = 0.75  # A wavelength whose SD is below this quantile of the SDs is downweighted.
_STEP_SIZE = 0.01  # Of a finite difference, as a fraction of the distance to a training spectrum.
_RIDGE_PENALTY = 1e-4  # Relative to the trace. The directions are linearly dependent.


class FeatureEffect(NamedTuple):
    """The change in the prediction that one covariate, index or component causes."""

    name: str
    per: str  # "SD", or the reference level of a categorical variable.
    effect: float
    excitation: float = np.nan  # With `emission`, the peak of a PARAFAC component, in nm.
    emission: float = np.nan


class SensitivityAnalysis:
    """Finite differences of `model` about the mean of its `training` inputs."""

    def __init__(self, model: CalibrationModel, training: Inputs) -> None:
        self.model = model
        self.training = training
        self.variables = dict(list(training.variables.items())[:MAX_VARIABLE_COUNT])
        # No level is empty text, and a model encodes an unseen level as the mean of its levels.
        self.variable_means = {
            name: "" if values.dtype.kind == "U" else values.mean()
            for name, values in training.variables.items()
        }
        spectra = training.spectra
        mean_spectrum = spectra.mean(axis=0, keepdims=True)
        first_row = training.select_rows(slice(1)).replace_spectra(mean_spectrum)
        self.mean_sample = _replace_variables(first_row, self.variable_means)
        self.column_sds = spectra.std(axis=0, ddof=1) * (np.ptp(spectra, axis=0) > 0)
        self.uncorrected_at_mean = model.predict_uncorrected(self.mean_sample)

    def predict_ablations(self, inputs: Inputs) -> dict[str, FloatArray]:
        """Return, for each variable, the predictions with it replaced by its training mean."""
        return {
            name: self._predict(_replace_variables(inputs, {name: self.variable_means[name]}))
            for name in self.variables
        }

    def iter_effects(self) -> Iterator[FeatureEffect]:
        """Yield the effect of each variable, and then of each optical index or component."""
        for name, values in self.variables.items():
            yield from self._iter_variable_effects(name, values)
        regression = self.model.regression
        if regression.derived_features:
            for member in regression.iter_member_posteriors():
                yield from self._iter_derived_effects(member)

    def compute_gradient(self) -> FloatArray:
        """Return the derivative of the prediction by each wavelength.

        It is the minimum-norm gradient that reproduces the model's finite differences towards the
        training spectra. Along any other direction the data do not constrain the model's slope.
        The norm is per SD, but downweights wavelengths of low SD, which are mostly noise.
        """
        spectra = self.training.spectra
        mean_spectrum = self.mean_sample.spectra
        direction_count = min(len(spectra), MAX_DIRECTION_COUNT)
        row_indices = np.linspace(0, len(spectra) - 1, direction_count).astype(int)
        is_varying = self.column_sds > 0
        directions = (spectra[row_indices] - mean_spectrum) * is_varying
        perturbed = self._repeat_mean_sample(direction_count).replace_spectra(
            mean_spectrum + _STEP_SIZE * directions
        )
        predicted_at_mean, _ = self.model.combine_predictions(self.uncorrected_at_mean)
        derivatives = (self._predict(perturbed) - predicted_at_mean) / _STEP_SIZE

        low_sd = np.quantile(self.column_sds[is_varying], LOW_SD_QUANTILE)
        weighted = directions / (self.column_sds**2 + low_sd**2)
        gram = weighted @ directions.T
        gram += (_RIDGE_PENALTY * gram.trace() or 1) * np.eye(len(gram))
        return np.linalg.solve(gram, derivatives) @ weighted

    def compute_sensitivity(self) -> FloatArray:
        """Return the effect of a rise of one SD at each wavelength that tapers off around it."""
        return apply_triangular_filter(self.compute_gradient() * self.column_sds, self.model.grid)

    def _predict(self, inputs: Inputs) -> FloatArray:
        return self.model.combine_predictions(self.model.predict_uncorrected(inputs))[0]

    def _repeat_mean_sample(self, row_count: int) -> Inputs:
        return self.mean_sample.select_rows(np.zeros(row_count, int))

    def _iter_variable_effects(self, name: str, values: NDArray[Any]) -> Iterator[FeatureEffect]:
        """Yield a number's effect per SD, or the effect of each level against the first."""
        is_numeric = values.dtype.kind == "f"
        if is_numeric:
            levels = values.mean() + values.std(ddof=1) * np.array([-0.5, 0.5])
        else:
            levels = np.unique(values)
        samples = _replace_variables(self._repeat_mean_sample(len(levels)), {name: levels})
        reference, *predictions = self._predict(samples)
        labels = np.char.lower(levels.astype(str)) if values.dtype == bool else levels
        for label, predicted in zip(labels[1:], predictions, strict=True):
            if is_numeric:
                yield FeatureEffect(name, "SD", predicted - reference)
            else:
                yield FeatureEffect(f"{name}={label}", str(labels[0]), predicted - reference)

    def _iter_derived_effects(self, member: MemberPosterior) -> Iterator[FeatureEffect]:
        """Yield the effect per SD of each optical index or component, from its coefficient."""
        mapping = member.coefficient_map
        if mapping is None or mapping.derived_grid is None:
            return
        grid = mapping.derived_grid
        candidate_count = len(mapping.candidate_names)
        coefficients = np.zeros(candidate_count + len(grid.names))
        coefficients[mapping.scaler.columns] = member.posterior.penalized_coefficients.mean(axis=0)
        link_derivative = member.family.compute_mean_derivative(self.uncorrected_at_mean[0])
        effects = coefficients[candidate_count:] * link_derivative
        for name, effect, excitation, emission in zip(
            grid.names, effects, grid.excitation, grid.emission, strict=True
        ):
            yield FeatureEffect(name, "SD", effect, excitation, emission)


def _replace_variables(inputs: Inputs, replacements: dict[str, Any]) -> Inputs:
    """Return `inputs` with each variable in `replacements` set to that scalar or array."""

    def replace_values(variables: Variables) -> Variables:
        return {
            name: np.broadcast_to(replacements.get(name, values), len(inputs))
            for name, values in variables.items()
        }

    return replace(
        inputs,
        covariates=replace_values(inputs.covariates),
        candidates=replace_values(inputs.candidates),
    )


def apply_triangular_filter(values: FloatArray, grid: Grid) -> FloatArray:
    """Return the sum of `values` about each column of `grid`, under a triangle of height one.

    Neighbouring wavelengths are collinear, so only the sum of their effects is stable.
    """
    from scipy.ndimage import uniform_filter

    if grid.eem_grid:
        column_indices = grid.eem_grid.column_indices
        fraction = EEM_FILTER_FRACTION
    else:
        column_indices = np.concatenate(grid.emission_scans)
        fraction = SCAN_FILTER_FRACTION
    has_column = column_indices >= 0
    widths = [int(length * fraction) | 1 for length in column_indices.shape]  # Odd numbers.
    cells = np.where(has_column, values[column_indices], 0)
    padded = np.pad(cells, [(width, width) for width in widths])
    for _ in range(2):  # Two box filters make a triangular one.
        padded = uniform_filter(padded, widths, mode="constant")
    sums = padded[tuple(slice(width, -width) for width in widths)] * np.prod(widths)
    filtered = np.zeros(len(values))
    filtered[column_indices[has_column]] = sums[has_column]
    # The filter's running sums leave rounding errors where the result is zero.
    return np.where(np.abs(filtered) > 1e-9 * np.abs(filtered).max(), filtered, 0)

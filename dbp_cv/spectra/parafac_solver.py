"""Non-negative PARAFAC of EEMs that share a mask, vectorized over many models.

Each iteration updates the excitation loadings, emission loadings and scores in turn by hierarchical
alternating least squares (HALS), from a point extrapolated along the last step. A shared mask gives
each wavelength its own normal equations, so nothing is imputed. It also lets the samples be
compressed to their leading principal components, so an iteration's cost does not grow with their
number.

In einsum subscripts, m is the model, r and s are components, i is the sample, k is the excitation
and j is the emission.
"""

from typing import NamedTuple, Self

import numpy as np

from dbp_cv.utils.arrays import BoolArray, FloatArray, IntArray, decompose_gram_matrix

_SWEEPS_PER_UPDATE = 2  # Coordinate descent passes that reuse one set of normal equations.
_CONVERGENCE_CHECK_INTERVAL = 10  # In iterations.
_MIN_FACTOR_VALUE = 1e-9  # A component whose loadings reached exactly zero could never recover.
_INITIAL_MOMENTUM = 0.5  # The fraction of the last step that is extrapolated.
_MOMENTUM_DECAY = 0.85  # A rejected step multiplies the momentum by this.
_MOMENTUM_GROWTH = 0.08  # An accepted step moves the momentum this fraction of the way to 1.


class ParafacFactors(NamedTuple):
    """The factor matrices of several models."""

    scores: FloatArray  # (model_count, component_count, sample_count)
    excitation: FloatArray  # (model_count, component_count, excitation_count)
    emission: FloatArray  # (model_count, component_count, emission_count)

    def select_models(self, selection: IntArray | BoolArray) -> Self:
        """Return the models at the indices or mask `selection`."""
        return type(self)(*(factor[selection] for factor in self))


class CompressedEems(NamedTuple):
    """Each model's flattened EEMs as `basis @ cells`, scaled to a sum of squares of 1 before
    compression."""

    # (model_count, sample_count, rank). Orthonormal columns, with zeros for unused samples.
    basis: FloatArray
    cells: FloatArray  # (model_count, rank, excitation_count * emission_count)

    @classmethod
    def from_subsets(cls, eems: FloatArray, subset_masks: BoolArray, max_rank: int) -> Self:
        """Compress each subset of `eems`, which are zero where masked, to `max_rank` components."""
        flattened = eems.reshape(len(eems), -1)
        rank = min(max_rank, len(eems))
        gram_matrix = flattened @ flattened.T
        basis = np.zeros((*subset_masks.shape, rank))
        for subset_basis, subset_mask in zip(basis, subset_masks, strict=True):
            _, vectors = decompose_gram_matrix(gram_matrix[np.ix_(subset_mask, subset_mask)], rank)
            subset_basis[subset_mask, : vectors.shape[1]] = vectors
        subset_norms = np.sqrt(subset_masks @ np.diag(gram_matrix)).clip(1e-300)
        return cls(basis, basis.mT @ flattened / subset_norms[:, None, None])

    def select_models(self, selection: IntArray | BoolArray) -> Self:
        """Return the data of the models at the indices or mask `selection`."""
        return type(self)(self.basis[selection], self.cells[selection])


def solve_parafac(
    data: CompressedEems,
    cell_weights: FloatArray,
    initial_factors: ParafacFactors,
    tolerance: float,
    max_iterations: int,
) -> tuple[ParafacFactors, FloatArray]:
    """Return the fitted factors, and each model's loss: its unexplained fraction of the data.

    `cell_weights` has shape (excitation_count, emission_count). It is 1, or near 0 where the data
    are masked and zero. A model stops when its relative improvement per iteration is at most
    `tolerance`.
    """
    model_count = len(initial_factors.scores)
    final_factors = ParafacFactors(*(factor.copy() for factor in initial_factors))
    final_losses = np.empty(model_count)

    # These hold only the models that have not yet converged.
    active_indices = np.arange(model_count)
    momentum = np.full(model_count, _INITIAL_MOMENTUM)
    factors, losses = _update_scores(data, cell_weights, *initial_factors)
    previous_factors = factors
    losses_at_last_check = losses
    for iteration in range(1, max_iterations + 1):
        extrapolated = (
            np.maximum(current + momentum[:, None, None] * (current - previous), _MIN_FACTOR_VALUE)
            for current, previous in zip(factors, previous_factors, strict=True)
        )
        new_factors, new_losses = _update_factors(data, cell_weights, *extrapolated)
        # A step that increases the loss is undone, so the next one has nothing to extrapolate.
        is_rejected = new_losses > losses
        if is_rejected.any():
            for new, current in zip(new_factors, factors, strict=True):
                new[is_rejected] = current[is_rejected]
        previous_factors = factors
        factors = new_factors
        losses = np.minimum(new_losses, losses)
        momentum = np.where(
            is_rejected, momentum * _MOMENTUM_DECAY, momentum + (1 - momentum) * _MOMENTUM_GROWTH
        )
        if iteration % _CONVERGENCE_CHECK_INTERVAL and iteration < max_iterations:
            continue

        final_losses[active_indices] = losses
        for final, current in zip(final_factors, factors, strict=True):
            final[active_indices] = current
        min_improvement = _CONVERGENCE_CHECK_INTERVAL * tolerance * (losses + 1e-9)
        is_improving = losses_at_last_check - losses > min_improvement
        if iteration == max_iterations or not is_improving.any():
            break
        if not is_improving.all():
            data = data.select_models(is_improving)
            factors = factors.select_models(is_improving)
            previous_factors = previous_factors.select_models(is_improving)
            active_indices = active_indices[is_improving]
            losses = losses[is_improving]
            momentum = momentum[is_improving]
        losses_at_last_check = losses
    return final_factors, final_losses


def _update_factors(
    data: CompressedEems,
    cell_weights: FloatArray,
    scores: FloatArray,
    excitation: FloatArray,
    emission: FloatArray,
) -> tuple[ParafacFactors, FloatArray]:
    """Run one iteration, and return the factors and losses. The loadings are updated in place."""
    # The score-weighted sum of the EEMs, for each component.
    weighted_eems = scores @ data.basis @ data.cells
    weighted_eems = weighted_eems.reshape(*scores.shape[:2], *cell_weights.shape)
    score_gram = (scores @ scores.mT)[..., None]

    target = (weighted_eems @ emission[..., None])[..., 0]
    _descend_coordinates(
        excitation, score_gram * _compute_weighted_grams(emission, cell_weights.T), target
    )
    target = (excitation[:, :, None] @ weighted_eems)[:, :, 0]
    _descend_coordinates(
        emission, score_gram * _compute_weighted_grams(excitation, cell_weights), target
    )
    return _update_scores(data, cell_weights, scores, excitation, emission)


def _update_scores(
    data: CompressedEems,
    cell_weights: FloatArray,
    scores: FloatArray,
    excitation: FloatArray,
    emission: FloatArray,
) -> tuple[ParafacFactors, FloatArray]:
    """Return the factors with an updated copy of `scores`, and each model's loss."""
    profiles = np.einsum("mrk,mrj->mrkj", excitation, emission).reshape(*scores.shape[:2], -1)
    target = profiles @ data.cells.mT @ data.basis.mT
    excitation_grams = _compute_weighted_grams(excitation, cell_weights)
    gram = np.einsum("mrsj,mrj,msj->mrs", excitation_grams, emission, emission)
    scores = scores.copy()
    _descend_coordinates(scores, gram[..., None], target)
    losses = 1 + np.einsum("mri,mri->m", scores, gram @ scores - 2 * target)
    return ParafacFactors(scores, excitation, emission), losses


def _compute_weighted_grams(loadings: FloatArray, cell_weights: FloatArray) -> FloatArray:
    """Return the Gram matrix of `loadings` under each column of `cell_weights`.

    The shape is (model_count, component_count, component_count, column_count).
    """
    products = loadings[:, :, None] * loadings[:, None]
    return (products.reshape(-1, len(cell_weights)) @ cell_weights).reshape(*products.shape[:3], -1)


def _descend_coordinates(factor: FloatArray, gram: FloatArray, target: FloatArray) -> None:
    """Move `factor`, in place, towards the non-negative solution of `gram @ factor = target`.

    There is one such system for each model, and each index of the last axis.
    """
    components = np.arange(factor.shape[1])
    diagonal = gram[:, components, components]
    inverse_diagonal = 1 / (diagonal + 1e-9 * diagonal.max(axis=2, keepdims=True) + 1e-300)
    scaled_target = target * inverse_diagonal
    off_diagonal = gram * inverse_diagonal[:, :, None]
    off_diagonal[:, components, components] = 0
    for component in np.tile(components, _SWEEPS_PER_UPDATE):
        cross_terms = np.einsum("msn,msn->mn", off_diagonal[:, component], factor)
        np.maximum(
            scaled_target[:, component] - cross_terms, _MIN_FACTOR_VALUE, out=factor[:, component]
        )

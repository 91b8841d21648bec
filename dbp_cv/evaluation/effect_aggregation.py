"""Match the folds' feature effects by predictor, and average them."""

from collections.abc import Iterable, Sequence

import numpy as np

from dbp_cv.evaluation.score_records import MeanEffect
from dbp_cv.models.feature_effects import FeatureEffect
from dbp_cv.spectra.peak_assignment import get_fluorophore_name

# PARAFAC components of different folds match if their peaks are within these distances in
# excitation and in emission.
PEAK_TOLERANCES_NM = (25, 15)


def average_fold_effects(
    effects_by_fold: Iterable[Sequence[FeatureEffect]], index_names: set[str]
) -> list[MeanEffect]:
    """Return each predictor's mean effect: covariates first, then by decreasing total effect.

    `index_names` are the names of the optical indices, less any that a covariate has.
    """
    clusters: list[list[FeatureEffect]] = []
    for fold_effects in effects_by_fold:
        # A cluster takes at most one effect from each fold.
        unmatched = dict(enumerate(clusters))
        for effect in fold_effects:
            distances = {
                index: _compute_distance(effect, cluster) for index, cluster in unmatched.items()
            }
            nearest_index = min(distances, key=lambda index: distances[index], default=None)
            if nearest_index is None or distances[nearest_index] > 1:
                clusters.append([effect])
            else:
                unmatched.pop(nearest_index).append(effect)
    mean_effects = [_summarize_cluster(cluster, index_names) for cluster in clusters]
    return sorted(mean_effects, key=_get_sort_key)


def _get_sort_key(effect: MeanEffect) -> float:
    if effect.kind == "covariate":
        return 0
    return 1 / (abs(effect.mean) * effect.fits + 1e-300)  # The offset avoids division by zero.


def _compute_median_peak(effects: Sequence[FeatureEffect]) -> list[float]:
    """Return the median excitation and emission, in nm."""
    return np.median([(effect.excitation, effect.emission) for effect in effects], axis=0).tolist()


def _compute_distance(effect: FeatureEffect, cluster: Sequence[FeatureEffect]) -> float:
    """Return the distance in units of PEAK_TOLERANCES_NM. Effects with no peak match by name."""
    first = cluster[0]
    if np.isnan(effect.emission + first.emission):
        return 0 if (effect.name, effect.per) == (first.name, first.per) else np.inf
    offsets = np.subtract(_compute_median_peak([effect]), _compute_median_peak(cluster))
    return float((np.abs(offsets) / PEAK_TOLERANCES_NM).max())


def _summarize_cluster(cluster: list[FeatureEffect], index_names: set[str]) -> MeanEffect:
    first = cluster[0]
    values = [effect.effect for effect in cluster]
    mean_effect = MeanEffect(
        name=first.name,
        kind="index" if first.name in index_names else "covariate",
        per=first.per,
        mean=float(np.mean(values)),
        lowest=min(values),
        highest=max(values),
        fits=len(values),
    )
    if np.isnan(first.emission):
        return mean_effect
    excitation, emission = _compute_median_peak(cluster)
    name = f"{excitation:.0f}/{emission:.0f} nm, {get_fluorophore_name(excitation, emission)}"
    return mean_effect.model_copy(update={"name": name, "kind": "component"})

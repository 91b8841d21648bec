"""PARAFAC of a whole table: fit every number of components, validate each and select one."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dbp_cv.config.optics_options import (
    MAX_AUTO_COMPONENT_COUNT,
    InitializationOptions,
    ParafacOptions,
)
from dbp_cv.errors import InputError
from dbp_cv.spectra.eem import MaskedEems
from dbp_cv.spectra.grid import Grid
from dbp_cv.spectra.parafac import ParafacFitter
from dbp_cv.spectra.parafac_diagnostics import ParafacDiagnostics
from dbp_cv.spectra.parafac_model import ParafacModel
from dbp_cv.spectra.split_half import MIN_SPLIT_HALF_GROUPS, SplitHalfResult, select_component_count
from dbp_cv.utils.arrays import BoolArray, FloatArray, IntArray, factorize_labels
from dbp_cv.utils.progress import show_progress


@dataclass(frozen=True)
class RankFit:
    """The model with one number of components, with its diagnostics and split-half result."""

    model: ParafacModel
    diagnostics: ParafacDiagnostics
    split_half: SplitHalfResult


@dataclass(frozen=True)
class ParafacAnalysis:
    """The fits of all ranks to the samples in `included_mask`."""

    fits: list[RankFit]  # With 1, 2, ... components.
    component_count: int  # Requested, or else selected by split-half analysis.
    included_mask: BoolArray  # For each input sample: it lacks under half of the unmasked cells.
    has_coverage: BoolArray  # For each included sample: enough is measured to report its scores.
    masked_fraction: float  # Of the spectral columns.

    @property
    def selected_fit(self) -> RankFit:
        return self.fits[self.component_count - 1]


def analyze_eems(
    spectra: FloatArray,
    grid: Grid,
    group_ids: IntArray,
    options: ParafacOptions,
    initialization: InitializationOptions,
) -> ParafacAnalysis:
    """Fit PARAFAC models to `spectra`, of shape (sample_count, column_count).

    Samples with the same value in `group_ids` stay in the same half of every split.
    """
    eems = MaskedEems.from_spectra(spectra, grid, options.scatter_width)
    unmasked_count = eems.mask.sum()
    included_mask = np.isnan(eems.values).sum(axis=(1, 2)) < unmasked_count / 2
    min_sample_count = options.components or 2
    if included_mask.sum() < min_sample_count:
        raise InputError(
            f"{included_mask.sum()} samples are too few for {min_sample_count} components"
        )
    included_eems = MaskedEems(eems.eem_grid, eems.values[included_mask])
    fitter = ParafacFitter.from_eems(included_eems, [initialization.seed])
    group_indices = factorize_labels(group_ids[included_mask])
    fits = _fit_ranks(fitter, group_indices, options.components, initialization.starts)
    component_count = options.components or select_component_count([fit.split_half for fit in fits])
    return ParafacAnalysis(
        fits,
        component_count,
        included_mask,
        has_coverage=fits[component_count - 1].model.has_coverage(included_eems.values),
        masked_fraction=1 - unmasked_count / len(grid.names),
    )


def _fit_ranks(
    fitter: ParafacFitter, group_indices: IntArray, requested_count: int | None, start_count: int
) -> list[RankFit]:
    """Fit every number of components up to `requested_count`, or up to the default maximum."""
    max_count = requested_count or MAX_AUTO_COMPONENT_COUNT
    split_halves: Iterator[SplitHalfResult]
    if requested_count and group_indices.max() + 1 < MIN_SPLIT_HALF_GROUPS:
        # Too few groups to split. A requested number of components is fitted unvalidated.
        split_halves = (SplitHalfResult(count, []) for count in range(1, max_count + 1))
    else:
        split_halves = fitter.validate_split_halves(group_indices, max_count)
    fits = []
    with show_progress("Fitting components", max_count) as advance_progress:
        for split_half in split_halves:
            model = fitter.fit(split_half.component_count, start_count)
            fits.append(RankFit(model, ParafacDiagnostics.from_model(model, fitter), split_half))
            advance_progress()
    return fits

"""The summary and the tables of `dbp-cv parafac`, built from a `ParafacAnalysis`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from dbp_cv.datasets.data_summary import ExcludedRow
from dbp_cv.datasets.dataset import Dataset
from dbp_cv.io.parquet_output import build_arrow_table
from dbp_cv.spectra.parafac_analysis import ParafacAnalysis, RankFit
from dbp_cv.spectra.parafac_model import ParafacModel
from dbp_cv.spectra.peak_assignment import (
    SPIKE_LABEL,
    find_excitation_maxima,
    get_fluorophore_name,
    is_spike,
)
from dbp_cv.storage.summary_records import (
    InputIdentity,
    ParafacComponentSummary,
    ParafacOutlier,
    ParafacRankSummary,
    ParafacSummary,
    get_utc_timestamp,
)


def build_parafac_summary(
    analysis: ParafacAnalysis,
    dataset: Dataset,
    input_identity: InputIdentity,
    settings: dict[str, Any],
) -> ParafacSummary:
    """Return the content of summary.json. `settings` has the options that are not None."""
    fit = analysis.selected_fit
    row_numbers = dataset.row_numbers[analysis.included_mask]
    incomplete_rows = dataset.row_numbers[~analysis.included_mask]
    return ParafacSummary(
        **dict(_summarize_rank(fit)),
        chosen_by="user" if "components" in settings else "split halves",
        peaks=list(_summarize_components(fit)),
        ranks=list(map(_summarize_rank, analysis.fits)),
        outliers=list(_summarize_outliers(analysis, dataset)),
        samples=len(row_numbers),
        rows_left_out=[
            *dataset.load_summary.rows_left_out,
            *(ExcludedRow(row=row, reason="mostly gaps") for row in incomplete_rows),
        ],
        rows_not_scored=row_numbers[~analysis.has_coverage].tolist(),
        masked=analysis.masked_fraction,
        input=input_identity,
        settings=settings,
        created=get_utc_timestamp(),
    )


def build_parafac_tables(analysis: ParafacAnalysis, dataset: Dataset) -> dict[str, pa.Table]:
    """Return the tables "scores" and "loadings" of the selected model, in long format."""
    return {
        "scores": _build_score_table(analysis, dataset),
        "loadings": _build_loading_table(analysis.selected_fit.model),
    }


def _summarize_rank(fit: RankFit) -> ParafacRankSummary:
    return ParafacRankSummary(
        components=fit.split_half.component_count,
        explained=fit.diagnostics.explained_fraction,
        core_consistency=fit.diagnostics.core_consistency,
        congruence=fit.split_half.congruence,
        validated=fit.split_half.is_validated,
    )


def _summarize_components(fit: RankFit) -> Iterator[ParafacComponentSummary]:
    model = fit.model
    grid = model.eem_grid
    peaks = zip(*model.peak_wavelengths, strict=True)
    for index, (peak_excitation, peak_emission) in enumerate(peaks):
        if is_spike(grid.emission, model.emission[index]):
            name = SPIKE_LABEL
        else:
            name = get_fluorophore_name(peak_excitation, peak_emission)
        yield ParafacComponentSummary(
            component=index + 1,
            name=name,
            excitation=find_excitation_maxima(
                grid.excitation, model.excitation[index], peak_excitation, peak_emission
            ),
            emission=peak_emission,
            mean_fmax=fit.diagnostics.scores[:, index].mean(),
        )


def _summarize_outliers(analysis: ParafacAnalysis, dataset: Dataset) -> Iterator[ParafacOutlier]:
    diagnostics = analysis.selected_fit.diagnostics
    dataset_indices = np.flatnonzero(analysis.included_mask)
    for index in np.flatnonzero(diagnostics.outlier_mask):
        yield ParafacOutlier(
            row=dataset.row_numbers[dataset_indices[index]],
            id=dataset.labels[dataset_indices[index]],
            leverage=diagnostics.leverage[index],
            residual=diagnostics.residual[index],
        )


def _build_score_table(analysis: ParafacAnalysis, dataset: Dataset) -> pa.Table:
    scores = analysis.selected_fit.diagnostics.scores
    sample_count, component_count = scores.shape
    dataset_indices = np.repeat(np.flatnonzero(analysis.included_mask), component_count)
    columns = {
        "row": dataset.row_numbers[dataset_indices],
        "id": [dataset.labels[index] for index in dataset_indices],
        "component": np.tile(np.arange(1, component_count + 1), sample_count),
        "fmax": np.where(analysis.has_coverage[:, None], scores, np.nan).ravel(),
    }
    return build_arrow_table(columns)


def _build_loading_table(model: ParafacModel) -> pa.Table:
    modes = (
        ("excitation", model.eem_grid.excitation, model.excitation),
        ("emission", model.eem_grid.emission, model.emission),
    )
    return pa.concat_tables(
        build_arrow_table(
            {"component": number, "mode": mode, "wavelength": wavelengths, "loading": loading}
        )
        for mode, wavelengths, loadings in modes
        for number, loading in enumerate(loadings, start=1)
    )

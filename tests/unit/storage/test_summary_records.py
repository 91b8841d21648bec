"""The keys of summary.json are a public format, so renaming an attribute must not change them."""

from typing import get_args

import pytest

from dbp_cv.config.base_options import Record
from dbp_cv.config.inference_options import ConvergenceCriteria
from dbp_cv.datasets.data_summary import ExcludedRow, OutlierRecord
from dbp_cv.evaluation import score_records
from dbp_cv.spectra.spectrum_kind import SpectrumKind
from dbp_cv.storage import summary_records

# The stored keys of each record, in order. To rename an attribute, give it its key as an alias.
EXPECTED_KEYS = {
    SpectrumKind: "axis_unit quantity",
    ExcludedRow: "row reason",
    OutlierRecord: "row id fault share",
    ConvergenceCriteria: "max_rhat min_ess eased",
    score_records.Estimate: "estimate lower upper",
    score_records.BaselineComparison: """
        verdict difference lower upper units reason units_needed baseline
    """,
    score_records.RunComparison: """
        verdict difference lower upper units reason units_needed run against mean_abs_error
        against_mean_abs_error
    """,
    score_records.CovariateAblation: """
        verdict difference lower upper units reason units_needed column mean_abs_error
    """,
    score_records.ExceedanceCounts: "limit hits misses false_alarms correct_rejections undecided",
    score_records.LargestError: "row id observed censored predicted abs_error in_domain over_range",
    score_records.CompetingPredictor: """
        column mean_abs_error model_mean_abs_error samples role decides_verdict
    """,
    score_records.PermutationTest: """
        permutations as_good p_value mean_abs_error shuffled_mean_abs_errors
    """,
    score_records.MeanEffect: "name kind per mean lowest highest fits",
    score_records.FoldParafacSummary: "components explained validated",
    score_records.LearningCurvePoint: "training_samples mean_abs_errors",
    summary_records.RunSummary: """
        verdict verdict_pls verdict_simple comparisons baselines scores exceedance held_out worst
        out_of_domain_rows over_range_rows response samples wavelengths non_detects unit_in_cells
        estimated_rows rows_left_out corrections spectrum_kind unused_columns cells_filled
        empty_columns saturated_rows suspects rows_with_gaps columns_with_gaps ranges_with_gaps
        likely_replicates replicate_evidence converged convergence chosen input unit settings
        created versions format_version per_draw permutation_test rival_columns row_order
        rows_not_scored replicates_split folds repeats key simple_used effects withheld
        learning_curve decompositions folds_given handed_over winsorized shared_with
    """,
    summary_records.FitSummary: """
        response samples wavelengths non_detects unit_in_cells estimated_rows rows_left_out
        corrections spectrum_kind unused_columns cells_filled empty_columns saturated_rows
        suspects rows_with_gaps columns_with_gaps ranges_with_gaps likely_replicates
        replicate_evidence converged convergence chosen input unit settings created versions
        members cross_validation updates
    """,
    summary_records.InspectionSummary: """
        response samples wavelengths non_detects unit_in_cells estimated_rows rows_left_out
        corrections spectrum_kind unused_columns cells_filled empty_columns saturated_rows
        suspects rows_with_gaps columns_with_gaps ranges_with_gaps likely_replicates
        replicate_evidence format_version kind identical explained input settings created
    """,
    summary_records.ValidationSummary: """
        scores exceedance held_out worst out_of_domain_rows over_range_rows format_version status
        sentence change episodes contradictions gross_error_rows rmsep_without_gross_errors
        suspected_change evidence units skipped model cross_validation response unit order input
        created
    """,
    summary_records.ResponseSummary: """
        verdict verdict_pls verdict_simple comparisons baselines response folder unit samples
        held_out converged scores
    """,
    summary_records.ConvergenceSummary: """
        fits unconverged retried max_rhat min_ess_bulk min_ess_tail divergences treedepth_hits
        gate cmdstan
    """,
    summary_records.InputIdentity: "file sha256",
    summary_records.UpdateRecord: """
        parent input created method mean_abs_errors not_refitted rejected_slope rows skipped
        offset slope interval_factor since
    """,
    summary_records.ChangeEpisode: """
        cause row when alarm_row alarm_when last_row last_when results bias rmse slope misses
        unusable
    """,
    summary_records.OverviewSummary: "format_version kind responses key",
    summary_records.ModelSetSummary: "format_version kind models",
    summary_records.ParafacComponentSummary: "component name excitation emission mean_fmax",
    summary_records.ParafacRankSummary: """
        components explained core_consistency congruence validated
    """,
    summary_records.ParafacSummary: """
        components explained core_consistency congruence validated format_version kind chosen_by
        peaks ranks outliers samples rows_left_out rows_not_scored masked input settings created
    """,
    summary_records.ParafacOutlier: "row id leverage residual",
}


def find_record_types(annotation):
    """Return the Record classes within a type annotation."""
    if isinstance(annotation, type) and issubclass(annotation, Record):
        return {annotation}
    return set().union(*map(find_record_types, get_args(annotation)))


@pytest.mark.parametrize("record_type", EXPECTED_KEYS, ids=lambda record_type: record_type.__name__)
def test_record_serializes_to_the_published_keys(record_type):
    record = record_type.model_construct(**dict.fromkeys(record_type.model_fields))
    assert list(record.model_dump(warnings=False)) == EXPECTED_KEYS[record_type].split()


def test_keys_of_every_nested_record_are_pinned():
    for record_type in EXPECTED_KEYS:
        for field in record_type.model_fields.values():
            assert find_record_types(field.annotation) <= EXPECTED_KEYS.keys()

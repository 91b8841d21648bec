"""Training and prediction read a table alike, and a table needs no response."""

import numpy as np
import polars as pl
from support import get_spectral_names, load_test_dataset, simulate_eem_frame
from support.replicates import simulate_replicates

from dbp_cv.config.data_options import ColumnOptions
from dbp_cv.datasets.dataset_builder import load_spectral_dataset
from dbp_cv.datasets.table_loader import SpectrumSchema, TableSchema, VariableSchema, load_table
from dbp_cv.spectra.spectrum_kind import SpectrumKind


def test_a_model_schema_reproduces_the_training_inputs_from_reordered_columns():
    frame = simulate_eem_frame(10).with_columns(site=pl.Series(["a", "b"] * 5))
    expected = load_test_dataset(frame, covariate=["site"])[0].samples.inputs
    schema = TableSchema(
        covariates=[VariableSchema("site", "text", ("a", "b"))],
        spectrum=SpectrumSchema(expected.grid, SpectrumKind(), corrections=None),
    )
    inputs = load_table(frame[frame.columns[::-1]], schema).read_inputs()
    np.testing.assert_array_equal(inputs.spectra, expected.spectra)
    np.testing.assert_array_equal(inputs.covariates["site"], expected.covariates["site"])


def test_a_dataset_without_a_response_has_no_non_detects_and_finds_replicates():
    sample_ids = np.arange(42) // 3
    frame = simulate_replicates(sample_ids)
    dataset = load_spectral_dataset(frame[get_spectral_names(frame)], ColumnOptions())
    assert dataset.samples.response.is_missing
    assert not dataset.samples.response.censored.any()
    assert dataset.group_ids.tolist() == sample_ids.tolist()

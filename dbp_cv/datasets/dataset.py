"""The usable samples of a table, and the training sets that are drawn from them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dbp_cv.datasets.data_summary import DataSummary, Exclusions, LoadSummary, OutlierRecord
from dbp_cv.datasets.replicates import ReplicateGroups, find_replicates
from dbp_cv.datasets.unused_columns import UnusedColumn
from dbp_cv.errors import InputError
from dbp_cv.spectra.imputation import impute_from_reference, select_complete_submatrix
from dbp_cv.spectra.samples import Samples
from dbp_cv.utils.arrays import BoolArray, IntArray
from dbp_cv.utils.formatting import format_list

MAX_DATASET_ROWS = 2_000  # A fit decomposes matrices of rows by rows, in cubic time.


@dataclass(frozen=True)
class TrainingSet:
    """Rows that are ready to fit. No other row influenced their preparation."""

    samples: Samples  # With no missing values, and with replicates grouped.
    row_mask: BoolArray  # Over the dataset's rows.
    column_mask: BoolArray  # Over the dataset's spectral columns.


@dataclass(frozen=True)
class Dataset:
    """The usable samples of a table, with their labels and a summary of how they were loaded.

    The spectra may have missing values. `samples.group_ids` joins only the rows that share a
    `--group` or a spectrum, whereas `group_ids` also joins the likely replicates.
    """

    samples: Samples
    row_numbers: IntArray  # The table's data rows, from 1.
    ids: list[str | None]  # The cells of `--id`.
    labels: list[str | None]  # The ids or, without `--id`, a column that is named like one.
    group_labels: list[str | None]  # The cells of `--group`.
    id_codes: IntArray | None  # See `find_replicates`. None with `--group`, which disables it.
    unused_columns: list[UnusedColumn]
    load_summary: LoadSummary

    @cached_property
    def replicates(self) -> ReplicateGroups:
        """The groups that folds keep whole, detected from all rows."""
        row_mask, column_mask = _select_complete_cells(self.samples)
        if self.id_codes is None or not column_mask.any():
            return ReplicateGroups(self.samples.group_ids, [])
        inputs = self.samples.inputs.select_columns(column_mask)
        spectra = impute_from_reference(inputs.spectra, inputs.spectra[row_mask])
        samples = replace(self.samples, inputs=inputs.replace_spectra(spectra))
        return find_replicates(samples, self.id_codes)

    @property
    def group_ids(self) -> IntArray:
        return self.replicates.group_ids

    def permute_response(self, source_indices: IntArray) -> Dataset:
        """Return this dataset with row i given the response of row `source_indices[i]`."""
        response = self.samples.response.select_rows(source_indices)
        return replace(self, samples=replace(self.samples, response=response))

    def build_training_set(self, row_mask: BoolArray) -> TrainingSet:
        """Drop missing values and group replicates, using only the rows in `row_mask`."""
        samples = self.samples.select_rows(row_mask)
        is_complete, column_mask = _select_complete_cells(samples)
        if not column_mask.any():
            has_missing = np.isnan(samples.inputs.spectra).any(axis=1)
            raise InputError(
                "too much of the spectrum is missing or saturated in data row "
                f"{format_list(self.row_numbers[row_mask][has_missing])}; "
                "complete or remove those rows"
            )
        training_mask = row_mask.copy()
        training_mask[row_mask] = is_complete
        if not is_complete.all():
            samples = samples.select_rows(is_complete)
        samples = replace(samples, inputs=samples.inputs.select_columns(column_mask))
        if self.id_codes is not None:
            replicates = find_replicates(samples, self.id_codes[training_mask])
            samples = replace(samples, group_ids=replicates.group_ids)
        return TrainingSet(samples, training_mask, column_mask)

    def build_summary(self, exclusions: Exclusions) -> DataSummary:
        """Combine `load_summary` with the replicates and with what the fits excluded."""
        was_dropped = exclusions.incomplete_columns > 0
        return DataSummary(
            **vars(self.load_summary),
            suspects=self._list_outliers(exclusions),
            wavelengths=int((exclusions.incomplete_columns < 1).sum()),
            rows_with_gaps=self.row_numbers[exclusions.incomplete_rows > 0].tolist(),
            columns_with_gaps=int(was_dropped.sum()),
            ranges_with_gaps=self.samples.inputs.grid.format_ranges(was_dropped),
            likely_replicates=self._list_detected_replicates(),
            replicate_evidence=self.replicates.evidence,
        )

    def _list_outliers(self, exclusions: Exclusions) -> list[OutlierRecord]:
        spectral, response = exclusions.spectral_outliers, exclusions.response_outliers
        return [
            OutlierRecord(
                row=self.row_numbers[index],
                id=self.labels[index],
                fault="spectrum" if spectral[index] >= response[index] else "pair",
                share=float(spectral[index]) + float(response[index]),
            )
            for index in np.flatnonzero(spectral + response)
        ]

    def _list_detected_replicates(self) -> list[list[int]]:
        """Return the row numbers of each group that joins several of `samples.group_ids`."""
        masks = (self.group_ids == group_id for group_id in range(self.group_ids.max() + 1))
        return [
            self.row_numbers[mask].tolist()
            for mask in masks
            if np.ptp(self.samples.group_ids[mask])
        ]


def _select_complete_cells(samples: Samples) -> tuple[BoolArray, BoolArray]:
    response = samples.response
    y = None if response.is_missing else response.imputed_values
    return select_complete_submatrix(samples.inputs.spectra, y)

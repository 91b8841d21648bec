"""The inspection tables of an output directory, prepared for the report's section on spectra."""

from typing import Any

import polars as pl

from dbp_cv.datasets.data_summary import DataSummary
from dbp_cv.report.plots.spectrum_coordinates import SpectrumCoordinates
from dbp_cv.storage.run_results import RunResults

MAX_LISTED_SAMPLES = 30  # Rows of the page's table of samples with problems.


class InspectionData:
    """The contents of samples.parquet and spectra.parquet, which `run` and `inspect` both write.

    `samples` has a row for every sample. `spectra` has shape (row_count, column_count), and covers
    only the subsample identified by `row_numbers` and `column_numbers`.
    """

    def __init__(self, results: RunResults, summary: DataSummary) -> None:
        self.samples = results.table("samples")
        cells = results.table("spectra")
        self.row_numbers = cells["row"].unique(maintain_order=True).to_numpy()
        self.spectra = cells["value"].to_numpy().reshape(len(self.row_numbers), -1)
        columns = cells.filter(row=self.row_numbers[0])
        self.column_numbers = columns["column"].to_numpy()
        self.coordinates = SpectrumCoordinates.from_table(
            columns.with_columns(name=pl.col("column").cast(str))
        )

        outlier_rows = [outlier.row for outlier in summary.suspects]
        # The rows that a fit would not train on. The figures highlight them.
        self.highlighted_rows = outlier_rows + summary.rows_with_gaps
        rows_by_problem = {
            "suspected gross error": outlier_rows,
            "saturated": summary.saturated_rows,
            "gaps": self.samples.filter(pl.col("missing") > 0)["row"].to_list(),
        }
        self.problems_by_row = {
            row: problems
            for row in self.samples["row"]
            if (problems := [problem for problem, rows in rows_by_problem.items() if row in rows])
        }

    @property
    def problem_samples(self) -> list[dict[str, Any]]:
        """The samples to list: highlighted ones first, and then by fraction of missing cells."""
        samples = self.samples.filter(pl.col("row").is_in(list(self.problems_by_row)))
        is_highlighted = pl.col("row").is_in(self.highlighted_rows)
        samples = samples.sort(is_highlighted, "missing", descending=True, maintain_order=True)
        return samples.head(MAX_LISTED_SAMPLES).to_dicts()

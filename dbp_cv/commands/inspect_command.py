"""`dbp-cv inspect`: check a table's spectra, and write a report on them."""

from pathlib import Path

import numpy as np

from dbp_cv.config.data_options import ColumnOptions, InspectOptions
from dbp_cv.config.model_options import MethodOptions
from dbp_cv.datasets.dataset_builder import load_spectral_dataset
from dbp_cv.datasets.spectra_inspection import find_identical_rows
from dbp_cv.models.training_preparation import prepare_training_set
from dbp_cv.storage.inspection_tables import write_inspection_tables
from dbp_cv.storage.output_directory import lock_output_directory
from dbp_cv.storage.summary_file import write_summary
from dbp_cv.storage.summary_records import InputIdentity, InspectionSummary, get_utc_timestamp
from dbp_cv.utils.table_source import TableSource


def inspect_table(
    source: TableSource, output_path: Path, options: InspectOptions
) -> InspectionSummary:
    """Apply the data checks of a fit to every row, and write the directory `output_path`."""
    from dbp_cv.report.inspection_page import write_inspection_report

    input_identity = InputIdentity.from_source(source)
    with (
        lock_output_directory(output_path, "inspection") as output_directory,
        output_directory.open_staging_directory() as staging_directory,
    ):
        dataset = load_spectral_dataset(source, ColumnOptions(**dict(options)))
        all_rows = np.ones(len(dataset.row_numbers), bool)
        _, exclusions = prepare_training_set(dataset, all_rows, MethodOptions())
        data_summary = dataset.build_summary(exclusions)
        pca = write_inspection_tables(staging_directory, dataset, data_summary)
        summary = InspectionSummary(
            **dict(data_summary),
            explained=pca.explained_fractions.tolist(),
            identical=find_identical_rows(dataset),
            input=input_identity,
            settings=options.model_dump(exclude_none=True),
            created=get_utc_timestamp(),
        )
        write_summary(staging_directory, summary)
        write_inspection_report(summary, staging_directory)
        output_directory.publish_files(staging_directory, replace_all=True)
    return summary

"""The `import` command: write instrument exports and a lab sheet as one wide table."""

from functools import partial
from itertools import chain
from pathlib import Path

from dbp_cv.config.import_options import ImportOptions
from dbp_cv.instruments.import_files import find_import_files
from dbp_cv.instruments.table_builder import ImportedTable, build_imported_table
from dbp_cv.instruments.table_replacement import find_replacement_obstacle, is_reproducible
from dbp_cv.io.csv_writer import write_csv
from dbp_cv.io.import_record import ImportRecord, compute_spectrum_l1_norm, get_import_record_path
from dbp_cv.utils.files import write_atomically
from dbp_cv.utils.formatting import format_count
from dbp_cv.utils.hashing import hash_file
from dbp_cv.utils.output_paths import prepare_output_file


def import_exports(options: ImportOptions, config_path: Path | None = None) -> str:
    """Write the wide table and its import record, and return a one-line summary."""
    files = find_import_files(options, config_path)
    table = build_imported_table(files, options)
    _write_table_and_record(table, options, files.is_appending)
    return _format_summary(table, options)


def _write_table_and_record(
    table: ImportedTable, options: ImportOptions, is_appending: bool
) -> None:
    output_path = options.out
    first_spectrum = next(table.spectra)
    # Both drafts are complete before either is renamed.
    with (
        write_atomically(get_import_record_path(output_path)) as record_draft_path,
        write_atomically(output_path) as draft_path,
    ):
        with draft_path.open("w", encoding="utf-8", newline="") as file:
            write_csv(
                file,
                table.metadata_columns,
                wavelengths=table.axes.format_column_names(),
                spectra=chain([first_spectrum], table.spectra),
            )
        # Only the complete draft shows what replacing an existing table would lose.
        find_obstacle = partial(
            find_replacement_obstacle, draft_path=draft_path, is_input=is_appending
        )
        prepare_output_file(output_path, find_obstacle, options.overwrite)
        is_appended = output_path in table.input_paths or (
            is_appending and not is_reproducible(output_path)
        )
        record = ImportRecord(
            corrections=table.corrections,
            first_spectrum_size=compute_spectrum_l1_norm(first_spectrum),
            spectrum_kind=table.spectrum_kind,
            units=table.units,
            sha256=hash_file(draft_path),
            is_appended=is_appended,
        )
        record_draft_path.write_bytes(record.model_dump_json(indent=2).encode() + b"\n")


def _format_summary(table: ImportedTable, options: ImportOptions) -> str:
    scan_count = len(table.samples)
    if options.repeats:
        sample_count = len({sample.name for sample in table.samples})
        counts = f"{format_count(sample_count, 'sample')} from {format_count(scan_count, 'scan')}"
    else:
        counts = format_count(scan_count, "sample")
    return f"{options.out}: {counts}, {table.axes}"

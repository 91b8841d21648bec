"""The HTML report of `dbp-cv inspect`."""

from pathlib import Path

from dbp_cv.report.data_notes import has_data_problems, list_inspection_notes
from dbp_cv.report.inspection_data import InspectionData
from dbp_cv.report.page_rendering import write_page
from dbp_cv.report.plots.inspection_plots import iter_inspection_figures
from dbp_cv.storage.run_results import RunResults
from dbp_cv.storage.summary_records import InspectionSummary


def write_inspection_report(summary: InspectionSummary, output_directory: Path) -> None:
    """Write report.html and figures/ into `output_directory`, from its inspection tables."""
    inspection = InspectionData(RunResults(output_directory), summary)
    context = {
        "summary": summary,
        "inspection": inspection,
        "has_problems": has_data_problems(summary),
        "notes": list_inspection_notes(summary),
    }
    write_page("inspection", iter_inspection_figures(inspection), output_directory, context)

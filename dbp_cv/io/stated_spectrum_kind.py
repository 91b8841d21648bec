"""Inference of the spectrum kind from the header of a wide table."""

from dbp_cv.errors import InputError
from dbp_cv.io.orientation import AXIS_LABEL_PATTERN
from dbp_cv.io.table import Table
from dbp_cv.spectra.spectrum_kind import SpectrumKind


def find_corner_label(table: Table) -> str | None:
    """Return the first column's name if it is an axis label, so that its cells are row names.

    A numeric column, such as `UV254 (cm-1)` or `lambda max`, may be a lab result. It counts only if
    its name starts as an axis label does, and it is the only non-spectral column.
    """
    name = next(iter(table.cells), "")
    if not AXIS_LABEL_PATTERN.search(name):
        return None
    is_text = table.get_column(name).kind == "text"
    return name if is_text or (AXIS_LABEL_PATTERN.match(name) and len(table.cells) == 1) else None


def infer_table_spectrum_kind(table: Table) -> SpectrumKind:
    """Combine what the spectral column names, the units row and the corner cell state.

    Raise `InputError` if they conflict.
    """
    kind = SpectrumKind.from_column_names(table.grid.names)
    units = {table.origin.units.get(name, "") for name in table.grid.names}
    corner_label = find_corner_label(table) or ""
    kinds_by_header_part = {
        # In a units row, cm-1 may be the unit of the values, as in absorbance per cm.
        "row of units": SpectrumKind.from_consensus(
            SpectrumKind.from_labels("" if "cm" in unit.lower() else unit, unit) for unit in units
        ),
        "corner cell": SpectrumKind.from_labels(corner_label, corner_label),
    }
    for header_part, stated_kind in kinds_by_header_part.items():
        if conflict := stated_kind.find_conflict(kind):
            raise InputError(
                f"{table.source}: the {header_part} says that the spectra are {conflict} as the "
                "rest of the header says. Correct one of them"
            )
        kind = kind.fill_unknowns(stated_kind)
    return kind

"""Read Agilent Cary Eclipse EEMs: one labelled scan per column or column pair, of any samples."""

import re
from collections import defaultdict

import numpy as np

from dbp_cv.errors import InputError
from dbp_cv.instruments.scan import Scan
from dbp_cv.instruments.source_file import SourceFile, get_row_labels
from dbp_cv.io.sheet import SheetRow
from dbp_cv.spectra.grid import parse_axis_wavelength

_SATURATION_LIMIT = 999.99  # Just below the instrument's maximum reading of 1000.
_SATURATION_MARGIN = 0.02  # A value more than this above the limit is not a clipped reading.
_WAVELENGTH_TOLERANCE = 0.25  # nm by which the scans of one sample may differ in a wavelength.
# The sample, the monochromator that is fixed, and its wavelength, as in `sample_EX_250.00`.
_SCAN_LABEL_PATTERN = re.compile(r"(.*)_(EX|EM)_(\d+(?:[.,]\d+)?)", re.IGNORECASE)


def sniff(source: SourceFile) -> bool:
    return source.has_marker(f"{_SCAN_LABEL_PATTERN.pattern}$") and bool(_find_label_rows(source))


def read(source: SourceFile) -> list[Scan]:
    label_row = _find_label_rows(source)[0]
    labels = get_row_labels(label_row)
    # Both matrices have shape (point_count, scan_count).
    if labels[0]:  # Each scan has a column of wavelengths and a column of values.
        scan_labels = labels[::2]
        column_names = [name for label in scan_labels for name in (label, label)]
        matrix = source.numeric_block.parse_matrix(label_row.line_number, column_names)
        wavelengths, values = matrix[:, ::2], matrix[:, 1::2]
    else:  # The scans share the first column.
        scan_labels = labels[1:]
        matrix = source.numeric_block.parse_matrix(label_row.line_number, labels)
        wavelengths, values = matrix[:, [0] * len(scan_labels)], matrix[:, 1:]

    scans_by_sample = _group_scans(source, label_row, scan_labels)
    eems = []
    for (sample_name, fixed_monochromator), sample_scans in scans_by_sample.items():
        scan_indices, fixed_axis = map(np.array, zip(*sample_scans, strict=True))
        scanned_axis = wavelengths[:, scan_indices[0]]
        has_common_axis = np.isfinite(scanned_axis).all() and np.allclose(
            wavelengths[:, scan_indices].T, scanned_axis, rtol=0, atol=_WAVELENGTH_TOLERANCE
        )
        if not has_common_axis:
            raise InputError(
                f"{source.path}: the scans of {sample_name!r} cover different wavelengths. "
                "Export only complete scans of one range"
            )
        name = sample_name if len(scans_by_sample) > 1 else source.path.stem
        sample_values = values[:, scan_indices]
        # Spectral correction rescales the saturation limit, which shows as values above it.
        is_rescaled = (sample_values > _SATURATION_LIMIT + _SATURATION_MARGIN).any()
        limit = np.inf if is_rescaled else _SATURATION_LIMIT
        if fixed_monochromator == "EX":
            eems.append(source.build_eem(name, fixed_axis, scanned_axis, sample_values.T, limit))
        else:
            eems.append(source.build_eem(name, scanned_axis, fixed_axis, sample_values, limit))
    return eems


def _find_label_rows(source: SourceFile) -> list[SheetRow]:
    return [
        row
        for row in source.numeric_block.preamble
        if any(map(_SCAN_LABEL_PATTERN.fullmatch, get_row_labels(row)[:2]))
    ]


def _group_scans(
    source: SourceFile, label_row: SheetRow, scan_labels: list[str]
) -> dict[tuple[str, str], list[tuple[int, float]]]:
    """Return the index and fixed wavelength of each scan, by sample name and "EX" or "EM"."""
    scans_by_sample = defaultdict(list)
    for index, label in enumerate(scan_labels):
        match = _SCAN_LABEL_PATTERN.fullmatch(label)
        if not match or not (fixed_wavelength := parse_axis_wavelength(match[3])):
            raise InputError(
                f"{source.sheet.origin.format_location(label_row.line_number)}: the scan "
                f"{label[:40]!r} is not labelled with a sample and a wavelength. Export only the "
                "scans of the 3-D run"
            )
        scans_by_sample[match[1], match[2].upper()].append((index, fixed_wavelength))
    return scans_by_sample

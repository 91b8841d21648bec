"""Detection of rows of summary statistics, such as `Mean` and `SD` under a spreadsheet's data."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dbp_cv.errors import InputError
from dbp_cv.io.cell_parsing import is_missing_cell
from dbp_cv.io.table import BATCH_CELLS, Table, concatenate_tables
from dbp_cv.utils.arrays import FloatArray
from dbp_cv.utils.formatting import format_list

# These three bound the cost of the check.
_MAX_CHECKED_WAVELENGTHS = 64  # Evenly spaced over the spectrum.
_LABEL_COLUMNS_PER_END = 25  # Labels are sought in the first and the last non-spectral columns.
_CHECKED_ROWS_PER_END = 10  # Values are compared in the first and the last labelled rows.

_MIN_NOISY_RANK = 6  # Spectra of this rank or more are not those of a noiseless design.
_RELATIVE_PRECISION = 1e-6  # Of a single-precision number.
_ROUNDING_TOLERANCE = 0.6  # In units of the last digit. Rounding alone causes up to 0.5.
_MIN_COMPARED_WAVELENGTHS = 3  # Fewer could match by chance.
_MIN_MATCH_FRACTION = 0.9  # Of the compared wavelengths.

_MEAN_WORDS = "mean|average|avg|median|mittelwert|moyenne|promedio|gemiddelde"
_DISPERSION_WORDS = r"st(?:andar)?d?[\W_]*(?:dev(?:iation)?|err(?:or)?)(?:\.?[sp])?|variance|stabw"
_TOTAL_WORDS = "totals?|sum"


def _compute_centers(samples: Any) -> list[Any]:
    return [samples.mean(0), np.ma.median(samples, 0)]


def _compute_dispersions(samples: Any) -> list[Any]:
    """Return the SD, the variance and the standard error, with `ddof` 0 and 1."""
    return [
        dispersion
        for sd in (samples.std(0), samples.std(0, ddof=1))
        for dispersion in (sd, sd**2, sd / np.ma.sqrt(samples.count(0)))
    ]


def _compute_relative_sds(samples: Any) -> list[Any]:
    """Return the coefficient of variation as a fraction and a percentage, with `ddof` 0 and 1."""
    return [
        scale * samples.std(0, ddof=ddof) / samples.mean(0) for scale in (1, 100) for ddof in (0, 1)
    ]


def _compute_extremes(samples: Any) -> list[Any]:
    return [samples.min(0), samples.max(0), samples.ptp(0)]


def _compute_totals(samples: Any) -> list[Any]:
    return [samples.sum(0), samples.count(0)]


def _compute_quartiles(samples: Any) -> list[Any]:
    return [*np.quantile(samples.data, [0.25, 0.5, 0.75], 0)]


# Each function maps a masked array of samples to the rows that such a label could stand for.
_STATISTICS_BY_WORDS: dict[str, Callable[[Any], list[Any]]] = {
    f"{_MEAN_WORDS}|means|ave?|med|media|mw|all|overall": _compute_centers,
    rf"{_DISPERSION_WORDS}|s\.?d|std|s\.?e\.?m?|var|sigma|σ|[eé]cart": _compute_dispersions,
    r"c\.?v|rsd|variation": _compute_relative_sds,
    "min(?:imum)?|max(?:imum)?|range": _compute_extremes,
    f"{_TOTAL_WORDS}|subtotal|summe|n|count": _compute_totals,
    r"q[1-3]|quartile|(?:25|50|75) ?%": _compute_quartiles,
}
_WORD_TEMPLATE = r"(?<![^\W_])(?:{})(?![^\W_])"
_LABEL_TEMPLATE = r"\W*(?:grand |overall )?(?:{})\W*(?:\(.*\))?\W*"
_STATISTIC_WORD = re.compile(_WORD_TEMPLATE.format("|".join(_STATISTICS_BY_WORDS)), re.IGNORECASE)
_STATISTIC_LABEL = re.compile(_LABEL_TEMPLATE.format("|".join(_STATISTICS_BY_WORDS)), re.IGNORECASE)
# No sample id looks like this.
_UNAMBIGUOUS_LABEL = re.compile(
    _LABEL_TEMPLATE.format(f"{_MEAN_WORDS}|{_DISPERSION_WORDS}"), re.IGNORECASE
)
# In the last row, this label needs no other evidence.
_FOOTER_LABEL = re.compile(
    _LABEL_TEMPLATE.format(f"{_MEAN_WORDS}|{_DISPERSION_WORDS}|{_TOTAL_WORDS}"), re.IGNORECASE
)


def check_summary_rows(batches: Iterable[Table]) -> Iterator[Table]:
    """Yield `batches`, and raise `InputError` by the end if they contain a summary row.

    Only a subset of the columns is buffered, and a very long table is checked in parts. If there is
    no spectrum, only the last batch is checked: a lab sheet's summary rows would match no scan.
    """
    buffered_batches: list[Table] = []
    buffered_cell_count = 0
    for batch in batches:
        has_spectrum = bool(batch.grid.names)
        if buffered_cell_count > BATCH_CELLS or not has_spectrum:
            if has_spectrum:
                _check_table(concatenate_tables(buffered_batches), includes_last_row=False)
            buffered_batches = []
            buffered_cell_count = 0
        subset = _select_checked_columns(batch)
        buffered_batches.append(subset)
        column_count = subset.spectra.shape[1] + len(subset.cells)
        buffered_cell_count += len(subset.row_numbers) * column_count
        yield batch
    _check_table(concatenate_tables(buffered_batches), includes_last_row=True)


def _select_checked_columns(batch: Table) -> Table:
    """Return `batch` with only the columns that are checked. Its `grid` is not updated."""
    wavelength_count = len(batch.grid.names)
    checked_count = min(wavelength_count, _MAX_CHECKED_WAVELENGTHS)
    spectral_indices = np.linspace(0, wavelength_count - 1, checked_count).astype(int)
    names = list(batch.cells)
    label_names = names[:_LABEL_COLUMNS_PER_END] + names[-_LABEL_COLUMNS_PER_END:]
    return replace(
        batch,
        spectra=batch.spectra[:, spectral_indices],
        saturated_mask=batch.saturated_mask[:, spectral_indices],
        cells={name: batch.cells[name] for name in label_names},
    )


def _check_table(table: Table, includes_last_row: bool) -> None:
    """Raise an `InputError` that lists the summary rows of `table`, if there are any."""
    descriptions: dict[int, str] = {}  # By row index.
    with np.errstate(all="ignore"):
        for labels in table.cells.values():
            rows = _find_labelled_summaries(labels, table.spectra, includes_last_row)
            descriptions |= {row: repr(labels[row].strip()) for row in rows}
        if not descriptions:
            descriptions = dict.fromkeys(_find_mean_rows(table), "the mean of the other rows")
    if not descriptions:
        return
    first_row, *other_rows = sorted(descriptions)
    other_list = format_list(
        f"{table.origin.row_label} {table.line_numbers[row]} ({descriptions[row]})"
        for row in other_rows
    )
    also_clause = f", as well as {other_list}" if other_list else ""
    raise InputError(
        f"{table.origin.format_location(table.line_numbers[first_row])}: {descriptions[first_row]} "
        f"looks like a row of totals or statistics, not a sample{also_clause}. "
        "Delete such rows, or give a real sample another name"
    )


def _find_labelled_summaries(
    labels: Sequence[str], spectra: FloatArray, includes_last_row: bool
) -> list[int]:
    """Return the rows whose `labels` name a statistic, in runs with a confirmed summary row.

    A sample may be called `SD` or `Max`, so `spectra` must confirm such labels.
    """
    distinct_labels = set(labels)
    # With no spectrum to confirm it, a label counts only if it is nothing but a statistic's name.
    match_label = _STATISTIC_WORD.search if spectra.shape[1] else _STATISTIC_LABEL.fullmatch
    candidate_labels = set(filter(match_label, distinct_labels))
    if not candidate_labels:
        return []
    is_candidate = np.array([label in candidate_labels for label in labels])
    candidate_rows = np.flatnonzero(is_candidate)
    runs = np.split(candidate_rows, np.flatnonzero(np.diff(candidate_rows) > 1) + 1)
    # The column holds sample ids, and not categories, if most of its other labels are distinct.
    is_id_column = 2 * len(distinct_labels - candidate_labels) > (~is_candidate).sum() > 0
    is_empty = np.isfinite(spectra).sum(axis=1) == 0
    checked_rows = {
        *candidate_rows[:_CHECKED_ROWS_PER_END],
        *candidate_rows[-_CHECKED_ROWS_PER_END:],
    }

    def is_summary_row(row: int, run_index: int) -> bool:
        label = labels[row]
        if is_id_column and _UNAMBIGUOUS_LABEL.fullmatch(label):
            return True
        is_last_row = includes_last_row and row == len(labels) - 1
        if is_last_row and _FOOTER_LABEL.fullmatch(label) and labels.count(label) < 2:
            return True
        if is_empty[row] or row not in checked_rows:
            is_exact_label = _STATISTIC_LABEL.fullmatch(label)  # MW-14 is a monitoring well.
            return bool(is_id_column and is_exact_label and is_empty[row] and not is_empty.all())
        run = runs[run_index]
        previous_run_stop = runs[run_index - 1][-1] + 1 if run_index else 0
        next_run_start = runs[run_index + 1][0] if run_index + 1 < len(runs) else None
        sample_sets = (
            spectra[~is_candidate],
            np.delete(spectra, run, axis=0),
            spectra[previous_run_stop : run[0]],
            spectra[run[-1] + 1 : next_run_start],
        )
        return any(
            _matches_statistic(label, spectra[row], samples)
            for samples in sample_sets
            if len(samples) > 1
        )

    summary_runs = [
        run
        for run_index, run in enumerate(runs)
        if any(is_summary_row(row, run_index) for row in run.tolist())
    ]
    summary_labels = {labels[row] for run in summary_runs for row in run.tolist()}
    return [row for row in candidate_rows.tolist() if labels[row] in summary_labels]


def _matches_statistic(label: str, spectrum: FloatArray, samples: FloatArray) -> bool:
    """Return whether `spectrum` equals a statistic of `samples` that `label` names."""
    masked_samples = np.ma.masked_invalid(samples)
    sample_sd = masked_samples.std(0).filled(0)
    return any(
        _matches_within_rounding(spectrum, np.ma.filled(statistic * 1.0, np.nan), sample_sd)
        for words, compute_statistics in _STATISTICS_BY_WORDS.items()
        if re.search(_WORD_TEMPLATE.format(words), label, re.IGNORECASE)
        for statistic in compute_statistics(masked_samples)
    )


def _find_mean_rows(table: Table) -> list[int]:
    """Return the rows whose spectrum is the mean of all other rows, or of all above or below.

    As for a labelled row, only wavelengths at which the averaged rows vary are evidence.
    """
    spectra = table.spectra
    if len(spectra) < 4 or spectra.shape[1] < 10:
        return []
    zero_filled = np.nan_to_num(spectra)
    moments = np.array([~np.isnan(spectra), zero_filled, zero_filled**2])
    moments_above, moments_below = np.zeros((2, *moments.shape))
    moments_above[:, 1:] = moments[:, :-1].cumsum(axis=1)
    moments_below[:, :-1] = moments[:, :0:-1].cumsum(axis=1)[:, ::-1]
    mean_rows = set()
    for counts, sums, squared_sums in moments_above + moments_below, moments_above, moments_below:
        means = np.where(counts > 2, sums / counts, np.nan)
        sds = np.sqrt(squared_sums / counts - means**2)
        sds = np.where(sds > _RELATIVE_PRECISION * abs(means), sds, 0)
        # A cheap filter: the row must be within 0.1 SD of the mean at most varying wavelengths.
        close_counts = (abs(spectra - means) < 0.1 * sds).sum(axis=1)
        is_near_mean = 2 * close_counts > (sds > 0).sum(axis=1)
        for row in np.flatnonzero(is_near_mean).tolist():
            is_mean = _matches_within_rounding(spectra[row], means[row], sds[row])
            if is_mean and not _is_design_center(table, row):
                mean_rows.add(row)
    return sorted(mean_rows)


def _is_design_center(table: Table, row: int) -> bool:
    """Return whether `row`, which equals the mean, is the center point of a noiseless design.

    Such a point is a real sample. It is labelled as the other rows are, and the spectra have a low
    rank.
    """
    for cells in table.cells.values():
        if _is_blank_cell(cells[row].strip()) and 2 * sum(map(_is_blank_cell, cells)) < len(cells):
            return False  # Most rows have a value in this column.
    deviations = np.nan_to_num(table.spectra - table.spectra[row])
    resolution = np.median(_estimate_resolution(table.spectra[table.spectra != 0]))
    noise_singular_value = resolution * np.sqrt(deviations.shape).sum()
    rank = np.linalg.matrix_rank(deviations, tol=noise_singular_value)
    return bool(rank < min(_MIN_NOISY_RANK, min(deviations.shape) - 1))


def _is_blank_cell(cell: str) -> bool:
    return is_missing_cell(cell) or cell == "#DIV/0!"


def _matches_within_rounding(
    spectrum: FloatArray, expected: FloatArray, sample_sd: FloatArray
) -> bool:
    """Return whether `spectrum` equals `expected` to its last digit, where that is informative."""
    resolution = _estimate_resolution(spectrum)
    is_comparable = np.isfinite(spectrum + expected) & (sample_sd > 0)
    is_informative = is_comparable & (np.maximum(sample_sd, abs(expected)) > 3 * resolution)
    is_match = abs(spectrum - expected) <= _ROUNDING_TOLERANCE * resolution
    return bool(
        is_informative.sum() >= _MIN_COMPARED_WAVELENGTHS
        and is_match[is_informative].mean() >= _MIN_MATCH_FRACTION
    )


def _estimate_resolution(values: FloatArray) -> FloatArray:
    """Return the unit of each value's last decimal digit, but no less than single precision."""
    resolution = np.zeros(values.shape)
    for decimals in range(9, -1, -1):
        is_exact = np.isclose(np.round(values, decimals), values, rtol=1e-7, atol=0)
        resolution[is_exact] = 10.0**-decimals
    return np.fmax(resolution, _RELATIVE_PRECISION * abs(values))

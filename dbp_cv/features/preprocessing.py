"""Spectral preprocessing steps and their pipelines, which are specified as in `snv+sg1:25`.

Once a pipeline is fitted, each row's result depends on that row alone.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from dbp_cv.config.preprocessing_options import (
    MIN_SAVGOL_WINDOW,
    parse_preprocessing_step,
    split_preprocessing_spec,
)
from dbp_cv.errors import InputError
from dbp_cv.features.savitzky_golay import (
    apply_filter_by_row,
    get_savitzky_golay_filters,
    supports_filter_window,
)
from dbp_cv.features.scaling import to_slice_if_contiguous
from dbp_cv.spectra.grid import Grid
from dbp_cv.utils.arrays import FloatArray, IntArray, apply_snv
from dbp_cv.utils.formatting import format_list

_NONLINEAR_STEP_NAMES = frozenset({"snv", "msc", "emsc", "log1r", "asinh"})
# The default Savitzky-Golay windows, each as a fraction of a scan and a minimum number of points.
# As fractions, they do not depend on the instrument's wavelength step.
_DEFAULT_WINDOWS = ((0.018, 7), (0.05, 15))
# These two cap a default window, and so the time and memory of its filter matrix.
_MAX_DEFAULT_WINDOW = 101
_MAX_FILTER_ENTRY_COUNT = 4_000_000


@dataclass(frozen=True)
class PreprocessingStep:
    """One fitted step."""

    name: str  # With any window, as in "sg1:25".
    # The scale of asinh, or the reference spectrum of MSC and EMSC. Other steps ignore it.
    parameters: FloatArray

    @classmethod
    def fit(cls, name: str, spectra: FloatArray, grid: Grid) -> Self:
        """Return the step `name`, with its parameters estimated from the training `spectra`."""
        if name == "log1r" and (nonpositive_columns := spectra.min(axis=0) <= 0).any():
            ranges = format_list(grid.format_ranges(nonpositive_columns), 3)
            raise InputError(
                "--preprocess log1r needs reflectances above zero, which some rows lack at "
                f"{ranges}. Leave those columns out with --skip-range"
            )
        if name == "asinh":
            magnitudes = np.abs(spectra[spectra != 0])
            return cls(name, np.array([np.median(magnitudes) if len(magnitudes) else 1.0]))
        if name in ("msc", "emsc"):
            return cls(name, spectra.mean(axis=0))
        return cls(name, np.empty(0))

    def transform(
        self, spectra: FloatArray, grid: Grid, column_indices: IntArray | None = None
    ) -> FloatArray:
        """Return the transformed `spectra`, or only their columns at `column_indices`."""
        selection = slice(None) if column_indices is None else column_indices
        method, window = parse_preprocessing_step(self.name)
        if method in _TRANSFORMS:
            return _TRANSFORMS[method](spectra, grid, self.parameters)[:, selection]
        if not supports_filter_window(grid, window):
            raise InputError(
                f"--preprocess {self.name} needs columns named like wavelengths, "
                f"at least {window} to a scan"
            )
        derivative = int(method.removeprefix("sg"))
        filter_matrix = get_savitzky_golay_filters(grid, window)[derivative]
        if self.name == method:  # The step names no window.
            return apply_filter_by_row(filter_matrix, spectra)[:, selection]
        if column_indices is not None:
            filter_matrix = filter_matrix[column_indices]
            input_columns = np.unique(filter_matrix.indices)
            filter_matrix = filter_matrix[:, input_columns]
            spectra = spectra[:, input_columns]
        return (filter_matrix @ spectra.T).T


@dataclass(frozen=True)
class PreprocessingPipeline:
    """Fitted steps, in the order in which they are applied."""

    steps: tuple[PreprocessingStep, ...]

    @classmethod
    def fit_transform(
        cls, pipeline_spec: str, spectra: FloatArray, grid: Grid
    ) -> tuple[Self, FloatArray]:
        """Return the pipeline fitted to the training `spectra`, and those spectra transformed."""
        steps = []
        for name in split_preprocessing_spec(pipeline_spec):
            step = PreprocessingStep.fit(name, spectra, grid)
            spectra = step.transform(spectra, grid)
            steps.append(step)
        return cls(tuple(steps)), spectra

    @property
    def name(self) -> str:
        """The pipeline's specification."""
        return "+".join(step.name for step in self.steps) or "none"

    def transform(
        self, spectra: FloatArray, grid: Grid, column_indices: IntArray | None = None
    ) -> FloatArray:
        """Return the transformed `spectra`, or only their columns at `column_indices`, which can be
        much faster."""
        if not self.steps:
            return spectra if column_indices is None else spectra[:, column_indices]
        for step in self.steps[:-1]:
            spectra = step.transform(spectra, grid)
        return self.steps[-1].transform(spectra, grid, column_indices)


def list_default_pipelines(grid: Grid) -> list[str]:
    """Return the pipelines that model selection compares, starting with the raw spectrum."""
    scan_length = max(map(len, grid.emission_scans))
    max_window = min(_MAX_DEFAULT_WINDOW, _MAX_FILTER_ENTRY_COUNT // len(grid.names))
    odd_windows = {
        max(min_window, min(int(fraction * scan_length), max_window) | 1)
        for fraction, min_window in _DEFAULT_WINDOWS
    }
    windows = [window for window in sorted(odd_windows) if supports_filter_window(grid, window)]
    derivatives = [f"sg{order}:{window}" for window in windows for order in (1, 2)]
    pipelines = ["none", "snv", "asinh"]
    if windows:
        pipelines += ["emsc", *derivatives, *(f"snv+{step}" for step in derivatives)]
    return pipelines


def list_extra_pipelines(default_pipelines: list[str]) -> list[str]:
    """Return the further pipelines that `--features auto` tries.

    An ensemble averages its candidates, so more of them add no risk of selecting the wrong one.
    """
    first_derivatives = [spec for spec in default_pipelines if spec.startswith("sg1")]
    if not first_derivatives:
        return []
    return [
        *(f"asinh+{step}" for step in first_derivatives),
        f"{first_derivatives[0]}+snv",
        "detrend",
    ]


def is_linear_pipeline(pipeline_spec: str) -> bool:
    """Return whether scaling a spectrum scales the pipeline's output by the same factor."""
    return _NONLINEAR_STEP_NAMES.isdisjoint(split_preprocessing_spec(pipeline_spec))


def _build_quadratic_basis(wavelengths: FloatArray) -> FloatArray:
    """Return the three columns of a quadratic in `wavelengths`, or in position if any is NaN."""
    if not np.isfinite(wavelengths).all():
        wavelengths = np.arange(len(wavelengths), dtype=float)
    return np.vander((wavelengths - wavelengths.mean()) / (np.ptp(wavelengths) or 1), 3)


def _correct_scatter(
    spectra: FloatArray, reference: FloatArray, background_basis: FloatArray
) -> FloatArray:
    """Fit each spectrum as gain * `reference` + background, and remove the background and gain."""
    coefficients = spectra @ np.linalg.pinv(np.column_stack([reference, background_basis])).T
    gain = coefficients[:, :1]
    return (spectra - coefficients[:, 1:] @ background_basis.T) / np.where(gain == 0, 1, gain)


def _apply_msc(spectra: FloatArray, _: Grid, reference: FloatArray) -> FloatArray:
    """Apply multiplicative scatter correction, whose background is a constant."""
    return _correct_scatter(spectra, reference, np.ones((len(reference), 1)))


def _apply_emsc(spectra: FloatArray, grid: Grid, reference: FloatArray) -> FloatArray:
    """Apply extended multiplicative scatter correction, whose background is a quadratic."""
    return _correct_scatter(spectra, reference, _build_quadratic_basis(grid.emission))


def _subtract_trend(spectra: FloatArray, grid: Grid, _: FloatArray) -> FloatArray:
    """Subtract each scan's least-squares quadratic."""
    detrended = spectra.copy()
    for scan in grid.emission_scans:
        basis = np.linalg.qr(_build_quadratic_basis(grid.emission[scan]))[0]
        columns = to_slice_if_contiguous(scan)
        detrended[:, columns] -= spectra[:, columns] @ basis @ basis.T
    return detrended


def _subtract_baseline(spectra: FloatArray, grid: Grid, _: FloatArray) -> FloatArray:
    """Subtract each scan's asymmetric least squares baseline. An incomplete scan becomes NaN."""
    from pybaselines import Baseline

    corrected = spectra.copy()
    for scan in grid.emission_scans:
        if len(scan) < MIN_SAVGOL_WINDOW:
            continue
        fitter = Baseline()
        # The fourth power makes the baseline equally smooth, relative to its length, in any scan.
        smoothness = min(1e6 * (len(scan) / 1000) ** 4, 1e12)
        for row in corrected:
            if np.isnan(row[scan]).any():
                row[scan] = np.nan
            elif row[scan].any():
                row[scan] -= fitter.asls(row[scan], lam=smoothness, p=0.01)[0]
    return corrected


# Every step but the Savitzky-Golay filters, as a function of the spectra, grid and parameters.
_TRANSFORMS: dict[str, Callable[[FloatArray, Grid, FloatArray], FloatArray]] = {
    "snv": lambda spectra, *_: apply_snv(spectra),
    "msc": _apply_msc,
    "emsc": _apply_emsc,
    "detrend": _subtract_trend,
    "baseline": _subtract_baseline,
    "log1r": lambda spectra, *_: -np.log10(np.where(spectra > 0, spectra, np.nan)),
    "asinh": lambda spectra, _, scale: np.arcsinh(spectra / scale),
}

"""Simulate excitation-emission matrices (EEMs) of drinking water, with known responses."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dbp_cv.errors import InputError
from dbp_cv.io.csv_writer import write_csv
from dbp_cv.spectra.grid import WATER_RAMAN_SHIFT, Grid
from dbp_cv.utils.arrays import FloatArray

# Each fluorophore's two excitation maxima and emission maximum (nm), its emission width (nm), its
# median intensity, and its THM yield (µg/L per unit of intensity).
FLUOROPHORES = np.array(
    [
        (255, 345, 455, 48, 1.0, 42),  # humic-like
        (245, 310, 405, 38, 0.7, 18),  # microbial humic-like
        (270, 390, 500, 50, 0.3, 25),  # terrestrial, long-wave
        (225, 278, 340, 26, 0.4, 0),  # tryptophan-like
    ]
)
MAX_SIMULATED_CELLS = 200_000_000  # Bounds the size of the output.
_MICROBIAL_INDEX = 1  # The row of `FLUOROPHORES` that forms the HAAs.


class SimulatedTable(NamedTuple):
    columns: dict[str, Any]  # The labels and the responses.
    spectral_names: list[str]
    spectra: Iterator[FloatArray]  # Generated one row at a time.


def simulate_eems(
    samples: int, excitations: int, emissions: int, noise: float, seed: int, haa: bool = False
) -> SimulatedTable:
    """Simulate `samples` EEMs of `excitations` by `emissions` wavelengths, and their THMs.

    `noise` is the lab's coefficient of variation. With `haa`, there are also HAAs, which come from
    the microbial fluorophore alone and are measured in three of every five samples.
    """
    if samples * excitations * emissions > MAX_SIMULATED_CELLS:
        raise InputError(f"samples x excitations x emissions is limited to {MAX_SIMULATED_CELLS:,}")
    rng = np.random.default_rng(seed)
    excitation_axis = np.linspace(240, 450, excitations).round(2)
    emission_axis = np.linspace(280, 600, emissions).round(2)
    excitation = np.repeat(excitation_axis, emissions)
    emission = np.tile(emission_axis, excitations)

    # Organic matter raises every fluorophore together, and each also varies independently.
    median_intensities, thm_yields = FLUOROPHORES.T[4:, :, None]
    shared_effects = rng.normal(0, 0.3, (samples, 1))
    independent_effects = rng.normal(0, 0.25, (samples, len(FLUOROPHORES)))
    intensities = median_intensities.T * np.exp(shared_effects + independent_effects)
    true_thm = 4 + (intensities @ thm_yields)[:, 0]
    columns: dict[str, Any] = {
        "sample": [f"simulated-{number:03}" for number in range(1, samples + 1)],
        "thm_ppb": _simulate_lab_results(true_thm, noise, rng),
        "thm_true": true_thm.round(2).tolist(),
    }
    if haa:
        # A separate random stream leaves the spectra independent of `haa`.
        true_haa = 2 + 50 * intensities[:, _MICROBIAL_INDEX]
        results = _simulate_lab_results(true_haa, noise, np.random.default_rng([seed, 1]))
        columns["haa_ppb"] = [
            value if index % 5 < 3 else None for index, value in enumerate(results)
        ]
    names = [f"{ex:g}_{em:g}" for ex, em in zip(excitation, emission, strict=True)]
    return SimulatedTable(columns, names, _generate_spectra(intensities, excitation, emission, rng))


def _simulate_lab_results(
    true_values: FloatArray, noise: float, rng: np.random.Generator
) -> list[float]:
    """Multiply by Gamma errors of mean 1 and SD `noise`, and round to four significant digits."""
    errors = rng.gamma(noise**-2, noise**2, len(true_values)) if noise else 1
    return [float(f"{value:.4g}") for value in true_values * errors]


def _generate_spectra(
    intensities: FloatArray, excitation: FloatArray, emission: FloatArray, rng: np.random.Generator
) -> Iterator[FloatArray]:
    """Yield a spectrum for each row of `intensities`, with scatter, lamp drift and noise."""
    profiles = _compute_profiles(excitation, emission)
    first_order = 3 * _evaluate_gaussian(emission, excitation, 4)
    second_order = 0.5 * _evaluate_gaussian(emission, 2 * excitation, 6)
    rayleigh = first_order + second_order
    raman = 0.08 * _evaluate_gaussian(emission, 1 / (1 / excitation - WATER_RAMAN_SHIFT), 4)
    for sample_intensities in intensities:
        signal = sample_intensities @ profiles + rng.lognormal(0, 0.2) * rayleigh + raman
        signal *= rng.normal(1, 0.01)  # Lamp drift.
        yield rng.normal(signal, 0.004 + 0.01 * np.sqrt(signal)).round(4)


def _compute_profiles(excitation: FloatArray, emission: FloatArray) -> FloatArray:
    """Return the unfolded EEM of each fluorophore, of shape (fluorophore_count, column_count)."""
    first_peak, second_peak, emission_peak, emission_width = FLUOROPHORES.T[:4, :, None]
    first_band = _evaluate_gaussian(excitation, first_peak, 22)
    second_band = 0.6 * _evaluate_gaussian(excitation, second_peak, 30)
    emission_band = _evaluate_gaussian(emission, emission_peak, emission_width)
    # A logistic cutoff, since nothing is emitted below the excitation wavelength.
    attenuation = 1 + np.exp(np.clip((excitation - emission) / 4, -50, 50))
    return (first_band + second_band) * emission_band / attenuation


def _evaluate_gaussian(x: FloatArray, center: FloatArray, width: FloatArray | float) -> FloatArray:
    return np.exp(-0.5 * ((x - center) / width) ** 2)


def write_simulated_exports(
    output_directory: Path,
    columns: dict[str, Any],
    spectral_names: list[str],
    spectra: Iterator[FloatArray],
) -> None:
    """Write a `SimulatedTable` as a matrix for each sample in `scans/`, and `lab.csv`."""
    if output_directory.exists() and (
        not output_directory.is_dir() or any(output_directory.iterdir())
    ):
        raise InputError(
            f"--exports needs a new or empty folder, and {output_directory} is neither"
        )
    eem_grid = Grid.from_names(spectral_names).eem_grid
    assert eem_grid
    excitation_headings = [f"{wavelength:g}" for wavelength in eem_grid.excitation]
    emission_column = {"Em/Ex": eem_grid.emission.tolist()}
    for sample, spectrum in zip(columns["sample"], spectra, strict=True):
        write_csv(
            output_directory / "scans" / f"{sample}.csv",
            emission_column,
            wavelengths=excitation_headings,
            spectra=eem_grid.to_matrices(spectrum).T,
        )
    lab_columns = {name: columns[name] for name in ("sample", "thm_ppb", "haa_ppb")}
    write_csv(output_directory / "lab.csv", lab_columns)

"""PARAFAC loadings in the text format of openfluor.org, laid out as staRdom and drEEM write it."""

from pathlib import Path

from dbp_cv.spectra.parafac_model import ParafacModel
from dbp_cv.storage.summary_records import ParafacSummary
from dbp_cv.utils.version import __version__

_HEADER_FIELDS = (
    "name creator email doi reference unit toolbox date fluorometer nSample constraints "
    "validation methods preprocess sources ecozones description"
)


def write_openfluor(path: Path, model: ParafacModel, summary: ParafacSummary) -> None:
    """Write `model` to `path`. Header fields that only the user can supply are left empty."""
    header_values = {
        "toolbox": f"dbp-cv {__version__}",
        "date": summary.created[:10],  # The date of an ISO 8601 timestamp.
        "nSample": summary.samples,
        "constraints": "non-negative",
        "validation": "split-half" if summary.validated else "none",
        "preprocess": "scatter masked, samples normalized",
    }
    lines = ["#", "# Fluorescence Model", "#"]
    lines += [f"{field}\t{header_values.get(field, '')}" for field in _HEADER_FIELDS.split()]
    lines += ["#", "# Excitation/Emission (Ex, Em), wavelength (nm), component[n] (intensity)", "#"]
    for mode, wavelengths, loadings in (
        ("Ex", model.eem_grid.excitation, model.excitation),
        ("Em", model.eem_grid.emission, model.emission),
    ):
        for wavelength, row in zip(wavelengths, loadings.T, strict=True):
            lines.append("\t".join([mode, f"{wavelength:g}", *(f"{value:.6f}" for value in row)]))
    path.write_text("\n".join(lines) + "\n", encoding="ascii", newline="")

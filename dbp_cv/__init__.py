"""Cross-validated Bayesian calibration of a spectrum against a lab measurement."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dbp_cv.utils.version import __version__ as __version__

if TYPE_CHECKING:
    from dbp_cv.api import (
        cross_validate,
        export,
        fit,
        indices,
        inspect,
        load,
        parafac,
        predict,
        suggest,
        update,
        validate,
    )
    from dbp_cv.estimator import Regressor


__all__ = [
    "Regressor",
    "cross_validate",
    "export",
    "fit",
    "indices",
    "inspect",
    "load",
    "parafac",
    "predict",
    "suggest",
    "update",
    "validate",
]


def __getattr__(name: str) -> Any:
    """Import the API on first use, so that the command line starts quickly."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module_name = "dbp_cv.estimator" if name == "Regressor" else "dbp_cv.api"
    return getattr(import_module(module_name), name)

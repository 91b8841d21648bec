"""The command line."""

from dbp_cv.cli.application import app
from dbp_cv.cli.entry_point import main

__all__ = ["app", "main"]

"""The type of an input table. Importing it does not load polars."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import polars as pl

type TableSource = Path | pl.DataFrame

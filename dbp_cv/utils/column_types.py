"""The type of a table's columns before they are written. It needs no numerical library."""

from typing import Any

ColumnsByName = dict[str, Any]  # Each value is an array, a list of text, or a scalar for all rows.

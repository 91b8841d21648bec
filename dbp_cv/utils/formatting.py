"""Format counts and lists for messages."""

from collections.abc import Iterable


def format_count(count: int, noun: str) -> str:
    """Return `count` followed by `noun`, with an "s" unless `count` is 1."""
    suffix = "" if count == 1 else "s"
    return f"{count:,} {noun}{suffix}"


def format_list(items: Iterable[object], max_items: int = 8) -> str:
    """Return the first `max_items` of `items`, comma-separated, and the count of any others."""
    labels = [str(item) for item in items]
    omitted_count = len(labels) - max_items
    suffix = f" and {omitted_count:,} more" if omitted_count > 0 else ""
    return ", ".join(labels[:max_items]) + suffix

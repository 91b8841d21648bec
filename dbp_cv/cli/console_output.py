"""Apply `--quiet` and `--json` to a command's output."""

import logging
from collections.abc import Callable

from dbp_cv.config.base_options import PrintOptions
from dbp_cv.errors import logger


def apply_quiet_flag(quiet: bool | None) -> None:
    """Suppress informational messages and warnings if `quiet` is true."""
    if quiet:
        logger.setLevel(logging.ERROR)


def print_result[Result](
    options: PrintOptions, result: Result, format_text: Callable[[Result], str]
) -> None:
    """Print `result` as JSON or through `format_text`, unless `options.quiet` is set."""
    from dbp_cv.storage.summary_file import serialize_json

    if not options.quiet:
        print(serialize_json(result).rstrip() if options.as_json else format_text(result))

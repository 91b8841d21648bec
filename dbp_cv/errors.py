"""The package's logger, and the exceptions for failures that are not bugs."""

import logging

logger = logging.getLogger("dbp_cv")


class DbpCvError(Exception):
    """The base of the errors whose message tells the user the cause and the remedy.

    Attributes
    ----------
    exit_code : int
        The exit code of a command that fails with this error.
    """

    exit_code = 1


class InputError(DbpCvError):
    """An option or an input file is invalid."""

    exit_code = 2


class ConvergenceError(DbpCvError):
    """A fit failed the convergence criteria after all its retries."""

    exit_code = 3


class SystemProblem(DbpCvError):
    """The environment failed, as with a missing toolchain, a full disk or a locked directory."""

    exit_code = 4


class OutsideDomainError(DbpCvError):
    """Predictions were written, but some samples are outside the applicability domain."""

    exit_code = 5


class DriftError(DbpCvError):
    """A validation was written, and it raised a drift alarm."""

    exit_code = 6

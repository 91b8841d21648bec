"""The syntax of a preprocessing pipeline, such as `snv+sg1:25`."""

import re

PREPROCESSING_STEP_NAMES = (
    "snv",
    "msc",
    "emsc",
    "detrend",
    "baseline",
    "log1r",
    "asinh",
    "sg0",
    "sg1",
    "sg2",
)
# Savitzky-Golay window lengths, in points. The default applies to a step with no `:N` suffix.
DEFAULT_SAVGOL_WINDOW = 11
MIN_SAVGOL_WINDOW = 5
MAX_SAVGOL_WINDOW = 201


def split_preprocessing_spec(spec: str) -> list[str]:
    """Return the steps of `spec`, in order. The spec "none" has no steps."""
    return [] if spec == "none" else spec.split("+")


def parse_preprocessing_step(step: str) -> tuple[str, int]:
    """Return the name and the Savitzky-Golay window length of `step`, or raise `ValueError`."""
    if step in PREPROCESSING_STEP_NAMES:
        return step, DEFAULT_SAVGOL_WINDOW
    match = re.fullmatch(r"(?P<name>sg[012]):(?P<window>[0-9]{1,9})", step)
    if match is None:
        step_names = ", ".join(PREPROCESSING_STEP_NAMES)
        raise ValueError(f"give auto or none alone, or steps among {step_names}")
    window_length = int(match["window"])
    if window_length % 2 == 0 or not MIN_SAVGOL_WINDOW <= window_length <= MAX_SAVGOL_WINDOW:
        raise ValueError(
            f"a window is an odd number of points from {MIN_SAVGOL_WINDOW} to {MAX_SAVGOL_WINDOW}"
        )
    return match["name"], window_length

"""The causes of an alarm and the statuses of a validation, free of numerical libraries."""

from typing import Literal

Cause = Literal["bias", "slope", "spread", "gross_errors", "unusable_spectra"]
Status = Literal["holds", "doubtful", "too_few", "biased", "less_precise", "unusable"]

STATUS_BY_CAUSE: dict[Cause, Status] = {
    "bias": "biased",
    "slope": "biased",
    "spread": "less_precise",
    "gross_errors": "less_precise",
    "unusable_spectra": "unusable",
}

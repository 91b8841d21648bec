"""The options of the commands that use a saved model."""

from typing import Annotated

from dbp_cv.config.base_options import (
    FiniteFloat,
    OneOrMany,
    Options,
    PositiveFinite,
    RegexString,
    SheetOptions,
    define_option,
)
from dbp_cv.config.data_options import SampleIdList, StringList

_ID_HELP = "The column of sample labels; the model's by default."


class PredictOptions(SheetOptions):
    limit: Annotated[list[FiniteFloat], OneOrMany] = define_option(
        [], "Also give the probability of exceeding this; once, or once for each response."
    )
    id: str | None = define_option(None, _ID_HELP)
    carry: StringList = define_option(
        [], "A column to copy to the output, such as a date; repeatable.", "COL"
    )


class LabColumnOptions(SheetOptions):
    """The columns and rows of the table of lab results that `validate` and `update` read."""

    response: str | None = define_option(None, "The column of lab results; the model's by default.")
    id: str | None = define_option(None, _ID_HELP)
    order: str | None = define_option(
        None, "The column of dates; without it, rows are in order of time."
    )
    group: str | None = define_option(
        None, "A column whose equal values count once at any one time."
    )
    detection_limit: PositiveFinite | None = define_option(
        None, "The limit of non-detects that state none."
    )
    exclude: SampleIdList = define_option(
        [], "Leave a sample out, by id or as 'row 17'; repeatable.", "ID"
    )


class ValidateOptions(Options):
    limit: FiniteFloat | None = define_option(None, "A threshold whose exceedance is scored.")
    report: bool = define_option(True, "Write report.html.")


class SuggestOptions(SheetOptions):
    count: int = define_option(..., "How many samples to choose.", "K", ge=1, le=1000)
    id: str | None = define_option(None, _ID_HELP)
    response: str | None = define_option(
        None, "Rows with a result in this column are not chosen again."
    )
    spectrum: RegexString | None = define_option(
        None, "With no model, a regular expression for the spectrum."
    )

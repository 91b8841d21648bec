"""Lab sheet headings: those documented by USGS and the Water Quality Portal, and common ones."""

import re
from collections.abc import Iterable
from typing import Literal

type HeadingRole = Literal[
    "analyte",
    "variant",
    "result",
    "unit",
    "flag",
    "limit",
    "limit_unit",
    "site",
    "activity",
    "clock",
    "zone",
]

# By role, in order of preference: NWIS, the Portal's legacy profiles (WQX 2), and WQX 3.
_DOCUMENTED_HEADINGS: dict[HeadingRole, tuple[str, ...]] = {
    "analyte": (
        "parm_short_nm",
        "parm_nm",
        "parameter_nm",
        "CharacteristicName",
        "Result_Characteristic",
        "parm_cd",
        "pcode",
    ),
    "variant": (  # These distinguish measurements that share an analyte's name.
        "ResultSampleFractionText",
        "Result_SampleFraction",
        "MethodSpecificationName",
        "MethodSpeciationName",
        "Result_MethodSpeciation",
        "USGSPCode",
        "parm_cd",
        "pcode",
    ),
    "result": ("result_va", "ResultMeasureValue", "Result_Measure"),
    "unit": (
        "unit_cd",
        "parm_unit",
        "parameter_units",
        "ResultMeasure/MeasureUnitCode",
        "Result_MeasureUnit",
    ),
    "flag": (
        "remark_cd",
        "ResultDetectionConditionText",
        "MeasureQualifierCode",
        "Result_ResultDetectionCondition",
        "Result_MeasureQualifierCode",
    ),
    "limit": (
        "rpt_lev_va",
        "DetectionQuantitationLimitMeasure/MeasureValue",
        "DetectionLimit_MeasureA",
    ),
    "limit_unit": (
        "DetectionQuantitationLimitMeasure/MeasureUnitCode",
        "DetectionLimit_MeasureUnitA",
    ),
    "site": ("site_no", "site_nm", "MonitoringLocationIdentifier", "Location_Identifier"),
    "activity": ("ActivityTypeCode", "Activity_TypeCode"),
    "clock": ("sample_tm", "ActivityStartTime/Time", "Activity_StartTime"),
    "zone": (
        "sample_start_time_datum_cd",
        "ActivityStartTime/TimeZoneCode",
        "Activity_StartTimeZone",
    ),
}

# These patterns match normalized headings. All but the first two may also be affixed to the name of
# a result column, as in `thm_flag`.
ANALYTE_HEADING = re.compile(
    r"(analyte|parameter|param|compound|constituent|determinand|characteristic|test)(name)?"
    r"|chemicalname"
)
RESULT_HEADING = re.compile(
    r"(final|reported|numeric)?(results?|value|amount|conc(entration)?)(value)?"
)
_FLAG_WORD = r"flags?|qual(ifier)?s?|cen(s|sor|sored)?"
FLAG_HEADING = re.compile(
    rf"(result|lab|data|is|lo[dq]|m?dl|(no[nt])?detect|nd)?({_FLAG_WORD})(code)?"
)
# A column under one of these holds flags only if a cell marks a non-detect.
POSSIBLE_FLAG_HEADING = re.compile(
    rf"{FLAG_HEADING.pattern}|(result|lab|is)?(remarks?|rmk|(no[nt])?detect(ed|ion)?|status|sign"
    r"|(detection)?condition|operator|prefix|comments?|notes?|nd|bdl|below(lo[dq]|m?dl)|[qr])(code)?"
)
# `limit` alone is excluded, since it may be a regulatory limit.
LIMIT_HEADING = re.compile(
    r"[mr]?dl|m?rl|lo[dqr]|pql|(method|reporting)?(detection|reporting|quant\w+)limit"
)
UNIT_HEADING = re.compile(r"(result|report(ing|ed))?(units?(ofmeasure(ment)?|code|name)?|uom)")


def normalize_heading(name: str) -> str:
    """Case-fold `name` and remove its punctuation, since R changes `/` to `.`."""
    return re.sub(r"[\W_]+", "", name).casefold()


def find_documented_headings(names: Iterable[str], role: HeadingRole) -> list[str]:
    """Return those of `names` that are documented for `role`, in order of preference."""
    name_by_key = {normalize_heading(name): name for name in names}
    documented_keys = map(normalize_heading, _DOCUMENTED_HEADINGS[role])
    return [name_by_key[key] for key in documented_keys if key in name_by_key]


def find_documented_heading(names: Iterable[str], role: HeadingRole) -> str | None:
    """Return the preferred one of `names` that is documented for `role`, if any."""
    return next(iter(find_documented_headings(names, role)), None)


def match_headings(names: Iterable[str], pattern: re.Pattern[str]) -> list[str]:
    """Return those of `names` whose normalized form matches `pattern` in full."""
    return [name for name in names if pattern.fullmatch(normalize_heading(name))]

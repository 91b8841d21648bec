"""Joining of lab sheets: long, flagged, transposed, and with units and time zones."""

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import load_test_dataset, simulate_eem_frame
from support.exports import write_file
from support.lab_sheets import (
    BY_ID,
    BY_TIME,
    LONG_OPTIONS,
    SCAN_TIMES,
    format_csv,
    join_lab_sheet,
    read_response,
)

import dbp_cv as api
from dbp_cv.errors import InputError
from dbp_cv.io.table_reader import read_table

USGS_SHEET = """\
site_no,sample_dt,sample_tm,sample_end_tm,parm_short_nm,unit_cd,remark_cd,result_va,rpt_lev_va
1,2024-07-01,10:05,10:30,"Tribromomethane, wu",ug/L,<,0.2,0.1
1,2024-07-01,10:05,10:30,"Trichloromethane, wu",ug/L,E,31,0.1
1,2024-07-01,11:05,11:30,"Tribromomethane, wu",ug/L,U,,0.3
1,2024-07-01,11:05,11:30,"Trichloromethane, wu",ug/l,,42,0.1
"""
PORTAL_HEADINGS = {
    "legacy": "ActivityIdentifier,CharacteristicName,ResultSampleFractionText,ResultMeasureValue,"
    "ResultMeasure/MeasureUnitCode,ResultDetectionConditionText,MeasureQualifierCode,"
    "DetectionQuantitationLimitMeasure/MeasureValue,"
    "DetectionQuantitationLimitMeasure/MeasureUnitCode",
    "wqx3": "ActivityIdentifier,Result_Characteristic,Result_SampleFraction,Result_Measure,"
    "Result_MeasureUnit,Result_ResultDetectionCondition,Result_MeasureQualifierCode,"
    "DetectionLimit_MeasureA,DetectionLimit_MeasureUnitA",
}
PORTAL_ROWS = """
a,Chloroform,Total,,,Not Detected,,0.5,ug/l
b,Chloroform,Total,0.4,ug/L,,U,0.4,ug/L
c,Chloroform,Total,7,ug/L,,J,0.4,ug/L
a,Organic carbon,Dissolved,2,mg/L,,,,
a,Organic carbon,Total,3,mg/L,,,,
a,Bromide,,,,Present Below Quantification Limit,,20,ug/L
b,Bromide,,0.05,mg/L,,,,
a,Iron,,,,Present Above Quantification Limit,,9,mg/L
"""
RESULTS = st.none() | st.tuples(st.integers(1, 9999).map(lambda n: n / 8), st.booleans())


def test_usgs_sheet_joined_by_time_gives_a_column_per_analyte(tmp_path):
    table = join_lab_sheet(tmp_path, USGS_SHEET, *BY_TIME, "sample_dt")
    assert table.get_column("Tribromomethane, wu").text == ["<0.2", "<0.3", None]
    assert not table.has_column("result_va")
    values, censored, unit = read_response(tmp_path, "Trichloromethane, wu")
    assert (values, censored, unit.lower()) == ([31, 42], [False, False], "ug/l")
    with pytest.raises(InputError, match="mg/L is expected"):
        read_response(tmp_path, "Trichloromethane, wu", unit="mg/L")


@pytest.mark.parametrize("comment_count", [3, 400])
def test_nwis_rdb_comments_and_column_formats_are_skipped(tmp_path, comment_count):
    rows = [
        ["sample_dt", "sample_tm", "parm_cd", "remark_cd", "result_va"],
        ["10d", "5d", "5s", "1s", "12s"],
        ["2024-07-01", "10:00", "00681", "", "2.5"],
        ["2024-07-01", "10:00", "32106", "<", ".2"],
    ]
    sheet = "#  P00681 - Organic carbon, water, filtered\n" * comment_count + format_csv(rows, "\t")
    table = join_lab_sheet(tmp_path, sheet, *BY_TIME, "sample_dt")
    assert [table.get_column(name).text[0] for name in ("p00681", "p32106")] == ["2.5", "<.2"]


@pytest.mark.parametrize("separator", "/.")
@pytest.mark.parametrize("profile", PORTAL_HEADINGS)
def test_water_quality_portal_headings_are_recognized(tmp_path, profile, separator):
    sheet = PORTAL_HEADINGS[profile].replace("/", separator) + PORTAL_ROWS
    table = join_lab_sheet(tmp_path, sheet, "--id", "ActivityIdentifier")
    assert read_response(tmp_path, "Chloroform")[:2] == ([0.5, 0.4, 7], [True, True, False])
    assert table.get_column("Organic carbon, Dissolved").text == ["2", None, None]
    assert table.get_column("Organic carbon, Total").text == ["3", None, None]
    for response, message in ("Bromide", "not in ug/L"), ("Iron", "'>9'"):
        with pytest.raises(InputError, match=message):
            read_response(tmp_path, response)


def test_water_quality_portal_qualifiers_and_unquantified_results_are_applied(tmp_path):
    rows = "\na,thm,,,,Detected Not Quantified,,0.5,ug/L\nb,thm,,2,ug/L,,,,\na,haa,,12,ug/L,,R,,\n"
    join_lab_sheet(tmp_path, PORTAL_HEADINGS["wqx3"] + rows, "--id", "ActivityIdentifier")
    assert read_response(tmp_path, "thm")[:2] == ([0.5, 2], [True, False])
    with pytest.raises(InputError, match="'12 R'"):
        read_response(tmp_path, "haa")


@pytest.mark.parametrize("headings", ["Analyte,Result", "Stoff,Wert"])
@pytest.mark.parametrize("join", [BY_ID, (*BY_TIME, "time")])
def test_long_sheet_with_undocumented_headings_is_rejected_with_the_options_to_use(
    tmp_path, headings, join
):
    sheet = f"id,time,{headings}\na,{SCAN_TIMES[0]},thm,1\na,{SCAN_TIMES[0]},haa,2\n"
    with pytest.raises(InputError, match=r"--analyte-column.*--result-column"):
        join_lab_sheet(tmp_path, sheet, *join)


def test_different_analytes_never_share_a_column(tmp_path):
    sheet = "id,Analyte,Result\na,thm,1\nb,haa,2\n"
    with pytest.raises(InputError, match="--analyte-column 'Analyte' --result-column 'Result'"):
        join_lab_sheet(tmp_path, sheet, *BY_ID)
    table = join_lab_sheet(tmp_path, sheet, *BY_ID, *LONG_OPTIONS)
    assert table.get_column("thm").text == ["1", None, None]
    assert table.get_column("haa").text == [None, "2", None]


def test_conflicting_rows_are_rejected_if_they_match_a_scan(tmp_path):
    sheet = "id,Analyte,Result\na,thm,1\na,thm,1\nz,thm,2\nz,thm,3\n"
    assert join_lab_sheet(tmp_path, sheet, *BY_ID, *LONG_OPTIONS).get_column("thm").text[0] == "1"
    with pytest.raises(
        InputError, match=r"line 6: 'thm' is 4, and 1 for the same sample in line 2"
    ):
        join_lab_sheet(tmp_path, sheet + "a,THM,4\n", *BY_ID, *LONG_OPTIONS)
    sheet = "time,thm\n2024-07-01 10:50,1\n2024-07-01 11:10,2\n"
    with pytest.raises(InputError, match="equally near"):
        join_lab_sheet(tmp_path, sheet, *BY_TIME, "time")
    table = join_lab_sheet(tmp_path, sheet + "2024-07-01 11:01,3\n", *BY_TIME, "time")
    assert table.get_column("thm").text == [None, "3", None]


@pytest.mark.parametrize(
    ("headings", "first_row", "second_row", "options"),
    [
        ("thm,flag", "0.5,<", "7,", []),
        ("thm,Qualifier", "0.5,U", "7,J", []),
        ("thm,ph,THM_qual", "0.5,7,UJ", "7,7,", []),
        ("thm,ph,thm_flag,thm_mdl", ",7,Not Detected,0.5", "7,7,Detected,0.5", []),
        ("thm,ph,thmCen", "0.5,7,TRUE", "7,7,FALSE", []),
        ("thm,detect_flag", "0.5,N", "7,Y", []),
        ("thm,remark,MDL", "0,ND,0.5", "7,,0.5", []),
        ("thm,ph,flag", "<0.5,7,U", "7,7,", []),
        (
            "thm,ph,x,y",
            ",7,U,0.5",
            "7,7,,1",
            "--result-column thm --flag-column x --limit-column y",
        ),
        ("thm,y", "ND,0.5", "7,1", "--result-column thm --limit-column y"),
    ],
)
def test_flag_and_limit_columns_mark_non_detects(
    tmp_path, headings, first_row, second_row, options
):
    sheet = f"id,{headings}\na,{first_row}\nb,{second_row}\n"
    table = join_lab_sheet(tmp_path, sheet, *BY_ID, *(options and options.split()))
    assert table.get_column("thm").text == ["<0.5", "7", None]
    if not options:  # A table that the user joined gives the same result.
        write_file(
            tmp_path / "out/table.csv",
            sheet.replace("id,", "254,").replace("\na", "\n1").replace("\nb", "\n2"),
        )
        assert read_response(tmp_path, "thm")[:2] == ([0.5, 7], [True, False])


@pytest.mark.parametrize("heading", ["flag", "Zeichen"])
def test_flag_column_that_could_annotate_several_results_is_rejected(tmp_path, heading):
    with pytest.raises(InputError, match="--flag-column and --result-column"):
        join_lab_sheet(tmp_path, f"id,thm,haa,{heading}\na,1,2,<\nb,3,4,\n", *BY_ID)
    frame = simulate_eem_frame(8).with_columns(pl.Series(heading, ["<", *[None] * 7]))
    with pytest.raises(InputError, match="'thm_flag'"):
        load_test_dataset(frame)


def test_unknown_flag_or_missing_limit_is_rejected_on_loading(tmp_path):
    options = *BY_ID, "--flag-column", "q"
    for row, message in ("1,R", "'R' is no unit or qualifier"), (",U", "no limit"):
        join_lab_sheet(tmp_path, f"id,thm,q\na,{row}\nb,2,\n", *options)
        with pytest.raises(InputError, match=message):
            read_response(tmp_path, "thm")
    with pytest.raises(InputError, match="does not say which is a non-detect"):
        join_lab_sheet(tmp_path, "id,thm,q\na,1,T\nb,2,F\n", *options)


@pytest.mark.parametrize("options", [[], ["--flag-column", "Qualifier"]])
def test_other_columns_of_a_long_sheet_censor_nothing(tmp_path, options):
    sheet = (
        "id,Site,Analyst,Compliance,Notes,Analyte,Result (mg/L),Qualifier\n"
        "a,U1,ND,Below limit,below normal water level,thm,12,\n"
        'b,D1,,Above limit,"pH 7; chlorine, not detected",thm,14,U\n'
        "c,U,MB,,,thm,15,1\n"
    )
    table = join_lab_sheet(tmp_path, sheet, *BY_ID, *LONG_OPTIONS, *options)
    assert table.get_column("Site").text == ["U1", "D1", "U"]
    assert read_response(tmp_path, "thm") == ([12, 14, 15], [False, True, False], "mg/L")


def test_no_limit_is_used_if_there_are_several(tmp_path, caplog):
    sheet = "id,Analyte,Result,method_detection_limit,reporting_detection_limit\na,thm,ND,0.2,1\n"
    assert join_lab_sheet(tmp_path, sheet, *BY_ID, *LONG_OPTIONS).get_column("thm").text[0] == "ND"
    assert "--limit-column" in caplog.text


def test_jar_test_table_is_not_read_as_a_long_sheet(tmp_path):
    sheet = "id,Test,Chemical,Concentration,thm\na,1,alum,10,50\nb,2,ferric,20,40\n"
    assert join_lab_sheet(tmp_path, sheet, *BY_ID).get_column("thm").text == ["50", "40", None]


def test_run_fit_and_validate_use_the_flags_of_a_joined_table(tmp_path):
    frame = simulate_eem_frame(24).with_columns(thm_flag=pl.Series(["<", None, None] * 8))
    options = {"response": "thm_ppb", "features": "auto"}
    results = api.cross_validate(frame, tmp_path, folds=3, report=False, **options)
    model = api.fit(frame.head(15), **options)
    assert (results.summary["non_detects"], model.summary.non_detects) == (8, 5)
    assert api.validate(model, frame.tail(9)).predictions["censored"].sum() == 3


def test_dashes_are_missing_values_and_unused_headings_may_repeat(tmp_path):
    sheet = 'id,"DOC\n(mg C/L)",Date,haa,Date\na,2,1 May,---,2 May\nb,3,1 May,8,2 May\n'
    join_lab_sheet(tmp_path, sheet, *BY_ID)
    assert read_response(tmp_path, "haa")[0] == [8]
    assert read_response(tmp_path, "DOC") == ([2, 3], [False, False], "mg C/L")
    with pytest.raises(InputError, match="duplicate header: 'Date'"):
        read_table(tmp_path / "lab.csv").get_column("Date")


@pytest.mark.parametrize(
    ("sheet", "options"),
    [
        ("id,a,b\nthm,<0.5,7\nhaa,1,2\n", []),
        ("Report\nid,,,a,b\nParameter,Unit,RDL,11,12\nthm,ug/L,0.5,<0.5,7\nEnd\n", []),
        (",id,a,b\nStoff,Methode,,\nthm,GC,<0.5,7\n", ["--analyte-column", "Stoff"]),
    ],
)
def test_transposed_sheet_is_joined_by_id(tmp_path, sheet, options):
    assert join_lab_sheet(tmp_path, sheet, *BY_ID, *options).get_column("thm").text == [
        "<0.5",
        "7",
        None,
    ]
    assert read_response(tmp_path, "thm")[2] == ("ug/L" if "Unit" in sheet else None)


def test_transposed_sheet_is_joined_by_time(tmp_path):
    table = join_lab_sheet(
        tmp_path, f"time,{SCAN_TIMES[1]},{SCAN_TIMES[2]}\nthm,1,2\n", *BY_TIME, "time"
    )
    assert table.get_column("thm").text == [None, "1", "2"]


@pytest.mark.parametrize(
    ("sheet", "message"),
    [(",id,a,b\nthm,GC,1,7\n", "--analyte-column"), ("id,a,,b,\nthm,1,U,7,\n", "under none")],
)
def test_ambiguous_transposed_sheet_is_rejected(tmp_path, sheet, message):
    with pytest.raises(InputError, match=f"a sample in each column.*{message}"):
        join_lab_sheet(tmp_path, sheet, *BY_ID)


def test_transposed_sheet_keeps_its_units_and_reports_a_missing_heading(tmp_path):
    sheet = "Parameter,Units,a,b\nthm,mg/L,1,2\n"
    join_lab_sheet(tmp_path, sheet, "--id", "Parameter")
    assert read_response(tmp_path, "thm") == ([1, 2], [False, False], "mg/L")
    with pytest.raises(InputError, match="a sample in each column, and no heading 'id'"):
        join_lab_sheet(tmp_path, sheet, *BY_ID)


@pytest.mark.parametrize(
    "heading", ["thm (mg/L)", "thm [mg L-1]", "thm, mg/L", "thm_mg_l", "thm_ppm"]
)
def test_heading_unit_must_match_the_option_and_the_model(heading):
    frame = simulate_eem_frame(16).rename({"thm_ppb": heading})
    load_test_dataset(frame, response=heading, unit="mg/L")
    with pytest.raises(InputError, match="µg/L is expected"):
        load_test_dataset(frame, response=heading, unit="µg/L")
    model = api.fit(simulate_eem_frame(12, seed=2), response="thm_ppb", features="auto")
    for command in api.validate, api.update:
        with pytest.raises(InputError, match="ppb is expected"):
            command(model, frame, response=heading)


@pytest.mark.parametrize(
    ("sheet", "expected"),
    [
        ("time,thm\n2024-07-01 11:00 EDT,8\n", ["8", None, None]),
        ("time,thm\n1 July 2024 11:00 AM CDT,8\n", [None, "8", None]),
        ("time,thm\n2024-07-01 19:00 UTC+2,8\n", [None, None, "8"]),
        ("time,clock,Time zone,thm\n2024-07-01,11:00,EDT,8\n", ["8", None, None]),
    ],
)
def test_time_join_accounts_for_named_time_zones(tmp_path, sheet, expected):
    table = join_lab_sheet(
        tmp_path, sheet, *BY_TIME, "time", times=[f"{t} EST" for t in SCAN_TIMES]
    )
    assert table.get_column("thm").text == expected


def test_unknown_time_zone_matches_only_itself(tmp_path):
    sheet = f"time,thm\n{SCAN_TIMES[0]} IST,8\n"
    times = [f"{time} IST" for time in SCAN_TIMES]
    assert (
        join_lab_sheet(tmp_path, sheet, *BY_TIME, "time", times=times).get_column("thm").text[0]
        == "8"
    )
    for zone, message in (" EST", "does not know"), ("", "has none"):
        with pytest.raises(InputError, match=message):
            join_lab_sheet(
                tmp_path, sheet, *BY_TIME, "time", times=[time + zone for time in SCAN_TIMES]
            )


def test_time_join_skips_field_blanks_and_rejects_several_sites(tmp_path):
    sheet = (
        "Location_Identifier,Activity_TypeCode,time,Result_Characteristic,Result_Measure\n"
        "1,Quality Control Sample-Field Blank,2024-07-01 10:00,thm,0.1\n"
        "1,Sample-Routine,2024-07-01 10:10,thm,44\n"
    )
    assert join_lab_sheet(tmp_path, sheet, *BY_TIME, "time").get_column("thm").text[0] == "44"
    with pytest.raises(InputError, match="different sites"):
        join_lab_sheet(
            tmp_path, sheet + "2,Sample-Routine,2024-07-01 10:05,thm,9\n", *BY_TIME, "time"
        )


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(
    results=st.lists(st.tuples(RESULTS, RESULTS), min_size=3, max_size=3),
    flag=st.sampled_from(["<", "U", "ND", "Not Detected"]),
    limit_in_result=st.booleans(),
    delimiter=st.sampled_from(",;\t"),
    rng=st.randoms(use_true_random=False),
)
def test_wide_long_and_flagged_sheets_give_the_same_table(
    tmp_path_factory, results, flag, limit_in_result, delimiter, rng
):
    analytes = ["thm", "haa"]
    results[0] = ((0.5, True), (0.25, True))  # These reveal the decimal mark.

    def format_number(value):
        return str(value).replace(".", "," if delimiter == ";" else ".")

    def format_inline(result):
        return "" if result is None else "<" * result[1] + format_number(result[0])

    def format_flagged(result):
        value, is_censored = result or (None, False)
        number = format_number(value) if result else ""
        if not is_censored:
            return [number, "", format_number(0.01)]
        return [number, flag, ""] if limit_in_result else ["", flag, number]

    samples = list(zip("abc", results, strict=True))
    long_rows = [
        [name, analyte, *format_flagged(result)]
        for name, pair in samples
        for analyte, result in zip(analytes, pair, strict=True)
    ]
    rng.shuffle(long_rows)
    sheets = [
        ([["id", *analytes], *([name, *map(format_inline, pair)] for name, pair in samples)], []),
        ([["id", "parm_nm", "result_va", "remark_cd", "rpt_lev_va"], *long_rows], []),
        (
            [["id", "Analyte", "Result", "x", "y"], *long_rows],
            [*LONG_OPTIONS, "--flag-column", "x", "--limit-column", "y"],
        ),
        (
            [
                [
                    "id",
                    *(analyte + suffix for analyte in analytes for suffix in ("", " flag", " MDL")),
                ],
                *(
                    [name, *format_flagged(thm), *format_flagged(haa)]
                    for name, (thm, haa) in samples
                ),
            ],
            [],
        ),
    ]
    expected = {
        name: [result and "<" * result[1] + str(result[0]) for result in pair]
        for name, pair in samples
    }
    for rows, options in sheets:
        directory = tmp_path_factory.mktemp("sheet")
        table = join_lab_sheet(directory, format_csv(rows, delimiter), *BY_ID, *options)
        assert set(table.column_names) == {"id", "scanned", *analytes}
        columns = (table.get_column(name).text for name in ("id", *analytes))
        assert {name: cells for name, *cells in zip(*columns, strict=True)} == expected

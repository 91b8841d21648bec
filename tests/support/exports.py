"""Small exports in each instrument's layout, and helpers that run `dbp-cv import` in-process."""

import numpy as np
from typer.testing import CliRunner

from dbp_cv.cli import app
from dbp_cv.io.table_reader import read_table

EXCITATION = np.arange(240.0, 361, 10)
EMISSION = np.arange(250.0, 521, 2.5)


def make_eem(height=100.0, excitation=EXCITATION, emission=EMISSION):
    """Return one fluorophore's EEM, of shape (excitation_count, emission_count).

    It is zero where the emission wavelength does not exceed the excitation wavelength.
    """
    peak = np.exp(-(((excitation[:, None] - 300) / 60) ** 2) - ((emission - 420) / 70) ** 2)
    return (height * peak * (emission > excitation[:, None])).round(4)


FLAT_EEM = np.ones_like(make_eem())


def format_delimited(rows, separator):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def format_matrix(
    values, excitation=EXCITATION, emission=EMISSION, corner="", separator=",", rows="emission"
):
    """Return a plain matrix with both axes. `rows` names the axis that runs down the file."""
    if rows == "emission":
        row_axis, column_axis, cells = emission, excitation, values.T
    else:
        row_axis, column_axis, cells = excitation, emission, values
    body = np.column_stack([row_axis, cells])
    return format_delimited([[corner, *column_axis], *body], separator)


def format_aqualog(values):
    text = format_matrix(
        values[::-1], excitation=EXCITATION[::-1], corner="Sample - Blank", separator="\t"
    )
    header, body = text.split("\n", 1)
    padding = "\t" * len(EXCITATION)
    return f"{header}\nnm{padding}\nNormalized by 12.5{padding}\n{body}"


def format_hitachi(values):
    preamble = "Sample:\t'1\nRun Date:\t09:00:00, 01/02/2020\n\nEX  Start WL:\t240.0 nm\n\n"
    peaks = "Peaks\nNo.\tEX\tEM\tHeight\n1\t300.0\t420.0\t500.0\n\n"
    return f"{preamble}{peaks}Data Points\n" + format_matrix(values, separator="\t ")


def format_shimadzu(values, corner="EX Wavelength/EM Wavelength"):
    preamble = '"[Data]"\n"Interval:","10.0 nm"\n\n"RawData"\n'
    return preamble + format_matrix(values, corner=f'"{corner}"', rows="excitation")


def format_jasco(values):
    preamble = "TITLE\t\nORIGIN\tJASCO\nFIRSTX\t250\nNPOINTS\t109\nXYDATA\n"
    return preamble + format_matrix(values, separator="\t") + "\n[Comments]\nResponse\t10 msec\n"


def format_cary(eems_by_name):
    """Return a Cary Eclipse export with a pair of columns per emission scan."""
    scans = [
        (f"{name}_EX_{excitation:.2f}", values[index])
        for index, excitation in enumerate(EXCITATION)
        for name, values in eems_by_name.items()
    ]
    rows = [
        [cell for label, _ in scans for cell in (label, "")],
        ["Wavelength (nm)", "Intensity (a.u.)"] * len(scans),
        *(
            [cell for _, scan in scans for cell in (emission, scan[index])]
            for index, emission in enumerate(EMISSION)
        ),
    ]
    trailer = f"\n{scans[0][0]},\nStart (nm)     250.00\n[Excitation (nm)] , 240.0000\n"
    return format_delimited([[*row, ""] for row in rows], ",") + trailer


def format_cary_3d(values):
    """Return a Cary Eclipse export with one column per emission scan."""
    rows = [
        ["Wavelength (nm)", "Intensity (a.u.)", "Z Axis", ""],
        ["", *(f"a_EX_{excitation:.2f}" for excitation in EXCITATION)],
        ["", *range(1, len(EXCITATION) + 1)],
        *np.column_stack([EMISSION, values.T]),
    ]
    return format_delimited(rows, ",")


def format_long_table(eems_by_name):
    rows = [
        [emission, name, excitation, values[excitation_index, emission_index]]
        for emission_index, emission in enumerate(EMISSION)
        for name, values in eems_by_name.items()
        for excitation_index, excitation in enumerate(EXCITATION)
    ]
    return format_delimited([["Emission (nm)", "Sample", "ex_nm", "Intensity (a.u.)"], *rows], ",")


def format_contour(values, header="Long Name\tSample - Blank\tS1c/R1c\nnm\tnm\t\n"):
    rows = [
        (excitation, emission, values[excitation_index, emission_index])
        for excitation_index, excitation in enumerate(EXCITATION)
        for emission_index, emission in enumerate(EMISSION)
    ]
    return header + format_delimited(rows, "\t")


def format_jcamp(values, axis=EMISSION, quantity="ABSORBANCE", axis_unit="NANOMETERS"):
    records = {
        "TITLE": "a",
        "JCAMP-DX": 4.24,
        "XUNITS": axis_unit,
        "YUNITS": quantity,
        "XFACTOR": 1,
        "YFACTOR": 1,
        "FIRSTX": axis[0],
        "LASTX": axis[-1],
        "NPOINTS": len(axis),
        "XYDATA": "(X++(Y..Y))",
    }
    rows = [
        [axis[start], *(f"{value:.4f}" for value in values[start : start + 6])]
        for start in range(0, len(axis), 6)
    ]
    header = "".join(f"##{label}={value}\n" for label, value in records.items())
    return header + format_delimited(rows, " ") + "##END=\n"


def format_tecan(spectra_by_well, axis=EMISSION):
    """Return a Magellan export: a row for each well, and a log padded to the same width."""
    rows = [["Spectrum data"], ["[nm]", *axis]]
    rows += [[well, *spectrum] for well, spectrum in spectra_by_well.items()]
    rows += [[], ["Date of measurement: "], ["SPARK"], ["Plate area: A1-H12"], ["Mode: Absorbance"]]
    return format_delimited([row + [""] * (len(axis) + 1 - len(row)) for row in rows], ",")


def format_gen5(spectra_by_well, axis=EMISSION):
    """Return a BioTek Gen5 export: a column for each well, and a plate-shaped block of results."""
    rows = [["Software Version", "3.12"], [], ["Read", "Scan"], ["", "Absorbance Spectrum"], []]
    rows += [["Wavelength", *spectra_by_well], *zip(axis, *spectra_by_well.values(), strict=True)]
    rows += [[], ["Results"], ["", *range(1, 13)]]
    rows += [[letter, *[1.5] * 12, "Max OD"] for letter in "ABCDEFGH"]
    return format_delimited(rows, "\t")


def format_two_columns(values, heading=""):
    """Return `heading`, and then a row for each EMISSION wavelength and its value."""
    return heading + format_delimited(zip(EMISSION, values, strict=True), ",")


# The readers whose examples hold only the first row of the EEM, as a one-dimensional spectrum.
SPECTRUM_READER_NAMES = "spectrum_columns", "microplate", "wide_table", "vendor_formats"
# By reader module and layout, a function that formats one EXCITATION by EMISSION matrix.
FORMATTERS_BY_READER = {
    "eem_matrix": {
        "plain": format_matrix,
        "transposed": lambda values: format_matrix(values, rows="excitation"),
        "no corner": lambda values: format_matrix(values).removeprefix(","),
        "spaces": lambda values: format_matrix(values, corner="em by ex", separator="  "),
        "decimal commas": lambda values: format_matrix(values, separator=";").replace(".", ","),
        "labelled axes": lambda values: format_matrix(values, [f"Ex{nm:g}" for nm in EXCITATION]),
        "Int(250)": lambda values: format_matrix(
            values, [f"Int({nm:g})" for nm in EXCITATION], corner="EmWl [nm]"
        ),
        "fluoromax": lambda values: format_matrix(values, corner="F1", separator="\t"),
        "aqualog": format_aqualog,
        "hitachi": format_hitachi,
        "shimadzu": format_shimadzu,
        "jasco": format_jasco,
    },
    "eem_contour": {"xyz": format_contour},
    "spectrum_columns": {"two columns": lambda values: format_two_columns(values[0], "nm,Abs\n")},
    "wide_table": {
        "wide": lambda values: format_delimited([["sample", *EMISSION], ["a", *values[0]]], ",")
    },
    "microplate": {
        "tecan": lambda values: format_tecan({"A1": values[0]}),
        "gen5": lambda values: format_gen5({"A1": values[0], "A2": [""] * len(EMISSION)}),
    },
    "vendor_formats": {"jcamp": lambda values: format_jcamp(values[0])},
    "cary": {"cary": lambda values: format_cary({"a": values}), "cary 3d": format_cary_3d},
    "long_table": {"long": lambda values: format_long_table({"a": values})},
    "unsupported_formats": {
        "synchronous": lambda values: format_cary_3d(values).replace("_EX_", "_SYN_"),
        "edinburgh": lambda values: (
            "Type,Emission Scan\n" + format_matrix(values, corner="Fixed/Offset")
        ),
        "perkinelmer": lambda values: (
            "PE FL\n#DATA\n" + format_delimited(zip(EMISSION, values[0], strict=True), "\t")
        ),
    },
}
# By layout, the formatters whose output imports as the whole EEM.
EEM_FORMATTERS = {
    layout: formatter
    for reader_name, formatters in FORMATTERS_BY_READER.items()
    if reader_name not in ("unsupported_formats", *SPECTRUM_READER_NAMES)
    for layout, formatter in formatters.items()
}


def write_file(path, content, encoding="utf-8"):
    """Write `content`, which is text or bytes, creating parent directories. Return `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
    return path


def run_import(*arguments):
    """Run `dbp-cv import` in-process. Bad input raises InputError."""
    result = CliRunner().invoke(app, ["import", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def import_table(directory, *arguments):
    """Import to `directory`/out/table.csv, and return that table."""
    output_path = directory / "out" / "table.csv"
    run_import(*arguments, "--out", output_path)
    return read_table(output_path)


def import_eems(directory, *arguments):
    """Import exports whose rows are emission wavelengths, and return each sample's EEM."""
    table = import_table(directory, *arguments, "--rows", "emission")
    return table.spectra.reshape(-1, *FLAT_EEM.shape)

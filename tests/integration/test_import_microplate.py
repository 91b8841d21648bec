"""Plate readers' exports: wells, logs, blocks of results and overflow markers."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.exports import format_delimited, format_gen5, format_tecan, import_table, write_file

from dbp_cv.errors import InputError
from dbp_cv.instruments.readers import read_scans
from dbp_cv.instruments.source_file import SourceFile

WELLS = [f"{letter}{number}" for letter in "ABCDEFGH" for number in range(1, 13)]
AXIS = list(range(240, 300, 2))
VALUES = np.random.default_rng(0).uniform(0.1, 3, (len(WELLS), len(AXIS))).round(4)


def format_icontrol(spectra_by_well, axis):
    rows = [
        ["Application: Tecan i-control"],
        ["Mode", "", "", "Absorbance"],
        ["Flashes", "", "", 25],
    ]
    rows += [[], ["Wavel.", *axis], *([well, *values] for well, values in spectra_by_well.items())]
    return format_delimited([*rows, [], ["End Time:", "2024-03-07 11:31"]], ";")


def format_bmg(spectra_by_well, axis):
    rows = [["Well", "Content", *["Raw Data (Abs Spectrum)"] * len(axis)]]
    rows += [["", "Wavelength [nm]", *axis]]
    return format_delimited(
        rows + [[well, "Sample X1", *values] for well, values in spectra_by_well.items()], ","
    )


def format_with_temperature(spectra_by_well, axis):
    rows = [["Absorbance"], ["", "Wavelength", "Temperature(°C)", *spectra_by_well]]
    columns = zip(axis, *spectra_by_well.values(), strict=True)
    return format_delimited(
        rows + [["", wavelength, 23.5, *values] for wavelength, *values in columns], "\t"
    )


FORMATTERS = [format_tecan, format_gen5, format_icontrol, format_bmg, format_with_temperature]


def map_wells(values):
    return dict(zip(WELLS, values.tolist(), strict=False))


@pytest.mark.parametrize("formatter", FORMATTERS)
@pytest.mark.parametrize(("well_count", "point_count"), [(96, 30), (96, 5), (12, 12), (3, 3)])
def test_each_well_is_a_sample(tmp_path, formatter, well_count, point_count):
    expected = VALUES[:well_count, :point_count]
    path = write_file(tmp_path / "a.txt", formatter(map_wells(expected), AXIS[:point_count]))
    table = import_table(tmp_path, path, "--repeats", "average")
    assert table.get_column("id").text == WELLS[:well_count]
    assert_array_equal(table.grid.emission, AXIS[:point_count])
    assert_array_equal(table.spectra, expected)
    kind = read_scans(SourceFile(path))[0].kind
    assert (kind.axis_unit, kind.quantity) == ("nm", "absorbance")


@pytest.mark.parametrize("formatter", FORMATTERS)
@pytest.mark.parametrize("marker", ["Overflow", "OVER", "OVRFLW", "#SAT"])
def test_overflow_markers_are_saturated_and_empty_wells_are_omitted(tmp_path, formatter, marker):
    spectra = map_wells(VALUES)
    spectra["A2"][0], spectra["H12"] = marker, [""] * len(AXIS)
    table = import_table(tmp_path, write_file(tmp_path / "a.txt", formatter(spectra, AXIS)))
    assert table.get_column("id").text == WELLS[:-1]
    assert np.argwhere(table.saturated_mask).tolist() == [[1, 0]]


def test_overflow_markers_are_saturated_outside_a_plate(tmp_path):
    values = ["OVER", *VALUES[0, 1:]]
    table = import_table(
        tmp_path,
        write_file(tmp_path / "a.txt", format_delimited(zip(AXIS, values, strict=True), ",")),
    )
    assert np.argwhere(table.saturated_mask).tolist() == [[0, 0]]


@pytest.mark.parametrize("formatter", [format_tecan, format_gen5])
def test_two_reads_of_a_well_are_rejected(tmp_path, formatter):
    text = formatter(map_wells(VALUES), AXIS) + formatter(map_wells(VALUES / 2), AXIS)
    with pytest.raises(InputError, match="2 scans of well A1"):
        import_table(tmp_path, write_file(tmp_path / "a.txt", text), "--repeats", "average")


def test_sample_without_a_well_name_is_kept_and_the_log_is_dropped(tmp_path):
    spectra = map_wells(VALUES[:4]) | {"river": VALUES[4]}
    table = import_table(tmp_path, write_file(tmp_path / "a.csv", format_tecan(spectra, AXIS)))
    assert table.get_column("id").text == list(spectra)
    assert_array_equal(table.spectra, VALUES[:5])


def test_mistyped_wavelength_does_not_truncate_a_plate(tmp_path):
    text = format_gen5(map_wells(VALUES), AXIS).replace("\n270\t", "\n27o\t")
    with pytest.raises(InputError, match="'27o' is not a wavelength"):
        import_table(tmp_path, write_file(tmp_path / "a.txt", text))


def test_softmax_plate_format_is_rejected_by_name(tmp_path):
    rows = [["##BLOCKS= 1"], ["Plate:", "Plate1", 1.3, "PlateFormat", "Spectrum", "Absorbance"]]
    rows += [["", "Temperature(°C)", 1, 2], [525, 23.5, 0.1, 0.2], ["", "", 0.3, 0.4], ["~End"]]
    with pytest.raises(InputError, match="SoftMax Pro export in plate format"):
        import_table(
            tmp_path, write_file(tmp_path / "a.txt", format_delimited(rows, "\t"), "utf-16")
        )


def test_monitoring_wells_with_short_rows_are_all_samples(tmp_path):
    rows = [",".join(map(str, ["Well", *range(230, 254, 2)]))]
    for index, name in enumerate(["B1", "B2", "MW4", "MW5", "B3"]):
        rows.append(name + f",0.{index + 1}" * 11 + ("," if index > 1 else ",0.1"))
    table = import_table(tmp_path, write_file(tmp_path / "wells.csv", "\n".join(rows)))
    assert table.spectra[:, 0].tolist() == [0.1, 0.2, 0.3, 0.4, 0.5]


def test_columns_named_like_wells_may_be_repeats(tmp_path):
    text = "Wavelength (nm),A1,A2,A1\n" + "".join(
        f"{wavelength},1,5,3\n" for wavelength in range(230, 254, 2)
    )
    table = import_table(tmp_path, write_file(tmp_path / "a.csv", text), "--repeats", "average")
    assert table.spectra[:, 0].tolist() == [2, 5]

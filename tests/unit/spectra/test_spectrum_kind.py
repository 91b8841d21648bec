"""Parse and compare the axis unit and the quantity of a spectrum."""

import pytest

from dbp_cv.spectra.spectrum_kind import SpectrumKind


def make_kind(axis_unit=None, quantity=None):
    return SpectrumKind(axis_unit=axis_unit, quantity=quantity)


@pytest.mark.parametrize(
    ("expected", "labels"),
    [
        ("nm", ["Wavelength (nm)", "Wavelength nm.", "[nm]", "NANOMETERS", "wavelength_nm"]),
        ("cm-1", ["1/CM", "cm^-1", "Wavenumber", "Raman shift", "Wavelength (cm⁻¹)"]),
        ("um", ["MICROMETERS", "Wavelength (µm)"]),
        (None, ["", "Wavelength", "Pixel", "column", "nm or cm-1"]),
    ],
)
def test_axis_labels_give_a_canonical_unit(expected, labels):
    assert {SpectrumKind.from_labels(axis_label=label).axis_unit for label in labels} == {expected}


@pytest.mark.parametrize(
    ("expected", "labels"),
    [
        ("absorbance", ["A", "Abs.", "ABSORBANCE", "OD", "-Log(T)", "s1_abs", "Absorbance (a.u.)"]),
        ("transmittance", ["T", "Transmittance", "Transmission"]),
        ("percent transmittance", ["%T", "T%", "T (%)", "% TRANSMITTANCE", "Percent T", "T*100"]),
        ("fractional transmittance", ["T (fraction)"]),
        ("percent reflectance", ["%R", "Reflectance (%)"]),
        ("log(1/R)", ["Log(1/R)", "log 1/R", "Absorbance, log(1/R)"]),
        ("Kubelka-Munk", ["KUBELKA-MUNK", "K-M", "F(R)"]),
        ("single beam", ["Single Beam", "single channel"]),
        ("intensity", ["Intensity (a.u.)", "Counts"]),
        ("first derivative of absorbance", ["Abs (1st derivative)"]),
        ("second derivative", ["2nd Deriv."]),
        (None, ["", "a.u.", "ARBITRARY UNITS", "Transmission main", "Crabs", "T1", "Abs / %T"]),
    ],
)
def test_quantity_labels_give_a_canonical_quantity(expected, labels):
    for label in labels:
        assert SpectrumKind.from_labels(quantity_label=label).quantity == expected, label


@pytest.mark.parametrize(
    ("pattern", "axis_unit", "quantity"),
    [
        ("A{}", None, "absorbance"),
        ("Abs_{}", None, "absorbance"),
        ("Abs {} nm", "nm", "absorbance"),
        ("T{}", None, "transmittance"),
        ("%T{}", None, "percent transmittance"),
        ("R{}.5", None, "reflectance"),
        ("{} cm-1", "cm-1", None),
        ("{}nm", "nm", None),
        ("nm_{}", "nm", None),
        *((pattern, None, None) for pattern in ("{}", "X{}", "f240_{}", "Wave_{}", "spc.{}")),
    ],
)
def test_column_names_state_a_kind(pattern, axis_unit, quantity):
    names = [pattern.format(wavelength) for wavelength in range(240, 260)]
    assert SpectrumKind.from_column_names(names) == make_kind(axis_unit, quantity)


def test_column_names_that_disagree_state_nothing():
    assert SpectrumKind.from_column_names(["A240", "T250"]) == SpectrumKind()


def test_only_known_and_different_values_conflict():
    unstated, percent, fractional = (
        make_kind(quantity=f"{scale}transmittance") for scale in ("", "percent ", "fractional ")
    )
    absorbance = make_kind("nm", "absorbance")
    assert unstated.find_conflict(absorbance) == "transmittance, not absorbance"
    assert make_kind("cm-1").find_conflict(absorbance) == "on an axis in cm-1, not nm"
    assert percent.find_conflict(fractional)
    assert make_kind(quantity="first derivative of absorbance").find_conflict(absorbance)
    for first, second in (SpectrumKind(), absorbance), (unstated, percent), (unstated, fractional):
        assert first.find_conflict(second) is second.find_conflict(first) is None
        assert first.fill_unknowns(second) == second.fill_unknowns(first) == second

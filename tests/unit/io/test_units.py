"""Units and qualifiers of lab results."""

import pytest
from support.tables import NIR_WAVELENGTHS, SAMPLE_VALUES, SPECTRA, read_rows

from dbp_cv.errors import InputError
from dbp_cv.io.units import are_units_compatible, strip_units_and_qualifiers


def test_units_row_applies_to_the_results(tmp_path):
    def strip_results(name, unit, first_result, expected_unit=None):
        rows = [
            [name, *NIR_WAVELENGTHS],
            [unit, *["AU"] * 40],
            [first_result, *SPECTRA[0]],
            *SAMPLE_VALUES[1:],
        ]
        return strip_units_and_qualifiers(read_rows(tmp_path, rows).get_column(name), expected_unit)

    assert strip_results("thm", "ug/L", 5).unit == "ug/L"
    assert strip_results("thm", "Hazen", 5).unit is None
    for case in ("thm", "mg/L", "5 ug/L"), ("thm (mg/L)", "", "5 ug/L"), ("thm", "mg/L", 5, "ppb"):
        with pytest.raises(InputError, match="mg/L"):
            strip_results(*case)
    assert are_units_compatible("mg C/L", "ppm") and are_units_compatible("mg N L-1", "mg/L as N")
    assert not are_units_compatible("mg/L as N", "mg/L as NO3") and not are_units_compatible(
        "ug/L DOC", "mg/L"
    )

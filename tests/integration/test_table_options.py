"""Table layouts and options, through the Python API."""

import openpyxl
import pytest
from numpy.testing import assert_allclose
from support import simulate_eem_frame
from support.tables import build_rows

import dbp_cv as api
from dbp_cv.errors import InputError


def test_wavelength_prefix_does_not_change_predictions(stan):
    plain = simulate_eem_frame(excitations=2).select("thm_ppb", r"^240_.*$")
    plain = plain.rename(lambda name: name.removeprefix("240_"))
    prefixed = plain.rename(lambda name: name if name == "thm_ppb" else f"A{name}")
    options = {"response": "thm_ppb", "top": 3, "draws": 200, "allow_unconverged": True}
    predictions = [
        api.predict(api.fit(frame, **options, preprocess="sg1"), frame)["predicted"]
        for frame in (plain, prefixed.with_row_index("F1"))
    ]
    assert_allclose(*predictions)


def test_sheet_option_applies_wherever_a_workbook_is_read(tmp_path):
    workbook = openpyxl.Workbook()
    path = tmp_path / "t.xlsx"
    for sheet, rows in (
        (workbook.active, [["a", "b"], [1, 2]]),
        (workbook.create_sheet("Data"), build_rows()),
    ):
        for row in rows:
            sheet.append(row)
    workbook.save(path)
    model = api.fit(path, response="thm", features="auto", preprocess="none", sheet="data")
    assert len(api.predict(model, path, sheet="Data")) == 24
    assert len(api.validate(model, path, sheet="Data").summary["skipped"]) == 24
    assert len(api.suggest(path, 3, sheet="Data")) == 3
    with pytest.raises(InputError, match=r"no sheet 'x'. Its sheets: 'Sheet', 'Data'"):
        api.indices(path, sheet="x")

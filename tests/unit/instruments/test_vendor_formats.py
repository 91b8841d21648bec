"""OPUS and SPC files that the tests encode byte by byte."""

import struct

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.import_inputs import read_content

from dbp_cv.errors import InputError
from dbp_cv.spectra.spectrum_kind import SpectrumKind

VALUES = np.arange(1, 9) / 8
SAMPLE_ROLE = 1
RATIO_ROLE = 3
STATUS_BLOCK_FLAG = 1 << 4


def encode_opus_type(code, role=RATIO_ROLE, derivative_order=0, extension=0):
    return 3 | role << 2 | code << 10 | derivative_order << 17 | extension << 19


def encode_opus(values_by_type, types_without_status=()):
    """Return an OPUS file with a data block and a status block for each type."""
    blocks = []
    for block_type, values in values_by_type.items():
        status = b"NPT\0" + struct.pack("<2hi", 0, 2, len(values))
        for key, number in (b"FXV", 1000), (b"LXV", 1700), (b"CSF", 1):
            status += key + b"\0" + struct.pack("<2hd", 1, 4, number)
        status += b"DXU\0" + struct.pack("<2h", 3, 2) + b"WN\0\0" + b"END\0\0\0\0\0"
        blocks.append((block_type, values.astype("<f4").tobytes()))
        if block_type not in types_without_status:
            blocks.append((block_type | STATUS_BLOCK_FLAG, status))
    header = b"\n\n\xfe\xfe" + struct.pack("<d3i", 920622, 24, len(blocks), len(blocks))
    directory = b""
    offset = len(header) + 12 * len(blocks)
    for block_type, content in blocks:
        directory += struct.pack("<3i", block_type, len(content) // 4, offset)
        offset += len(content)
    return header + directory + b"".join(content for _, content in blocks)


SINGLE_BEAM = {encode_opus_type(1, SAMPLE_ROLE): 100 * VALUES}


@pytest.mark.parametrize(
    ("block_type", "quantity"),
    [
        (encode_opus_type(4), "absorbance"),
        (encode_opus_type(19), "absorbance"),
        (encode_opus_type(18), "fractional transmittance"),
        (encode_opus_type(4, extension=4), "absorbance"),
        (encode_opus_type(4 + 32), "absorbance"),
        (encode_opus_type(6), "Kubelka-Munk"),
        (encode_opus_type(10, SAMPLE_ROLE), "intensity"),
        (encode_opus_type(4, derivative_order=1), "first derivative of absorbance"),
    ],
)
def test_opus_gives_its_result_block(tmp_path, block_type, quantity):
    (scan,) = read_content(tmp_path / "a.0", encode_opus(SINGLE_BEAM | {block_type: VALUES}))
    assert_array_equal(scan.values[0], VALUES)
    assert scan.kind == SpectrumKind(axis_unit="cm-1", quantity=quantity)


def test_opus_prefers_a_result_to_its_derivative(tmp_path):
    blocks = {encode_opus_type(4): VALUES, encode_opus_type(4, derivative_order=2): -VALUES}
    (scan,) = read_content(tmp_path / "a.0", encode_opus(blocks))
    assert_array_equal(scan.values[0], VALUES)


def test_opus_gives_the_single_beam_only_without_a_result(tmp_path):
    path = tmp_path / "a.0"
    auxiliary = {encode_opus_type(2, SAMPLE_ROLE): VALUES, encode_opus_type(1, role=2): VALUES}
    (scan,) = read_content(path, encode_opus(SINGLE_BEAM | auxiliary))
    assert_array_equal(scan.values[0], 100 * VALUES)
    assert scan.kind.quantity == "single beam"
    unknown, absorbance = encode_opus_type(25), encode_opus_type(4)
    for block_type in unknown, absorbance:
        with pytest.raises(InputError, match=r"result block .* is unknown or incomplete"):
            read_content(path, encode_opus(SINGLE_BEAM | {block_type: VALUES}, [absorbance]))


def encode_spc(main_exponent, subfile_exponents, custom_labels=b""):
    """Return an SPC file of absorbance in nm, whose integers are VALUES at an exponent of 1."""
    flags = 0x04 * (len(subfile_exponents) > 1) | 0x20 * bool(custom_labels)
    fields = flags, 0x4B, 0, main_exponent, len(VALUES), 200, 270, len(subfile_exponents), 3, 2
    content = (struct.pack("<3BbI2dI2B", *fields).ljust(218, b"\0") + custom_labels).ljust(
        512, b"\0"
    )
    for index, exponent in enumerate(subfile_exponents):
        content += struct.pack("<BbH2f", 0, exponent, index, index, index + 1).ljust(32, b"\0")
        content += (VALUES * 2**31 - 1).astype("<i4").tobytes()
    return content


@pytest.mark.parametrize("subfile_exponent", [0, 1, 5])
def test_single_spectrum_spc_uses_the_main_exponent(tmp_path, subfile_exponent):
    (scan,) = read_content(tmp_path / "a.spc", encode_spc(1, [subfile_exponent]))
    assert_allclose(scan.values[0], VALUES)
    assert scan.kind == SpectrumKind(axis_unit="nm", quantity="absorbance")


def test_multifile_spc_uses_each_subfile_exponent(tmp_path):
    scans = read_content(tmp_path / "a.spc", encode_spc(7, [1, 2]))
    assert_allclose([scan.values[0] for scan in scans], [VALUES, 2 * VALUES])
    assert all(scan.has_generated_name for scan in scans)


def test_custom_spc_labels_override_the_type_codes(tmp_path):
    (scan,) = read_content(tmp_path / "a.spc", encode_spc(1, [1], b"\0%T\0"))
    assert scan.kind == SpectrumKind(axis_unit="nm", quantity="percent transmittance")

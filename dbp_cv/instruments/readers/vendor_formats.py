"""Read vendors' formats through third-party libraries, each imported only when a file needs it."""

import io
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from dbp_cv.errors import InputError
from dbp_cv.instruments.jcamp_text import split_spectrum_blocks
from dbp_cv.instruments.scan import Scan
from dbp_cv.instruments.source_file import NoScanError, SourceFile
from dbp_cv.spectra.spectrum_kind import SpectrumKind

type _Spectra = Iterator[tuple[Any, Any, SpectrumKind]]  # Each spectrum's axis, values and kind.

# By the name of the header's fxtype.
_SPC_AXIS_LABELS = {
    "XWAVEN": "cm-1",
    "XRAMANS": "cm-1",
    "XUMETR": "um",
    "XNMETR": "nm",
    "XEV": "eV",
}
# By the name of the header's fytype.
_SPC_QUANTITY_LABELS = {
    "YABSRB": "absorbance",
    "YKMONK": "Kubelka-Munk",
    "YLOGDR": "log(1/R)",
    "YTRANS": "transmittance",
    "YREFLEC": "reflectance",
    "YCOUNT": "intensity",
    "YINTENS": "intensity",
    "YRELINT": "intensity",
    "YEMISN": "intensity",
}
_SPC_CUSTOM_LABELS = slice(218, 248)  # The header's fcatxt: x, y and z labels, each ending in NUL.

_OPUS_AXIS_LABELS = {"WN": "cm-1", "MI": "um", "NM": "nm"}  # By the DXU parameter.
# By the data code of a block (brukeropus's CODE_3), in order of preference.
_OPUS_RESULT_LABELS = {
    4: "absorbance",
    5: "fractional transmittance",
    12: "fractional reflectance",
    10: "Raman intensity",
    6: "Kubelka-Munk",
    16: "ATR units",
    15: "log(1/R)",
    17: "photoacoustic",
    11: "intensity",
    19: "absorbance",  # 19 and 18 are results of the spectrum calculator.
    18: "fractional transmittance",
}
_OPUS_SPECTRUM_CODE = 1  # The data code of a single-beam spectrum.
_OPUS_AUXILIARY_CODES = 2, 3, 7, 8, 14  # Interferograms, phases, traces and power spectra.
_OPUS_SAMPLE_ROLE = 1  # The block was measured on the sample.
_OPUS_REFERENCE_ROLE = 2  # The block was measured on the reference.
_OPUS_MULTICHANNEL_CODE_OFFSET = 32  # Multiples of this are added to the data code.
_OPUS_DIRECTORY_ENTRY_BYTES = 12  # Three 32-bit integers: type, size and offset.
# By derivative order.
_OPUS_DERIVATIVE_LABELS = "", "first derivative", "second derivative", "derivative"


def _read_jcamp(source: SourceFile) -> _Spectra:
    import jcamp

    for lines in split_spectrum_blocks(source.read_bytes().decode("utf-8-sig", "replace")):
        with redirect_stdout(io.StringIO()):
            block = jcamp.read(lines)
        if len(block["y"]) != block.get("npoints"):
            raise ValueError(
                f"it has {len(block['y']):,} values, and says NPOINTS={block.get('npoints')}. "
                "Lost lines or decimal commas cause that"
            )
        axis_label, quantity_label = (str(block.get(key, "")) for key in ("xunits", "yunits"))
        if quantity_label.upper() in ("TRANSMITTANCE", "REFLECTANCE"):  # The standard uses ratios.
            quantity_label = f"fractional {quantity_label}"
        values = np.where(np.isinf(block["y"]), np.nan, block["y"])
        yield block["x"], values, SpectrumKind.from_labels(axis_label, quantity_label)


def _read_spc(source: SourceFile) -> _Spectra:
    import spc_io

    content = source.read_bytes()
    raw_file = spc_io.SpcRaw.from_bytes_io(io.BytesIO(content))
    header = raw_file.main_header
    # For a single spectrum, SPC.H prescribes the exponent fexp, but the library applies subexp.
    if not header.ftflgs.TMULTI:
        for subfile in raw_file.subs:
            subfile.header.subexp = header.fexp
    kind = SpectrumKind.from_labels(
        _SPC_AXIS_LABELS.get(str(header.fxtype), ""),
        _SPC_QUANTITY_LABELS.get(str(header.fytype), ""),
    )
    if header.ftflgs.TALABS:
        custom_labels = content[_SPC_CUSTOM_LABELS].decode("cp1252", "replace").split("\0")
        kind = SpectrumKind.from_labels(*custom_labels[:2]).fill_unknowns(kind)
    for subfile in spc_io.SPC.from_spc_raw(raw_file):
        yield subfile.xarray, subfile.yarray, kind


class _OpusBlockType(NamedTuple):
    """The fields of brukeropus's `BlockType` that identify the content of a data block."""

    role: int
    code: int
    derivative_order: int
    is_extended: bool  # Compact, or of several channels.

    @classmethod
    def from_block(cls, block: Any) -> _OpusBlockType:
        _, role, _, code, derivative_order, _ = block.type
        is_extended = code >= _OPUS_MULTICHANNEL_CODE_OFFSET or block.is_compact_data()
        return cls(role, code % _OPUS_MULTICHANNEL_CODE_OFFSET, derivative_order, is_extended)

    @property
    def is_single_beam(self) -> bool:
        return (self.role, self.code) == (_OPUS_SAMPLE_ROLE, _OPUS_SPECTRUM_CODE)

    @property
    def is_result(self) -> bool:
        is_auxiliary = self.role == _OPUS_REFERENCE_ROLE or self.code in _OPUS_AUXILIARY_CODES
        return not (is_auxiliary or self.is_single_beam)


def _select_opus_data(opus_file: Any) -> tuple[Any, str]:
    """Return the preferred data block and its quantity label.

    The single beam is a candidate only in a file that has no result block, readable or not.
    """
    readable_data = [
        (_OpusBlockType.from_block(data.block), data) for data in opus_file.iter_all_data()
    ]
    blocks = [data.block for _, data in readable_data] + opus_file.unmatched_data_blocks
    blocks += [
        block for block in opus_file.parse_error_blocks if block.is_data() or block.is_data_series()
    ]
    result_blocks = [block for block in blocks if _OpusBlockType.from_block(block).is_result]
    labels_by_code = _OPUS_RESULT_LABELS if result_blocks else {_OPUS_SPECTRUM_CODE: "single beam"}
    candidates = [
        (block_type, data)
        for block_type, data in readable_data
        if block_type.code in labels_by_code and block_type.role != _OPUS_REFERENCE_ROLE
    ]
    if result_blocks and not candidates:
        label = result_blocks[0].get_label()
        raise ValueError(f"its result block {label!r} is unknown or incomplete")
    if not candidates:
        raise ValueError("it holds no spectrum")

    def rank_candidate(candidate: tuple[_OpusBlockType, Any]) -> tuple[int, bool, int]:
        block_type, _ = candidate
        code_rank = list(labels_by_code).index(block_type.code)
        return block_type.derivative_order, block_type.is_extended, code_rank

    block_type, data = min(candidates, key=rank_candidate)
    derivative_label = _OPUS_DERIVATIVE_LABELS[block_type.derivative_order]
    return data, f"{derivative_label} {labels_by_code[block_type.code]}"


def _read_opus(source: SourceFile) -> _Spectra:
    import brukeropus
    from brukeropus.file.parse import parse_directory, parse_header

    content = source.read_bytes()
    _, directory_start, entry_count, _ = parse_header(content)
    directory_stop = directory_start + _OPUS_DIRECTORY_ENTRY_BYTES * entry_count
    entries = parse_directory(content[directory_start:directory_stop])
    # From a truncated file, the library would return whichever blocks remain.
    if max(size + offset for _, size, offset in entries) > len(content):
        raise ValueError("it is cut short")
    data, quantity_label = _select_opus_data(brukeropus.read_opus(source.path))
    axis_label = _OPUS_AXIS_LABELS.get(getattr(data, "dxu", ""), "")
    for values in np.atleast_2d(data.y):
        yield data.x, values, SpectrumKind.from_labels(axis_label, quantity_label)


def _read_omnic(source: SourceFile) -> _Spectra:
    from spectrochempy_omnic import OMNICReader

    with redirect_stdout(io.StringIO()):
        omnic_file = OMNICReader(source.path.absolute(), suffix=".spa")
    if (
        "interferogram" in (omnic_file.title, omnic_file.x_title)
        or omnic_file.x_title == "data points"
    ):
        raise ValueError("it holds an interferogram")
    # The library gives the title "intensity" to every code that it does not know.
    quantity_label = "" if omnic_file.title == "intensity" else omnic_file.title
    if omnic_file.units == "percent":
        quantity_label = f"percent {quantity_label}"
    for values in omnic_file.data:
        yield (
            omnic_file.x,
            values,
            SpectrumKind.from_labels(omnic_file.x_units or "", quantity_label),
        )


class _VendorFormat(NamedTuple):
    """A vendor's file format. It has either `read_spectra` or, if unsupported, `export_hint`."""

    name: str
    signature: bytes  # A regular expression for the file's leading bytes.
    read_spectra: Callable[[SourceFile], _Spectra] | None = None
    export_hint: str = ""  # What to export from the vendor's software instead.
    required_suffix: str = ""


_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"  # Of Microsoft's compound file format.
# In order of precedence.
_FORMATS = [
    _VendorFormat("JCAMP-DX", rb"(?i)(\xef\xbb\xbf)?\s*##\s*(TITLE|JCAMP.?DX)\s*=", _read_jcamp),
    _VendorFormat("Bruker OPUS", rb"\n\n\xfe\xfe", _read_opus),
    _VendorFormat(
        "OMNIC SPG",
        rb"Spectral Data File",
        export_hint="each spectrum from OMNIC as SPA",
        required_suffix=".spg",
    ),
    _VendorFormat("OMNIC SPA", rb"Spectral Data File", _read_omnic),
    _VendorFormat(
        "OMNIC SRS", rb"Spectral Exte File", export_hint="each spectrum from OMNIC as SPA"
    ),
    _VendorFormat(
        "Shimadzu SPC",
        _OLE_SIGNATURE,
        export_hint="a Data Print Table as text from UVProbe",
        required_suffix=".spc",
    ),
    _VendorFormat(
        "Jasco JWS",
        _OLE_SIGNATURE,
        export_hint="text or JCAMP-DX from Spectra Manager",
        required_suffix=".jws",
    ),
    _VendorFormat(
        "ASD",
        rb"(ASD|as\d)[^\n]{0,160}\0",
        export_hint="reflectance as ASCII text from ViewSpec Pro",
    ),
    _VendorFormat("PerkinElmer SP", rb"PEPE2D", export_hint="CSV or JCAMP-DX from Spectrum"),
    _VendorFormat("Renishaw WDF", rb"WDF1", export_hint="text or SPC from WiRE"),
    _VendorFormat("Origin project", rb"CPYU?A ", export_hint="each scan as ASCII"),
    _VendorFormat(
        "Galactic SPC", rb"(?s).[KLM].{0,30}\0[^\0]?\0", _read_spc, required_suffix=".spc"
    ),
]


def _detect_format(source: SourceFile) -> _VendorFormat | None:
    suffix = source.path.suffix.lower()
    for file_format in _FORMATS:
        has_suffix = file_format.required_suffix in ("", suffix)
        if has_suffix and re.match(file_format.signature, source.leading_bytes):
            return file_format
    return None


def sniff(source: SourceFile) -> bool:
    return _detect_format(source) is not None


def read(source: SourceFile) -> list[Scan]:
    path = source.path
    file_format = _detect_format(source)
    assert file_format
    if file_format.read_spectra is None:
        raise NoScanError(
            f"{path} is in the {file_format.name} format, which dbp-cv does not read. "
            f"Export {file_format.export_hint}"
        )
    try:
        with warnings.catch_warnings(action="ignore"):
            spectra = [
                (np.array(axis, float), np.array(values, float), kind)
                for axis, values, kind in file_format.read_spectra(source)
            ]
        if not spectra:
            raise ValueError("it holds no spectrum")
    except InputError:
        raise
    except Exception as error:  # The libraries raise arbitrary exceptions for a damaged file.
        reason = str(error)[:200] or type(error).__name__
        raise InputError(
            f"cannot read {path} as {file_format.name}: {reason}. "
            "Copy it again, or export it as text with decimal points"
        ) from None
    # OPUS numbers its repeats in the file suffix, so a numeric suffix stays in the name.
    name = path.name if path.suffix[1:].isdigit() else path.stem
    if len(spectra) == 1:
        return [source.build_spectrum(name, *spectra[0])]
    return [
        replace(source.build_spectrum(f"{name}_{number}", *spectrum), has_generated_name=True)
        for number, spectrum in enumerate(spectra, start=1)
    ]

"""Rewrite JCAMP-DX text in the subset of the standard that the jcamp library reads correctly.

The library takes the SQZ digit E for an exponent, misreads DUP counts and lines that mix DIF with
SQZ, keeps only the last of several unlinked blocks, and parses whatever follows `##END=`.
"""

import math
import re
from collections.abc import Iterator

_MAX_VALUE_COUNT = 10_000_000  # Bounds the memory that a DUP count can claim.
_INVALID_VALUE = "1e999"  # Replaces `?`, as the library parses infinity but not NaN.

_SPACED_LABEL_PATTERN = re.compile(
    r"##\s*(first|last|delta|n|xy|x|y)[ _/-]*(x|y|points|data|factor|units)\s*=", re.IGNORECASE
)
_IGNORED_RECORD_PATTERN = re.compile(
    r"##\s*(data[ _]?type|peak[ _]?(table|assignments))\s*=[^#]*", re.IGNORECASE
)
_TABLE_PATTERN = re.compile(r"(##XYDATA=\s*\(X\+\+\(Y\.\.Y\)\))([^#]*)", re.IGNORECASE)
_PLAIN_TOKEN_PATTERN = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[Ee][+-]?\d+)?|\?")
_COMPRESSED_TOKEN_PATTERN = re.compile(r"[+-]?[\d.]+(?:[Ee][+-]\d+)?|[@%A-Za-s][\d.]*|[^\s,;]")


def _map_digits(positive_characters: str, negative_characters: str) -> dict[str, str]:
    """Map `positive_characters` to the digits 0 to 9, and `negative_characters` to -1 to -9."""
    positive = {character: str(digit) for digit, character in enumerate(positive_characters)}
    negative = {character: str(-digit) for digit, character in enumerate(negative_characters, 1)}
    return positive | negative


# In the standard's compressed forms, a character encodes the first digit of a number.
_SQZ_DIGITS = _map_digits("@ABCDEFGHI", "abcdefghi")  # A value.
_DIF_DIGITS = _map_digits("%JKLMNOPQR", "jklmnopqr")  # A difference from the previous value.
_DUP_DIGITS = dict(zip("STUVWXYZs", "123456789", strict=True))  # A count of the previous token.


def split_spectrum_blocks(text: str) -> Iterator[list[str]]:
    """Yield the lines of each block that holds a spectrum, with its table decompressed."""
    text = _SPACED_LABEL_PATTERN.sub(r"##\1\2=", re.sub(r"\$\$[^\r\n]*", "", text))
    *blocks, remainder = re.split(r"(?i)##END\s*=", text)
    if "##" in remainder:
        raise ValueError("it lacks its last line, ##END=")
    blocks = [block for block in blocks if re.search(r"(?i)##XY(DATA|POINTS)=", block)]
    if not blocks:
        raise ValueError("it has no ##XYDATA, as an NMR spectrum or a list of peaks has none")
    for block in blocks:
        # Between values a comma is a separator, unless the header's numbers have decimal commas.
        if re.search(r"##(FIRST|LAST|DELTA)[XY]=\s*-?\d+,\d", block) and _TABLE_PATTERN.search(
            block
        ):
            block = re.sub(r"(?<=\d),(?=\d)", ".", block)
        block = _TABLE_PATTERN.sub(_rewrite_table, _IGNORED_RECORD_PATTERN.sub("", block))
        yield [line.strip() for line in block.splitlines() if line.strip()]


def _rewrite_table(match: re.Match[str]) -> str:
    """Return the table as one line. The library takes the axis from FIRSTX and LASTX."""
    lines = [line for line in match[2].splitlines() if line.strip()]
    unparsed_text, token_count = _PLAIN_TOKEN_PATTERN.subn("", match[2])
    is_plain = token_count > len(lines) and not re.search(r"[^\s,;]", unparsed_text)
    values = _decode_lines(lines, _PLAIN_TOKEN_PATTERN if is_plain else _COMPRESSED_TOKEN_PATTERN)
    cells = (_INVALID_VALUE if math.isnan(value) else repr(value) for value in values)
    return f"##XYDATA=(X++(Y..Y))\n0 {' '.join(cells)}\n"


def _decode_lines(lines: list[str], token_pattern: re.Pattern[str]) -> list[float]:
    """Decode the ordinates. After a line that ends in a difference, the next repeats its value."""
    values: list[float] = []
    difference: float | None = None
    for line_number, line in enumerate(lines, start=1):
        tokens = token_pattern.findall(line)[1:]
        if line_number == len(lines) and tokens == ["@"] and difference is not None:
            break  # Some programs write zero instead of the last check value.
        for index, token in enumerate(tokens):
            prefix, digits = token[0], token[1:]
            if prefix in _DUP_DIGITS:
                repeat_count = int(_DUP_DIGITS[prefix] + digits) - 1
                if len(values) + repeat_count > _MAX_VALUE_COUNT:
                    raise ValueError(
                        f"it repeats more than the limit of {_MAX_VALUE_COUNT:,} values"
                    )
                for _ in range(repeat_count):
                    values.append(values[-1] + (difference or 0))
            elif prefix in _DIF_DIGITS:
                difference = float(_DIF_DIGITS[prefix] + digits)
                values.append(values[-1] + difference)
            else:
                value = (
                    math.nan if token == "?" else float(_SQZ_DIGITS.get(prefix, prefix) + digits)
                )
                if index > 0 or difference is None:
                    values.append(value)
                elif not math.isclose(value, values[-1], abs_tol=1e-9):
                    raise ValueError("its own check of the values fails")
                difference = None
    return values

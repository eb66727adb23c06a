"""Compiled loops that parse the numbers of text formats.

They share one file because numba's cache does not detect changes to a kernel in another.
"""

import numpy as np

from fexframe.data import Array
from fexframe.errors import ScanError
from fexframe.geometry.jit import compile_kernel
from fexframe.io.text import escape_bytes

_LF, _CR, _SPACE, _HASH, _PLUS, _COMMA, _MINUS, _DOT, _SLASH, _ZERO, _NINE = b"\n\r #+,-./09"
_BACKSLASH, _A, _E, _F, _T, _U, _V, _X, _Z, _OPEN, _CLOSE = b"\\aeftuvxz()"
_LOWER_CASE = 32
_POWERS = 10.0 ** np.arange(309)
NO_INDEX = -(2**31)


def view_as_codes(text: bytes) -> Array:
    return np.frombuffer(text, np.uint8)


def parse_numbers(text: bytes, start: int = 0, stop: int | None = None) -> Array:
    """Return the numbers in `text[start:stop]`. Commas separate, and `#` starts a comment.

    Every spelling of NaN and infinity gives NaN; any other word raises `ScanError`.
    """
    codes = view_as_codes(text)[start:stop]
    values = np.empty(count_separators(codes) + 1)
    value_count, offset = _scan_numbers(codes, values)
    if offset < len(codes):
        raise make_syntax_error(text, start + offset)
    return values[:value_count]


def parse_integers(text: bytes, start: int) -> tuple[Array, int]:
    """Return the decimal or `0x` integers from `start` to the first other token, and its offset."""
    codes = view_as_codes(text)[start:]
    values = np.empty(len(codes) // 2 + 1, np.uint32)  # unwritten pages cost no memory
    value_count, offset = _scan_integers(codes, values)
    return values[:value_count].copy(), start + offset


def make_syntax_error(text: bytes, offset: int) -> ScanError:
    """Return an error that quotes the line of `text` which contains `offset`."""
    start = text.rfind(b"\n", 0, offset) + 1
    excerpt = b"".join(text[max(start, offset - 60) : offset + 30].splitlines()[:1]).strip()
    line_number = text.count(b"\n", 0, offset) + 1
    cause = "is malformed" if b"\n" in text[offset : offset + 1000] else "is truncated or malformed"
    return ScanError(f"line {line_number} {cause}: '{escape_bytes(excerpt)}'")


@compile_kernel
def count_separators(codes: Array) -> int:
    """Return an upper bound on the token count minus one."""
    separator_count = 0
    for offset in range(len(codes)):
        separator_count += (codes[offset] <= _SPACE) | (codes[offset] == _COMMA)
    return separator_count


@compile_kernel
def _get_code(codes: Array, offset: int) -> int:
    """Return one byte, or a line feed past the end."""
    return np.int64(codes[np.uint64(offset)]) if offset < len(codes) else _LF  # type: ignore[return-value]


@compile_kernel
def _skip_special_value(codes: Array, offset: int) -> int:
    """Return the end of a token such as `infinity`, `nan(ind)` or `QNAN0e+000`."""
    while True:
        code = _get_code(codes, offset)
        is_letter = _A <= code | _LOWER_CASE <= _Z
        if not (is_letter or _ZERO <= code <= _NINE or code in (_OPEN, _CLOSE, _PLUS)):
            return offset
        offset += 1


@compile_kernel
def _parse_number(codes: Array, start: int) -> tuple[float, int]:
    """Return the value and end offset of a number. The end is `start` if there is no number."""
    offset = start
    sign = -1.0 if _get_code(codes, offset) == _MINUS else 1.0
    if sign < 0 or _get_code(codes, offset) == _PLUS:
        offset += 1
    mantissa, exponent, digit_count, in_fraction = 0, 0, 0, 0
    while True:
        code = _get_code(codes, offset)
        if _ZERO <= code <= _NINE:
            if mantissa < 10**17:
                mantissa = mantissa * 10 + (code - _ZERO)
            else:
                exponent += 1
            exponent -= in_fraction
            digit_count += 1
        elif code == _DOT and not in_fraction:
            in_fraction = 1
        else:
            break
        offset += 1
    if not digit_count:
        word = 0
        for index in range(3):
            word = word << 8 | _get_code(codes, offset + index) | _LOWER_CASE
        is_special = word == 0x6E616E or word == 0x696E66  # nan, inf
        return np.nan, _skip_special_value(codes, offset) if is_special else start
    if code == _HASH and _get_code(codes, offset - 1) == _DOT and digit_count == mantissa == 1:
        end = _skip_special_value(codes, offset + 1)  # MSVC before 2015: 1.#INF, -1.#IND00, 1.#QNAN
        if end > offset + 1:
            return np.nan, end
    if code | _LOWER_CASE == _E:
        exponent_sign = -1 if _get_code(codes, offset + 1) == _MINUS else 1
        offset += 2 if exponent_sign < 0 or _get_code(codes, offset + 1) == _PLUS else 1
        if not _ZERO <= _get_code(codes, offset) <= _NINE:
            return np.nan, start
        power = 0
        while _ZERO <= _get_code(codes, offset) <= _NINE:
            power = min(power * 10 + _get_code(codes, offset) - _ZERO, 9999)
            offset += 1
        exponent += exponent_sign * power
    scale = _POWERS[abs(exponent)] if abs(exponent) < len(_POWERS) else np.inf
    return sign * (mantissa / scale if exponent < 0 else mantissa * scale), offset


@compile_kernel
def _find_line_end(codes: Array, offset: int) -> int:
    while _get_code(codes, offset) != _LF and _get_code(codes, offset) != _CR:
        offset += 1
    return offset


@compile_kernel
def _scan_numbers(codes: Array, values: Array) -> tuple[int, int]:
    value_count, offset = 0, 0
    while offset < len(codes):
        code = _get_code(codes, offset)
        if code <= _SPACE or code == _COMMA:
            offset += 1
        elif code == _HASH:
            offset = _find_line_end(codes, offset)
        else:
            value, end = _parse_number(codes, offset)
            next_code = _get_code(codes, end)
            if end == offset or (next_code > _SPACE and next_code != _COMMA and next_code != _HASH):
                break
            values[value_count] = value
            value_count, offset = value_count + 1, end
    return value_count, offset


@compile_kernel
def _scan_integers(codes: Array, values: Array) -> tuple[int, int]:
    value_count, offset = 0, 0
    while offset < len(codes) and value_count < len(values):
        code = _get_code(codes, offset)
        if code <= _SPACE or code == _COMMA:
            offset += 1
        elif code == _HASH:
            offset = _find_line_end(codes, offset)
        elif _ZERO <= code <= _NINE:
            is_hexadecimal = _get_code(codes, offset + 1) | _LOWER_CASE == _X
            value, offset = 0, offset + 2 * is_hexadecimal
            while True:
                code = _get_code(codes, offset)
                if _ZERO <= code <= _NINE:
                    value = value * (16 if is_hexadecimal else 10) + code - _ZERO
                elif is_hexadecimal and _A <= code | _LOWER_CASE <= _F:
                    value = value * 16 + (code | _LOWER_CASE) - _A + 10
                else:
                    break
                offset += 1
            values[value_count] = value
            value_count += 1
        else:
            break
    return value_count, offset


@compile_kernel
def _parse_index(codes: Array, start: int, element_count: int) -> tuple[int, int]:
    """Return a zero-based OBJ index and its end. Negative ones count from `element_count`."""
    is_relative = _get_code(codes, start) == _MINUS
    offset, value = start + is_relative, 0
    while _ZERO <= _get_code(codes, offset) <= _NINE:
        value = min(value * 10 + _get_code(codes, offset) - _ZERO, 2**31 - 1)
        offset += 1
    if offset == start:
        return NO_INDEX, offset
    return (element_count - value if is_relative and value else value - 1), offset


@compile_kernel
def scan_obj(
    codes: Array,
    vertices: Array,
    uv: Array,
    corners: Array,
    polygon_sizes: Array,
    material_starts: Array,
) -> tuple[int, int, int, int, int, int]:
    """Fill arrays from the statements of an OBJ. The shapes are for g separators.

    Args:
        codes: The bytes of the file.
        vertices: (g / 4 + 1, 6) position and colour; the colour is NaN where there is none.
        uv: (g / 2 + 1, 2).
        corners: (g + 1, 2) each corner's vertex and uv index; `NO_INDEX` for no uv.
        polygon_sizes: (g / 4 + 1,) the corner count of each polygon.
        material_starts: (g / 2 + 1, 2) each `usemtl`'s byte offset, and the next polygon's index.

    Returns:
        The row count of each array, then the end offset, which is early for a malformed statement.
    """
    vertex_count = uv_count = corner_count = polygon_count = material_count = offset = 0
    values = np.zeros(8)
    while offset < len(codes):
        start, first_code, second_code = (
            offset,
            _get_code(codes, offset),
            _get_code(codes, offset + 1),
        )
        if first_code <= _SPACE:
            offset += 1
            continue
        is_uv = first_code == _V and second_code == _T and _get_code(codes, offset + 2) <= _SPACE
        if not is_uv and not ((first_code == _V or first_code == _F) and second_code <= _SPACE):  # noqa: SIM109
            if first_code == _U and material_count < len(material_starts):
                material_starts[material_count, 0], material_starts[material_count, 1] = (
                    offset,
                    polygon_count,
                )
                material_count += 1
            offset = _find_line_end(codes, offset)
            continue
        offset += 2 if is_uv else 1
        field_count = 0
        while True:
            code = _get_code(codes, offset)
            if code == _LF or code == _CR or code == _HASH:  # noqa: SIM109
                break
            if code <= _SPACE:
                offset += 1
                continue
            if code == _BACKSLASH:
                offset = _find_line_end(codes, offset)
                offset += (
                    2
                    if _get_code(codes, offset) == _CR and _get_code(codes, offset + 1) == _LF
                    else 1
                )
                continue
            if first_code == _V:
                values[min(field_count, 7)], offset = _parse_number(codes, offset)
            else:
                vertex_index, offset = _parse_index(codes, offset, vertex_count)
                uv_index = NO_INDEX
                if _get_code(codes, offset) == _SLASH:
                    uv_index, offset = _parse_index(codes, offset + 1, uv_count)
                    if _get_code(codes, offset) == _SLASH:
                        _, offset = _parse_index(codes, offset + 1, 0)
                corners[corner_count + field_count, 0], corners[corner_count + field_count, 1] = (
                    vertex_index,
                    uv_index,
                )
            field_count += 1
            if _get_code(codes, offset) > _SPACE and _get_code(codes, offset) != _HASH:
                field_count = 0
                break
        if field_count < (1 if is_uv else 3):
            return vertex_count, uv_count, corner_count, polygon_count, material_count, start
        if is_uv:
            uv[uv_count, 0], uv[uv_count, 1] = values[0], values[1] if field_count > 1 else 0.0
            uv_count += 1
        elif first_code == _V:
            for column in range(6):
                vertices[vertex_count, column] = (
                    values[column] if column < 3 or field_count > 5 else np.nan
                )
            vertex_count += 1
        else:
            polygon_sizes[polygon_count] = field_count
            polygon_count, corner_count = polygon_count + 1, corner_count + field_count
    return vertex_count, uv_count, corner_count, polygon_count, material_count, len(codes)

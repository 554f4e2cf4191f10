"""The bytes of integer and float literals, and of `dense<...>` lists of them."""

from __future__ import annotations

import math
import re
import struct

from codegen.frontend.mlir.attributes import Dense, attribute
from codegen.frontend.mlir.scanner import Scanner
from codegen.ir.memref import MemRef

FLOAT_BITS = {"f16": 16, "bf16": 16, "f32": 32, "f64": 64}
_PACKINGS = {"f16": "<e", "f32": "<f", "f64": "<d"}


def bit_pattern(literal: object, element: str, bits: int) -> int | None:
    """Gives None if the literal does not fit. As in MLIR, an integer gives a float's bits."""
    if isinstance(literal, int):
        return literal % (1 << bits) if -(1 << bits - 1) <= literal < 1 << bits else None
    if type(literal) is not float or element not in FLOAT_BITS:
        return None
    try:
        if element != "bf16":
            return int.from_bytes(struct.pack(_PACKINGS[element], literal), "little")
        exponent = max(math.frexp(literal)[1], -125) - 8
        nearest = math.ldexp(round(math.ldexp(literal, -exponent)), exponent)
        rounded = math.copysign(nearest, literal)
        return int.from_bytes(struct.pack("<f", rounded)[2:], "little")
    except OverflowError:
        return None


def dense_bytes(s: Scanner, dense: Dense, kind: MemRef) -> bytes:
    """Gives the content of a buffer of fixed size, little-endian. This moves the cursor."""
    count, bits = kind.elements or 0, kind.element_bits or 0
    if bits % 8 and bits != 1:
        raise s.error(f"a dense<...> of {kind.element} cannot be read", dense.pos)
    width = (bits + 7) // 8
    s.seek(dense.pos + 1)
    content = attribute(s)
    if type(content) is str and re.fullmatch("0x(?:[0-9a-fA-F]{2})++", content):
        data = bytes.fromhex(content[2:])
        is_splat = len(data) == width
    else:
        is_splat = type(content) is not list
        items = [content] if is_splat else content
        while items and all(type(item) is list for item in items):
            items = [inner for item in items for inner in item]
        patterns = [bit_pattern(item, kind.element, bits) for item in items]
        if None in patterns:
            raise s.error(f"expected values that fit {kind.element}", dense.pos)
        data = b"".join((pattern or 0).to_bytes(width, "little") for pattern in patterns)
    if not is_splat and len(data) != count * width:
        message = f"the type has {count} elements, but {len(data) / width:g} are given"
        raise s.error(message, dense.pos)
    return data * count if is_splat else data

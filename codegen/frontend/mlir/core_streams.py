"""The ops with which a core puts and gets values, on its stream port and on its cascade."""

from __future__ import annotations

from codegen.diag import Code
from codegen.frontend.mlir import core_syntax
from codegen.frontend.mlir.attributes import Type
from codegen.frontend.mlir.core_code import UNKNOWN, Assembler, Translator, bits_of
from codegen.frontend.mlir.record import Op
from codegen.ir.assembler import Slots, VectorSlots
from codegen.ir.configuration import CoreStream, ScalarSlot

_WIDE_WORDS: dict[Type, int] = {"i128": 4, "i512": 16}
"""A core can only pass these on, so it keeps one as a vector of words."""

core_syntax.define("aie.get_stream", "( %channel : &$type ) attrs : &$result")
core_syntax.define("aie.put_stream", "( %channel : &$type , %value : &$type ) attrs")
core_syntax.define("aie.get_cascade", "( ) attrs : &$result")
core_syntax.define("aie.put_cascade", "( %value : &$type ) attrs")


def _stream_of(code: Assembler, op: Op) -> CoreStream:
    if op.name.endswith("cascade"):
        return CoreStream.CASCADE
    code.slot("channel")  # The core has one port each way, whichever the op names.
    return CoreStream.STREAM


def _lanes(op: Op, stream: CoreStream, value: Slots) -> tuple[tuple[int, ...], int]:
    """Gives the slots of a value that the stream can carry, and the bits in each."""
    lanes: tuple[int, ...]
    if isinstance(value, ScalarSlot):
        lanes, bits = (value.slot,), bits_of(op, value.type)
    elif isinstance(value, VectorSlots):
        lanes, bits = value.lanes, bits_of(op, value.element)
    else:
        lanes, bits = (), 0
    if stream is CoreStream.CASCADE:
        fits, wanted = len(lanes) * bits == 512, "512 bits, such as a vector<16xi32>"
    else:
        fits, wanted = bits == 32 and len(lanes) in (1, 4), "an i32, an f32 or an i128"
    if not fits or bits not in (8, 16, 32, 64):
        raise op.error(Code.TYPE_MISMATCH, f"{op.name} carries {wanted}")
    return lanes, bits


def _put(code: Assembler, op: Op) -> None:
    stream = _stream_of(code, op)
    value = code.value(op.need("value"))
    if isinstance(value, ScalarSlot) and value.type == UNKNOWN:
        count = _WIDE_WORDS.get(op.need("$type"), 1) if stream.words == 1 else stream.words
        code.put(stream, [value.slot] * count)
        return
    lanes, bits = _lanes(op, stream, value)
    words = [code.zero] * (len(lanes) * bits // 32)
    for k, lane in enumerate(lanes):
        word, shift = divmod(k * bits, 32)
        if bits == 64:
            words[word : word + 2] = lane, code.compute("SHRS", 64, lane, code.constant(32))
        else:
            unsigned = code.compute("ZEXT", 64, lane, c=bits)
            words[word] = code.multiply_add(unsigned, code.constant(1 << shift), words[word])
    code.put(stream, words)


def _get(code: Assembler, op: Op) -> None:
    stream, kind = _stream_of(code, op), op.need("$result")
    value = code.fresh(f"vector<{_WIDE_WORDS[kind]}xi32>" if kind in _WIDE_WORDS else kind)
    lanes, bits = _lanes(op, stream, value)
    words = code.get(stream, len(lanes) * bits // 32)
    for k, lane in enumerate(lanes):
        word, shift = divmod(k * bits, 32)
        if bits == 64:
            low = code.compute("ZEXT", 64, words[word], c=32)
            code.emit("MULADD", 64, lane, words[word + 1], code.constant(1 << 32), low)
        else:
            part = code.compute("SHRS", 64, words[word], code.constant(shift))
            code.emit("MOVE", bits, lane, part)
    code.define(value)


TRANSLATORS: dict[str, Translator] = {
    **dict.fromkeys(("aie.put_stream", "aie.put_cascade"), _put),
    **dict.fromkeys(("aie.get_stream", "aie.get_cascade"), _get),
}

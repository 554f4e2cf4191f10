"""The table of TXN ops. Encoding, decoding and listing all follow from it.

The macros of runtime_c/npu_stream.h repeat the layouts for C, and a test keeps them in step.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import IntEnum
from functools import cache
from typing import NamedTuple

from codegen.devices.tiles import parse_fields
from codegen.ir.expr import Int

OPCODE_MASK = 0xFF


class Opcode(IntEnum):
    WRITE = 0
    BLOCKWRITE = 1
    MASKWRITE = 3
    MASKPOLL = 4
    NOOP = 5
    PREEMPT = 6
    MASKPOLL_BUSY = 7
    LOADPDI = 8
    LOAD_PM_START = 9
    CREATE_SCRATCHPAD = 10
    UPDATE_STATE_TABLE = 11
    UPDATE_REG = 12
    UPDATE_SCRATCH = 13
    TCT = 0x80
    DDR_PATCH = 0x81
    READ_REGS = 0x82
    RECORD_TIMER = 0x83
    MERGE_SYNC = 0x84


class Form:
    """How one op is encoded. Its opcode is the low byte of its first word.

    `layout` lists the words between bars. A word holds `name=high:low` fields, or is one field
    if it is a bare name, or is unused if it is `-`. A field named `size` holds the op's size in
    bytes; only an op that has one can be followed by data.

    `text` is the op's line in a listing. It may use the fields, and what `listing._Values` derives.

    `macro` is the op's macro in runtime_c/npu_stream.h, if the generator writes the op. A
    parameter that is no field only tells the macro the size. `meanings` explains fields whose
    names say too little in a comment.
    """

    def __init__(
        self, opcode: int, layout: str, text: str = "", macro: str = "", **meanings: str
    ) -> None:
        words = [word.strip(" -") for word in layout.split("|")]
        self.opcode = opcode
        self.name = Opcode(opcode).name if opcode in list(Opcode) else f"OP_{opcode:#04x}"
        self.text = text
        self.fields = parse_fields(*(f"{w}=31:0" if w.isidentifier() else w for w in words))
        self.size = len(words)
        """The number of words before any data."""
        self.size_word = self.fields.pop("size").word if "size" in self.fields else None
        self.macro, _, parameters = macro.rstrip(")").partition("(")
        self.parameters = parameters.replace(",", " ").split()
        self.bases = "".join("x" if name in _HEXADECIMAL else "d" for name in self.parameters)
        """For each parameter, `x` if it reads best in hexadecimal, or else `d`."""
        self._meanings = meanings
        self._stored = [
            (k, self.fields[name].word, self.fields[name].shift)
            for k, name in enumerate(self.parameters)
            if name in self.fields
        ]
        self._blank: list[Int] = [int(opcode), *(0 for _ in words[1:])]

    def encode(self, args: Sequence[Int], data: Sequence[Int] = ()) -> list[Int]:
        """The words of an op, its data included. Needs arguments that fit their fields."""
        words = [*self._blank, *data]
        for k, word, shift in self._stored:
            words[word] |= args[k] << shift
        if self.size_word is not None:
            words[self.size_word] = 4 * len(words)
        return words

    def meaning(self, word: int) -> str:
        """What a word before the data holds."""
        names = (name for name, field in self.fields.items() if field.word == word)
        return ", ".join(self._meanings.get(name, name) for name in names)


class Op(NamedTuple):
    """An op to be written. Its values may be known only at run time."""

    form: Form
    args: tuple[Int, ...]
    """One for each parameter of the form's macro."""
    data: tuple[Int, ...] = ()


_HEXADECIMAL = ("register", "value", "mask", "address_low", "address_high")

_MASKED = "- | - | register | - | value | mask | size"
_MASKED_TEXT = "{register_name} & {mask:#010x} = {value:#010x}  {value_fields}"
_POLL_TEXT = "until {register_name} & {mask:#010x} == {value:#010x}  {value_fields}"
_FUNCTION = "function=23:16 word=15:8 | argument"
_FUNCTION_TEXT = "{function_name}(scratchpad[{word}], {argument})"

WRITE = Form(
    Opcode.WRITE,
    "- | - | register | - | value | size",
    "{register_name} = {value:#010x}  {value_fields}",
    "NPU_WRITE(register, value)",
)
BLOCKWRITE = Form(
    Opcode.BLOCKWRITE,
    "- | tile | register | size",
    "{block_name}, {data_words} words",
    "NPU_BLOCKWRITE(tile, register, count)",
    register="first register",
)
MASKWRITE = Form(Opcode.MASKWRITE, _MASKED, _MASKED_TEXT, "NPU_MASKWRITE(register, value, mask)")
MASKPOLL = Form(Opcode.MASKPOLL, _MASKED, _POLL_TEXT, "NPU_MASKPOLL(register, value, mask)")
PREEMPT = Form(Opcode.PREEMPT, "level=31:8", "level {level}", "NPU_PREEMPT(level)")
LOAD_PDI = Form(
    Opcode.LOADPDI,
    "id=31:16 | bytes | address_low | address_high",
    "image {id}, {bytes} bytes at {address:#x}",
    "NPU_LOAD_PDI(id, bytes, address_low, address_high)",
)
SCRATCHPAD = Form(
    Opcode.CREATE_SCRATCHPAD,
    "usage=31:8 | bytes | address_low | address_high",
    "{bytes} bytes at {address:#x}, usage {usage}",
    "NPU_SCRATCHPAD(bytes)",
)
UPDATE = Form(
    Opcode.UPDATE_REG,
    _FUNCTION + " | register",
    "{register_name} += " + _FUNCTION_TEXT,
    "NPU_UPDATE(word, function, argument, register)",
)
WAIT = Form(
    Opcode.TCT,
    "- | size | column=23:16 row=15:8 direction=7:0 | channel=31:24 columns=23:16 rows=15:8",
    "wait for a token of tile ({column}, {row}) {direction_name} {channel}{span}",
    "NPU_WAIT(column, row, direction, channel, columns, rows)",
)
PATCH = Form(
    Opcode.DDR_PATCH,
    "- | size | - | - | - | - | register | - | buffer | - | offset_low | offset_high",
    "{register_name} = buffer {buffer} + {offset:#x}",
    "NPU_PATCH(register, buffer, offset_low, offset_high)",
    register="register to patch",
    offset_low="byte offset in the buffer",
    offset_high="its high half",
)
READ_REGS = Form(
    Opcode.READ_REGS, "- | size | count | -", "{count} registers", "NPU_READ_REGS(count)"
)

_VERSION_0_1 = (
    *(WRITE, BLOCKWRITE, MASKWRITE, MASKPOLL, PREEMPT, LOAD_PDI, SCRATCHPAD, UPDATE),
    *(WAIT, PATCH, READ_REGS),
    # Only other tools write the rest.
    Form(Opcode.NOOP, "-"),
    Form(Opcode.MASKPOLL_BUSY, _MASKED, _POLL_TEXT),
    Form(Opcode.LOAD_PM_START, "ops=31:8 | id", "image {id}, in the next {ops} ops"),
    Form(Opcode.UPDATE_STATE_TABLE, _FUNCTION, _FUNCTION_TEXT),
    Form(Opcode.UPDATE_SCRATCH, "-"),
    Form(Opcode.RECORD_TIMER, "- | size | id", "id {id}"),
    Form(
        Opcode.MERGE_SYNC,
        "- | size | columns=15:8 tokens=7:0",
        "{tokens} tokens over {columns} columns",
    ),
)

_SHORT_MASKED = "- | register | value | mask"
_SHORTER_IN_1_0 = (
    Form(Opcode.WRITE, "- | register | value", WRITE.text),
    Form(Opcode.BLOCKWRITE, "- | register | size", BLOCKWRITE.text),
    Form(Opcode.MASKWRITE, _SHORT_MASKED, _MASKED_TEXT),
    Form(Opcode.MASKPOLL, _SHORT_MASKED, _POLL_TEXT),
    Form(Opcode.MASKPOLL_BUSY, _SHORT_MASKED, _POLL_TEXT),
    Form(
        Opcode.DDR_PATCH, "- | size | register | buffer=7:0 | offset_low | offset_high", PATCH.text
    ),
)

LONG_VERSION = "0.1"
ENCODINGS: Mapping[str, Mapping[int, Form]] = {
    LONG_VERSION: {form.opcode: form for form in _VERSION_0_1},
    "1.0": {form.opcode: form for form in (*_VERSION_0_1, *_SHORTER_IN_1_0)},
}
"""For each version that can be read, the forms by their opcodes."""


@cache
def custom_form(opcode: int) -> Form | None:
    """Every op from TCT on gives its size, so that a reader can step over one it does not know."""
    return Form(opcode, "- | size", "{data}") if opcode >= Opcode.TCT else None

"""The comments that say what a statement's words mean."""

from __future__ import annotations

from functools import lru_cache

from codegen.devices import Device
from codegen.devices.tiles import TileKind
from codegen.emit.c.names import c_comment
from codegen.ir import control as c
from codegen.ir import sequence as ir
from codegen.ir.expr import Int, Node
from codegen.txn.registers import find_register


def legend(statement: c.WriteBd) -> str:
    """The constant fields of a descriptor by name."""
    kind, words = statement.tile.kind, statement.words
    if statement.host:  # The patch gives the address.
        at = kind.bd_fields["address"].word
        words = (*words[:at], 0, *words[at + 1 :])
    return _named_fields(kind, words)


@lru_cache(4096)
def _named_fields(kind: TileKind, words: tuple[Int, ...]) -> str:
    fields = sorted(kind.bd_fields.items(), key=lambda item: item[1][:2])
    values = ((name, field.of(_constant_bits(words[field.word]))) for name, field in fields)
    shown = (
        f"{name} {value:#x}" if name == "address" else f"{name} {value}"
        for name, value in values
        if value
    )
    return f"/* {', '.join(shown) or 'no constant fields'} */"


def _constant_bits(word: Int) -> int:
    while type(word) is Node and word.op == "|":
        word = word.args[0]
    return word if isinstance(word, int) else 0


def title(statement: c.Effect | ir.WaitQueueNotFull, device: Device) -> str:
    if type(statement) is c.WriteBd:
        return f": {c_comment(statement.label)}"
    if type(statement) is c.Push or type(statement) is c.RouteToken:
        return f": push to {statement.channel}"
    if type(statement) is ir.WaitQueueNotFull:
        return f": wait for room in the queue of {statement.channel}"
    if isinstance(statement, c.Probe):
        return f": {'sample' if type(statement) is c.Sample else 'start'} the performance counters"
    if type(statement) is c.Wait:
        return ": wait for a token"
    if isinstance(statement, c.Register | c.BlockWrite) and isinstance(statement.address, int):
        tile, register = find_register(statement.address, device)
        return f": {tile} {register.name}"
    return ""


def word_fields(statement: c.WriteBd, word: int) -> str:
    """To follow an assignment to one word of a descriptor."""
    value, fields = statement.words[word], statement.tile.kind.bd_fields
    if isinstance(value, int) and (
        not value or (statement.host and word == fields["address"].word)
    ):
        return ""
    named = [name for name, field in fields.items() if field.word == word]
    if isinstance(value, int):
        named = [f"{name} {fields[name].of(value)}" for name in named if fields[name].of(value)]
    return f" /* {', '.join(named)} */" if len(named) <= 3 else ""

"""The comments that say what a statement's words mean."""

from __future__ import annotations

from functools import cache, lru_cache

from codegen.devices import Device
from codegen.devices.registers import register_name
from codegen.devices.tiles import Field, TileKind
from codegen.emit.c.names import c_comment
from codegen.ir import control as c
from codegen.ir import sequence as ir
from codegen.ir.design import Channel
from codegen.ir.expr import Expr, Int, Node


def heading(statement: c.Effect | ir.WaitQueueNotFull | c.UpdateQueue, device: Device) -> str:
    match statement:
        case c.Push() | c.RouteToken():
            text = _push_to(statement.channel)
        case c.WriteBd():
            text = f": {c_comment(statement.label)}"
        case c.TakeTokens():
            text = ": wait for a token"
        case ir.WaitQueueNotFull():
            text = f": wait for room in the queue of {statement.channel}"
        case c.Sample():
            text = ": sample the performance counters"
        case c.StartCounters():
            text = ": start the performance counters"
        case c.Register(address=int(address)) | c.BlockWrite(address=int(address)):
            text = f": {register_name(device, address)}"
        case _:
            text = ""
    return f"/* line {statement.loc.line}{text} */"


@lru_cache(256)
def _push_to(channel: Channel) -> str:
    return f": push to {channel}"


def without_address(statement: c.WriteBd) -> tuple[Int, ...]:
    """The descriptor's words, with 0 where a host buffer's address will stand."""
    words, at = statement.words, statement.tile.kind.bd_fields["address"].word
    return (*words[:at], 0, *words[at + 1 :]) if statement.host else words


def constant_fields(statement: c.WriteBd) -> str:
    return _constant_fields(statement.tile.kind, without_address(statement))


@lru_cache(4096)
def _constant_fields(kind: TileKind, words: tuple[Int, ...]) -> str:
    constants = (sum(part for part in _parts(word) if isinstance(part, int)) for word in words)
    texts = (word_fields(kind, index, word) for index, word in enumerate(constants))
    return f"/* {', '.join(filter(None, texts)) or 'no constant fields'} */"


def word_fields(kind: TileKind, index: int, word: Int) -> str:
    """Lists the fields that one word of a descriptor may set, with their values if constant."""
    texts, all_parts = [], _parts(word)
    for name, field in _fields_of_word(kind, index):
        parts = [part for part in all_parts if may_set(part, field)]
        if any(isinstance(part, Expr) for part in parts):
            texts.append(name)
        elif value := sum(field.of(part) for part in parts if isinstance(part, int)):
            texts.append(f"{name} {value:#x}" if name == "address" else f"{name} {value}")
    return ", ".join(texts)


@cache
def _fields_of_word(kind: TileKind, index: int) -> list[tuple[str, Field]]:
    fields = (item for item in kind.bd_fields.items() if item[1].word == index)
    return sorted(fields, key=lambda item: item[1].shift)


def may_set(word: Int, field: Field) -> bool:
    """Whether a field of the word can be other than 0."""
    return any(
        field.of(part)
        if isinstance(part, int)
        else part.high >> field.shift and part.factor % (1 << field.shift + field.width)
        for part in _parts(word)
    )


def _parts(word: Int) -> list[Int]:
    """The values that are joined by `|` to make a word."""
    if isinstance(word, Node) and word.op == "|":
        return [part for arg in word.args for part in _parts(arg)]
    return [word]

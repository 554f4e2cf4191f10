"""Drops the write of a descriptor whose registers already hold those words.

This catches what `resident` may not move: ids that the user has chosen, and raw descriptors.
"""

from __future__ import annotations

from typing import NamedTuple

from codegen.analysis.overwrites import overlap, overwritten_by_statement
from codegen.devices.registers import BdWord, decode
from codegen.diag import Report
from codegen.ir import control as c
from codegen.ir import expr as x
from codegen.ir.design import Tile


class _Content(NamedTuple):
    words: tuple[x.Int, ...]
    host: c.HostAddress | None


_Known = dict[tuple[Tile, int], _Content]
"""These descriptors hold this on every path, once the tasks that are pushed so far have ended."""


def drop_unchanged_descriptors(program: c.Program, report: Report) -> c.Program:
    """Keeps what each push finds in its descriptors. A patch goes only with its block write.

    Firmware is told to go further, and compare single words as it runs.
    """
    if program.design.has_control_flows is not False:
        return program
    body = _Descriptors(program, report).body(program.body, {})
    return program._replace(body=body, writes_changes=True)


class _Descriptors:
    def __init__(self, program: c.Program, report: Report) -> None:
        self._design = program.design
        self._savings = report.savings

    def body(self, body: c.Body, known: _Known) -> c.Body:
        out: list[c.Statement] = []
        at = 0
        while at < len(body):
            s = body[at]
            if write := self._whole_write(body[at : at + 2]):
                key, content, count = write
                if known.get(key) == content:
                    self._savings.saved("descriptors that are already there", s.loc)
                else:
                    known[key] = content
                    out += body[at : at + count]
                at += count
                continue
            if type(s) is c.Loop:
                for inner in c.walk(s.body):
                    self._forget(inner, known, is_in_order=False)
                s = s._replace(body=self.body(s.body, dict(known)))
            elif type(s) is c.Branch:
                otherwise = dict(known)
                then = self.body(s.then, known)
                s = s._replace(then=then, otherwise=self.body(s.otherwise, otherwise))
                for key in [key for key in known if otherwise.get(key) != known[key]]:
                    del known[key]
            else:
                self._forget(s, known, is_in_order=True)
            out.append(s)
            at += 1
        return tuple(out)

    def _whole_write(self, ahead: c.Body) -> tuple[tuple[Tile, int], _Content, int] | None:
        """Recognises one or two statements that fill a descriptor, a shim's with its address."""
        match ahead[0]:
            case c.WriteBd(tile, int(id), words, host):
                if host or not tile.kind.is_shim:
                    return (tile, id), _Content(words, host), 1
            case c.BlockWrite(int(address), words):
                tile, first = self._design.locate(address)[0], decode(self._design.device, address)
                if not isinstance(first, BdWord) or first.word or len(words) != tile.kind.bd_words:
                    return None
                id = first.id
            case _:
                return None
        if not tile.kind.is_shim:
            return (tile, id), _Content(words, None), 1
        register = tile.bd_address(id) + 4 * tile.kind.bd_fields["address"].word
        if type(patch := ahead[-1]) is c.Patch and patch.address == register:
            return (tile, id), _Content(words, patch.host), 2
        return None

    def _forget(self, s: c.Statement, known: _Known, is_in_order: bool) -> None:
        """`is_in_order` says that `known` is up to date, so it shows what a push starts."""
        lost: list[tuple[Tile, int]] = []
        if type(s) is c.WriteBd:
            ids = range(x.low(s.id), x.high(s.id) + 1)
            lost = [(s.tile, id) for id in ids]
        elif type(s) is c.Push:
            tile = s.channel.tile
            pushed = known.get((tile, s.id)) if is_in_order and type(s.id) is int else None
            if pushed is None or _field(tile, pushed, "use_next_bd") != 0:
                lost = [(tile, id) for id in s.channel.pool.ids if _iterates(tile, id, known)]
            elif not _comes_round(_field(tile, pushed, "iteration_wrap"), s):
                lost = [(tile, x.low(s.id))]
        if changed := overwritten_by_statement(s, self._design):
            lost += [key for key in known if _is_affected(*key, changed, known)]
        for key in lost:
            known.pop(key, None)


def _field(tile: Tile, content: _Content, name: str) -> int | None:
    field = tile.kind.bd_fields[name]
    word = content.words[field.word]
    return field.of(word) if type(word) is int else None


def _iterates(tile: Tile, id: int, known: _Known) -> bool:
    """Whether the hardware may change the descriptor as it runs it."""
    return (tile, id) in known and _field(tile, known[tile, id], "iteration_wrap") != 0


def _comes_round(wrap: int | None, push: c.Push) -> bool:
    if wrap is None or type(push.repeat) is not int or push.repeat_word is not None:
        return wrap == 0
    return (push.repeat + 1) % (wrap + 1) == 0


def _is_affected(tile: Tile, id: int, changed: range, known: _Known) -> bool:
    """A raw push or a reset leaves an iteration count anywhere."""
    if overlap(changed, range(tile.bd_address(id), tile.bd_address(id + 1))):
        return True
    registers = (range(channel.control, channel.queue + 4) for channel in tile.channels())
    return _iterates(tile, id, known) and any(overlap(changed, own) for own in registers)

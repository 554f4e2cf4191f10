"""Makes a core's program from its rates, such as `8*(a+b), c`, where the file has no code."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple

from codegen.diag import Code, CodegenError, Loc, error_at
from codegen.ir.assembler import CoreAssembler, Label
from codegen.ir.configuration import Configuration, Core, FifoPort, Memory, StaticBd, Touch
from codegen.ir.design import Lock, Tile
from codegen.ir.resources import BufferDecl
from codegen.support import limits

_TOKEN = re.compile(r"@?[\w.$]+|\S")
_SYNTAX = (
    "a name takes one object and hands it on, a+b holds both at once, 8*a repeats, "
    "and a comma goes on to the next step: 8*(a+b), c"
)
_NO_RATES = "0"
"""Such a core uses no lock that a channel waits for."""
_LOCK_VALUES = 128
"""A descriptor keeps a lock's value in 7 bits."""


class _Port(NamedTuple):
    is_input: bool
    take: Callable[[CoreAssembler], None]
    give: Callable[[CoreAssembler], None]


def example_rates(configuration: Configuration, tile: Tile) -> str:
    """Gives the rates of a core that takes one object from each input for one of each output."""
    ports = _ports_of(configuration, tile)
    groups = ([name for name, p in ports.items() if p.is_input == way] for way in (True, False))
    rates = ", ".join(f"1*({'+'.join(names)})" for names in groups if names)
    return rates or ("" if configuration.registers is None else _NO_RATES)


def core_with_rates(configuration: Configuration, tile: Tile, rates: str, loc: Loc) -> Core:
    code = CoreAssembler(_no_buffer, configuration.ports.get(tile, {}), loc)
    if rates.strip() != _NO_RATES:
        start = code.place(Label())
        _Reader(rates, _ports_of(configuration, tile), code, tile).read()
        code.jump(start)
    message = f"the rates of {tile} do not say what its core computes"
    help = "pass --skip-kernels, to run without the core's results"
    code.refusals += error_at(Code.NOT_MODELLED, loc, message, help).diagnostics
    return code.finish(tile, loc)


def _no_buffer(declared: BufferDecl) -> Memory:
    raise AssertionError("rates name no buffer")


class _Reader:
    def __init__(self, text: str, ports: dict[str, _Port], code: CoreAssembler, tile: Tile) -> None:
        self._tokens = ["", *reversed(_TOKEN.findall(text))]
        self._ports, self._code, self._tile = ports, code, tile
        self._held: list[str] = []

    def read(self) -> None:
        self._steps(0)
        self._expect("")

    def _error(self, problem: str, help: str = _SYNTAX) -> CodegenError:
        return self._code.error(Code.USAGE, f"the rates of {self._tile} {problem}", help)

    def _accept(self, token: str) -> bool:
        if self._tokens[-1] == token:
            self._tokens.pop()
            return True
        return False

    def _expect(self, token: str) -> None:
        if not self._accept(token):
            raise self._unexpected()

    def _unexpected(self) -> CodegenError:
        token = self._tokens[-1]
        return self._error(f"have an unexpected '{token}'" if token else "end too early")

    def _steps(self, depth: int) -> None:
        self._step(depth)
        while self._accept(","):
            self._step(depth)

    def _step(self, depth: int) -> None:
        """Each name among its terms is held from its turn to the step's end."""
        held = len(self._held)
        self._term(depth)
        while self._accept("+"):
            self._term(depth)
        self._give_back(held)

    def _give_back(self, kept: int) -> None:
        for name in self._held[kept:]:
            self._ports[name].give(self._code)
        del self._held[kept:]

    def _term(self, depth: int) -> None:
        code, token, held = self._code, self._tokens[-1], len(self._held)
        name = token.removeprefix("@")
        if depth == limits.NESTING:
            raise self._error(f"are nested more than {limits.NESTING} deep", "")
        if self._accept("("):
            self._steps(depth + 1)
            self._expect(")")
        elif token.isascii() and token.isdecimal():
            if len(token) > 9 or int(token) == 0:
                raise self._error(f"repeat {token[:20]} times", "a count is in 1..999999999")
            self._tokens.pop()
            self._expect("*")
            with code.loop(code.zero, code.constant(int(token)), code.constant(1)):
                self._term(depth + 1)
                self._give_back(held)
        elif name in self._held:
            raise self._error(f"take {name} while they hold it")
        elif name in self._ports:
            self._tokens.pop()
            self._held.append(name)
            self._ports[name].take(code)
        elif name.isidentifier():
            help = f"it has {', '.join(self._ports) or 'no fifo, and no channel with locks'}"
            if name.startswith(("S2MM", "MM2S")):
                help += "; a channel counts if all its descriptors take and release the same locks"
            raise self._error(f"name {name}, which its core does not have", help)
        else:
            raise self._unexpected()


def _ports_of(configuration: Configuration, tile: Tile) -> dict[str, _Port]:
    ends = configuration.ports.get(tile, {})
    ports = {fifo: _fifo_port(fifo, port) for fifo, port in ends}
    bds = {bd.id: bd for bd in configuration.bds if bd.tile is tile}
    for start in configuration.starts:
        channel, chain = start.channel, dict[int, StaticBd]()
        if channel.tile is not tile or channel in configuration.fifo_channels:
            continue
        id: int | None = start.id
        while id in bds and id not in chain:
            chain[id] = bd = bds[id]
            id = bd.fields["next_bd"] if bd.fields.get("use_next_bd") else None
        if chain and (port := _channel_port([*chain.values()])):
            ports[f"{channel.direction.name}{channel.index}"] = port
    return ports


def _fifo_port(fifo: str, port: FifoPort) -> _Port:
    is_input = port is FifoPort.CONSUME

    def take(code: CoreAssembler) -> None:
        (view,) = code.acquire(fifo, port, 1)
        code.touch(view, Touch.READS if is_input else Touch.WRITES)

    return _Port(is_input, take, lambda code: code.release(fifo, port, 1))


def _channel_port(chain: list[StaticBd]) -> _Port | None:
    """The core takes the lock that each descriptor releases, and releases the one that it takes."""
    keys = "lock_release_id", "lock_release_value", "lock_acquire_id", "lock_acquire_value"
    uses = {tuple(bd.fields.get(key, 0) for key in keys) for bd in chain}
    taken, units, given, wanted = min(uses)
    if len(uses) > 1 or not 0 < units < _LOCK_VALUES // 2 <= wanted:
        return None
    tile, is_input, turns = chain[0].tile, chain[0].is_receiving, list[int]()

    def take(code: CoreAssembler) -> None:
        code.lock_op("ACQUIRE_AT_LEAST", Lock("", tile, taken), code.constant(units))
        if not turns:
            turns.append(code.variable())
        (turn,), how = turns, Touch.READS if is_input else Touch.WRITES
        offsets = [4 * bd.fields["address"] - bd.memory.address for bd in chain]
        sizes = [
            min(4 * bd.fields["length"], bd.memory.size_bytes - offset)
            for bd, offset in zip(chain, offsets, strict=True)
        ]
        rows = sizes, [bd.memory for bd in chain], offsets
        size, memory, offset = (code.pick(turn, row) for row in rows)
        code.emit("TOUCH", 64, size, memory, offset, how)
        following = code.compute("ADD", 64, turn, code.constant(1))
        code.emit("REMU", 64, turn, following, code.constant(len(chain)))

    def give(code: CoreAssembler) -> None:
        code.lock_op("RELEASE", Lock("", tile, given), code.constant(_LOCK_VALUES - wanted))

    return _Port(is_input, take, give)

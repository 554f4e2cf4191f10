"""Infers whether a kernel reads or writes each buffer that it gets, from the other side."""

from __future__ import annotations

from collections import defaultdict
from functools import reduce
from operator import or_

from codegen.ir.configuration import Configuration, Core, FifoPort, Memory, Touch
from codegen.passes.cores.graph import memories_named

_NONE = Touch(0)
_OWN = {"LOAD": Touch.READS, "STORE": Touch.WRITES}
_OPPOSITE = {Touch.READS: Touch.WRITES, Touch.WRITES: Touch.READS}


def with_directions(configuration: Configuration) -> list[Core]:
    """Gives the cores, whose kernel arguments stay `Touch.EITHER` only where nothing tells."""
    if not any(core.calls for core in configuration.cores):
        return configuration.cores
    return [*map(_Sides(configuration).directed, configuration.cores)]


class _Sides:
    def __init__(self, configuration: Configuration) -> None:
        self._configuration = configuration
        self._named = {id(c): memories_named(c.code, c.slots) for c in configuration.cores}
        self._initial = {s.lock.tile.address + s.lock.id: s.initial for s in configuration.locks}
        self._transfers = defaultdict[Memory, Touch](lambda: _NONE)
        for bd in configuration.bds:
            self._transfers[bd.memory] |= Touch.WRITES if bd.is_receiving else Touch.READS
        self._users = defaultdict[Memory, dict[int, tuple[Core, Touch]]](dict)
        for core in configuration.cores:
            for step in core.code:
                if step.name in ("LOAD", "STORE", "TOUCH"):
                    how = _OWN.get(step.name) or Touch(step.c) & Touch.EITHER
                    for memory in self._named[id(core)][step.a]:
                        _, so_far = self._users[memory].get(id(core), (core, _NONE))
                        self._users[memory][id(core)] = core, so_far | how

    def directed(self, core: Core) -> Core:
        code, known = list(core.code), dict[Memory, Touch]()
        for at, step in enumerate(code):
            if step.name == "TOUCH" and step.c & Touch.ARGUMENT:
                memories = self._named[id(core)][step.a]
                known |= {m: self._direction(core, m) for m in memories if m not in known}
                how = reduce(or_, map(known.__getitem__, memories), _NONE) or Touch.EITHER
                code[at] = step._replace(c=Touch(step.c) & ~Touch.EITHER | how)
        return core._replace(code=code)

    def _direction(self, core: Core, memory: Memory) -> Touch:
        how = _NONE
        for (_, port), pool in self._configuration.ports.get(core.tile, {}).items():
            if memory in pool.buffers:
                how |= Touch.WRITES if port is FifoPort.PRODUCE else Touch.READS
        if how:
            return how
        others = [pair for key, pair in self._users[memory].items() if key != id(core)]
        if transfers := self._transfers[memory]:
            if transfers == Touch.EITHER or not others:
                return _OPPOSITE.get(transfers, Touch.EITHER)
            return Touch.READS if transfers == Touch.WRITES else Touch.EITHER
        for other, theirs in others:
            how |= self._beside(core, other, theirs)
        return how or Touch.EITHER

    def _beside(self, core: Core, other: Core, theirs: Touch) -> Touch:
        """Of two cores that hand a buffer back and forth, the one that has it first fills it."""
        released = {step.b for step in other.code if step.name == "RELEASE"}
        taken = {step.b for step in core.code if step.name == "ACQUIRE_AT_LEAST"}
        starts = {self._initial.get(lock, 0) > 0 for lock in taken & released}
        if theirs == Touch.WRITES:
            return Touch.READS
        if len(starts) != 1:
            return Touch.EITHER
        # Locks between them may be meant for another buffer, while both only read this one.
        return Touch.WRITES | Touch.VAGUE if starts.pop() else Touch.READS

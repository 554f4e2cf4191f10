"""The diagnostics for races, and for reads of a buffer that nothing has written."""

from __future__ import annotations

from typing import Any

from codegen.diag import Code, Diagnostic, Loc, Note
from codegen.ir.configuration import Core, Memory
from codegen.sim.context import RunContext
from codegen.sim.fifo_words import memory_title, pool_holding

_VERBS = {
    "READ": "reads",
    "WRITE": "writes",
    "EITHER": "reads or writes",
    "SAME_VALUE": "writes",
}
_POLLING_OPS = {"LOAD", "MULADD", "MOVE", "AND", "XOR", "ZEXT", "JUMP"} | {
    "EQ", "NE", "LTS", "LES", "LTU", "LEU"
}  # fmt: skip


class _Side:
    """One of the two accesses of a race."""

    def __init__(self, context: RunContext, access: Any) -> None:
        self._context, self._bd = context, int(access.bd)
        self.id, self.op, self.is_vague = int(access.actor), int(access.op), bool(access.is_vague)
        self.actor = context.handle.actor(self.id)
        self.role = context.kind(self.actor)
        self.kind = context.handle.name("npu_access_kind", access.kind)
        self.title = context.title(self.id)
        self.when = "" if self.role == "CORE" else context.when(self.op)

    @property
    def verb(self) -> str:
        return f"may {_VERBS[self.kind].replace('s', '')}" if self.is_vague else _VERBS[self.kind]

    @property
    def loc(self) -> Loc:
        context = self._context
        if self.role == "CORE":
            return context.loaded.cores[self.id].code[self.op].loc
        if self.op >= 0:
            return context.source_map.place(self.op).loc
        tile = (
            context.loaded.design.tile(self.actor.column, self.actor.row)
            if self.role == "CHANNEL"
            else None
        )
        static = tile and context.loaded.static_bds.get((tile.address, self._bd))
        return static or context.source_map.loc

    @property
    def note(self) -> Note:
        if self.role != "CHANNEL":
            return self.loc, f"{self.title} {self.verb} it here{self.when}"
        if self.op >= 0:
            return self.loc, f"the task of {self.title} is pushed here{self.when}"
        return self.loc, f"the program of {self.title} is here"


def race_finding(context: RunContext, offset: int) -> Diagnostic:
    race = context.handle.race()
    first, second = _Side(context, race.own), _Side(context, race.other)
    if second.role == "CORE" and first.role != "CORE":  # Whichever came first, the place is one.
        first, second = second, first
    is_host = first.role == "CHANNEL" and first.actor.row == 0
    memory = (context.loaded.externals if is_host else context.loaded.buffers).get(race.buffer)
    if memory:
        name = memory_title(context.loaded.configuration, memory)
    else:
        name = context.hosts[race.buffer].buffer.name if is_host else "the tile's memory"
    is_earlier = second.role != "CORE" and second.op == context.handle.lib.NPU_EARLIER
    when = first.when or second.when
    if is_earlier:
        when = first.when if first.op >= 0 else ""
    message = (
        f"{first.title} {first.verb} byte {offset:,} of {name}, and {second.title} "
        f"{second.verb} it{' for an earlier dispatch' if is_earlier else ''}, "
        f"in no fixed order{when}"
    )
    doubt = _doubt(context, race, first, second, is_host)
    help = doubt or _advice(context, memory, {first.role, second.role})
    notes = [] if is_earlier else [second.note]
    found = Diagnostic("warning", Code.DATA_RACE, first.loc, message, help, notes)
    if doubt:
        context.doubts.add(found)
    if race.follows_delay:
        context.reversed_races.add(place_of(found))
    return found


def place_of(race: Diagnostic) -> object:
    """A run reports only the first race at each place in the source."""
    return (race.file, race._loc.offset) if race._loc.source.text else race.message


def _doubt(context: RunContext, race: Any, first: _Side, second: _Side, is_host: bool) -> str:
    """Says why the race may be none, and what would settle that."""
    if first.is_vague or second.is_vague:
        return "the core may never reach this byte; to be sure, order the two with a lock"
    if not race.is_certain:
        return (
            "it is a race only if a kernel writes the buffer, which the file does not show; "
            "pass it through a fifo, order the two with a lock, or give each its own copy"
        )
    if race.follows_poll or (not is_host and any(map(_polls, context.loaded.cores.values()))):
        return "a loop that polls memory may order the two; only a lock or a fifo is sure to"
    # A check settles this for a channel by delaying it.
    can_delay = context.kind(context.handle.actor(race.other.actor)) == "CHANNEL"
    if race.may_be_held_back and context.is_check and not can_delay:
        return "a stream that is full may order the two; to be sure, order them with a lock"
    return ""


def _polls(core: Core) -> bool:
    """Tells whether a loop only loads and compares, and so waits for a value in memory."""
    for end, jump in enumerate(core.code):
        if jump.name.startswith("JUMP") and jump.c <= end:
            body = core.code[jump.c : end + 1]
            names = {step.name.partition("_")[0] for step in body}
            if "LOAD" in names and names.issubset(_POLLING_OPS):
                return True
    return False


def _advice(context: RunContext, memory: Memory | None, roles: set[str]) -> str:
    pool = memory and pool_holding(context.loaded.configuration, memory)
    if pool and pool.is_unordered:
        return (
            f"@{pool.fifo} has no locks; leave its synchronization on, or order the two otherwise"
        )
    if roles == {"CORE", "CONTROLLER"}:
        return (
            "let the core wait for a lock that the sequence sets after this write, or for data "
            "that it sends after it; write again only after a wait for the core's results"
        )
    if pool and "CORE" in roles:
        return "use an object only between its acquire and its release"
    if "CORE" in roles:
        return "use the buffer only between acquiring a lock that the other releases, and a release"
    return "wait for one before the other starts, or order them with a lock"


def unwritten_finding(context: RunContext, offset: int) -> Diagnostic | None:
    """Returns None if the user has filled the buffer."""
    race, loaded = context.handle.race(), context.loaded
    reader, memory = _Side(context, race.own), loaded.buffers.get(race.buffer)
    name, notes = "the tile's memory", []
    if memory:
        if memory.initial or any(bytes(loaded.data[memory])):
            return None
        name, notes = (
            memory_title(loaded.configuration, memory),
            [(memory.loc, "it is declared here")],
        )
    message = (
        f"{reader.title} {reader.verb} byte {offset:,} of {name} "
        f"before anything has written it{reader.when}"
    )
    help = "write it first and make the reader wait for that, or give it an initial value"
    found = Diagnostic("warning", Code.UNWRITTEN_READ, reader.loc, message, help, notes)
    if not race.is_certain:
        context.doubts.add(found)
    return found

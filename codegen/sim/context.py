"""The names and source lines of all that takes part in a run, for messages about it."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count, takewhile
from typing import Any, NamedTuple

from codegen.devices.registers import register_name
from codegen.diag import Diagnostic, Loc, Note
from codegen.driver.options import Options
from codegen.ir.design import Barrier
from codegen.sim.config import Delay
from codegen.sim.hosts import Host
from codegen.sim.loader import LoadedDesign
from codegen.sim.source_map import SourceMap
from codegen.sim.standins import StandIn


class Event(NamedTuple):
    """A copy of an `npu_event`, with the op that had pushed its actor's task."""

    kind: str
    op: int
    actor: int
    a: int
    b: int
    c: int
    pushed_by: int


class RunContext:
    def __init__(
        self,
        loaded: LoadedDesign,
        standins: Sequence[StandIn],
        source_map: SourceMap,
        hosts: Sequence[Host],
        is_check: bool,
    ) -> None:
        self.loaded = loaded
        self.handle = loaded.handle
        self.standins = standins
        self.source_map = source_map
        self.hosts = hosts
        self.is_check = is_check
        """A check reports what the controller cannot be sure of, even if this run went well."""
        self.sample_buffers: list[bytes] = []
        """Instrumented firmware leaves one for each controller."""
        self.has_group = False
        self.barriers: dict[int, Barrier] = {}
        """The key is the barrier's row among the shared words."""
        self.delays: dict[Diagnostic, Delay] = {}
        """For a diagnostic about a channel, this delay makes an ordinary run show the fault."""
        self.events: dict[Diagnostic, Event] = {}
        self.doubts: set[Diagnostic] = set()
        """These diagnostics rest on something that the file does not show."""
        self.certain: set[Diagnostic] = set()
        """No core could prevent these, except by never letting the sequence get so far."""
        self.unloaded: list[LoadedDesign] = []
        """The dispatch has loaded other images in place of these."""
        self.reversed_races: set[object] = set()
        """At these places, one access has come first while a delay held back the other."""
        self.options: Options | None = None
        """They have shaped the stream. A finished stream has none."""

    def overflow_advice(self) -> str:
        advice = "wait for a token of an earlier task on this channel first"
        if self.options and not self.options.queue_guard:
            return f"leave the queue guard on, or {advice}"
        return advice

    def kind(self, actor: Any) -> str:
        return self.handle.name("npu_actor_kind", actor.kind)

    def state(self, actor: Any) -> str:
        return self.handle.name("npu_state", actor.state)

    def controllers(self) -> list[Any]:
        """Describes the controllers of a group, in the order of their ids."""
        actors = map(self.handle.controller, count() if self.has_group else ())
        return [self.handle.actor(id) for id in takewhile(lambda id: id >= 0, actors)]

    def standin(self, id: int) -> StandIn | None:
        return next((standin for standin in self.standins if standin.actor == id), None)

    def title(self, id: int) -> str:
        actor = self.handle.actor(id)
        match self.kind(actor):
            case "CHANNEL":
                return self.loaded.title(self.loaded.channel_of(actor))
            case "CORE":
                return f"the core of tile ({actor.column}, {actor.row})"
            case "STANDIN":
                standin = self.standin(id)
                return f"the {standin.title if standin else 'default stand-in'}"
        is_one_of_several = actor.index >= 0 and self.handle.controller(1) >= 0
        return f"controller {actor.index}" if is_one_of_several else "the sequence"

    def loc(self, id: int, op: int) -> Loc:
        """Finds the line that an actor is carrying out, while the controller stands at `op`."""
        actor, loaded = self.handle.actor(id), self.loaded
        if id in loaded.cores:
            return loaded.cores[id].code[int(actor.bd)].loc
        if self.kind(actor) == "CHANNEL":
            channel = loaded.channel_of(actor)
            if actor.pushed_by >= 0:
                return self.source_map.place(actor.pushed_by).loc
            static = loaded.static_bds.get((channel.tile.address, actor.bd))
            if static and (self.state(actor) != "IDLE" or actor.tasks):
                return static
            if flow := loaded.flows.get(channel.control):
                return flow.loc
        op = actor.controller.op if self.kind(actor) == "CONTROLLER" and actor.index >= 0 else op
        if self.kind(actor) == "CONTROLLER" and op >= 0:
            return self.source_map.place(op).loc
        return self.source_map.loc

    def when(self, op: int) -> str:
        if op >= 0:
            return self.source_map.place(op).when
        return " (from an earlier dispatch)" if op == self.handle.lib.NPU_EARLIER else ""

    def pushed(self, op: int, text: str) -> list[Note]:
        return [(self.source_map.place(op).loc, text + self.when(op))] if op >= 0 else []

    def register(self, address: int) -> str:
        return register_name(self.loaded.design.device, address)

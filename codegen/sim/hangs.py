"""Explains a hang: where the controller stands, and then who waits for whom."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain
from typing import Any

from codegen.devices.tiles import CONTROL_FIELDS
from codegen.diag import Code, CodegenError, Diagnostic, Note, counted, error_at
from codegen.ir.configuration import FifoPool
from codegen.ir.design import Channel
from codegen.sim import fifo_words
from codegen.sim.config import Delay
from codegen.sim.context import RunContext
from codegen.sim.core_waits import stream_wait

_MOST_LINKS = 40
_LATE_RELEASE = (
    "a release adds to the lock, so the sequence must set it after each; release it before the "
    "core's last output, or take it with AcquireGreaterEqual and do not release it"
)
_SHARED_ARBITER = (
    "only an emulator says that a stalled packet keeps its arbiter; to be safe, give those routes "
    "different arbiters, or start each packet's receiver first"
)

End = tuple[str, int]
"""A fifo's name, and a position in its depth list."""


class Hang(Diagnostic):
    """The error for a wait that never ends."""

    __slots__ = ("full_ends",)

    full_ends: tuple[End, ...]
    """The wait depends on somebody who finds no free object at each of these."""


def explain_hang(
    context: RunContext, who: int, op: int, limit_cycles: int | None = None
) -> CodegenError:
    """A limit means that the array is still moving, but the wait has lasted that long."""
    actor, name = context.handle.actor(who), context.title(who)
    controller = actor.controller
    op = controller.op if actor.index >= 0 else op
    if context.state(actor) == "SPINNING":
        message = f"{name} is still in this loop, after {controller.spins:,} iterations in all"
        loc = context.source_map.loc.source.start_of_line(controller.line)
        return error_at(Code.TIME_LIMIT, loc, message, "if it does end, raise the wait limit")
    explanation = _Explanation(context, who, op)
    wanted, notes = explanation.awaited(who, op), explanation.links()
    has_channel = context.state(actor) == "TOKEN" and actor.value >= 0
    column = context.handle.actor(actor.value).column if has_channel else None
    place = context.source_map.place(op, column)._replace(controller=None)
    if context.state(actor) == "POLL" and actor.is_plain:
        message = f"{name} waits {wanted}{place.when}, which the model never changes"
        return error_at(Code.NOT_MODELLED, place.loc, message, "on hardware the wait may well end")
    if limit_cycles is None:
        verb = "retries" if controller.is_retrying else "waits"
        message = f"{name} {verb} for ever {wanted}{place.when}"
        starved = explanation.starved if context.is_check else None
        code = Code.MISSING_TOKEN if starved else Code.DEADLOCK
        help = "; ".join(filter(None, [explanation.help, explanation.doubt]))
        hang = Hang("error", code, place.loc, message, help, notes)
        hang.full_ends = tuple(explanation.full_ends)
        if explanation.is_token_lost:
            context.certain.add(hang)
        if explanation.has_arbiter:
            context.doubts.add(hang)
        if starved:
            context.delays[hang] = Delay(starved, 0)
        return CodegenError([hang])
    message = f"{name} has waited {limit_cycles:,} cycles {wanted}{place.when}"
    help = "the array is still moving; if it is only slow, raise the wait limit"
    return error_at(Code.TIME_LIMIT, place.loc, message, help, notes)


class _Explanation:
    def __init__(self, context: RunContext, who: int, op: int) -> None:
        self.help = ""
        self.doubt = ""
        """This says why hardware might not hang."""
        self.is_token_lost = False
        self.has_arbiter = False
        """A packet waits for another at an arbiter, which only an emulator confirms."""
        self._who = who
        self.starved: Channel | None = None
        """This is the awaited channel, if no push has asked it for a token."""
        self.full_ends: list[End] = []
        self._context = context
        self._handle = context.handle
        self._op = op
        self._controller = context.handle.actor(who)
        self._further: list[Note] = []
        self._noted_fifos: set[str] = set()

    def _advise(self, help: str) -> None:
        self.help = self.help or help

    def awaited(self, id: int, op: int) -> str:
        """Says what a controller waits for."""
        context, actor = self._context, self._handle.actor(id)
        if context.state(actor) == "BARRIER":
            return self._barrier(id, actor)
        if context.state(actor) == "TOKEN":
            if actor.value < 0:
                return "for a token of a channel that the device does not have"
            return f"for a token of {context.title(actor.value)}"
        is_firmware = context.source_map.is_firmware
        for channel, _ in context.loaded.channels():
            if channel.status != actor.address:
                continue
            title, queue = context.loaded.title(channel), channel.queue_kind
            if context.source_map.is_descriptor(op):
                self._advise("free that task later, so that this one gets another descriptor")
                return f"to reuse the descriptor of an unfinished task of {title}"
            cleared = actor.mask if actor.value == 0 and not is_firmware else 0
            if cleared == queue.full_mask:
                return f"for room in the queue of {title}"
            if cleared == queue.busy_mask:
                return f"for {title} to be idle"
            if is_firmware or cleared & queue.full_mask:
                return f"for a task of {title} to finish"
        if is_firmware:
            return f"on {context.register(actor.address)}"
        return f"until {context.register(actor.address)} & {actor.mask:#x} is {actor.value:#x}"

    def links(self) -> list[Note]:
        """Follows who waits for whom, breadth first from the controller."""
        context = self._context
        order = [self._who]
        notes: list[Note] = []
        for id in order:
            helpers = self._helpers(id)
            if id != self._who:
                tokenless = self._without_token(id)
                text = f"{context.title(id)} {tokenless or self._doing(id, helpers)}"
                notes += [(context.loc(id, self._op), text), *self._further]
                self._further = []
                if tokenless:
                    break
            order += [helper for helper in helpers if helper not in order]
        if len(notes) > _MOST_LINKS:
            notes[_MOST_LINKS:] = [(notes[_MOST_LINKS - 1][0], "the chain goes on")]
        return notes

    def _helpers(self, id: int) -> list[int]:
        """Lists those who could end a wait. A channel that only relays a fifo's wait is passed."""
        found = []
        for helper in range(1, self._handle.actor_count()):
            if self._handle.could_help(helper, id):
                is_relay = fifo_words.is_relay(self._context, helper)
                found += (self._helpers(helper) if is_relay else []) or [helper]
        return list(dict.fromkeys(found))

    def _without_token(self, id: int) -> str:
        """Says why the awaited channel sends no token however it runs, if that is so."""
        actor = self._handle.actor(id)
        state = self._context.state(self._controller)
        is_awaited = state == "TOKEN" and self._controller.value == id
        if not is_awaited or (actor.tokens_coming and not actor.tokens_lost):
            return ""
        channel = self._context.loaded.channel_of(actor)
        if actor.tokens_lost:
            self.is_token_lost = True
            return self._lost_token(channel)
        if actor.is_endless:
            return "runs a chain that links back on itself, and so never ends"
        self.starved = None if actor.has_overflowed else channel
        later = self._lost_or_later(actor, channel)
        self._advise("each wait takes one token, and only a push that asks for one gives it")
        if self._context.state(actor) == "IDLE":
            return f"is idle, and has no token left{later}"
        return f"has no unfinished task that issues a token{later}"

    def _lost_token(self, channel: Channel) -> str:
        configuration = self._context.loaded.configuration
        if mask := configuration.token_ids(channel.tile):
            ids = _listed([str(id) for id in range(mask.bit_length()) if mask >> id & 1])
            own = CONTROL_FIELDS["controller_id"].of(self._handle.peek(channel.control))
            self._advise("set the controller id in the channel's control register before the push")
            return f"has sent a token with the id {own}, but the route takes only {ids}"
        self._advise("add an aie.packet_flow from the tile's TileControl port to its shim")
        return "has sent a token, but no flow carries this tile's tokens"

    def _lost_or_later(self, actor: Any, channel: Channel) -> str:
        """Says whether the task that a channel lacks was dropped, or is pushed only later."""
        if actor.has_overflowed:
            self._advise(self._context.overflow_advice())
            return "; a push was dropped because its queue was full"
        ops = [other.controller.op for other in self._context.controllers()] or [self._op]
        for pushed, place in chain.from_iterable(map(self._context.source_map.later_pushes, ops)):
            if pushed.control == channel.control:
                self._further.append((place.loc, f"its next task is pushed only here{place.when}"))
                self._advise("start that transfer before this wait, or interleave the channels")
                break
        return ""

    def _doing(self, id: int, helpers: list[int]) -> str:
        context, actor = self._context, self._handle.actor(id)
        kind, state = context.kind(actor), context.state(actor)
        others = _listed([context.title(helper) for helper in helpers])
        if wait := fifo_words.fifo_wait(context, actor):
            end = wait.pool.fifo, wait.pool.position
            if wait.is_for_free and end not in self.full_ends:
                self.full_ends.append(end)
                self._note_depth(wait.pool)
            return fifo_words.describe_wait(context, id, wait, others)
        if state == "LOCK":
            if kind == "CORE" and helpers == [id] and 0 <= actor.lock.wanted < actor.lock.value:
                self._advise(_LATE_RELEASE)
            return self._lock(actor, others)
        if kind == "CONTROLLER":
            return self._other_controller(id, actor, state)
        if kind == "CORE" and state in ("DATA", "ROOM", "TURN", "NO_ROUTE"):
            return stream_wait(context, actor, others)
        if kind == "CORE":
            return {
                "IDLE": "has ended",
                "PAUSED": "is disabled, or held in reset",
                "SPINNING": "is in a loop that only a write to its memory can end",
            }.get(state, "is running")
        if kind == "STANDIN":
            if state == "DATA" and actor.length:
                return f"waits for {others}, with {actor.moved} of {actor.length} words of a block"
            return {
                "IDLE": "has sent all its data",
                "ROOM": f"waits for {others} to take its words",
            }.get(state, "is running")
        return self._channel(actor, state, others)

    def _note_depth(self, pool: FifoPool) -> None:
        """The notes about one end of a fifo stand for all its ends."""
        notes = fifo_words.depth_notes(self._context.loaded.configuration, pool)
        if notes and pool.fifo not in self._noted_fifos:
            self._noted_fifos.add(pool.fifo)
            self._further += notes

    def _barrier(self, id: int, actor: Any) -> str:
        context, barrier = self._context, self._context.barriers.get(actor.controller.row)
        others = [self._handle.controller(other.index) for other in context.controllers()]
        missing = [k for k, other in enumerate(others) if self._handle.could_help(other, id)]
        what = "a vote or broadcast"
        if barrier:
            what = f"phase {actor.controller.phase} of {barrier.name}"
        if actor.index in missing:
            self._advise("arrive before the wait, and flip the parity after each that succeeds")
            return f"for {what}, in which it has not arrived itself"
        return f"for {what}, which lacks {controllers(missing)}"

    def _other_controller(self, id: int, actor: Any, state: str) -> str:
        if state not in ("BARRIER", "POLL"):
            return "has ended" if state == "IDLE" else "is running"
        place = self._context.source_map.place(actor.controller.op)._replace(controller=None)
        verb = "retries" if actor.controller.is_retrying else "waits"
        return f"{verb} {self.awaited(id, actor.controller.op)}{place.when}"

    def _lock(self, actor: Any, others: str) -> str:
        lock = actor.lock
        title = self._context.loaded.lock_title(lock.column, lock.row, lock.id)
        if lock.wanted < 0:
            goal, verb = f"to take {-lock.wanted} from {title}", "release"
        else:
            goal, verb = f"for {title} to be {lock.wanted}", "change"
        if lock.held:
            return f"waits {goal}, which is held on request"
        who = f"it is {verb}d by {others}" if others else f"nothing that is loaded {verb}s it"
        return f"waits {goal}, which is {lock.value}; {who}"

    def _is_awaited(self, channel: Channel) -> bool:
        if self._context.state(self._controller) == "TOKEN":
            return bool(self._controller.value == self._context.loaded.actor_of(channel))
        return bool(self._controller.address == channel.status)

    def _channel(self, actor: Any, state: str, others: str) -> str:
        context = self._context
        channel = context.loaded.channel_of(actor)
        pool = fifo_words.pool_of(context.loaded.configuration, channel)
        if state == "IDLE" and pool and actor.pushed_by == self._handle.lib.NPU_NONE:
            return "has ended, after as many passes over its buffers as iter_count gives"
        if state == "IDLE":
            done = f" after {counted(actor.tasks, 'task')}" if actor.tasks else ""
            return f"is idle{done}{self._lost_or_later(actor, channel)}"
        flow = context.loaded.flows.get(channel.control)
        if actor.is_endless and self._controller.address == channel.status:
            return "runs a chain that links back on itself, and so never ends"
        no_sender = "a port that the model leaves out" if flow else "a flow that the design lacks"
        if flow and flow.source and flow.packet_id is not None:
            sender = context.loaded.title(flow.source)
            no_sender = f"{sender}, which sends no packet {flow.packet_id}"
        packet = f"packet id {actor.value}" if actor.value >= 0 else "its words"
        if actor.could_read_ahead and self._is_awaited(channel):
            self.doubt = (
                "this depends on buffering: a shim of npu2 was measured to finish a task with "
                f"about {self._handle.lib.NPU_READ_AHEAD_WORDS:,} words unsent"
            )
        turn = f"waits for the packet of {others} to end"
        if actor.waits_at_arbiter:
            turn += ", since their routes share an arbiter"
            self.has_arbiter, self.doubt = True, _SHARED_ARBITER
        doing = {
            "DATA": f"waits for data from {others or no_sender}",
            "ROOM": f"waits for {others} to take its words",
            "TURN": turn,
            "NO_ROUTE": f"has no flow that carries {packet}",
            "STALLED": "is stalled on request",
            "PAUSED": "is paused, or held in reset",
            "HALTED": f"has stopped with an error at descriptor {actor.bd}",
        }.get(state, "is running")
        if channel in context.loaded.configuration.fifo_channels:
            doing += fifo_words.describe_progress(channel, actor, pool)
        elif actor.length:
            doing += f", with {actor.moved} of {actor.length} words of descriptor {actor.bd} moved"
        if actor.waiting:
            doing += f" and {counted(actor.waiting, 'more task')} queued"
        return doing + context.when(actor.pushed_by)


def controllers(ids: Iterable[int]) -> str:
    names = list(map(str, ids))
    if len(names) > 1:
        return f"controllers {', '.join(names)}"
    return f"controller {names[0]}" if names else "nobody"


def _listed(titles: list[str]) -> str:
    return ", ".join(titles[:3]) + (f" and {len(titles) - 3} more" if len(titles) > 3 else "")

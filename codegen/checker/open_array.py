"""What a file without dataflow leaves open.

The model feeds and drains each channel of such a file on its own. On the real array an output
needs its inputs, so a wait on one channel may prove that another has finished. A finding is
certain only if no dataflow could cure it.
"""

from __future__ import annotations

from typing import NamedTuple

from codegen.devices import OFFSET_MASK
from codegen.devices.registers import TRACE_CONTROLS
from codegen.devices.tiles import Direction
from codegen.diag import Code, Diagnostic, Note, Report
from codegen.ir.design import Channel
from codegen.sim.context import Event, RunContext
from codegen.txn.ops import Opcode


class Cure(NamedTuple):
    """The dataflow may cure a finding in this way."""

    text: str
    notes: tuple[Note, ...] = ()


def cure_for(context: RunContext, found: Diagnostic, channel: Channel | None) -> Cure | None:
    """`channel` is the one that the finding takes to be slow."""
    event = context.events.get(found)
    if found.code == Code.DATA_RACE and event:
        return _race_cure(context, event)
    if not channel:
        return None
    actor = context.handle.actor(context.loaded.actor_of(channel))
    if found.code == Code.UNFINISHED_OUTPUT:
        return _wait_between(context, channel, actor.pushed_by, None)
    if event and event.kind in ("UNPROVEN_END", "UNPROVEN_ROOM") and not actor.is_endless:
        return _wait_between(context, channel, event.b, event.op)
    return None


def _is_loose(context: RunContext, register: int | None) -> bool:
    """Tells whether an unknown part of the array may change the register. Only a shim's channel
    with a stand-in of the user's has no such part behind it."""
    attached = (channel for standin in context.standins for channel in standin.channels)
    return not any(channel.status == register and channel.tile.kind.is_shim for channel in attached)


def _wait_between(
    context: RunContext, channel: Channel, pushed: int, needed: int | None
) -> Cure | None:
    if not _is_loose(context, channel.status):
        return None
    for op, register in context.source_map.waits(pushed, needed):
        if register != channel.status and _is_loose(context, register):
            notes = context.pushed(op, "this wait may need that task")
            return Cure("unless a wait for something else needs that task", tuple(notes))
    return None


def _race_cure(context: RunContext, event: Event) -> Cure | None:
    own_is_channel = context.kind(context.handle.actor(event.actor)) == "CHANNEL"
    sides = (event.pushed_by if own_is_channel else event.op, event.actor), (event.b, event.a)
    (earlier, first), (later, second) = sorted(sides)
    actors = map(context.handle.actor, (first, second))
    channels = [context.loaded.channel_of(a) for a in actors if context.kind(a) == "CHANNEL"]
    if not channels or not all(_is_loose(context, channel.status) for channel in channels):
        return None
    # Nothing in the array can see that a shim has written to the host.
    are_outputs = all(_is_output(channel) for channel in channels)
    if len(channels) == 2 and not are_outputs:
        return Cure("unless the data of one depend on the other")
    return _wait_between(context, channels[0], earlier, later)


def _is_output(channel: Channel) -> bool:
    return channel.tile.kind.is_shim and channel.direction is Direction.S2MM


def seems_to_take_trace(context: RunContext, channel: Channel) -> bool:
    """Tells whether the stream sets up a trace, and waits for other channels but not for this."""
    stream = context.source_map.stream
    if not stream or not _is_output(channel):
        return False
    awaited = {wait.register for wait in context.source_map.waits(-1)}
    if not awaited or channel.status in awaited:
        return False
    writes = (Opcode.WRITE, Opcode.MASKWRITE, Opcode.BLOCKWRITE)
    registers = (op["register"] for op in stream.ops(Report()) if op.opcode in writes)
    return any(register & OFFSET_MASK in TRACE_CONTROLS for register in registers)

"""Describes waits in the words of fifos, and not of the locks and descriptors behind them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from codegen.devices.tiles import Direction
from codegen.diag import Note, counted
from codegen.ir.configuration import Configuration, FifoPool, FifoUse, Memory
from codegen.ir.design import Channel
from codegen.sim.context import RunContext


class FifoWait(NamedTuple):
    """A core or a channel waits for an object of this pool."""

    pool: FifoPool
    segment: int
    is_for_free: bool


def spelled(fifos: Iterable[str]) -> str:
    return ", ".join(f"@{name}" for name in fifos)


def pool_title(pool: FifoPool) -> str:
    """A link's pool is named after the fifo that gives it its depth."""
    return f"@{pool.fifo} on {pool.tile}"


def fifo_wait(context: RunContext, actor: Any) -> FifoWait | None:
    if context.state(actor) != "LOCK" or actor.lock.held:
        return None
    place = actor.lock.column, actor.lock.row, actor.lock.id
    for pool in context.loaded.configuration.pools:
        for k, segment in enumerate(pool.segments):
            for lock in filter(None, (segment.free, segment.full)):
                if (lock.tile.column, lock.tile.row, lock.id) == place:
                    return FifoWait(pool, k, lock is segment.free)
    return None


def fifo_use(context: RunContext, id: int) -> FifoUse | None:
    """Gives the acquire or release at which an actor stands, if it is a core."""
    core = context.loaded.cores.get(id)
    return core.fifo_uses.get(context.handle.actor(id).bd) if core else None


def held_objects(context: RunContext, id: int, use: FifoUse) -> int:
    return int(context.handle.core_slots(id)[use.held])


def describe_wait(context: RunContext, id: int, wait: FifoWait, others: str) -> str:
    """`others` names those who could end the wait."""
    actor, pool = context.handle.actor(id), wait.pool
    if use := fifo_use(context, id):
        wanted = counted(use.objects, "free object" if wait.is_for_free else "object")
        has = held_objects(context, id, use) + actor.lock.value // pool.scale
        text = f"wants {wanted} of @{use.fifo} and has {has}"
        if use.objects > pool.depth:
            return f"{text}, but the depth there is only {pool.depth}"
    elif wait.is_for_free:
        text = f"waits for a free object of @{pool.fifo}, whose depth there is {pool.depth}"
    else:
        fillers = (end.fifo for end in pool.ends if end.is_filling and wait.segment in end.segments)
        text = f"waits for {_unit(pool)} of {spelled(fillers) or '@' + pool.fifo} to send"
    if wait.is_for_free:
        return f"{text}; objects are freed by {others or 'nothing'}"
    return f"{text}; objects come from {others or 'nowhere'}"


def pool_of(configuration: Configuration, channel: Channel) -> FifoPool | None:
    """Finds the pool that a channel fills or drains."""
    pools = (pool for pool in configuration.pools for end in pool.ends if end.channel is channel)
    return next(pools, None)


def is_relay(context: RunContext, id: int) -> bool:
    """Tells whether an actor is a fifo's channel that only waits for the producer's next object."""
    actor = context.handle.actor(id)
    if context.kind(actor) != "CHANNEL":
        return False
    pool = pool_of(context.loaded.configuration, context.loaded.channel_of(actor))
    if pool is None:
        return False
    if wait := fifo_wait(context, actor):
        return not wait.is_for_free and len(pool.fifos) == 1
    return context.state(actor) == "DATA" and not actor.moved


def pool_holding(configuration: Configuration, memory: Memory) -> FifoPool | None:
    return next((pool for pool in configuration.pools if memory in pool.buffers), None)


def memory_title(configuration: Configuration, memory: Memory) -> str:
    pool = pool_holding(configuration, memory)
    return f"an object of {pool_title(pool)}" if pool else memory.name


def describe_progress(channel: Channel, actor: Any, pool: FifoPool | None) -> str:
    """Says how much a channel has moved, unless it has yet to begin. A shim has no pool."""
    verb = "received" if channel.direction is Direction.S2MM else "sent"
    whole = f"the {counted(actor.length, 'word')} of {_unit(pool) if pool else 'a transfer'}"
    return f", and has {verb} {actor.moved:,} of {whole}" if actor.moved else ""


def _unit(pool: FifoPool) -> str:
    return "an object" if len(pool.segments) == 1 else "a part of an object"


def real_depths(configuration: Configuration, pool: FifoPool) -> list[int]:
    """Gives the depth list that leaves each end of the pool's fifo with the buffers that it has."""
    depths = list(configuration.fifos[pool.fifo].depths)
    for other in configuration.pools:
        if other.fifo == pool.fifo:
            depths[other.position] = other.depth
    return depths


def depth_notes(configuration: Configuration, pool: FifoPool) -> list[Note]:
    """Says why a pool that is full has the depth that it has, where the file does not show that."""
    declared, notes = configuration.fifos[pool.fifo], []
    if pool.depth != pool.declared_depth:
        text = (
            f"@{pool.fifo} is declared with depth {pool.declared_depth}, but has "
            f"{counted(pool.depth, 'buffer')} on {pool.tile}"
        )
        if not declared.is_list and pool.tile.kind.is_core:
            text += (
                ": with a single depth, a core gets one more than it acquires at once; a list "
                f"such as {list(declared.depths)} gives each end its own, the producer first"
            )
        notes.append(text)
    if pool.fifo in configuration.placed_fifos:
        kind = "shares memory" if is_shared(pool) else "uses DMA"
        notes.append(
            f"@{pool.fifo} {kind} because of where its tiles have been placed; "
            "another placement may give it other buffers, and so another verdict"
        )
    return [(declared.loc, text) for text in notes]


def is_shared(pool: FifoPool) -> bool:
    """Tells whether both ends of a fifo are cores that use this pool."""
    return len(pool.ends) > 1 and all(end.channel is None for end in pool.ends)

"""Warns of what a dispatch leaves behind: unfinished outputs, untaken tokens, data in flight."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from codegen.devices.tiles import Direction
from codegen.diag import Code, Diagnostic, counted
from codegen.ir.design import Channel
from codegen.sim.config import Delay
from codegen.sim.context import RunContext


def unfinished_outputs(context: RunContext, moment: str) -> Iterator[Diagnostic]:
    """`moment` says what has just happened, such as "the sequence ends"."""
    for channel, actor in _loose_ends(context):
        is_output = channel.tile.kind.is_shim and channel.direction is Direction.S2MM
        is_unproven = context.is_check and actor.proven < actor.position
        is_busy = context.state(actor) != "IDLE" or is_unproven
        if not (is_output and is_busy and actor.pushed_by >= 0):
            continue
        title, place = context.loaded.title(channel), context.source_map.place(actor.pushed_by)
        if not context.loaded.is_unfed(channel):
            state = "may still be writing" if context.is_check else "is still to write"
            message = f"{moment} while {title} {state} its output{place.when}"
            help = "wait for it; the host reads its buffers as soon as the last op is done"
            warning = Diagnostic("warning", Code.UNFINISHED_OUTPUT, place.loc, message, help)
            context.delays[warning] = Delay(channel, actor.proven)
            yield warning
        elif not context.is_check:  # A trace need not fill its buffer.
            message = f"{title} has written nothing, since only DMAs send in the model"
            yield Diagnostic("warning", Code.NOT_MODELLED, place.loc, message + place.when)


def leftover_tokens(context: RunContext) -> Iterator[Diagnostic]:
    """A token with no route is left nowhere, and that of a trace never comes."""
    for channel, actor in _loose_ends(context):
        count = actor.tokens + actor.tokens_coming
        if count and actor.token_by >= 0 and not context.loaded.is_unfed(channel):
            title, place = context.loaded.title(channel), context.source_map.place(actor.token_by)
            tokens = counted(count, "token")
            message = f"the sequence leaves {tokens} of {title} untaken{place.when}"
            help = "a wait of the next dispatch would return early; wait for it, or ask for none"
            warning = Diagnostic("warning", Code.LEFTOVER_TOKEN, place.loc, message, help)
            context.delays[warning] = Delay(channel, actor.proven)
            yield warning


def leftover_data(context: RunContext) -> Iterator[Diagnostic]:
    """Call this once after each dispatch, when the array has settled."""
    handle = context.handle
    found = handle.ffi.new("npu_leftover *")
    if not handle.find_leftover(found):
        return
    actor = handle.actor(found.channel)
    channel, title = context.loaded.channel_of(actor), context.title(found.channel)
    where = f"of {title} have reached no output" if found.is_unused else f"wait at {title}"
    message = (
        f"data left in flight shifts the next dispatch: {found.after:,} words {where} "
        f"after this dispatch, and {found.before:,} after the same one before"
    )
    help = "send just what the cores take, in whole objects, and receive all that they produce"
    note = context.loc(found.channel, handle.lib.NPU_NONE), "the words pass here"
    loc = context.source_map.loc
    notes = [note] if note[0] != loc else []
    warning = Diagnostic("warning", Code.LEFTOVER_DATA, loc, message, help, notes)
    context.delays[warning] = Delay(channel, actor.position)
    yield warning


def _loose_ends(context: RunContext) -> list[tuple[Channel, Any]]:
    """Lists the channels that may have an unfinished output or a token, by their addresses."""
    handle, found, id = context.handle, [], 0
    while (id := handle.next_loose_end(id + 1)) >= 0:
        actor = handle.actor(id)
        found.append((context.loaded.channel_of(actor), actor))
    return sorted(found, key=lambda pair: pair[0].control)

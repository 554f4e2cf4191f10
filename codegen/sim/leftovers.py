"""Warns of what a dispatch leaves behind: outputs that are not finished, and untaken tokens."""

from __future__ import annotations

from collections.abc import Iterator

from codegen.devices.tiles import Direction
from codegen.diag import Code, Diagnostic, counted
from codegen.sim.config import Delay
from codegen.sim.context import RunContext


def unfinished_outputs(context: RunContext, moment: str) -> Iterator[Diagnostic]:
    """`moment` says what has just happened, such as "the sequence ends"."""
    for channel, actor in context.loaded.channels():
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
    for channel, actor in context.loaded.channels():
        count = actor.tokens + actor.tokens_coming + actor.tokens_lost
        if count and actor.token_by >= 0:
            title, place = context.loaded.title(channel), context.source_map.place(actor.token_by)
            tokens = counted(count, "token")
            message = f"the sequence leaves {tokens} of {title} untaken{place.when}"
            help = "a wait of the next dispatch would return early; wait for it, or ask for none"
            warning = Diagnostic("warning", Code.LEFTOVER_TOKEN, place.loc, message, help)
            context.delays[warning] = Delay(channel, actor.proven)
            yield warning

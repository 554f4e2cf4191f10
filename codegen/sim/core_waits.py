"""Says what a core waits for on its stream or its cascade, and finds waits that cannot end."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from codegen.diag import Code, Diagnostic, Loc, counted
from codegen.ir.configuration import CoreStream
from codegen.sim.context import RunContext
from codegen.sim.kernels import GIVE_THE_DATA

_STEERED = {
    **dict.fromkeys(("ACQUIRE", "ACQUIRE_AT_LEAST", "RELEASE"), "the value for a lock"),
    "JUMP_IF": "whether it goes on to a lock or a stream",
    "PUT": "the route of a packet",
}


def stream_wait(context: RunContext, actor: Any, others: str) -> str:
    """Describes a core that is in a put or a get. `others` names those at the far end."""
    stream, state = CoreStream(actor.index), context.state(actor)
    name = stream.name.lower()
    flow = "aie.cascade_flow" if stream is CoreStream.CASCADE else "flow"
    if state == "NO_ROUTE":
        packet = f"packet id {actor.value}" if actor.value >= 0 else "it"
        return f"puts a value on its {name}, but no {flow} carries {packet}"
    if state == "DATA" and not others:
        return f"waits for a value on its {name}, but nothing that is loaded sends any there"
    doing = {
        "DATA": f"waits for a value on its {name} from {others}",
        "ROOM": f"waits for {others} to take what it puts on its {name}",
        "TURN": f"waits for the packet of {others} to end, to put on its {name}",
    }[state]
    if actor.length > stream.words:
        doing += f", with {actor.moved // stream.words} of {actor.length // stream.words} moved"
    return doing


def unknown_value(context: RunContext, who: int, loc: Loc) -> Diagnostic:
    """Describes what a value that a check does not know would have decided."""
    actor, help = context.handle.actor(who), GIVE_THE_DATA
    what = "the route of a packet" if context.kind(actor) == "CHANNEL" else "a poll"
    if core := context.loaded.cores.get(who):
        what = _STEERED.get(core.code[actor.bd].name, "which buffer is used")
        if core.refusals:
            help += f"; the model skips the op at line {core.refusals[0].line}"
    message = f"for {context.title(who)}, an unknown value decides {what}"
    return Diagnostic("error", Code.UNKNOWN_VALUE, loc, message, help)


def impossible_acquires(context: RunContext) -> Iterator[Diagnostic]:
    """A sequence can end although a core waits for more objects than there will ever be."""
    for id, core in context.loaded.cores.items():
        for at, use in core.fifo_uses.items():
            is_too_many = use.objects > use.pool.depth and not use.is_release
            if is_too_many and context.handle.actor(id).bd == at:
                message = (
                    f"{context.title(id)} waits for ever for {use.objects} objects of @{use.fifo},"
                    f" which has {counted(use.pool.depth, 'buffer')} there"
                )
                help = f"give that end a depth of at least {use.objects}"
                yield Diagnostic("warning", Code.DEADLOCK, core.code[at].loc, message, help)

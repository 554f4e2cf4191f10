"""The diagnostics for the events that the model reports during a dispatch."""

from __future__ import annotations

from functools import partial
from typing import Any

from codegen.devices import split_address
from codegen.diag import Code, Diagnostic, Loc, counted
from codegen.sim.config import Delay
from codegen.sim.context import Event, RunContext
from codegen.sim.core_waits import unknown_value
from codegen.sim.fifo_words import fifo_use, held_objects, memory_title
from codegen.sim.hangs import controllers
from codegen.sim.races import race_finding, unwritten_finding

_CHANNEL_ERRORS = {
    1 << 8: "names a lock that the channel cannot reach",
    1 << 9: "names memory that the channel cannot reach",
    1 << 10: "is not one that the channel can use",
    1 << 11: "is not valid",
}
_UNKNOWNS = {
    "WINDOW": "reaches beyond the edge of the array with descriptor {0}; "
    "the model takes that for memory and locks of its own",
    "TOKEN_CAPACITY": "has more than {0} untaken tokens; the hardware may stall for that",
    "WIDE_WAIT": "waits on {0} tiles at once; the model takes one token from each",
    "ITERATION": "loads descriptor {0} with a current iteration beyond its last",
    "EMPTY_PACKET": "loads descriptor {0}, which has a packet header and a length of 0",
    "LOCK_VALUE": "depends on lock {0}, whose value is unknown since it left 0..63",
    "PADDING": "loads descriptor {0}, which pads outside a dimension that never wraps",
    "COMPRESSION": "loads descriptor {0} with compression on",
    "CHANNEL_MODE": "is set to finish on TLAST, or to run out of order",
    "DESTINATION": "sends to a port that has neither a DMA nor a core behind it",
    "EVENT": "reads counter {0}, which stands still because the model does not count its events",
    "OP": "has an op with the opcode {0:#04x}, or operands for it, whose effect is not documented",
}
_CORE_FAULTS = {
    **dict.fromkeys(
        ("DIVS", "DIVU", "REMS", "REMU", "FLOORDIV", "CEILDIV", "CEILDIVU"),
        (Code.DIVISION_BY_ZERO, "divides by zero"),
    ),
    **dict.fromkeys(("SHL", "SHRS", "SHRU"), (Code.SHIFT_RANGE, "shifts by {0}")),
    **dict.fromkeys(("FPTOSI", "FPTOUI"), (Code.FIELD_RANGE, "converts a float that does not fit")),
    "ASSERT": (Code.ASSERTION, "fails an assertion, or has a loop whose step is below 1"),
}
_warning, _error = partial(Diagnostic, "warning"), partial(Diagnostic, "error")
_CANNOT_GO_ON = "the model stops, since it does not know what hardware would do next"
_NEVER_ENDS = (
    "the channel runs a chain that links back on itself, so no wait helps; "
    "start that chain only once, or end it, or reset the channel first"
)
_BAD_LOCK_VALUE = Code.FIELD_RANGE, "uses a lock with the value {0}, which is out of range"


def diagnose(context: RunContext, kind: str, event: Any) -> Diagnostic | None:
    """Returns None for an event that does no harm."""
    is_race, loaded = kind.endswith("RACE"), context.loaded
    actor = context.handle.actor(event.a if is_race else event.actor)
    channel = loaded.channel_of(actor) if context.kind(actor) == "CHANNEL" else None
    if channel and kind in ("PUSH_DROPPED", "UNPROVEN_ROOM") and loaded.is_unfed(channel):
        return None  # A trace's channel is pushed for each traced tile, and needs only one push.
    if is_race:
        finding = race_finding(context, event.c)
    elif kind != "UNWRITTEN_READ":
        finding = _finding(context, kind, event)
    elif unwritten := unwritten_finding(context, event.b):
        finding, channel = unwritten, None
    else:
        return None
    pushed_by = context.handle.actor(event.actor).pushed_by
    numbers = event.op, event.actor, event.a, event.b, event.c
    context.events[finding] = Event(kind, *numbers, pushed_by)
    if kind in ("LIVE_DESCRIPTOR", "UNPROVEN_END") and actor.is_endless:
        context.certain.add(finding)
    if channel:
        words = event.words if is_race or kind.startswith("UNPROVEN") else actor.position
        context.delays[finding] = Delay(channel, words)
    return finding


def _finding(context: RunContext, kind: str, event: Any) -> Diagnostic:
    a, b = event.a, event.b
    who, own = context.title(event.actor), context.loc(event.actor, event.op)
    here, when = context.loc(0, event.op), context.when(event.op)
    endless = _NEVER_ENDS if context.handle.actor(event.actor).is_endless else ""
    match kind:
        case "PUSH_DROPPED":
            message = f"the queue of {who} is full, so this push is dropped{when}"
            help = endless or context.overflow_advice()
            return _warning(Code.QUEUE_OVERFLOW, here, message, help)
        case "LIVE_DESCRIPTOR":
            use = "is yet to load it" if event.c else "is executing it"
            message = f"descriptor {a} is rewritten while {who} {use}{when}"
            help = (
                endless or "wait for a token of that task, or of a later one on its channel, first"
            )
            notes = context.pushed(b, "its task is pushed here")
            return _warning(Code.LIVE_DESCRIPTOR, here, message, help, notes)
        case "UNPROVEN_END":
            message = f"descriptor {a} is rewritten, and {who} may still be using it{when}"
            help = endless or "wait for that task, or for one that needs its data"
            notes = context.pushed(b, "nothing shows that this task has finished")
            return _warning(Code.LIVE_DESCRIPTOR, here, message, help, notes)
        case "UNPROVEN_ROOM":
            message = f"the queue of {who} may be full, so this push may be dropped{when}"
            help = endless or context.overflow_advice()
            notes = context.pushed(b, "nothing shows that this task has finished")
            return _warning(Code.QUEUE_OVERFLOW, here, message, help, notes)
        case "DOUBLE_ARRIVAL":
            missing = controllers(k for k in range(64) if event.c >> k & 1)
            state = "may not be" if context.is_check else "is not"
            message = (
                f"a controller arrives at {context.barriers[a].name} a second time{when}, "
                f"but without {missing}, phase {b} {state} complete"
            )
            help = "arrive again only after a wait for that phase has succeeded"
            return _warning(Code.DOUBLE_ARRIVAL, here, message, help)
        case "STALE_WAIT":
            message = (
                f"this wait is two phases behind{when}: {context.barriers[a].name} "
                f"{'may be' if context.is_check else 'is'} in phase {b}, "
                f"so parity {event.c} reads as pending"
            )
            help = f"wait for the phase of the last arrival, whose parity is {1 - event.c}"
            return _warning(Code.STALE_WAIT, here, message, help)
        case "SPLIT":
            message = f"this is declared uniform, but it is {event.c} here{when}"
            notes = context.pushed(a, f"it has been {b}")
            return _error(Code.DIVERGENT_BRANCH, here, message, "", notes)
        case "CHANNEL_ERROR":
            message = f"{who} stops: descriptor {b} {_CHANNEL_ERRORS[a]}"
            return _warning(Code.CHANNEL_ERROR, own, message)
        case "LOCK_RANGE":
            lock = context.loaded.lock_title(*split_address(a)[:2], b)
            message = f"{who} takes {lock} to {event.c}, which is outside 0..63"
            return _warning(Code.LOCK_RANGE, own, message)
        case "NO_TILE":
            message = f"no register has the address {a:#010x}{when}"
            return _error(Code.ODD_ADDRESS, here, message, _CANNOT_GO_ON)
        case "UNKNOWN_REGISTER":
            message = f"the model leaves out {context.register(a)}, which may steer data{when}"
            help = "it follows a switch only if it knows all its settings, and runs no machine code"
            return _error(Code.NOT_MODELLED, here, message, help)
        case "READ_AHEAD":
            message = (
                f"the sequence goes on only if {who} holds {counted(a, 'word')} "
                f"that nothing takes yet{when}"
            )
            help = (
                f"a shim of npu2 was measured to hold about "
                f"{context.handle.lib.NPU_READ_AHEAD_WORDS:,}, and the model holds as many; "
                "to be safe, start their receiver before this wait"
            )
            return _warning(Code.DEADLOCK, here, message, help)
        case "PLAIN_REGISTER":
            message = f"{context.register(a)} only holds its value in the model{when}"
            help = "the model has only the registers of DMAs, locks, counters and core control"
            return _warning(Code.NOT_MODELLED, here, message, help)
        case "ASSUMPTION" | "UNKNOWN":
            message = f"{who} {_UNKNOWNS[context.handle.name('npu_unknown', a)].format(b)}"
            if kind == "ASSUMPTION":
                return _warning(Code.NOT_MODELLED, own, message)
            return _error(Code.NOT_MODELLED, own, message, _CANNOT_GO_ON)
        case "HOST_BOUNDS" | "TILE_BOUNDS":
            return _out_of_bounds(context, kind == "HOST_BOUNDS", event, own)
        case "CORE_FAULT" if fifo := fifo_use(context, event.actor):
            held = held_objects(context, event.actor, fifo)
            message = (
                f"{who} releases {counted(fifo.objects, 'object')} of @{fifo.fifo} and holds {held}"
            )
            return _error(Code.LOCK_RANGE, own, message, "release only what an acquire has given")
        case "CORE_FAULT":
            checks = context.loaded.cores[event.actor].checks
            if (at := context.handle.actor(event.actor).bd) in checks:
                code, rule = checks[at]
                return _error(code, own, f"{who} fails a check: {rule}")
            code, text = _CORE_FAULTS.get(context.handle.name("npu_opcode", a), _BAD_LOCK_VALUE)
            return _error(code, own, f"{who} {text.format(b)}")
        case "UNKNOWN_VALUE":
            return unknown_value(context, event.actor, own)
        case "GUESSED":
            message = f"{who} uses the address of a buffer or lock that aiecc has yet to place"
            help = "pass input_with_addresses.mlir, from aiecc's --get-input-with-addresses"
            return _error(Code.NEEDS_LOWERED_INPUT, own, message, help)
        case "BAD_OP":
            return _error(Code.BAD_STREAM, here, f"the stream is damaged{when}")
        case "BAD_PATCH":
            return _error(Code.BAD_PATCH, here, _bad_patch(context, event) + when)
    return _error(Code.TOO_LARGE, own, f"{who} needs more memory than the model can have")


def _bad_patch(context: RunContext, event: Any) -> str:
    register = context.register(event.a)
    if event.c:
        return f"ELF packaging needs a block write of the descriptor before a patch of {register}"
    if event.b >= context.handle.lib.NPU_HOST_ARGUMENTS:
        return f"the patch names buffer {event.b}, which is more than a dispatch can have"
    return f"a patch needs word 1 of a shim's descriptor, not {register}"


def _out_of_bounds(context: RunContext, is_host: bool, event: Any, loc: Loc) -> Diagnostic:
    number, offset = event.a, event.b
    actor, help = context.handle.actor(event.actor), ""
    memory = (context.loaded.externals if is_host else context.loaded.buffers).get(number)
    notes = [(memory.loc, "it is declared here")] if memory else []
    if memory:
        name = memory_title(context.loaded.configuration, memory)
        target = f"byte {offset:,} of {name}, which has {memory.size_bytes:,}"
    elif not is_host:
        target = f"byte {offset:,} of its tile's memory, which is past the end"
    elif offset < -(1 << 36):
        target, help = "an address that is in no host buffer", "was its descriptor patched?"
    elif number < len(context.hosts):
        name, size = context.hosts[number].buffer.name, context.hosts[number].array.nbytes
        target = f"byte {offset:,} of {name}, which has {size:,}"
        aperture = context.loaded.design.device.aperture
        if aperture and 0 <= (offset + aperture) % (2 * aperture) < size:
            help = "it is off by the aperture offset; was the stream built for this --loader?"
    else:
        target = f"host buffer {number}, which is not given"
    message = f"{context.title(event.actor)} reaches {target}"
    if context.kind(actor) == "CHANNEL":
        message += f", with descriptor {event.c}{context.when(actor.pushed_by)}"
    return _error(Code.OUT_OF_BOUNDS, loc, message, help, notes)

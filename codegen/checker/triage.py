"""Decides what a diagnostic means for the verdict: a fault, a doubt, an assumption or a warning."""

from __future__ import annotations

from collections.abc import Iterable

from codegen.checker.open_array import cure_for, seems_to_take_trace
from codegen.checker.outcome import FAULTS, Fault, Outcome, Trial
from codegen.devices.tiles import MEM_NEIGHBOUR_CHANNELS
from codegen.diag import Code, Diagnostic, Note
from codegen.ir.deferred import Undecidable
from codegen.ir.design import Channel
from codegen.sim.context import Event, RunContext
from codegen.sim.races import place_of
from codegen.sim.simulator import Simulator

_BEYOND_THE_READER = frozenset((
    Code.NOT_MODELLED, Code.NEEDS_LOWERED_INPUT, Code.UNSUPPORTED_OP, Code.UNSUPPORTED_DEVICE,
    Code.C_COMPILER,
))  # fmt: skip
_BEYOND_THE_MODEL = _BEYOND_THE_READER | {
    Code.TOO_LARGE, Code.TIME_LIMIT, Code.ODD_ADDRESS, Code.UNKNOWN_VALUE, Code.OPAQUE_CORE,
}  # fmt: skip
_ABOUT_A_TASK = (Code.LIVE_DESCRIPTOR, Code.QUEUE_OVERFLOW, Code.UNFINISHED_OUTPUT)
_HANGS = (Code.DEADLOCK, Code.MISSING_TOKEN)

GUESSED = "GUESSED"
"""An outcome's nondeterminism has this once a run has gone on by a guess of the model's."""
_ASSUMPTIONS = {
    "TOKEN_CAPACITY": "any number of tokens can wait to be taken",
    "WIDE_WAIT": "a wait on several tiles takes one token from each",
}
_LEAVE_IT_OUT = "to check the rest, leave this out"
_GIVE_THE_DATAFLOW = "check the whole design, or give the dataflow with --loopback or --setup"


def as_doubt(error: Diagnostic) -> Diagnostic | None:
    """Gives the doubt for an input that we have refused, unless the input is at fault."""
    if not (isinstance(error, Undecidable) or error.code in _BEYOND_THE_READER):
        return None
    help = _way_out(error)
    return Diagnostic("warning", Code(error.code), error._loc, error.message, help, error._notes)


def _way_out(error: Diagnostic) -> str:
    if error.code == Code.C_COMPILER:
        return error.help or "the model needs a C compiler that works; set CC to choose one"
    return error.help or _LEAVE_IT_OUT


def triage(sim: Simulator, trial: Trial, found: Diagnostic, outcome: Outcome) -> None:
    """The model is as the trial's last dispatch has left it."""
    is_error = found.severity == "error"
    if is_error and found.code in _BEYOND_THE_MODEL:
        _doubt(outcome, found, "", _way_out(found))
    elif not sim.has_dispatched:  # The design could not even be started.
        outcome.add_fault(Fault(found, trial))
    elif found in sim.last_context.doubts:
        _doubt(outcome, found, "", found.help)
    elif is_unreversed_race(sim.last_context, trial, found):
        return
    elif is_error or found.code in FAULTS:
        _judge(sim.last_context, trial, found, outcome)
    elif found.code == Code.NOT_MODELLED:
        _weigh_omission(sim.last_context, found, outcome)
    else:
        outcome.warn(found)


def is_unreversed_race(context: RunContext, trial: Trial, found: Diagnostic) -> bool:
    """A replay that delays one side of a race must show that the other can really come first."""
    is_delayed_race = found.code == Code.DATA_RACE and trial.config.delay is not None
    return is_delayed_race and place_of(found) not in context.reversed_races


def _doubt(
    outcome: Outcome, found: Diagnostic, proviso: str, help: str, notes: Iterable[Note] = ()
) -> None:
    """A bare stream has no lines to tell its mistakes apart, so it gets one doubt of each code."""
    code, loc, notes = Code(found.code), found._loc, (*found._notes, *notes)
    message = f"{found.message}, {proviso}" if proviso else found.message
    if loc.source.text:
        outcome.doubt(code, loc, message, help, notes)
    else:
        outcome.doubts.setdefault(code, Diagnostic("warning", code, loc, message, help, notes))


def _weigh_omission(context: RunContext, found: Diagnostic, outcome: Outcome) -> None:
    """The run has gone on past something that the model leaves out."""
    event = context.events.get(found)
    if event and event.kind == "PLAIN_REGISTER":
        return  # It steers no data, or only those that the array is assumed to move.
    subject = context.handle.name("npu_unknown", event.a) if event else ""
    if event and subject != "TOKEN_CAPACITY":
        outcome.nondeterminism.add(GUESSED)
    if subject in _ASSUMPTIONS:
        outcome.assume(_ASSUMPTIONS[subject])
    elif subject == "WINDOW":
        help = "what npu1 does then is unknown; a memtile's own memory starts at byte 0x80000 of "
        _doubt(outcome, found, "", help + "a descriptor's addresses, and its own locks at id 64")
    elif context.is_check:
        _doubt(outcome, found, "", found.help or _LEAVE_IT_OUT)


def _judge(context: RunContext, trial: Trial, found: Diagnostic, outcome: Outcome) -> None:
    """A finding is a fault, unless what the model does not know may explain it away."""
    delay, configuration = context.delays.get(found), context.loaded.configuration
    fault = Fault(found, trial, delay, found in context.certain)
    channel = delay.channel if delay else None
    task_of = channel if found.code in _ABOUT_A_TASK else None
    way_out = _give_the_design(context) if configuration.is_partial else _GIVE_THE_DATAFLOW
    if not context.is_check or fault.key in outcome.faults:
        outcome.add_fault(fault)
    elif task_of and context.loaded.is_unfed(task_of):
        return  # It takes a trace, which no result depends on.
    elif GUESSED in outcome.nondeterminism:
        _doubt(outcome, found, "if the model has guessed right", found.help or _LEAVE_IT_OUT)
    elif unknown := _unknown_cause(context, found, channel):
        _doubt(outcome, found, *unknown)
    elif not configuration.is_open:
        outcome.add_fault(fault)
    elif task_of and seems_to_take_trace(context, task_of):
        outcome.assume(f"{task_of} takes the trace that is set up, since nothing waits for it")
    elif cure := cure_for(context, found, channel):
        _doubt(outcome, found, cure.text, f"{way_out}; or else {found.help}", cure.notes)
    else:
        outcome.add_fault(fault)


def _give_the_design(context: RunContext) -> str:
    stream = context.source_map.stream
    if stream and stream.packaging and (title := stream.packaging.title):
        instance = title.partition(":")[2]
        return f"{title} loads no PDI, so name its own: --device pdi_N --sequence {instance}"
    return "give the stream's design too: codegen check DESIGN --stream STREAM"


def _unknown_cause(
    context: RunContext, found: Diagnostic, channel: Channel | None
) -> tuple[str, str] | None:
    """Gives what the file does not show and may make the finding untrue, and the way out."""
    if found.code in _HANGS and (starved := _starved_by_omission(context)):
        help = "the model sends nothing from trace, control and PLIO ports; to check the rest, "
        return (
            f"unless a port that the model leaves out sends {starved} enough",
            help + "remove that flow and attach --source",
        )
    event = context.events.get(found)
    if event and event.kind == "HOST_BOUNDS" and _is_beyond_signature(context, event):
        return "unless the host passes more buffers", "add the buffer to the sequence's arguments"
    is_inferred = context.loaded.configuration.registers is not None
    if event and event.kind == "TILE_BOUNDS" and is_inferred and event.a in context.loaded.buffers:
        help = "a container records no buffers; to check this, give the design's MLIR instead"
        return "unless the buffer is longer than the configuration's descriptors show", help
    if event and event.kind == "TILE_BOUNDS" and _may_reach_neighbour(context, event):
        help = "the model keeps a descriptor within one memtile; split it at the end of the memory"
        return "unless it is meant to go on in the next memtile", help
    if context.loaded.configuration.is_partial and _may_be_foreign(context, found, channel):
        return "unless the design provides for that", _give_the_design(context)
    return None


def _is_beyond_signature(context: RunContext, event: Event) -> bool:
    return len(context.hosts) <= event.a < context.handle.lib.NPU_HOST_ARGUMENTS and event.b >= 0


def _may_reach_neighbour(context: RunContext, event: Event) -> bool:
    actor, loaded = context.handle.actor(event.actor), context.loaded
    if context.kind(actor) != "CHANNEL" or event.a in loaded.buffers:
        return False
    return loaded.channel_of(actor).tile.kind.is_memtile and actor.index < MEM_NEIGHBOUR_CHANNELS


def _may_be_foreign(context: RunContext, found: Diagnostic, channel: Channel | None) -> bool:
    """A bare stream does not show what its design starts, resets or keeps in memory."""
    if found.code == Code.MISSING_TOKEN and channel:
        actor = context.handle.actor(context.loaded.actor_of(channel))
        return bool(actor.pushed_by == context.handle.lib.NPU_NONE)
    return found.code in (Code.DEADLOCK, Code.UNWRITTEN_READ, Code.OUT_OF_BOUNDS)


def _starved_by_omission(context: RunContext) -> Channel | None:
    """Finds a channel that holds up a controller, and has a sender that the model leaves out."""
    handle, loaded = context.handle, context.loaded
    flows = (flow for flow in loaded.configuration.flows if not (flow.source or flow.source_core))
    fed = {loaded.actor_of(end): end for flow in flows if (end := flow.destination)}
    if not fed:
        return None
    controllers = range(len(context.controllers()))
    waiting = [handle.lib.NPU_CONTROLLER, *map(handle.controller, controllers)]
    for id in waiting:
        if id in fed and context.state(handle.actor(id)) == "DATA":
            return fed[id]
        others = (other for other in range(handle.actor_count()) if other not in waiting)
        waiting += [other for other in others if handle.could_help(other, id)]
    return None

"""What a verdict rests on where cores are concerned: assumptions, and cores without code."""

from __future__ import annotations

import shlex

from codegen.checker.outcome import Outcome
from codegen.diag import Code
from codegen.ir.configuration import Configuration, Core
from codegen.ir.design import Tile
from codegen.passes.design.switched_flows import unmodelled_rivals
from codegen.sim.context import RunContext
from codegen.sim.core_rates import example_rates
from codegen.sim.simulator import Simulator

_OF_THE_SEQUENCE = (Code.MISSING_TOKEN, Code.LEFTOVER_TOKEN, Code.OUT_OF_BOUNDS, Code.CHANNEL_ERROR)
"""No core can prevent these, except by never letting the sequence get so far."""
_OF_A_GUESS = (Code.DATA_RACE, Code.UNWRITTEN_READ, Code.TIME_LIMIT, Code.LEFTOVER_DATA)

_Opaque = tuple[Configuration, Core]
"""This is a core without code, and the image that has it."""


def judge_cores(sim: Simulator, outcome: Outcome) -> None:
    """The model is as a dispatch has left it. Of its faults, those stay that no core could cure."""
    if not sim.has_dispatched:  # The design could not even be started.
        return
    context = sim.last_context
    loaded, rates = context.loaded, sim.core_programs.rates
    opaque = list[_Opaque]()
    images = [*context.unloaded, loaded]
    for image, actor, core in ((one, *item) for one in images for item in one.cores.items()):
        if core.is_opaque:
            is_elf = core.refusals and not image.configuration.is_open
            if is_elf or image is not loaded or context.handle.core_has_helped(actor):
                opaque.append((image.configuration, core))
        elif core.refusals and (core.tile.column, core.tile.row) in rates:
            outcome.assume("cores keep to the rates that are given")
        elif core.refusals:
            outcome.assume("ops that the model cannot run only compute, on the buffers they name")
        if core.calls:
            outcome.assume("kernels use no locks, read what is consumed and fill what is produced")
        if core.reduction and core.reduction.has_long_loop:
            outcome.assume("a core's loop of 2^31 - 1 or more trips never ends")
        if core.reduction and core.reduction.depends_on_data:
            outcome.assume("unknown data make no core fail, leave a buffer or compute for ever")
    if any(image.configuration.arbiters for image in images):
        outcome.assume("a packet takes the arbiters of its route all at once")
    if opaque:
        _weigh_opaque(context, opaque, outcome)
    for image in images:
        _doubt_arbiters(image.configuration, outcome)


def _doubt_arbiters(configuration: Configuration, outcome: Outcome) -> None:
    if found := unmodelled_rivals(configuration.routes):
        route, other, hop = found
        arbiter = f"arbiter {hop.arbiter} of tile ({hop.slave.column}, {hop.slave.row})"
        meeting = f"share {arbiter} with those from {other.source}"
        if route is other:
            meeting = f"pass {arbiter} twice"
        message = f"the packets from {route.source} {meeting}, so a stalled one may block the rest"
        help = "the model leaves that out; give each an arbiter of its own"
        outcome.doubt(Code.NOT_MODELLED, route.loc, message, help)


def _weigh_opaque(context: RunContext, opaque: list[_Opaque], outcome: Outcome) -> None:
    certain = set(_OF_THE_SEQUENCE)
    if _only_locks_could_help(context, [core.tile for _, core in opaque]):
        certain.add(Code.DEADLOCK)
    outcome.faults = {
        k: f for k, f in outcome.faults.items() if f.is_certain or f.diagnostic.code in certain
    }
    outcome.doubts = {k: d for k, d in outcome.doubts.items() if d.code not in _OF_A_GUESS}
    (configuration, first), others = opaque[0], len({core.tile.address for _, core in opaque}) - 1
    where = "is only an ELF file" if first.refusals else "is not in the file"
    if configuration.registers is not None:
        where = "is only machine code"
    message = f"the core of {first.tile} {where}, so it may do anything with its locks"
    if others:
        message += f"; so may {others} more"
    outcome.doubt(Code.OPAQUE_CORE, first.loc, message, _help(opaque))


def _help(opaque: list[_Opaque]) -> str:
    examples = {
        f"{core.tile.column},{core.tile.row}": example_rates(configuration, core.tile)
        for configuration, core in opaque
    }
    if not all(examples.values()):
        return "write its use of locks into the body of an aie.core"
    if len(examples) > 1 and len(set(examples.values())) == 1:
        examples = {"all": examples.popitem()[1]}
    flags = (f"--core-rates {shlex.quote(f'{tile}={rates}')}" for tile, rates in examples.items())
    return f"state how many objects it takes and gives in each round: {' '.join(flags)}"


def _only_locks_could_help(context: RunContext, tiles: list[Tile]) -> bool:
    """The model has let the cores release all that they could. They might help in other ways."""
    configuration, controller = context.loaded.configuration, context.handle.actor(0)
    started = {start.channel for start in configuration.starts}
    for flow in configuration.flows:
        if flow.packet_id is not None and flow.source:
            return False  # A core that sends too much could block a route that others share.
        if any(e and e.tile in tiles and e not in started for e in (flow.source, flow.destination)):
            return False  # The core may run that channel itself.
    for core in context.loaded.cores.values():
        near = (abs(core.tile.column - t.column) + abs(core.tile.row - t.row) <= 2 for t in tiles)
        if any(near) and any(step.name == "LOAD" for step in core.code):
            return False  # The core may write what steers a neighbour.
    statuses = (channel.status for channel, _ in context.loaded.channels())
    return context.state(controller) == "TOKEN" or controller.address in statuses

"""Reduces each core to its locks and streams, what steers them, and the memory that it touches."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from itertools import zip_longest
from typing import NamedTuple

from codegen.ir.configuration import (
    Configuration,
    Core,
    Instruction,
    KernelCall,
    Memory,
    Reduction,
    Touch,
    ViewSlots,
)
from codegen.passes.cores.constants import can_fail, fold_constants
from codegen.passes.cores.counters import make_loops_endless, prolong_last_loop, wrap_counters
from codegen.passes.cores.graph import ACCESSES, WAITS, Block, Program, Step
from codegen.passes.cores.loops import join_touches, summarize_loops
from codegen.passes.cores.releases import mark_prompt_releases
from codegen.passes.cores.unknowns import as_touch, bypass_detours, drop_data, forget, writes_memory


class Knowledge(NamedTuple):
    """What a check has, with which it could compute."""

    moves_data: bool
    """DMAs and streams carry real words, and kernels are called where their inputs are known."""
    has_data: bool
    """The user has given some, so addresses and checks that depend on data are worth computing."""
    is_bound: Callable[[KernelCall], bool]
    uses_streams: Callable[[KernelCall], bool]
    prolongs: bool = False
    """The last loop of a core goes on for ever, so that the state can repeat."""


def reduce_cores(
    configuration: Configuration, cores: Sequence[Core], knowledge: Knowledge
) -> list[Core]:
    programs = [Program(core) for core in cores]
    could_end, prolonged, filled = [], set[Program](), set[Memory]()
    for program in programs:
        mark_prompt_releases(program)
        _skip_calls(program, knowledge)
        fold_constants(program)
        could_end.append(make_loops_endless(program))
        if knowledge.prolongs and prolong_last_loop(program):
            prolonged.add(program)
        memories = program.memories()
        for step in program.steps():
            if step.name == "TOUCH" and writes_memory(step):
                filled |= memories[step.a]
    filled |= {bd.memory for bd in configuration.bds if bd.is_receiving}
    is_dry = not knowledge.moves_data
    depends = [drop_data(program, filled if is_dry else (), is_dry) for program in programs]
    steering = _steering_memories(programs) if is_dry else set(configuration.memories)
    reduced = []
    for program, ends, leans in zip(programs, could_end, depends, strict=True):
        _drop_dead_steps(program, steering)
        join_touches(program)
        summarize_loops(program)
        _drop_dead_steps(program, steering)
        wrap_counters(program)
        if knowledge.moves_data:
            bypass_detours(program)
        streams = any(map(knowledge.uses_streams, program.core.calls))
        if is_dry and (streams or (leans and knowledge.has_data)):
            _ask_for_data(program)
        reduction = Reduction({}, frozenset(steering), ends, leans or not is_dry)
        reduction = reduction._replace(is_prolonged=program in prolonged)
        reduced.append(_assemble(program, reduction))
    return reduced


def _skip_calls(program: Program, knowledge: Knowledge) -> None:
    """Of a call that is not made, the accesses to its arguments remain, and unknown results."""
    for block in program.blocks:
        steps, block.steps = block.steps, []
        for step in steps:
            if step.name == "PUT" and not knowledge.moves_data:
                block.steps += forget(program.reads(step), step.loc)
            if step.name != "CALL":
                block.steps.append(step)
                continue
            call, lost = program.core.calls[step.c], forget(program.writes(step), step.loc)
            if not (knowledge.moves_data and knowledge.is_bound(call)):
                block.steps += lost
            elif knowledge.uses_streams(call):
                block.steps += [step, *lost]
            else:
                count = sum(isinstance(argument, ViewSlots) for argument in call.arguments)
                touches = [block.steps.pop() for _ in range(count)][::-1]
                block.steps += [t._replace(c=t.c | Touch.BEFORE_CALL) for t in touches]
                block.steps.append(step)
                outputs = filter(writes_memory, touches)
                block.steps += [t._replace(c=t.c | Touch.AFTER_CALL) for t in outputs]


def _ask_for_data(program: Program) -> None:
    """A test of an unknown value makes the model start again, with data."""
    first, unknown, loc = program.blocks[0], program.variable(), program.core.loc
    asking = Block(forget([unknown], loc), [first, first])
    asking.test = Step("JUMP_IF", 64, 0, unknown, 0, 0, loc)
    program.blocks.insert(0, asking)


def _needed_slots(program: Program, steering: Collection[Memory]) -> set[int]:
    memories, sources = program.memories(), defaultdict[int, list[int]](list)
    pending = [test.a for test in program.tests()]
    for step in program.steps():
        reads = program.reads(step)
        if step.name == "STORE" and memories[step.a].isdisjoint(steering):
            pending += step.a, step.b
        elif step.name in WAITS or step.name in ACCESSES or can_fail(program, step):
            pending += reads
        else:
            sources[step.to] += reads
    needed = set[int]()
    while pending:
        needed.add(slot := pending.pop())
        pending += sources.pop(slot, ())
    return needed


def _steering_memories(programs: Sequence[Program]) -> set[Memory]:
    """What one core loads to steer by, another may have to compute."""
    steering, count = set[Memory](), -1
    while count < len(steering):
        count = len(steering)
        for program in programs:
            needed, memories = _needed_slots(program, steering), program.memories()
            for step in program.steps():
                if step.name == "LOAD" and step.to in needed:
                    steering |= memories[step.a]
    return steering


def _drop_dead_steps(program: Program, steering: Collection[Memory]) -> None:
    needed, memories = _needed_slots(program, steering), program.memories()
    for block in program.blocks:
        kept = []
        for step in block.steps:
            if step.name == "STORE":
                is_needed = not memories[step.a].isdisjoint(steering)
            else:
                is_needed = step.name in WAITS or step.to in needed or can_fail(program, step)
            if is_needed or step.name in ACCESSES:
                kept.append(step if is_needed else as_touch(program, step))
        block.steps = kept
    program.simplify()


def _assemble(program: Program, reduction: Reduction) -> Core:
    core, live = program.core, program.live_slots()
    code, starts, jumps, origins = list[Instruction](), {}, {}, {}

    def emit(step: Step) -> None:
        code.extend(Instruction("REPEAT", 64, 0, *pair, 0, step.loc) for pair in step.repeats)
        origins[len(code)] = step.origin
        code.append(Instruction(step.name, step.bits, step.to, step.a, step.b, step.c, step.loc))

    for block, following in zip_longest(program.blocks, program.blocks[1:]):
        starts[block], places = len(code), []
        for step in block.steps:
            emit(step)
            places.append(len(code) - 1)
        slots = set[int]().union(*(live[target] for target in block.exits))
        if block.test:
            slots.add(block.test.a)
            jumps[len(code)] = block.exits[0]
            emit(block.test)
        if block.exits and block.exits[-1] is not following:
            jumps[len(code)] = block.exits[-1]
            emit(Step("JUMP", 64, 0, 0, 0, 0, code[-1].loc if code else core.loc))
        for at in range(places[-1] + 1 if places else starts[block], len(code)):
            reduction.live[at] = tuple(sorted(slots))
        for at, step in zip(reversed(places), reversed(block.steps), strict=True):
            slots.difference_update(program.writes(step))
            slots |= program.variables.intersection(program.reads(step))
            if step.name in WAITS:
                reduction.live[at] = tuple(sorted(slots))
    emit(Step("END", 64, 0, 0, 0, 0, core.loc))
    for at, target in jumps.items():
        code[at] = code[at]._replace(c=starts[target])
    uses = {at: core.fifo_uses[old] for at, old in origins.items() if old in core.fifo_uses}
    checks = {at: core.checks[old] for at, old in origins.items() if old in core.checks}
    changed = core._replace(code=code, slots=program.slots, fifo_uses=uses, checks=checks)
    return changed._replace(reduction=reduction)

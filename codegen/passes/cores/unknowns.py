"""Takes out of a program what depends on data, so far as that steers no lock and no stream."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from codegen.diag import Loc
from codegen.ir.configuration import Memory, Touch
from codegen.passes.cores.constants import can_fail
from codegen.passes.cores.graph import ACCESSES, WAITS, Block, Program, Step, postorder

_DEEPEST = 32


def as_touch(program: Program, step: Step) -> Step:
    """Gives an access that reaches the same bytes, and moves no value."""
    if step.name == "TOUCH":
        return step
    kind = Touch.READS | step.c if step.name == "LOAD" else Touch.WRITES
    return step._replace(name="TOUCH", to=program.constant((step.bits + 7) // 8), c=kind)


def forget(slots: Iterable[int], loc: Loc) -> list[Step]:
    return [Step("UNKNOWN", 64, slot, 0, 0, 0, loc) for slot in sorted(slots)]


def writes_memory(step: Step) -> bool:
    return step.name == "STORE" or (step.name == "TOUCH" and bool(step.c & Touch.WRITES))


class Detours:
    """A *detour* is the code that a branch decides about, if the core never waits in it."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._definitions = program.definitions()
        self.memories = program.memories()
        self._end = Block()
        self._dominate()

    def _dominate(self) -> None:
        """Finds for each block the nearest that lies on all its ways to the next wait."""
        blocks, entries = self._program.blocks, self._program.entries()
        stops = {block: None for block in blocks if any(s.name in WAITS for s in block.steps)}

        def before(block: Block) -> list[Block]:
            return [*stops] if block is self._end else [b for b in entries[block] if b not in stops]

        reached = set(postorder(self._end, before))
        stops |= {block: None for block in blocks if block not in reached}
        order = postorder(self._end, before)
        self._rank = {block: rank for rank, block in enumerate(order)}
        self._next = dict.fromkeys((self._end, *stops), self._end)
        has_changed = True
        while has_changed:
            has_changed = False
            for block in reversed(order[:-1]):
                if block not in stops:
                    found = self._meeting([b for b in block.exits if b in self._next])
                    has_changed |= self._next.get(block) is not found
                    self._next[block] = found

    def _meeting(self, blocks: list[Block]) -> Block:
        first, second = blocks[0], blocks[-1]
        while first is not second:
            if self._rank[first] < self._rank[second]:
                first = self._next[first]
            else:
                second = self._next[second]
        return first

    def of(self, branch: Block) -> tuple[list[Step], Block] | None:
        """Gives the steps of the branch's detour and the block where it ends, if it has one."""
        join = self._meeting(branch.exits)
        if join is self._end:
            return None
        start = Block((), branch.exits)
        blocks = postorder(start, lambda block: [b for b in block.exits if b is not join])[::-1]
        steps = [step for block in blocks for step in block.steps]
        if branch in blocks and not any(map(self._makes_progress, steps)):
            return None  # It waits for somebody to write to memory.
        return steps, join

    def _makes_progress(self, step: Step) -> bool:
        counts = (len(self._definitions.get(slot, ())) for slot in self._program.writes(step))
        return writes_memory(step) or any(count != 1 for count in counts)

    def outline(self, steps: list[Step]) -> list[Step]:
        """Gives the accesses that a detour may make, at their addresses where those are fixed."""
        program, result = self._program, list[Step]()
        assigned = {slot for step in steps for slot in program.writes(step)}
        copies: dict[int, int | None] = {}

        def before(slot: int, depth: int = 0) -> int | None:
            """Computes the slot's value ahead of the detour."""
            if slot not in assigned:
                return slot
            if slot not in copies:
                copies[slot], own = None, self._definitions.get(slot, [])
                can_move = len(own) == 1 and depth < _DEEPEST and _only_computes(program, own[0])
                if can_move and (step := ahead(own[0], depth + 1)):
                    copies[slot] = to = program.variable()
                    result.append(step._replace(to=to))
            return copies[slot]

        def ahead(step: Step, depth: int = 0) -> Step | None:
            slots = {slot: before(slot, depth) for slot in program.reads(step)}
            known = {slot: copy for slot, copy in slots.items() if copy is not None}
            return step.reading(known.__getitem__) if len(known) == len(slots) else None

        for step in steps:
            if step.name in ACCESSES:
                touch = as_touch(program, step)
                touch = touch._replace(c=touch.c | Touch.VAGUE)
                fixed = ahead(touch)
                result += [fixed] if fixed else list(self.whole(touch, before(touch.a)))
        return result

    def whole(self, touch: Step, buffer: int | None) -> Iterator[Step]:
        """Yields accesses to anywhere in the buffer, or in any that the step could name."""
        memories = sorted(self.memories[touch.a], key=lambda memory: memory.loc.offset)
        for slot in map(self._program.constant, memories) if buffer is None else [buffer]:
            yield touch._replace(to=0, a=slot, b=0, c=touch.c | Touch.ANYWHERE, repeats=())


def _only_computes(program: Program, step: Step) -> bool:
    return step.name not in WAITS and step.name != "LOAD" and not can_fail(program, step)


def drop_data(program: Program, filled: Collection[Memory], streams_bring_data: bool) -> bool:
    """`filled` holds data. Tells whether data decides an address, a check or a detour."""
    detours = Detours(program)
    data, skipped = _spread(program, detours, filled, streams_bring_data)
    unknown, depends = program.variable(), bool(skipped)
    for block, (steps, join) in skipped.items():
        outline = detours.outline(steps)
        for step in outline:
            if not data.isdisjoint(program.reads(step)) or step.name == "UNKNOWN":
                data.update(program.writes(step))
        block.steps = block.steps + outline
        block.go_to(join)
    detours.memories |= program.memories()
    program.simplify()
    for block in program.blocks:
        kept = list[Step]()
        for step in block.steps:
            tainted = data.intersection(program.reads(step))
            if step.name in ACCESSES and (tainted or data.intersection(program.writes(step))):
                touch = as_touch(program, step)
                is_astray = not data.isdisjoint(program.reads(touch))
                buffer = None if step.a in data else step.a
                kept += detours.whole(touch, buffer) if is_astray else [touch]
                depends |= is_astray
            elif step.name in WAITS:
                kept += forget(tainted, step.loc)
                kept.append(step)
            elif tainted or data.intersection(program.writes(step)):
                depends |= can_fail(program, step)
            else:
                kept.append(step)
        if block.test and block.test.a in data:
            kept += forget([unknown], block.test.loc)
            block.test = block.test._replace(a=unknown)
        block.steps = kept
    return depends


def _spread(
    program: Program, detours: Detours, filled: Collection[Memory], streams_bring_data: bool
) -> tuple[set[int], dict[Block, tuple[list[Step], Block]]]:
    """Gives the slots that may hold data, and the detours that data decides about."""
    users, loads = program.users(), defaultdict[Memory, list[int]](list)
    branches = {id(block.test): block for block in program.blocks if block.test}
    data, skipped, pending = set[int](), dict[Block, tuple[list[Step], Block]](), list[int]()

    def fill(memories: Iterable[Memory]) -> None:
        for memory in memories:
            pending.extend(loads.pop(memory, ()))

    def taint(step: Step) -> None:
        pending.extend(program.writes(step))
        if writes_memory(step):
            fill(detours.memories[step.a])

    for step in program.steps():
        if step.name == "LOAD":
            for memory in detours.memories[step.a]:
                loads[memory].append(step.to)
        elif step.name == "UNKNOWN" or (step.name == "GET" and streams_bring_data):
            taint(step)
    fill(filled)
    while pending:
        if (slot := pending.pop()) in data:
            continue
        data.add(slot)
        for step in users[slot]:
            branch = branches.get(id(step))
            if branch and (detour := detours.of(branch)):
                skipped[branch] = detour
            for affected in skipped[branch][0] if branch in skipped else [step]:
                taint(affected)
    return data, skipped


def bypass_detours(program: Program) -> None:
    """Lets the core pass each detour whose test turns out to be unknown when it runs."""
    detours, live = Detours(program), program.live_slots()
    found = [(block, block.test, detours.of(block)) for block in program.blocks if block.test]
    for block, test, detour in found:
        if detour and test.name == "JUMP_IF":
            steps, join = detour
            assigned = live[join].intersection(s for step in steps for s in program.writes(step))
            lost = forget(assigned, test.loc)
            usual = Block((), block.exits)
            usual.test = test
            block.exits = [Block([*detours.outline(steps), *lost], [join]), usual]
            block.test = test._replace(name="JUMP_UNKNOWN")
    program.simplify()

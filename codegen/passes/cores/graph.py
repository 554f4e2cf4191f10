"""A core's program as a graph of blocks, which the other files here rewrite in place."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from codegen.diag import Loc
from codegen.ir.configuration import Core, CoreStream, Instruction, Memory

WAITS = frozenset(("ACQUIRE", "ACQUIRE_AT_LEAST", "RELEASE", "PUT", "GET", "CALL", "OPAQUE", "END"))
"""A core lets the others act before each of these."""
ACCESSES = frozenset(("LOAD", "STORE", "TOUCH"))
_JUMPS = ("JUMP", "JUMP_IF", "JUMP_UNLESS")
_OPERANDS = {
    **dict.fromkeys(("UNKNOWN", "GET", "PUT", "CALL", "OPAQUE", "END"), ()),
    **dict.fromkeys(("ACQUIRE", "ACQUIRE_AT_LEAST", "RELEASE", "PICK"), ("a",)),
    **dict.fromkeys(("SELECT", "MULADD"), ("a", "b", "c")),
    **dict.fromkeys(("FMA", "STORE", "TOUCH"), ("a", "b", "to")),
}
"""These fields name the slots that an instruction reads. The others read `a` and `b`."""
_WITHOUT_RESULT = WAITS | {"STORE", "TOUCH", "ASSERT", "JUMP_IF", "JUMP_UNKNOWN"}


class Step(NamedTuple):
    """An instruction. A TOUCH includes the REPEAT instructions before it."""

    name: str
    bits: int
    to: int
    a: int
    b: int
    c: int
    loc: Loc
    origin: int = -1
    """It is the instruction's place in the whole program."""
    repeats: tuple[tuple[int, int], ...] = ()
    """Each pair has the slots of a count and of a stride, with the innermost first."""

    @property
    def operands(self) -> tuple[str, ...]:
        return _OPERANDS.get(self.name, ("a", "b"))

    def reading(self, renamed: Callable[[int], int]) -> Step:
        """Gives the same step on other operands."""
        fields: dict[str, Any] = {key: renamed(getattr(self, key)) for key in self.operands}
        repeats = tuple((renamed(count), renamed(stride)) for count, stride in self.repeats)
        return self._replace(repeats=repeats, **fields)


class Block:
    def __init__(self, steps: Sequence[Step] = (), exits: Sequence[Block] = ()) -> None:
        self.steps = list(steps)
        self.exits = list(exits)
        """Of two, the core takes the first if the test holds."""
        self.test: Step | None = None
        """It is a JUMP_IF or a JUMP_UNKNOWN."""

    def go_to(self, target: Block) -> None:
        self.test, self.exits = None, [target]


class Program:
    def __init__(self, core: Core) -> None:
        self.core = core
        self.slots = list(core.slots)
        self.blocks = _blocks_of(core.code)
        """They are in reverse postorder, and nothing leads back to the first."""
        self.simplify()
        self.variables = {slot for step in self.steps() for slot in self.writes(step)}
        self._constants: dict[int | Memory, int] = {}
        self._preset = self.live_slots()[self.blocks[0]]

    # Slots.

    def constant(self, value: int | Memory) -> int:
        if value not in self._constants:
            self._constants[value] = len(self.slots)
            self.slots.append(value)
        return self._constants[value]

    def variable(self) -> int:
        self.variables.add(len(self.slots))
        self.slots.append(0)
        return len(self.slots) - 1

    def known(self, slot: int) -> int | None:
        value = self.slots[slot]
        return None if slot in self.variables or isinstance(value, Memory) else value

    def reads(self, step: Step) -> list[int]:
        if step.name == "PUT":
            return [*range(step.a, step.a + CoreStream(step.c).words)]
        if step.name == "CALL":
            return [s for argument in self.core.calls[step.c].arguments for s in argument.slots]
        slots = [getattr(step, field) for field in step.operands]
        return slots + [slot for pair in step.repeats for slot in pair] if step.repeats else slots

    def writes(self, step: Step) -> Sequence[int]:
        if step.name not in _WITHOUT_RESULT:
            return (step.to,)
        if step.name == "GET":
            return range(step.a, step.a + CoreStream(step.c).words)
        return [r.slot for r in self.core.calls[step.c].results] if step.name == "CALL" else ()

    def steps(self) -> Iterator[Step]:
        return (step for block in self.blocks for step in block.steps)

    def tests(self) -> Iterator[Step]:
        return (block.test for block in self.blocks if block.test)

    def definitions(self) -> dict[int, list[Step]]:
        """Gives the steps that write each slot, unless its first value can be read too."""
        found = defaultdict[int, list[Step]](list)
        for step in self.steps():
            for slot in self.writes(step):
                if slot not in self._preset:
                    found[slot].append(step)
        return dict(found)

    def users(self) -> defaultdict[int, list[Step]]:
        found = defaultdict[int, list[Step]](list)
        for step in (*self.steps(), *self.tests()):
            for slot in self.variables.intersection(self.reads(step)):
                found[slot].append(step)
        return found

    def live_slots(self) -> dict[Block, set[int]]:
        """Gives the variables whose values at the start of each block may be read."""
        live, written = dict[Block, set[int]](), dict[Block, set[int]]()
        for block in self.blocks:
            live[block], written[block] = set(), set()
            for step in (*block.steps, block.test) if block.test else block.steps:
                live[block] |= self.variables.intersection(self.reads(step)) - written[block]
                written[block].update(self.writes(step))
        entries = self.entries()
        pending = [(block, slot) for block in self.blocks for slot in live[block]]
        while pending:
            block, slot = pending.pop()
            for earlier in entries[block]:
                if slot not in written[earlier] and slot not in live[earlier]:
                    live[earlier].add(slot)
                    pending.append((earlier, slot))
        return live

    def memories(self) -> defaultdict[int, set[Memory]]:
        """Gives the buffers that each slot may name."""
        return memories_named(self.steps(), self.slots)

    # Blocks.

    def entries(self) -> dict[Block, list[Block]]:
        found: dict[Block, list[Block]] = {block: [] for block in self.blocks}
        for block in self.blocks:
            for target in block.exits:
                found[target].append(block)
        return found

    def simplify(self) -> None:
        """Drops the blocks that are empty or never reached, and joins those in a row."""
        self._order()
        for block in reversed(self.blocks):
            block.exits = [_past_empty(target) for target in block.exits]
            if block.test and block.exits[0] is block.exits[1]:
                block.go_to(block.exits[0])
        self._order()
        entries, joined = self.entries(), set[Block]()
        for block in self.blocks:
            while block not in joined and len(block.exits) == 1 == len(entries[block.exits[0]]):
                following = block.exits[0]
                block.steps += following.steps
                block.test, block.exits = following.test, following.exits
                joined.add(following)
        self._order()

    def _order(self) -> None:
        self.blocks = postorder(self.blocks[0], lambda block: block.exits)[::-1]


def memories_named(
    code: Iterable[Step | Instruction], slots: Sequence[int | Memory]
) -> defaultdict[int, set[Memory]]:
    named = defaultdict[int, set[Memory]](set)
    named.update((k, {value}) for k, value in enumerate(slots) if type(value) is Memory)
    passes = defaultdict[int, list[int]](list)
    for step in code:
        if step.name in ("MOVE", "SELECT", "PICK"):
            is_pick = step.name == "PICK"
            for source in range(step.b, step.b + step.c) if is_pick else (step.a, step.b):
                passes[source].append(step.to)
    pending = list(named)
    while pending:
        source = pending.pop()
        for to in passes[source]:
            if not named[source] <= named[to]:
                named[to] |= named[source]
                pending.append(to)
    return named


def postorder(first: Block, following: Callable[[Block], Sequence[Block]]) -> list[Block]:
    order, seen, path = list[Block](), {first}, [(first, iter(following(first)))]
    while path:
        block = next((block for block in path[-1][1] if block not in seen), None)
        if block is None:
            order.append(path.pop()[0])
        else:
            seen.add(block)
            path.append((block, iter(following(block))))
    return order


def _past_empty(block: Block) -> Block:
    return block.exits[0] if not block.steps and len(block.exits) == 1 else block


def _blocks_of(code: Sequence[Instruction]) -> list[Block]:
    starts = {0} | {at + 1 for at, step in enumerate(code) if step.name in _JUMPS}
    starts |= {step.c for step in code if step.name in _JUMPS}
    blocks = {at: Block() for at in starts}
    block, repeats = blocks[0], list[tuple[int, int]]()
    for at, instruction in enumerate(code):
        block, step = blocks.get(at, block), Step(*instruction, at)
        if step.name == "REPEAT":
            repeats.append((step.a, step.b))
        elif step.name == "JUMP":
            block.go_to(blocks[step.c])
        elif step.name in _JUMPS:
            exits = [blocks[step.c], blocks[at + 1]]
            block.exits = exits if step.name == "JUMP_IF" else exits[::-1]
            block.test = step._replace(name="JUMP_IF")
        else:
            block.steps.append(step._replace(repeats=tuple(repeats)) if repeats else step)
            repeats.clear()
            if step.name != "END" and at + 1 in blocks:
                block.go_to(blocks[at + 1])
    return [Block((), [blocks[0]])]

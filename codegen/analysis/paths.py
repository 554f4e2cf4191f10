"""Follows one channel's ops along every path of a sequence.

Branches go both ways and loops run any number of times. A *fact* pairs a client's state with
the set of live values that name one task; the fact with no names stands for the path itself,
and starts a new fact at each configure. Facts do not affect one another, so each is taken
through each op once: the work grows with the number of facts, not with the number of paths.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Generic, NamedTuple, TypeVar

from codegen.analysis.events import Event
from codegen.diag import Loc
from codegen.ir import sequence as ir
from codegen.ir import traverse
from codegen.ir.sequence import Operand, Value
from codegen.support import limits

_State = TypeVar("_State", bound=Hashable)
_Key = TypeVar("_Key", bound=Hashable)
_Facts = set[tuple[frozenset[Operand], _State]]


class Step(NamedTuple):
    op: ir.Op
    subject: Operand | None = None
    """The op names this task."""
    event: Event | None = None
    creates: bool = False
    """The subject is a new task."""


class _Arm(NamedTuple):
    nodes: list[Node]
    yields: list[Operand]
    local: set[Operand]
    """These values go out of scope at its end."""


class _Loop(NamedTuple):
    inits: list[Operand]
    params: list[Value]
    body: _Arm
    results: list[Value]
    loc: Loc


class _Branch(NamedTuple):
    arms: list[_Arm]
    results: list[Value]
    loc: Loc


Node = Step | _Loop | _Branch | frozenset[Operand]
"""A set stands for values that nothing uses from there on."""


class TooManyFacts(Exception):
    def __init__(self, loc: Loc) -> None:
        self.loc = loc


def project(
    block: ir.Block,
    steps: Callable[[ir.Op], Iterable[tuple[_Key, Step]]],
    carried: Mapping[Operand, _Key],
) -> dict[_Key, list[Node]]:
    """Gives each key its steps, the control flow around them, and its `carried` values."""
    trees: dict[_Key, list[Node]] = {}
    for op in block.ops:
        if type(op) is not ir.For and type(op) is not ir.If:
            for key, step in steps(op):
                trees.setdefault(key, []).append(step)
            continue
        inner = [project(part, steps, carried) for part in traverse.blocks(op)]
        keys = [
            *(k for tree in inner for k in tree),
            *(carried[r] for r in op.results if r in carried),
        ]
        for key in dict.fromkeys(keys):
            at = [k for k, result in enumerate(op.results) if carried.get(result) == key]
            results = [op.results[k] for k in at]
            arms = [
                _Arm(tree.get(key, []), [part.yields[k] for k in at], set())
                for tree, part in zip(inner, traverse.blocks(op), strict=True)
            ]
            node: Node = _Branch(arms, results, op.loc)
            if type(op) is ir.For:
                inits, params = [op.inits[k] for k in at], [op.params[k] for k in at]
                node = _Loop(inits, params, arms[0], results, op.loc)
            trees.setdefault(key, []).append(node)
    return trees


def steps_of(nodes: list[Node]) -> Iterator[Step]:
    for node in nodes:
        if isinstance(node, Step):
            yield node
        elif isinstance(node, _Loop | _Branch):
            for arm in [node.body] if isinstance(node, _Loop) else node.arms:
                yield from steps_of(arm.nodes)


def _forget_dead(arm: _Arm, params: list[Value]) -> set[Operand]:
    """Marks each value's last use. Returns the values that come from outside."""
    mentions: list[set[Operand]] = []
    local = arm.local
    local.update(params)
    for node in arm.nodes:
        assert not isinstance(node, frozenset)
        if isinstance(node, Step):
            mentions.append(set() if node.subject is None else {node.subject})
            local.update(mentions[-1] if node.creates else ())
            continue
        if isinstance(node, _Loop):
            used = _forget_dead(node.body, node.params).union(node.inits)
        else:
            used = set().union(*(_forget_dead(inner, []) for inner in node.arms))
        mentions.append(used.union(node.results))
        local.update(node.results)
    live, nodes = set(arm.yields), list[Node]()
    for node, used in zip(reversed(arm.nodes), reversed(mentions), strict=True):
        if dead := (used - live) & local:
            nodes.append(frozenset(dead))
        nodes.append(node)
        live |= used
    arm.nodes[:] = reversed(nodes)
    return live - local


class Explorer(Generic[_State]):
    """`advance` gets a step, whether it names the fact's task, and the state before it."""

    def __init__(self, advance: Callable[[Step, bool, _State], Iterable[_State]]) -> None:
        self._advance = advance
        self._seen: dict[int, _Facts[_State]] = {}

    def explore(self, nodes: list[Node], start: _State) -> None:
        root = _Arm(list(nodes), [], set())
        _forget_dead(root, [])
        self._run(root.nodes, {(frozenset(), start)})

    def _run(self, nodes: list[Node], facts: _Facts[_State]) -> _Facts[_State]:
        for node in nodes:
            if not facts:
                break
            if isinstance(node, frozenset):
                facts = {
                    (names - node, state) for names, state in facts if not names or names - node
                }
                continue
            if isinstance(node, Step):
                facts = self._step(node, facts)
            elif isinstance(node, _Branch):
                then, otherwise = (self._arm(arm, facts, node.results) for arm in node.arms)
                facts = self._fresh(node, then | otherwise)
            else:
                facts = self._loop(node, facts)
            if len(facts) > limits.PATH_FACTS:
                raise TooManyFacts(node.op.loc if isinstance(node, Step) else node.loc)
        return facts

    def _step(self, step: Step, facts: _Facts[_State]) -> _Facts[_State]:
        if step.creates and step.subject is not None:
            return facts | {
                (frozenset([step.subject]), state) for names, state in facts if not names
            }
        return {
            (names, after)
            for names, state in facts
            for after in self._advance(step, step.subject in names, state)
        }

    def _arm(self, arm: _Arm, facts: _Facts[_State], targets: list[Value]) -> _Facts[_State]:
        return _renamed(self._run(arm.nodes, facts), arm.yields, targets, arm.local)

    def _loop(self, loop: _Loop, facts: _Facts[_State]) -> _Facts[_State]:
        heads: _Facts[_State] = set()
        facts = _renamed(facts, loop.inits, loop.params, set())
        while facts := self._fresh(loop, facts):
            heads |= facts
            facts = self._arm(loop.body, facts, loop.params)
        return _renamed(heads, loop.params, loop.results, set(loop.params))

    def _fresh(self, node: _Loop | _Branch, facts: _Facts[_State]) -> _Facts[_State]:
        """Keeps only the facts that have not passed this point before."""
        seen = self._seen.setdefault(id(node), set())
        facts = facts - seen
        seen |= facts
        if len(seen) > limits.PATH_FACTS:
            raise TooManyFacts(node.loc)
        return facts


def _renamed(
    facts: _Facts[_State],
    sources: Iterable[Operand],
    targets: list[Value],
    leaving: set[Operand],
) -> _Facts[_State]:
    """Assigns `targets` from `sources` all at once, as the values in `leaving` go out of scope."""
    pairs = list(zip(sources, targets, strict=True))
    result = set()
    for names, state in facts:
        after = (names - leaving).union(target for source, target in pairs if source in names)
        if after or not names:
            result.add((after, state))
    return result

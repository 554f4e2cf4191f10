"""The tree of orders: partial-order reduction with sleep sets, and with states that repeat.

Each node is a turn that some run has taken. All orders in which it comes next lie below it. If one
of them shows that it might have been overtaken, it gets a *branch*: the same turns up to there,
and then it sleeps until a conflicting one has gone first.
"""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from codegen.checker.turns import CONFLICTS, Kind, Run, Turn, choices_of


class _Sleeper(NamedTuple):
    contest: int
    actor: int
    kind: Kind


@dataclass(slots=True, eq=False)
class _Node:
    parent: _Node | None
    turn: _Sleeper
    sleepers: tuple[_Sleeper, ...]
    """These are asleep when the turn comes."""
    has_branch: bool = False


class Branch(NamedTuple):
    path: Sequence[_Node] = ()
    sleepers: tuple[_Sleeper, ...] = ()

    @property
    def choices(self) -> list[int]:
        choices = choices_of((node.turn.contest, node.turn.actor) for node in self.path)
        for contest, actor, kind in self.sleepers:
            choices += contest, actor, -sum(1 << waker for waker in CONFLICTS[kind])
        return choices


class OrderTree:
    def __init__(self, has_fixed_turns: bool) -> None:
        """Turns are fixed if each actor has the same ones in any order, as far as it gets."""
        self._has_fixed_turns = has_fixed_turns
        self._open = deque[_Node]()
        self._states = set[object]()

    def __len__(self) -> int:
        """Counts the branches that are yet to be run."""
        return len(self._open)

    def next_branch(self) -> Branch:
        """Those with the fewest changes to the first order come first."""
        node = self._open.popleft()
        path, above = list[_Node](), node.parent
        while above:
            path.append(above)
            above = above.parent
        return Branch(path[::-1], (*node.sleepers, node.turn))

    def add_run(self, branch: Branch, run: Run) -> None:
        """The run has followed the branch."""
        chosen = defaultdict[int, deque[_Node]](deque)
        for node in branch.path:
            chosen[node.turn.contest].append(node)
        old, new = list[Turn](), list[Turn]()
        for turn in run.turns:
            if turn.time and chosen[turn.contest]:
                old.append(turn)
                self._note(chosen[turn.contest].popleft(), turn.record in run.races)
            else:
                new.append(turn)
        last, sleepers = branch.path[-1] if branch.path else None, branch.sleepers
        dispatch = max((turn.dispatch for turn in old), default=1)
        for turn, cut in zip(new, _cuts(old, new), strict=True):
            start = run.starts.get(turn.dispatch) if turn.dispatch > dispatch else None
            state = cut if self._has_fixed_turns else cut and start and (turn.dispatch, start)
            dispatch = max(dispatch, turn.dispatch)
            if not turn.time or turn.record >= run.repeats_from or state in self._states:
                return
            if state and not sleepers:
                self._states.add(state)
            last = _Node(last, _Sleeper(turn.contest, turn.actor, turn.kind), sleepers)
            self._note(last, turn.record in run.races)
            sleepers = tuple(
                sleeper
                for sleeper in sleepers
                if sleeper.contest != turn.contest or turn.kind not in CONFLICTS[sleeper.kind]
            )

    def _note(self, node: _Node, has_race: bool) -> None:
        if has_race and not node.has_branch:
            node.has_branch = True
            self._open.append(node)


def _cuts(old: Sequence[Turn], new: Sequence[Turn]) -> Iterator[object]:
    """Yields the state before each new turn, or None where the order so far may still matter.

    It no longer does once every later turn must follow all earlier ones. With fixed turns, the
    state is then how many each actor has had, and the values of the locks.
    """
    latest = {turn.actor: turn for turn in old}
    counts = Counter(turn.actor for turn in old)
    values = {turn.contest: turn.value for turn in reversed(new)}
    values |= {turn.contest: turn.value_after for turn in old}
    ahead = defaultdict[int, deque[Turn]](deque)
    for turn in new:
        ahead[turn.actor].append(turn)
    last: Turn | None = None

    def follows_all(turn: Turn) -> bool:
        return all(map(turn.follows, latest.values()))

    def must_follow(turn: Turn, last: Turn) -> bool:
        if not turn.can_go(values[turn.contest], values[turn.contest]):
            return True  # It will follow the later turn that lets it go.
        fills_lock = last.kind in (Kind.GIVE, Kind.SET) and last.value == 0
        looks = turn.contest == last.contest and turn.kind in (Kind.TAKE, Kind.TEST)
        return follows_all(last if fills_lock and looks else turn)

    for turn in new:
        is_cut = last and all(must_follow(own[0], last) for own in ahead.values() if own)
        yield (frozenset(counts.items()), frozenset(values.items())) if is_cut else None
        last = latest[turn.actor] = ahead[turn.actor].popleft()
        counts[turn.actor] += 1
        values[turn.contest] = turn.value_after

"""Joins runs of transfers on one channel into one descriptor, or else into one chain."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

from codegen.ir import sequence as ir
from codegen.ir import traverse
from codegen.ir.sequence import Operand
from codegen.passes.optimize.edits import Edits, common
from codegen.passes.optimize.ordering import Timeline, Transfer
from codegen.passes.optimize.shared_memory import constant_sum
from codegen.passes.optimize.stacking import (
    MOST_RUNS,
    Slot,
    Walk,
    extent,
    is_linear,
    limits_of,
    stacked,
    walk_of,
)
from codegen.passes.optimize.survey import Survey

_LONGEST_CHAIN = 4
_TOO_FAR = "their pattern and their distance together do not fit a descriptor"


class _Place(NamedTuple):
    """This says where a transfer goes. Two with the same `base` lie a known distance apart."""

    base: object
    offset: int
    walk: Walk

    def moved(self, step: int) -> _Place:
        return self._replace(offset=self.offset + step)


class _Joined(NamedTuple):
    parts: list[Transfer]
    bds: tuple[ir.Bd, ...] | None = None
    runs: int = 1
    saving: str = ""


class Joiner:
    def __init__(self, timeline: Timeline, survey: Survey, edits: Edits) -> None:
        self._timeline = timeline
        self._survey = survey
        self._edits = edits
        self._places: dict[Transfer, _Place | None] = {}

    def fold(self, transfers: list[Transfer]) -> None:
        self._join_all(transfers, self._folded)

    def chain(self, transfers: list[Transfer]) -> None:
        self._join_all(transfers, self._chained)

    def _join_all(
        self, transfers: list[Transfer], longest: Callable[[list[Transfer], int], _Joined | None]
    ) -> None:
        at = 0
        while at + 1 < len(transfers):
            joined = longest(transfers, at)
            if joined is None or len(joined.parts) == 1:
                at += 1
                continue
            self._edits.join(joined.parts, joined.bds, joined.runs)
            self._edits.saved += [(joined.saving, part.start.loc) for part in joined.parts[1:]]
            at += len(joined.parts)

    def _run(
        self, transfers: list[Transfer], at: int, continues: Callable[[int, Transfer], bool]
    ) -> list[Transfer]:
        """Takes transfers for as long as each continues those before it, and may join them."""
        parts = [transfers[at]]
        while at + len(parts) < len(transfers):
            following = transfers[at + len(parts)]
            if not continues(len(parts), following):
                break
            if why := self._objection(parts[0], parts[-1], following):
                self._note(why, following)
                break
            parts.append(following)
        return parts

    def _note(self, why: str, transfer: Transfer) -> None:
        self._edits.obstacles.append((f"transfers are not joined, since {why}", transfer.start.loc))

    def _objection(self, first: Transfer, previous: Transfer, following: Transfer) -> str:
        if following.earliest > first.position:
            return following.fence
        if previous.has_token and not (previous.wait and previous.wait.is_needless):
            return previous.wait.reason if previous.wait else "no wait here takes the first's token"
        if following.is_pinned:
            return "the polls for room between them may order a raw op or shared memory"
        if previous.task is not following.task and previous.task.result in self._used_inside:
            return "a loop or a branch uses the first"
        return ""

    @cached_property
    def _used_inside(self) -> set[Operand]:
        block = self._timeline.block
        nested = tuple(op for op in block.ops if isinstance(op, ir.For | ir.If | ir.TryAwait))
        return {*traverse.values_in(nested), *block.yields}

    def _folded(self, transfers: list[Transfer], at: int) -> _Joined | None:
        first, second = transfers[at : at + 2]
        if type(first.repeat) is not int or not 0 <= first.repeat < MOST_RUNS:
            return None
        runs = first.repeat + 1
        if first.task is second.task:
            parts = self._run(
                transfers,
                at,
                lambda k, t: (
                    (t.start.task, t.repeat) == (first.start.task, first.repeat)
                    and k < MOST_RUNS // runs
                ),
            )
            return _Joined(parts, None, runs * len(parts), "transfers folded into a repeat count")
        here, there = self._place(first), self._place(second)
        if here is None or there is None or here.base != there.base:
            return None
        step, limits = there.offset - here.offset, limits_of(first.task)
        if is_linear(here.walk) and is_linear(there.walk) and step == extent(here.walk):
            return self._contiguous(transfers, at, here)
        if there.walk != here.walk:
            return None
        stack = stacked(here.walk, step, limits) if step else None
        most = stack.most if stack else 1 if step else MOST_RUNS // runs
        if most < 2 and step >= 0 and not self._objection(first, first, second):
            self._note(_TOO_FAR, second)
        parts = self._run(
            transfers,
            at,
            lambda k, t: k < most and self._place(t) == here.moved(k * step),
        )
        bd = _first_bd(parts)
        if stack is None:
            return _Joined(parts, (bd,), runs * len(parts), "transfers folded into a repeat count")
        size = stack.unit * len(parts)
        runs = size if stack.slot is Slot.ITERATION else 1
        return _Joined(parts, (stack.bd(bd, size),), runs, "transfers folded into a dimension")

    def _contiguous(self, transfers: list[Transfer], at: int, first: _Place) -> _Joined:
        """The parts may differ in length."""
        ends, most = [first.offset + extent(first.walk)], limits_of(transfers[at].task).length

        def continues(_: int, transfer: Transfer) -> bool:
            place = self._place(transfer)
            if not place or (place.base, place.offset) != (first.base, ends[-1]):
                return False
            ends.append(place.offset + extent(place.walk))
            return is_linear(place.walk) and ends[-1] - first.offset <= most

        parts = self._run(transfers, at, continues)
        length = ends[len(parts) - 1] - first.offset
        bd = _first_bd(parts)._replace(length=length, sizes=(), strides=())
        return _Joined(parts, (bd,), 1, "contiguous transfers joined")

    def _is_own(self, transfer: Transfer) -> bool:
        """Whether nothing else runs its descriptors, so that they may change."""
        task = transfer.task.result
        return task in self._timeline.configures and self._survey.is_started_once(task)

    def _place(self, transfer: Transfer) -> _Place | None:
        if transfer not in self._places:
            self._places[transfer] = self._locate(transfer)
        return self._places[transfer]

    def _locate(self, transfer: Transfer) -> _Place | None:
        """Gives None also for what lowering refuses, so that its message stays the same."""
        bd, limits = transfer.task.bds[0], limits_of(transfer.task)
        if len(transfer.task.bds) > 1 or type(transfer.repeat) is not int:
            return None
        walk = walk_of(bd, transfer.repeat + 1, limits) if transfer.repeat >= 0 else None
        if walk is None or not self._is_own(transfer):
            return None
        base, size = (bd.view, bd.burst_bytes, bd.axcache), self._survey.elements(bd.view)
        if (offset := constant_sum(bd.offsets)) is not None:
            fits = offset % limits.grain == 0 and (size is None or offset + extent(walk) <= size)
            return _Place(base, offset, walk) if fits else None
        # A run-time part of the offset is checked by itself, so just one part may differ.
        k = next((k for k, (index, _) in enumerate(bd.offsets) if type(index) is ir.Value), 0)
        index, scale = bd.offsets[k]
        if type(index) is not ir.Value or type(scale) is not int or scale < 1:
            return None
        index = self._survey.polynomials.narrowest(index)
        if size is None or 2 * size >= 1 << index.bits - 1:  # The later offset might wrap.
            return None
        form = dict(self._survey.polynomials.of(index))
        offset = form.pop((), 0) * scale
        rest = bd.offsets[:k], scale, bd.offsets[k + 1 :]
        return _Place((base, form, index.bits, rest), offset, walk)

    def _chained(self, transfers: list[Transfer], at: int) -> _Joined | None:
        if not self._may_be_linked(transfers[at]):
            return None
        parts = self._run(transfers, at, lambda k, t: k < _LONGEST_CHAIN and self._may_be_linked(t))
        linked = (part.task.bds[0]._replace(successor=k) for k, part in enumerate(parts[:-1], 1))
        return _Joined(parts, (*linked, *parts[-1].task.bds), 1, "transfers joined in a chain")

    def _may_be_linked(self, transfer: Transfer) -> bool:
        """A descriptor that is wanted again does better to stay in its registers by itself."""
        task = transfer.task
        is_single = len(task.bds) == 1 and transfer.repeat == 0 and self._is_own(transfer)
        is_constant = is_single and not any(traverse.values_in(task.bds))
        return is_constant and self._contents[_content(task)] == 1

    @cached_property
    def _contents(self) -> Counter[object]:
        return Counter(map(_content, self._timeline.configures.values()))


def _content(task: ir.Configure) -> object:
    bd = task.bds[0]
    offsets = bd.offsets if (offset := constant_sum(bd.offsets)) is None else offset
    return task.channel.pool, bd.view, offsets, bd.length, bd.sizes, bd.strides


def _first_bd(parts: list[Transfer]) -> ir.Bd:
    first, last = parts[0].task.bds[0], parts[-1].task.bds[0]
    return first._replace(loc=common(first.loc, last.loc))

"""Looks for the smallest depths of fifos that cure a hang, by running the design with them.

More buffers never add a hang, and only those of a pool that somebody finds full can end one.
"""

from __future__ import annotations

from codegen.checker.outcome import Trial
from codegen.checker.runner import Runner
from codegen.diag import CodegenError, counted
from codegen.ir.configuration import Depths
from codegen.prover.budget import OutOfBudget
from codegen.sim.fifo_words import is_shared, pool_title, real_depths, spelled
from codegen.sim.hangs import End, Hang

_Growth = dict[End, int]
"""These ends get so many buffers, in place of those that they have."""

_WORK, _WORK_PER_POOL = 50_000_000, 15_000
_MOST_BUFFERS = 63
"""A lock counts no further."""


def advise_depths(hang: Hang, runner: Runner, trial: Trial) -> None:
    """Adds what the search has found to the hang's help."""
    if not hang.full_ends:
        return
    try:
        with runner.budget.allowing(_WORK):
            advice = _Search(runner, trial).advice()
    except OutOfBudget:
        advice = "a greater depth may cure this, but the search for one has taken too long"
    finally:
        runner.sim.substitutes.clear()
    hang.help = "; ".join(filter(None, [hang.help, advice]))


class _Search:
    def __init__(self, runner: Runner, trial: Trial) -> None:
        self._runner = runner
        # A cure must not count on what routes buffer.
        config = trial.config._replace(order="proven", delay=None, buffering="least")
        self._trial = trial._replace(config=config)
        self._first = self._run()
        self._image, self._base = runner.sim.loaded_image, runner.sim.loaded.configuration
        self._pools = {(pool.fifo, pool.position): pool for pool in self._base.pools}
        self._outcomes = {frozenset[tuple[End, int]](): self._first}

    def advice(self) -> str:
        if not self._first:
            return ""
        growth = self._grow_one(self._first) or self._grow_several()
        if not growth:
            fifos = spelled(dict.fromkeys(fifo for fifo, _ in self._first))
            return f"no greater depth of {fifos} that fits its tile cures this"
        depths = [
            f"@{fifo} the depth {depth if isinstance(depth, int) else list(depth)}"
            for fifo, depth in self._depths(growth).items()
        ]
        needs = [
            f"{pool_title(self._pools[end])} needs {counted(depth, 'buffer')} "
            f"and has {self._pools[end].depth}"
            for end, depth in growth.items()
        ]
        return f"to cure this, give {' and '.join(depths)}: {'; '.join(needs)}"

    def _grow_one(self, ends: tuple[End, ...]) -> _Growth:
        """Gives the cure that adds the fewest buffers to a single end."""
        best: _Growth = {}
        least = _MOST_BUFFERS
        for end in ends:
            now = self._pools[end].depth
            depth = self._relieving({}, end, min(now + least - 1, _MOST_BUFFERS))
            if self._outcome({end: depth}) == ():
                best, least = {end: depth}, depth - now
        return best

    def _grow_several(self) -> _Growth:
        """Grows whichever end is full, as far as helps, and then takes back what is not needed."""
        growth: _Growth = {}
        while full := self._outcome(growth):
            for end in full:
                depth = self._relieving(growth, end, _MOST_BUFFERS)
                if depth > self._depth(growth, end):
                    growth[end] = depth
                    break
            else:
                return {}
        for end in growth:
            low = self._pools[end].depth
            while low < growth[end]:
                middle = (low + growth[end]) // 2
                if self._outcome(growth | {end: middle}) == ():
                    growth[end] = middle
                else:
                    low = middle + 1
        return {end: depth for end, depth in growth.items() if depth > self._pools[end].depth}

    def _depth(self, growth: _Growth, end: End) -> int:
        return growth.get(end, self._pools[end].depth)

    def _relieving(self, growth: _Growth, end: End, most: int) -> int:
        """Gives the least depth at which the end is no longer full, or else the most that helps."""
        first = low = self._depth(growth, end)
        high = most + 1
        while low + 1 < high:  # The step doubles until it has gone too far.
            middle = min((low + high) // 2, 2 * low - first + 1)
            if end in (self._outcome(growth | {end: middle}) or ()):
                low = middle
            else:
                high = middle
        return high if high <= most and self._outcome(growth | {end: high}) is not None else low

    def _depths(self, growth: _Growth) -> Depths:
        depths: dict[str, int | tuple[int, ...]] = {}
        for end, depth in growth.items():
            pool = self._pools[end]
            ends = enumerate(real_depths(self._base, pool))
            listed = tuple(growth.get((pool.fifo, position), now) for position, now in ends)
            depths[pool.fifo] = depth if is_shared(pool) else listed
        return depths

    def _outcome(self, growth: _Growth) -> tuple[End, ...] | None:
        """Lowers the design with this growth, and runs it. None also means that it does not fit."""
        key, runner = frozenset(growth.items()), self._runner
        if key not in self._outcomes:
            runner.budget.spend(_WORK_PER_POOL * len(self._pools))
            sim, depths = runner.sim, self._depths(growth)
            try:
                sim.substitutes[self._base] = sim.guesses.configuration_with(self._image, depths)
            except CodegenError:
                self._outcomes[key] = None
            else:
                full = self._run()
                self._outcomes[key] = full if self._pools.keys() >= set(full or ()) else None
        return self._outcomes[key]

    def _run(self) -> tuple[End, ...] | None:
        """Gives the ends that are full in the hang, or none if all goes well.

        The result is None if something goes wrong that no depth can cure.
        """
        try:
            faults = self._runner.run(self._trial).faults.values()
        except CodegenError:  # Firmware has returned a status.
            return None
        for fault in faults:
            found = fault.diagnostic
            if found.severity == "error":
                return found.full_ends if isinstance(found, Hang) and found.full_ends else None
        return ()

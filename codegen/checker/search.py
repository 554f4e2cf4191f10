"""Checks one sequence over its arguments, and finds the smallest that show each fault.

The edges come first, then a random sample, then all the rest from small to large. A set that
needs more than its share of the budget waits until the others have had their turn.
"""

from __future__ import annotations

import random
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from itertools import chain, islice
from statistics import mean, median
from typing import Protocol

from codegen.checker import extent
from codegen.checker.arguments import Space
from codegen.checker.attempts import Attempts, Judge
from codegen.checker.coverage import Coverage
from codegen.checker.edges import find_edges
from codegen.checker.outcome import Outcome
from codegen.checker.proofs import Proofs
from codegen.checker.runner import Runner
from codegen.checker.workers import usable_cores
from codegen.diag import Code, error_at
from codegen.ir.control import Program
from codegen.prover import boxes
from codegen.prover.admitted import random_member
from codegen.prover.boxes import Box, Values, size_of, volume
from codegen.prover.budget import Budget, OutOfBudget
from codegen.prover.induction.proof import is_single

# These are shares of the budget.
_FIRST_NARROWING, _ALL_NARROWING, _SOLVING = 1 / 128, 1 / 32, 1 / 64
_ONE_SET, _SHORT_SET = 1 / 64, 1 / 2048
_FIRST_EDGES = 1 / 48
_WIDER_PROOFS = 1 / 16, 1
"""A wider proof gets a short try before the long runs, and a full one if they have not ended."""
_FAULT_SEEKING = 1 / 24
"""A space that cannot be covered gets so much, and so does the shrinking of faults."""
_AFTER_A_FAULT = 1 / 64

_MARGIN = 1.25
"""An estimate must exceed what is left by this factor before a sweep gives up."""
_SAMPLE, _RECENT = 16, 64
_WORTH_A_PROOF = 200
"""A proof is sought only for more sets than this."""
_WORK_PER_WORKER = 300_000
_MOST_SHRUNK, _RUNS_PER_SHRINKING = 20, 32
_MOST_LISTED = 1000
"""`tried` lists only so many sets."""


class Proof(Protocol):
    @property
    def holds(self) -> bool:
        """Every set of the box that the C takes is safe."""

    @property
    def taken(self) -> int: ...

    @property
    def samples(self) -> Sequence[Values]:
        """These sets must be judged all the same."""

    @property
    def models(self) -> Sequence[Values]:
        """These must be safe too, but a fault in one need not be in question."""


class Search:
    def __init__(
        self,
        program: Program,
        space: Space,
        runner: Runner,
        may_fork: bool,
        prover: Callable[[Box, bool], Proof] | None = None,
    ) -> None:
        """A search `may_fork` if its runs call none of the user's code, which may keep state.

        The `prover` is told whether to prove the box as a part of a wider one.
        """
        self._program, self._space, self._runner = program, space, runner
        self._budget, self._limit = runner.budget, runner.budget.limit
        self._may_fork, self._prover = may_fork, prover
        self._edges: list[Values] | None = None
        self._proof: Proof | None = None
        self._wider_shares = list(_WIDER_PROOFS)
        self._cover: list[Values] | None = None
        """A sweep has shown that these sets stand for all, so later ones need no others."""
        self._words = ""
        self._tried = set[Values]()
        self._done = 0.0

    def progress(self) -> float:
        return max(self._done, self._budget.spent / self._limit)

    def sweep(self, judge: Judge) -> Outcome:
        """Gives each fault once, with the smallest arguments that show it."""
        self._attempts = attempts = Attempts(self._program, self._space, self._runner, judge)
        self._sample, self._done = list[int](), 0.0
        is_proved = False
        if self._cover is not None:
            self._expect(len(self._cover))
            is_covered = self._try_all([], self._cover)
        else:
            edges = self._try_first_edges()
            self._blame_stated_values()
            is_proved = not attempts.is_decided and self._prove(judge)
            is_covered = is_proved or self._try_rest(edges)
            if not (is_covered or attempts.is_decided) and self._needs_wider_proof():
                is_covered = is_proved = self._prove(judge)
            if attempts.refused:
                self._blame_stated_values()
        outcome = attempts.outcome
        if outcome.inherited:
            return outcome
        if is_proved:  # The proof covers all states of the array, so none needs another sweep.
            outcome.paths.clear()
        if attempts.faults:
            self._shrink()
            by_size = sorted(attempts.faults.items(), key=lambda item: size_of(item[1].values))
            outcome.faults = {key: found.fault for key, found in by_size}
        elif is_covered and not (
            attempts.taken or (is_proved and self._proof and self._proof.taken)
        ):
            self._refuse_all()
        elif not is_covered and volume(self._space.box) == 1:
            raise OutOfBudget
        elif not is_covered:
            message, help = extent.gap(self._program.name, self._space, attempts, self._needed())
            outcome.doubt(Code.UNCOVERED_ARGUMENTS, self._program.loc, message, help)
        self._tried.update(attempts.taken)
        if self._cover is None:
            self._conclude(is_covered and not attempts.faults, is_proved)
        return outcome

    def _conclude(self, is_covered: bool, is_proved: bool) -> None:
        attempts = self._attempts
        proved = self._proof.taken if self._proof and is_proved else None
        self._words = extent.words(self._space, attempts, is_covered, proved)
        if is_covered:  # What firmware refuses may depend on the array's state.
            refused = attempts.refused if self._program.needs_firmware else ()
            self._cover = [*attempts.judged, *refused]

    def describe(self, coverage: Coverage, proofs: Proofs) -> None:
        if names := self._space.names:
            listed = sorted(sorted(self._tried, key=size_of)[:_MOST_LISTED])
            coverage.tried = [dict(zip(names, values, strict=True)) for values in listed]
            coverage.arguments = self._words
            claims = {
                "each wait has its token, and none is left": proofs.tokens,
                "no pool runs dry": proofs.pools,
                "no queue overflows": proofs.queues,
            }
            coverage.proved = [text for text, holds in claims.items() if holds]

    def _narrow(self, share: float) -> None:
        admitted = self._space.admitted
        before = admitted.work.spent
        admitted.refine(share * self._limit)
        self._budget.spent += admitted.work.spent - before
        self._expect(sum(volume(part.distinct) for part in admitted.parts))

    def _expect(self, count: int) -> None:
        """From now on, so many sets need a run."""
        self._count = self._unseen = count
        self._start = self._budget.spent
        self._one_set = max(_ONE_SET * self._limit, self._budget.left / min(max(count, 1), 1 << 64))

    def _has_spent(self, share: float, since: int) -> bool:
        return self._budget.spent - since > share * self._limit

    def _try_first_edges(self) -> list[Values]:
        """Returns the edges that are still worth a try."""
        self._narrow(_FIRST_NARROWING)
        if self._edges is None:
            solving = Budget(_SOLVING * self._limit)
            self._edges = find_edges(self._program, self._space.admitted, solving)
            self._budget.spent += solving.spent
        attempts, start = self._attempts, self._budget.spent
        for values in filter(self._seems_short, self._edges):
            if (
                self._has_spent(_FIRST_EDGES, start)
                or self._budget.left <= 0
                or attempts.outcome.inherited
            ):
                break
            may_widen = self._may_widen()
            most_work = min(self._one_set, _ONE_SET * self._limit) if may_widen else self._one_set
            if attempts.faults:  # Other faults are worth a look, but no long wait.
                dearest = max(found.work for found in attempts.faults.values())
                most_work = min(most_work, max(_SHORT_SET * self._limit, 4 * dearest))
            attempts.make(values, most_work, is_last=self._count == 1 and not may_widen)
        if not attempts.is_decided:
            self._narrow(_ALL_NARROWING)
        return [values for values in self._edges if values not in attempts]

    def _seems_short(self, values: Values) -> bool:
        return not any(
            all(0 <= a <= b or b <= a <= 0 for a, b in zip(long, values, strict=True))
            for long in self._attempts.long
        )

    def _may_widen(self) -> bool:
        """A proof that lets single values vary may cost less than a long run."""
        admitted = self._space.admitted
        if not (self._prover and self._wider_shares and admitted.parts):
            return False
        return volume(hull := admitted.hull()) <= _WORTH_A_PROOF and any(map(is_single, hull))

    def _needs_wider_proof(self) -> bool:
        attempts = self._attempts
        return bool(attempts.long) and self._may_widen() and not attempts.outcome.doubts

    def _prove_wider(self, judge: Judge) -> Proof | None:
        """This is not charged to the budget, since the long runs may need all of that."""
        assert self._prover
        budget, start = self._budget, self._budget.spent
        most_work = self._wider_shares[0] * self._limit
        with budget.allowing(most_work):
            proof = self._prover(self._space.admitted.hull(), True)
        models = Attempts(self._program, self._space, self._runner, judge)
        for values in proof.models:
            models.make(values, most_work / len(proof.models))
        outcome, budget.spent = models.outcome, start
        if outcome.inherited:  # The sweep starts again, and tries this once more.
            self._attempts.outcome.inherited |= outcome.inherited
            return None
        are_safe = len(models.taken) == len(proof.models) and not (models.faults or outcome.doubts)
        if proof.holds and are_safe and not outcome.served:
            self._attempts.outcome.add(outcome)
            return proof
        del self._wider_shares[0]
        return None

    def _prove(self, judge: Judge) -> bool:
        attempts, admitted = self._attempts, self._space.admitted
        if self._needs_wider_proof():
            self._proof = self._prove_wider(judge) or self._proof
        if attempts.is_decided:
            return False
        is_dear = self._count > _WORTH_A_PROOF or bool(attempts.long and self._count > 1)
        if self._prover and not self._proof and is_dear and not attempts.outcome.doubts:
            self._proof = self._prover(admitted.hull(), False)
        if not self._proof:
            return False
        samples = self._proof.samples
        if not self._proof.holds:
            start = self._budget.spent
            for values in filter(self._seems_short, samples):
                if not (attempts.is_decided or self._has_spent(_FIRST_EDGES, start)):
                    attempts.make(values, self._one_set)
            return False
        count, attempts.long = self._count, {}  # The proof covers the edges that were too long.
        self._expect(len(samples))
        is_covered = self._try_all([], samples)
        self._expect(count)
        # A proof gives only the first set that a check refuses, and the next may be a fault.
        return is_covered and not any(map(self._space.may_blame, attempts.refused.values()))

    def _try_rest(self, edges: list[Values]) -> bool:
        """Returns whether every set has been judged or refused."""
        attempts = self._attempts
        if attempts.long:  # An edge beyond a long one is likely to be long too.
            for values in filter(self._seems_short, edges):
                if not self._must_stop():
                    attempts.make(values, self._one_set)
            edges = []
        return not attempts.is_decided and self._try_all(
            edges, self._space.admitted.positive_first(), self._random_sets()
        )

    def _try_all(
        self, first: list[Values], sets: Iterable[Values], sample: Sequence[Values] = ()
    ) -> bool:
        """Returns whether all the `sets` have been judged or refused."""
        attempts, in_order = self._attempts, chain(first, sample, sets)
        with closing(attempts.make_all(in_order, self._one_set, self._workers())) as tried:
            for k, _ in enumerate(tried):
                if k >= len(first) + len(sample):
                    self._unseen -= 1
                    self._done = 1 - self._unseen / self._count
                elif k >= len(first):
                    self._sample.append(attempts.costs[-1])
                if self._unseen and self._must_stop():
                    break
        if attempts.is_decided or (self._unseen and attempts.taken):
            return False
        self._try_long_sets()
        return not (self._unseen or attempts.long)

    def _must_stop(self) -> bool:
        if self._attempts.is_decided or self._budget.left < 0:
            return True
        return self._seems_hopeless() and self._has_spent(_FAULT_SEEKING, self._start)

    def _seems_hopeless(self) -> bool:
        return self._estimate() > _MARGIN * self._budget.left

    def _try_long_sets(self) -> None:
        """Each may now use all that is left, and gets back what it has spent in vain."""
        attempts, budget = self._attempts, self._budget
        long = sorted(attempts.long, key=size_of)
        if not long or budget.left <= 0:
            return
        most_work = budget.left + max(attempts.long.values())
        if self._unseen:  # Only a fault can decide, and no set has been judged so far.
            long, most_work = long[:1], min(most_work, 4 * _FAULT_SEEKING * self._limit)
        workers = min(self._cores(), len(long))
        with closing(attempts.make_all(long, most_work, workers, is_last=True)) as tried:
            for k, values in enumerate(tried, 1):
                to_come = sum(max(attempts.costs[-1] - attempts.long[v], 0) for v in long[k:])
                is_hopeless = to_come > _MARGIN * budget.left or values in attempts.long
                if attempts.faults or is_hopeless:
                    break

    def _random_sets(self) -> list[Values]:
        if self._count <= _RECENT or self._seems_hopeless():
            return []
        rng, parts = random.Random(0), [part.distinct for part in self._space.admitted.parts]
        chosen = rng.choices(parts, [volume(box) / self._count for box in parts], k=_SAMPLE)
        sets = {random_member(box, rng) for box in chosen}
        return sorted((values for values in sets if values not in self._attempts), key=size_of)

    def _estimate(self) -> float:
        """Guesses, on the low side, the work of the sets that have not had their turn."""
        attempts = self._attempts
        each = median(attempts.costs[-_RECENT:] or [0])
        if not attempts.has_same_streams:
            each = max(each, sum(self._sample) / _SAMPLE)
        untried = self._count - len(attempts.costs)
        return min(self._unseen, max(untried, 0), 1 << 64) * each

    def _needed(self) -> float:
        """Guesses, on the high side, the budget that would cover all sets."""
        attempts = self._attempts
        each = mean(self._sample) if self._sample else max(attempts.costs or [0])
        work = self._budget.spent + min(self._unseen, 1 << 64) * each
        return 2 * max(work + 4 * sum(attempts.long.values()), self._limit)

    def _cores(self) -> int:
        return usable_cores() if self._may_fork else 1

    def _workers(self) -> int:
        work = min(self._estimate(), self._budget.left)
        return max(min(self._cores(), int(work / _WORK_PER_WORKER), self._count), 1)

    def _blame_stated_values(self) -> None:
        """Where only some scalars have a stated range, each of their values must be usable."""
        attempts, space, start = self._attempts, self._space, self._budget.spent
        end = space.work.spent + _FAULT_SEEKING * self._limit
        for values in () if attempts.is_decided else space.unusable(attempts.refused):
            if space.work.spent > end or self._has_spent(_FAULT_SEEKING, start):
                return
            attempts.make(values, _ONE_SET * self._limit)
            status = attempts.refused.get(values)
            if status and space.blames(status, values):
                with self._budget.allowing(self._limit):
                    if refusal := attempts.refusal_of(values):
                        attempts.blame(values, refusal)
                        return

    def _refuse_all(self) -> None:
        values = boxes.smallest(self._space.box, 1)
        with self._budget.allowing(self._limit):
            first = self._attempts.refusal_of(values)
        if first is None:
            raise OutOfBudget
        help = "the sequence takes none of the arguments in question"
        raise error_at(Code(first.code), first._loc, first.message, help)

    def _shrink(self) -> None:
        """This may overdraw the budget, since a small case is worth much to the user."""
        attempts, admitted, start = self._attempts, self._space.admitted, self._budget.spent
        dearest = max(found.work for found in attempts.faults.values())
        most_work = max(_ONE_SET * self._limit, 2 * dearest)
        share = min(max(_FAULT_SEEKING, _RUNS_PER_SHRINKING * dearest / self._limit), 1)

        def shows(key: object, values: Values) -> bool:
            if admitted.stand_in(values) is not None and not self._has_spent(share, start):
                attempts.make(values, most_work)
            return key in attempts.taken.get(values, ())

        keys = list(islice(attempts.faults, _MOST_SHRUNK))
        for key in keys:
            for k in range(len(self._space.names)):
                values = attempts.faults[key].values
                line = _toward(values[k], admitted.line(values, k))
                low, high = 0, boxes.count(line)
                while low < high:  # It doubles from the least value, and then bisects.
                    middle = min((low + high) // 2, 2 * low)
                    if shows(key, (*values[:k], line[middle], *values[k + 1 :])):
                        high = middle
                    else:
                        low = middle + 1
        start = self._budget.spent
        for values in admitted.members():
            largest = max(size_of(attempts.faults[key].values) for key in keys)
            if size_of(values) >= largest or self._has_spent(_AFTER_A_FAULT, start):
                break
            attempts.make(values, most_work)


def _toward(value: int, ranges: Iterable[range]) -> range:
    """Lists the values of a scalar that lie between 0 and `value`, from 0 outwards."""
    below, others = boxes.cut(boxes.hull([*ranges, boxes.only(value)]), 0)
    return boxes.cut(others, value)[0] if value >= 0 else boxes.cut(below, value + 1)[1][::-1]

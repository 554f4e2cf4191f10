"""Runs all actors until none can go on, and saves and loads their state."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

from codegen.devices.tiles import Direction
from codegen.ir import control as c
from codegen.ir import design
from codegen.ir.configuration import Configuration, Core
from codegen.prover.budget import Budget
from codegen.prover.induction.array import Actor, Array
from codegen.prover.induction.channels import Channel, Descriptor
from codegen.prover.induction.controller import Controller
from codegen.prover.induction.cores import CoreActor
from codegen.prover.induction.counts import ENDED, NEW, Question
from codegen.prover.induction.order import Range
from codegen.prover.induction.values import Unproved

_WORK_PER_STEP = 4


class State(NamedTuple):
    """The course of a run depends only on the `key`. The rest says what is sure so far."""

    key: Hashable
    gaps: tuple[int, ...]
    filled: frozenset[Range]

    def weakened(self, other: State) -> State:
        """Keeps what is sure in both states, which have one key."""
        gaps = tuple(a | b for a, b in zip(self.gaps, other.gaps, strict=True))
        return State(self.key, gaps, self.filled & other.filled)


class Machine:
    def __init__(
        self, program: c.Program, loaded: Configuration, cores: Sequence[Core], budget: Budget
    ) -> None:
        writes = (s for s in c.walk(program.body) if isinstance(s, c.Register | c.BlockWrite))
        self.array = Array(loaded, {s.address for s in writes if isinstance(s.address, int)})
        self._budget = budget
        self._channels: dict[int, Channel] = {}
        self.controller = Controller(self.array, program, lambda ch: self._channels[ch.control])
        self._connect(program, loaded)
        self._cores = [CoreActor(self.array, core, budget) for core in cores]
        self._actors: list[Actor] = [self.controller, *self._channels.values(), *self._cores]

    def _channel(self, channel: design.Channel) -> Channel:
        return self._channels.setdefault(channel.control, Channel(self.array, channel))

    def _connect(self, program: c.Program, loaded: Configuration) -> None:
        if loaded.is_partial or loaded.cascades:
            raise Unproved("the file has only a part of the design, or a cascade")
        for s in c.walk(program.body):
            if isinstance(s, c.Push):
                self._channel(s.channel)
        for flow in loaded.flows:
            is_plain = flow.source and flow.destination and flow.packet_id is None
            if flow.source and flow.destination and is_plain:
                receiver = self._channel(flow.destination)
                if receiver.has_sender:
                    raise Unproved("two flows merge")
                receiver.has_sender = True
                self._channel(flow.source).receivers.append(receiver)
            elif flow.source or flow.destination or flow.source_core or flow.destination_core:
                raise Unproved("a flow carries packets, or does not join two DMAs")

    def settle(self) -> State:
        """Starts the static programs, and gives the state in which a first dispatch finds them."""
        loaded = self.array.configuration
        bds = {(bd.tile.address, bd.id): bd.fields for bd in loaded.bds}

        @cache
        def descriptor(tile: design.Tile, id: int) -> Descriptor:
            fields = bds.get((tile.address, id), {})
            static = Descriptor(self.array, tile, id, lambda name: fields.get(name, 0))
            static.register = None
            return static

        for start in loaded.starts:
            if start.channel.control not in self._channels:
                raise Unproved("a static program has no flow")
            bd_of = partial(descriptor, start.channel.tile)
            self._channel(start.channel).push(start.id, start.repeat + 1, False, bd_of, 0)
        self.run()
        self._at_rest = self._outlook()
        return self.save()

    def _outlook(self) -> Hashable:
        locks = (len(lock.units) for lock in self.array.locks.values() if not lock.is_set)
        return *locks, *(channel.outlook() for channel in self._channels.values())

    def run(self) -> None:
        order, is_busy = self.array.order, True
        while is_busy:
            is_busy = False
            self._budget.spend(len(self._actors) // 2 + 1)
            for actor in self._actors:
                while actor.step():
                    is_busy = True
                    self._budget.spend(_WORK_PER_STEP)
                    if order.is_crowded:
                        self.load(self.save())

    def question(self) -> Question | None:
        """Chooses among those that are being asked: the innermost, and one that none lags at."""
        asked, lagging = dict[Question, None](), set[Question]()
        for actor in self._actors:
            for countdown in actor.countdowns.values():
                for question, is_asked in countdown.questions():
                    if is_asked:
                        asked[question] = None
                    else:
                        lagging.add(question)
        depth = self.array.counts.depth
        return max(asked, key=lambda q: (depth(q.unknown), q not in lagging), default=None)

    def answer(self, question: Question, goes_on: bool) -> None:
        countdowns = [actor.countdowns for actor in self._actors if actor.countdowns]
        cohort = question.cohort if goes_on else ENDED
        if cohort == NEW:
            taken = {q for own in countdowns for k in own.values() for q, _ in k.questions()}
            while (question.unknown, cohort) in taken:
                cohort += 1
        for own in countdowns:
            for key, countdown in own.items():
                if countdown.factors[0].unknown:
                    own[key] = countdown.answered(question, cohort)

    def end_dispatch(self) -> None:
        """Requires that nothing is left over, and forgets all that depends on the arguments."""
        array, controller = self.array, self.controller
        if not controller.is_done:
            raise Unproved("the sequence may hang")
        for channel in self._channels.values():
            sends = channel.channel.direction is Direction.MM2S
            if channel.tokens or any(task.chain[0].register for task in channel.tasks):
                raise Unproved("a token or a task may be left over")
            if array.configuration.is_open and sends and not channel.is_routed:
                channel.show_drained(controller, 0)
            channel.forget_known_ends(controller)
            if channel.ended and channel.channel.tile.kind.is_shim:
                raise Unproved("a transfer may still use host memory at the end")
        countdowns = (k for actor in self._actors for k in actor.countdowns.values())
        if any(k.factors[0].unknown for k in countdowns) or self._outlook() != self._at_rest:
            raise Unproved("data may be left in the array")
        controller.forget_dispatch()
        for core in self._cores:
            core.forget_dispatch()

    def save(self) -> State:
        array, actors = self.array, self._actors
        sets = [known for lock in array.locks.values() for known in lock.units]
        for actor in actors:
            sets += actor.known, *actor.knowledge()
        self._budget.spend(20 + 4 * len(actors) + 2 * len(sets))
        key = (
            tuple((actor.save(), tuple(actor.countdowns.items())) for actor in actors),
            tuple((len(lock.units), lock.held) for lock in array.locks.values()),
            frozenset(array.words.items()),
        )
        return State(key, tuple(map(array.order.gaps, sets)), array.filled)

    def load(self, state: State) -> None:
        array = self.array
        key: Any = state.key
        actors, values, words = key
        self._budget.spend(20 + 2 * len(actors) + len(state.gaps))
        array.order.restart()
        array.words, array.filled = dict(words), state.filled
        recall = map(array.order.with_gaps, state.gaps).__next__
        for lock, (value, held) in zip(array.locks.values(), values, strict=True):
            lock.units, lock.held = [recall() for _ in range(value)], held
        for actor, (own, countdowns) in zip(self._actors, actors, strict=True):
            actor.known, actor.countdowns = recall(), dict(countdowns)
            actor.untold.clear()
            actor.load(own, recall)

"""Visits every interleaving of a small design, with no reduction and no vector clock.

Data moves in whole objects, which are larger than any route can buffer. So a sender ends only once
its receiver has begun. Two actors race if some state has both at one buffer, and one writes it.
A host is slow, so no dispatch begins while a core stands between two releases in a row.
"""

from collections import defaultdict
from typing import NamedTuple

LOCK_LIMIT = 63
MOST_STATES = 15_000


class Step(NamedTuple):
    """A step of a core or a channel.

    `take`, `give` and `expect` name a lock, and `read` and `write` a buffer. `send` and `receive`
    name a buffer too, and use the actor's route. `count` loads the parameter, and `again` goes back
    so many steps until the steps between have run that often.
    """

    kind: str
    name: str = ""
    amount: int = 1


class Actor(NamedTuple):
    """It runs its steps for ever. A core has no route."""

    steps: tuple[Step, ...]
    route: str = ""


class Op(NamedTuple):
    """An op of the sequence: `push` and `wait` name a shim's channel, and `set` a lock.

    `parameter` writes the one parameter. A push moves `amount` objects.
    """

    kind: str
    name: str = ""
    amount: int = 1
    token: bool = False


class Design(NamedTuple):
    locks: dict[str, int]
    actors: tuple[Actor, ...]
    shims: dict[str, str]
    """Gives each channel's route. A route's name starts with `in` or `out`."""
    ops: tuple[Op, ...]
    parameter: int = 1


class State(NamedTuple):
    op: int
    dispatch: int
    parameter: int
    locks: tuple
    places: tuple
    """Each actor has its step, a flag, and its loop's count. A channel's flag says that the step's
    words have passed, and a core's that the last thing it did was a release."""
    queues: tuple
    """Each shim's channel has its unfinished tasks, as their op and the objects left to move."""
    tokens: tuple


class TooLarge(Exception):
    pass


def faults_of(design, dispatches=None):
    """Returns the kinds of fault that are the first to happen in some interleaving."""
    machine = _Machine(design, dispatches)
    found, sources, can_go_on = set(), defaultdict(list), set()
    seen, stack = {machine.start}, [machine.start]
    while stack:
        state = stack.pop()
        if fault := machine.fault(state):
            found.add(fault)
            can_go_on.add(state)
            continue
        own = list(machine.controller_moves(state))
        if own or state.dispatch == dispatches:
            can_go_on.add(state)
        for after in (*own, *machine.array_moves(state)):
            sources[after].append(state)
            if after not in seen:
                seen.add(after)
                stack.append(after)
        if len(seen) > MOST_STATES:
            raise TooLarge
    stack = list(can_go_on)
    while stack:
        new = set(sources[stack.pop()]) - can_go_on
        can_go_on |= new
        stack += new
    return found | ({"deadlock"} if seen - can_go_on else set())


def _put(items, index, item):
    return (*items[:index], item, *items[index + 1 :])


class _Machine:
    def __init__(self, design, dispatches):
        self.design, self.dispatches = design, dispatches
        self.lock = {name: k for k, name in enumerate(design.locks)}
        self.shim = {name: k for k, name in enumerate(design.shims)}
        self.routes = list(design.shims.values())
        self.awaited = {self.shim[op.name] for op in design.ops if op.kind == "wait"}
        locks, places = tuple(design.locks.values()), ((0, False, 0),) * len(design.actors)
        empty = ((),) * len(self.shim), (0,) * len(self.shim)
        self.start = State(0, 0, design.parameter, locks, places, *empty)

    def steps(self, state):
        for k, (actor, place) in enumerate(zip(self.design.actors, state.places, strict=True)):
            yield k, actor, actor.steps[place[0]], place

    def partners(self, state, route):
        """Lists the shims' channels on a route that have an object to move."""
        pairs = enumerate(zip(self.routes, state.queues, strict=True))
        return [k for k, (own, queue) in pairs if own == route and queue and queue[0][1]]

    def fault(self, state):
        if any(value > LOCK_LIMIT for value in state.locks):
            return "lock-range"
        uses = []
        for _, actor, step, (_, has_passed, _) in self.steps(state):
            if step.kind == "read" or (step.kind == "send" and not has_passed):
                uses.append((step.name, False))
            is_fed = step.kind == "receive" and (has_passed or self.partners(state, actor.route))
            if step.kind == "write" or is_fed:
                uses.append((step.name, True))
        for k, (name, writes) in enumerate(uses):
            if any(name == other and (writes or also) for other, also in uses[:k]):
                return "data-race"
        return None if state.dispatch == self.dispatches else self.controller_fault(state)

    def controller_fault(self, state):
        ops = self.design.ops
        if state.op == len(ops):
            for k, (route, queue) in enumerate(zip(self.routes, state.queues, strict=True)):
                if queue and route.startswith("out"):
                    return "unfinished-output"
                if k in self.awaited and (state.tokens[k] or any(ops[t].token for t, _ in queue)):
                    return "leftover-token"
            return None
        op = ops[state.op]
        tasks = (task for queue in state.queues for task in queue)
        if any(pushed_by == state.op and left for pushed_by, left in tasks):
            return "live-descriptor"
        is_read = any(step.kind == "count" for _, _, step, _ in self.steps(state))
        if op.kind == "parameter" and op.amount != state.parameter and is_read:
            return "data-race"
        return None

    def has_core_amid_releases(self, state):
        for _, actor, step, (at, has_given, count) in self.steps(state):
            if step.kind == "again":
                step = actor.steps[(at - step.amount if count > 1 else at + 1) % len(actor.steps)]
            if not actor.route and has_given and step.kind == "give":
                return True
        return False

    def controller_moves(self, state):
        if state.dispatch == self.dispatches:
            return
        if state.op == len(self.design.ops):
            after = state._replace(op=0, dispatch=state.dispatch + bool(self.dispatches))
            if after.dispatch == self.dispatches or not self.has_core_amid_releases(state):
                yield after
            return
        op, after = self.design.ops[state.op], state._replace(op=state.op + 1)
        if op.kind == "parameter":
            yield after._replace(parameter=op.amount)
        elif op.kind == "set":
            yield after._replace(locks=_put(state.locks, self.lock[op.name], op.amount))
        elif op.kind == "push":
            k = self.shim[op.name]
            queue = (*state.queues[k], (state.op, op.amount))
            yield after._replace(queues=_put(state.queues, k, queue))
        elif state.tokens[k := self.shim[op.name]]:
            yield after._replace(tokens=_put(state.tokens, k, state.tokens[k] - 1))

    def array_moves(self, state):
        for k, queue in enumerate(state.queues):
            if queue and queue[0][1] == 0:
                gives = self.design.ops[queue[0][0]].token and k in self.awaited
                tokens = _put(state.tokens, k, state.tokens[k] + gives)
                yield state._replace(queues=_put(state.queues, k, queue[1:]), tokens=tokens)
        for k, actor, step, place in self.steps(state):
            yield from self.actor_moves(state, k, actor, step, place)

    def actor_moves(self, state, k, actor, step, place):
        at, has_passed, count = place

        def at_step(index, passed=False, count=count):
            place = index % len(actor.steps), passed, count
            return state._replace(places=_put(state.places, k, place))

        if step.kind in ("take", "give", "expect"):
            lock = self.lock[step.name]
            value = state.locks[lock]
            new = {"take": value - step.amount, "give": value + step.amount, "expect": value}
            if new[step.kind] >= 0 and (step.kind != "expect" or value == step.amount):
                has_given = step.kind == "give" and not actor.route
                yield at_step(at + 1, has_given)._replace(
                    locks=_put(state.locks, lock, new[step.kind])
                )
        elif step.kind in ("send", "receive") and not has_passed:
            for shim in self.partners(state, actor.route):
                (op, left), *others = state.queues[shim]
                if left > 1 or self.design.ops[op].token:  # A token comes in a step of its own.
                    others.insert(0, (op, left - 1))
                queues = _put(state.queues, shim, tuple(others))
                yield at_step(at, passed=True)._replace(queues=queues)
        elif step.kind == "count":
            yield at_step(at + 1, count=state.parameter)
        elif step.kind == "again":
            yield at_step(at - step.amount if count > 1 else at + 1, has_passed, max(count - 1, 0))
        else:
            yield at_step(at + 1)

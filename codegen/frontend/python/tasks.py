"""Channels, the tasks that they run, and scopes that finish those."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import cast

from codegen.devices import tiles as hw
from codegen.diag import Code, Note
from codegen.frontend.python.builder import Region, current, error, require_identity, wrong_type
from codegen.frontend.python.descriptors import Descriptor, require_own, to_bd
from codegen.frontend.python.values import (
    Int,
    Number,
    constant,
    interval,
    is_bool,
    is_same,
    operand,
    raw,
    require_within,
)
from codegen.frontend.python.views import View
from codegen.ir import design as parts
from codegen.ir import sequence as ir
from codegen.ir.expr import INT64_MAX

UNNAMED = "transfer"
_pending: ContextVar[Pending] = ContextVar("pending")


class Pending:
    """The open scopes and the untaken tokens of the sequence that is being read.

    Unlike `ir.queue.TaskQueue`, which follows one path, this holds what is true on all paths.
    """

    def __init__(self) -> None:
        self.scopes: list[Scope] = []
        self.senders: dict[parts.Channel, dict[ir.Value, Task]] = {}
        """The tasks whose tokens are surely still to be taken, oldest first."""
        self.tokens = Counter[parts.Channel]()
        """Each channel has at least this many tokens that no wait has taken."""
        self.recounted: dict[ir.Value, tuple[Task, Number]] = {}
        """The present side of a branch has changed these scoped tasks' tokens from these counts."""

    @contextmanager
    def active(self) -> Iterator[None]:
        token = _pending.set(self)
        try:
            yield
        finally:
            _pending.reset(token)


def pending() -> Pending:
    current()  # This is an error outside a sequence.
    return _pending.get()


class Task:
    """A chain of descriptors on one channel. It holds their ids until it is freed."""

    _title = "a task"

    def __init__(self, value: ir.Value, origin: ir.Configure, runs: Number | None) -> None:
        self._value = value
        self._origin = origin
        self._runs = runs
        """The runs that one pass takes, or None where that depends on the path."""
        self._region = current().region
        self._scope: Scope | None = None
        self._is_chosen = False
        """It is one task or another, depending on the path."""
        self._is_followed = True
        """Its scope knows it by this value."""
        self._tokens: Number = 0
        self._is_freed = False

    def __repr__(self) -> str:
        return f"<task on {self._origin.channel}>"

    def __eq__(self, other: object) -> bool:
        if self is not other and isinstance(other, Task):
            require_identity(self._is_chosen or other._is_chosen)
        return self is other

    def __hash__(self) -> int:
        require_identity(self._is_chosen)
        return id(self)

    def start(self, *, times: int | None = None, token: bool | None = None) -> None:
        """Queues it, again if need be. `token=False` keeps back the token that it would send."""
        repeat = None
        if times is not None:
            if self._runs is None:
                message = "the tasks that can stand here differ in their fourth dimension"
                raise error(Code.REPEAT_RANGE, message, "give times= where each is configured")
            repeat = _repeat(times, self._runs, self._origin.bds[-1].successor is not None)
        sends = token is None or _flag(token, "token")
        if token and not self._origin.token:
            message = "this task is configured without a token, so it cannot send one"
            raise error(Code.AWAIT_WITHOUT_TOKEN, message, "configure it with token=True")
        current().add(ir.Start(self._use(), repeat, not sends, current().place))
        if sends and self._origin.token:
            self._recount(self._tokens + 1)
            if self._is_followed:  # Any other may be one that sends none.
                pending().tokens[self._origin.channel] += 1
            pending().senders.setdefault(self._origin.channel, {})[self._value] = self

    def wait(self) -> None:
        """Takes the channel's oldest token. So wait for a channel's tasks in the order started."""
        self._require_token()
        current().add(ir.Await(self._use(), current().place))
        self._recount(self._tokens - 1)
        pending().tokens[self._origin.channel] -= 1
        is_on_all_paths = self._region is current().region or not self._is_scoped
        if not self._may_send and is_on_all_paths:
            pending().senders.get(self._origin.channel, {}).pop(self._value, None)

    def try_wait(self, *, ticks: int) -> bool:
        """Waits for at most `ticks`, and takes no token if it gives False. It needs firmware."""
        self._require_token()
        if self._is_scoped:
            message = "a scope cannot know whether this attempt takes the task's token"
            raise error(
                Code.UNSUPPORTED_OP, message, "start the task outside it, and free it yourself"
            )
        done = Int(ir.Value("", 1), (0, 1))
        limit = operand(ticks, "ticks")
        current().add(ir.TryAwait(done.value, self._use(is_passed_on=True), limit, current().place))
        pending().tokens[self._origin.channel] -= 1
        return cast(bool, done)

    def _require_token(self) -> None:
        if self._value is self._origin.result and not self._origin.token:
            message, note = "this task sends no token", (self._origin.loc, "it is configured here")
            raise error(Code.AWAIT_WITHOUT_TOKEN, message, "start it with token=True", note)

    def free(self) -> None:
        """Gives its descriptors back. This waits for nothing."""
        value, is_on_all_paths = self._use(), self._region is current().region
        if self._scope and self._is_scoped and not is_on_all_paths:
            message = "a scope cannot free a task that is freed on only some paths"
            raise self._scope.refusal(self, message, "leave the free to the scope")
        current().add(ir.Free(value, current().place))
        self._is_freed |= is_on_all_paths

    @property
    def _is_scoped(self) -> bool:
        return self._scope in pending().scopes

    @property
    def _is_in_sight(self) -> bool:
        """Whether its count of tokens is right for this place."""
        return self._is_followed and self._region.loop is current().region.loop

    @property
    def _may_send(self) -> bool:
        return interval(self._tokens)[1] > 0

    def _recount(self, tokens: Number) -> None:
        if self._is_scoped:
            pending().recounted.setdefault(self._value, (self, self._tokens))
        self._tokens = tokens

    def _take_tokens(self) -> None:
        """Waits as often as it has sent a token on the present path."""
        builder, count = current(), self._tokens
        least, most = interval(count)
        for k in range(most):
            wait = ir.Await(self._use(), builder.place)
            if k < least:
                builder.add(wait)
                pending().tokens[self._origin.channel] -= 1
            else:
                is_due, nothing = raw(count if is_bool(count) else count > k), ir.Block(())
                builder.add(ir.If(is_due, ir.Block((wait,)), nothing, (), builder.place))
        self._recount(0)
        if self._region is builder.region:
            pending().senders.get(self._origin.channel, {}).pop(self._value, None)

    def _use(self, is_passed_on: bool = False) -> ir.Value:
        if not self._region.is_open:
            message = "this task has left its loop or branch in a way that is not followed"
            raise error(Code.UNSUPPORTED_OP, message, "pass it on in a variable, a list or a dict")
        is_kept = self._is_scoped and self._is_followed and self._region is not current().region
        if is_passed_on and not is_kept:
            pending().senders.get(self._origin.channel, {}).pop(self._value, None)
        if self._scope and self._is_scoped and not (is_passed_on or self._is_in_sight):
            raise self._scope.untracked(self)
        return self._value


class Channel:
    """One DMA channel of a tile: MM2S sends from memory, and S2MM receives into it."""

    _title = "a channel"
    _confirm: parts.Confirm = staticmethod(parts.never_open)

    def __init__(self, channel: parts.Channel, packet: ir.Packet | None = None) -> None:
        self._channel = channel
        self._packet = packet

    def __repr__(self) -> str:
        return f"<{self._channel}>"

    def __eq__(self, other: object) -> bool:
        return type(other) is Channel and (self._channel, self._packet) == (
            other._channel,
            other._packet,
        )

    def __hash__(self) -> int:
        return self._channel.control

    def start(
        self,
        *chain: View | Descriptor,
        token: bool | None = None,
        times: int = 1,
        endless: bool = False,
    ) -> Task:
        """Configures a task, and starts it."""
        task = self.configure(*chain, token=token, times=times, endless=endless)
        task.start()
        return task

    def configure(
        self,
        *chain: View | Descriptor,
        token: bool | None = None,
        times: int = 1,
        endless: bool = False,
    ) -> Task:
        """Writes the descriptors of a task that moves the whole chain `times` times.

        Only one with a `token` can be waited for; that is the default inside a `scope()`.
        In an `endless` one, the last descriptor links back to the first.
        """
        builder, channel = current(), self._own()
        if not chain:
            raise error(Code.BAD_CHAIN, "a task needs at least one view to move")
        bds, runs = zip(*(to_bd(item, channel, self._packet) for item in chain), strict=True)
        if not all(is_same(count, runs[0]) for count in runs):
            message = "a chain runs as a whole, so its views must agree in their fourth dimension"
            raise error(Code.BAD_CHAIN, message, "make several tasks")
        builder.require_static_ids(channel.tile, any(bd.id is None for bd in bds))
        links = [*range(1, len(bds)), 0 if _flag(endless, "endless") else None]
        linked = tuple(bd._replace(successor=k) for bd, k in zip(bds, links, strict=True))
        value = ir.Value(UNNAMED, 64)
        value.is_task = True
        sends = bool(pending().scopes) and not endless if token is None else _flag(token, "token")
        repeat = _repeat(times, runs[0], endless)
        op = ir.Configure(value, channel, linked, sends, repeat, builder.place)
        builder.add(op)
        task = Task(value, op, runs[0])
        if pending().scopes:
            pending().scopes[-1].adopt(task)
        return task

    def push(self, id: int, *, times: int = 1, token: bool = False) -> None:
        """Queues a descriptor that is written already, such as a static program's."""
        first, sends = operand(id, "a descriptor's id"), int(_flag(token, "token"))
        current().add(ir.Push(self._own(), first, _repeat(times, 1), sends, current().place))
        pending().tokens[self._channel] += sends

    def wait(self) -> None:
        """Takes the oldest token."""
        pending().tokens[self._channel] -= 1
        current().add(ir.Wait(self._own(), current().place))

    def reset(self) -> None:
        """Drops the running task and those in the queue."""
        if self._own().tile.kind.is_shim:
            raise error(Code.BAD_CHANNEL, "a shim's channels have no reset bit")
        pulse(self._channel.control, hw.CONTROL_FIELDS["reset"].mask)

    def _own(self) -> parts.Channel:
        require_own(tile := self._channel.tile)
        self._confirm(current().loc)
        if tile.controller_id is None:  # As in mlir-aie, its tokens then carry the driver's id.
            tile.controller_id = tile.design.device.controller_id(tile.row)
        return self._channel


def pulse(address: int, bit: int) -> None:
    for value in (bit, 0):
        current().add(ir.Register(ir.Access.MASKWRITE, None, address, value, bit, current().place))


def _flag(given: object, name: str) -> bool:
    if isinstance(given, Int):
        raise wrong_type(name, "a constant", given, "start the task in each side of an if")
    return bool(constant(given, name, 0, 1))


def _repeat(times: object, runs: Number, is_endless: bool = False) -> ir.Operand:
    if operand(times, "times") != 1 and is_endless:
        raise error(Code.REPEAT_RANGE, "an endless task cannot be repeated", "leave out times=")
    require_within(times, 1, INT64_MAX, Code.REPEAT_RANGE, "times")
    return operand(runs * times - 1)


def _earlier_token(channel: parts.Channel, *notes: Note) -> Exception:
    message = f"this scope would take the token of an earlier task of {channel}"
    help = "wait for that one first, or start it with token=False"
    return error(Code.UNSUPPORTED_OP, message, help, *notes)


class Scope(AbstractContextManager[None]):
    def __init__(self) -> None:
        self._region: Region | None = None
        self._loc = current().loc
        self._tasks: list[Task] = []

    def __enter__(self) -> None:
        self._region, self._tasks = current().region, []
        pending().scopes.append(self)

    def __exit__(self, kind: object, *_: object) -> None:
        if kind is None:
            self._finish()
        pending().scopes.pop()

    def _finish(self) -> None:
        own = [task for task in self._tasks if task._region is self._region]
        unfreed = self.unfinished(0)
        awaited = [task for task in own if task._may_send]
        for task in awaited:
            if task._may_send:
                self._take_older_tokens(task)
            task._take_tokens()
        for channel in (task._origin.channel for task in awaited):
            if pending().tokens[channel] > 0:
                raise _earlier_token(channel)
        for task in unfreed:
            task.free()

    def _take_older_tokens(self, task: Task) -> None:
        """A wait takes the oldest token, which may be another scope's."""
        for older in list(pending().senders.get(task._origin.channel, {}).values()):
            if older is task:
                return
            if not older._region.is_open or not older._may_send:
                continue
            if not (older._is_scoped and older._is_in_sight):
                raise _earlier_token(older._origin.channel, (older._origin.loc, "it is made here"))
            older._take_tokens()

    def adopt(self, task: Task) -> None:
        task._scope = self
        self._tasks.append(task)

    def mark(self) -> int:
        return len(self._tasks)

    def forget(self, mark: int) -> None:
        del self._tasks[mark:]

    def unfinished(self, mark: int) -> list[Task]:
        """Gives the tasks since the mark that have yet to be freed."""
        tasks = self._tasks[mark:]
        for task in tasks:
            if task._region is not current().region and not task._is_freed:
                raise self.untracked(task)
        return [task for task in tasks if not task._is_freed]

    def untracked(self, task: Task) -> Exception:
        message = "a scope cannot keep track of a task across a long run-time loop, or a choice"
        help = "open a scope inside that, or use no scope and free the task yourself"
        return self.refusal(task, message, help)

    def refusal(self, task: Task, message: str, help: str) -> Exception:
        notes = (task._origin.loc, "the task is made here"), (self._loc, "the scope is here")
        return error(Code.UNSUPPORTED_OP, message, help, *notes)


def scope() -> AbstractContextManager[None]:
    """On leaving `with scope():`, waits for each token of its tasks, and then frees them all.

    Its tasks send tokens unless they are started with `token=False`.
    """
    return Scope()

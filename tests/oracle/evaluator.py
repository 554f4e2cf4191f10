"""Runs a program op by op, and notes the events that its stream must have."""

from collections import defaultdict
from dataclasses import dataclass

from tests.oracle import program as p
from tests.oracle.hardware import CHANNELS, ROOM_MASK, SHIM, Channel, Tile
from tests.oracle.integers import Undefined, compute, signed, width
from tests.oracle.queues import Queue
from tests.oracle.stream import Poll, Push, Wait, Walk, Write


class TooLong(Exception):
    """A loop has more iterations than a test can afford."""


@dataclass
class Task:
    channel: Channel
    ids: list[int]
    walks: list[Walk]
    token: bool
    repeat: int
    unfinished_below: int = 0
    """It is finished once this many pushes of its channel are."""
    freed: bool = False


class Run:
    """One call. It goes on after a failure, since a builder may report any one of several."""

    def __init__(self, scalars, args, withheld=(), guarded=True, most_trips=1000):
        self.values = {v: arg % 2 ** width(v.type) for v, arg in zip(scalars, args, strict=True)}
        self.events = []
        self.failures = []
        """Pairs of a status and an op."""
        self.passed = set()
        """Ops that have been executed before any failure."""
        self.unproven_frees = set()
        self.starved = False
        self.overflows = False
        self._queues = defaultdict(Queue)
        self._pools = {}
        self._withheld = withheld
        self._guarded = guarded
        self._most_trips = most_trips

    def block(self, block):
        for op in block.ops:
            self._execute(op)
            if not self.failures:
                self.passed.add(op)
        return self._all(block.yields)

    def _get(self, operand):
        return self.values[operand] if isinstance(operand, p.Value) else operand

    def _all(self, operands):
        return list(map(self._get, operands))

    def _bind(self, names, values):
        self.values.update(zip(names, values, strict=True))

    def _execute(self, op):
        match op:
            case p.Constant(result, pattern):
                self.values[result] = pattern
            case p.Arith([result], "select", [condition, a, b]):
                self.values[result] = self.values[a if self.values[condition] else b]
            case p.Arith():
                self._arith(op)
            case p.For():
                self._for(op)
            case p.If(results, condition, then, otherwise):
                self._bind(results, self.block(then if self.values[condition] else otherwise))
            case p.Write32(address, value):
                self.events.append(Write(self.values[address], self.values[value]))
            case p.Configure():
                self._configure(op)
            case p.Start(task, repeat, no_token):
                self._start(self.values[task], repeat, no_token)
            case p.Await(task):
                if not self.values[task].token:
                    self.failures.append(("NPU_ERR_AWAIT_WITHOUT_TOKEN", op))
                self._wait(self.values[task].channel)
            case p.Free(task):
                self._free(op, self.values[task])
            case p.Memcpy(channel, id, offset, length, token):
                walks = (Walk(offset, length),)
                self._push(Push(channel, (id,), 1, token or not channel.sends, walks))
            case p.RawPush(channel, id, repeat, token):
                self._push(Push(channel, (self.values[id],), self.values[repeat] + 1, token, ()))
            case p.RawWait(operands):
                column, row, sends, index, _, _ = self._all(operands)
                self._wait(Channel(Tile(column, row), sends, index))
            case p.RawPoll(operands):
                address, _, mask = self._all(operands)
                (channel,) = (channel for channel in CHANNELS if channel.status == address)
                self._queues[channel].poll(mask)
                self.events.append(Poll(channel, mask))

    def _arith(self, op):
        try:
            exact = compute(op.name, self._all(op.args), width(op.args[0].type))
        except Undefined as error:
            self.failures.append((error.args[0], op))
            exact = [1]
        for result, value in zip(op.results, exact, strict=True):
            self.values[result] = value % 2 ** width(result.type)

    def _for(self, op):
        bits, carried = width(op.counter.type), self._all(op.inits)
        lower, upper, step = (n if op.unsigned else signed(n, bits) for n in self._all(op.bounds))
        if step < 1:
            self.failures.append(("NPU_ERR_LOOP_STEP", op))
        elif upper - lower > step * self._most_trips:
            raise TooLong
        else:
            for count in range(lower, upper, step):
                self._bind([op.counter, *op.params], [count % 2**bits, *carried])
                carried = self.block(op.body)
        self._bind(op.results, carried)

    def _pool(self, channel):
        """The free ids. The next to go is last."""
        usable = [id for id in reversed(channel.reach) if (channel.tile, id) not in self._withheld]
        return self._pools.setdefault((channel.tile, channel.reach), usable)

    def _configure(self, op):
        pool, kind = self._pool(op.channel), op.channel.tile.kind
        if len(pool) < len(op.spans):
            self.failures.append(("NPU_ERR_POOL_EXHAUSTED", op))
        ids = [pool.pop() for _ in op.spans if pool]
        base = 0 if kind is SHIM else (kind.own_memory + p.BUFFER_ADDRESS) // 4
        walks = [Walk(base + offset, length) for offset, length in map(self._all, op.spans)]
        self.values[op.result] = Task(op.channel, ids, walks, op.token, self._get(op.repeat))

    def _start(self, task, repeat, no_token):
        runs = (task.repeat if repeat is None else repeat) + 1
        token = task.token and not no_token
        self._push(Push(task.channel, tuple(task.ids), runs, token, tuple(task.walks) * runs))
        task.unfinished_below = self._queues[task.channel].pushed

    def _free(self, op, task):
        if task.freed:
            self.failures.append(("NPU_ERR_DOUBLE_FREE", op))
            return
        if self._queues[task.channel].finished < task.unfinished_below and not self.failures:
            self.unproven_frees.add(op)
        task.freed = True
        self._pool(task.channel).extend(task.ids)

    def _push(self, push):
        queue = self._queues[push.channel]
        self.overflows |= queue.may_be_full and not self.failures
        if self._guarded:
            queue.poll(ROOM_MASK)
        queue.push(push.token)
        self.events.append(push)

    def _wait(self, channel):
        self.starved |= not self._queues[channel].wait()
        self.events.append(Wait(channel))


def evaluate(program, args, guarded=True):
    memcpys = (op for op in p.walk(program.body) if isinstance(op, p.Memcpy))
    run = Run(program.scalars, args, {(op.channel.tile, op.id) for op in memcpys}, guarded)
    run.block(program.body)
    return run

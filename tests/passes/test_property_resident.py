"""Random sequences of a few recurring descriptors send the same data when they are optimised."""

import itertools

import numpy as np
import pytest

from tests.oracle.sampling import assert_reached, sample
from tests.support.designs import (
    branch,
    design,
    free,
    loop,
    memcpy,
    ops,
    outline,
    start,
    stream,
    task,
    token_task,
    wait,
)
from tests.support.rig import COUNT, at, codes, load, poll, quietly, stream_of

pytestmark = pytest.mark.model

PLACES = {
    "0,0,MM2S0": ("%shim, MM2S, 0", "%host : memref<4096xi32>", at(0, 0, 0x1D228)),
    "0,0,MM2S1": ("%shim, MM2S, 1", "%host : memref<4096xi32>", at(0, 0, 0x1D22C)),
    "1,0,MM2S0": ("%shim1, MM2S, 0", "%host : memref<4096xi32>", at(1, 0, 0x1D228)),
    "1,1,MM2S0": ("%mem, MM2S, 0", "%l2 : memref<8192xi32>", at(1, 1, 0xA0680)),
    "1,2,MM2S0": ("%core, MM2S, 0", "%l1 : memref<1024xi32>", at(1, 2, 0x1DF10)),
}
IDLE = stream_of(*(poll(status, 0, 0x78003C) for *_, status in PLACES.values()))


class Writer:
    def __init__(self, rng):
        self.rng, self.names = rng, (f"t{k}" for k in itertools.count())
        self.places = rng.sample(list(PLACES.values()), rng.randint(1, 3))
        self.offsets = [*map(str, range(0, 8 * rng.choice([1, 3, 20]), 8)), "%x"]
        self.has_control_flow = rng.random() < 0.6

    def configure(self, counters):
        """Gives a function from a name to the text that starts such a task, and its token flag."""
        rng = self.rng
        (on, buffer, _), token = rng.choice(self.places), rng.random() < 0.6
        bd = f"offset = {rng.choice(self.offsets + counters)} len = 4"
        bd += " sizes = [2, 1, 1, 4] strides = [16, 0, 0, 1]" * (rng.random() < 0.3)
        given = {"bds": rng.choice([1, 1, 1, 2]), "repeat_count": rng.choice([0, 1, 1, 2])}
        return lambda n: task(n, bd, on, buffer, issue_token=token, **given) + start(n), token

    def block(self, depth, counters):
        size = self.rng.randint(1, 4) if depth else self.rng.choice([6, 12, 40])
        return "".join(self.statement(depth, counters) for _ in range(size))

    def statement(self, depth, counters):
        rng, name = self.rng, next(self.names)
        kind = rng.randrange(0 if self.has_control_flow and depth < 2 else 3, 14)
        started, token = self.configure(counters)

        def end(task):
            return wait(task) * token + free(task)

        head = f"scf.for %{name}i = %c0 to %n step %c1"
        counter = f"%{name}k = arith.index_cast %{name}i : index to i32\n"
        if kind == 0:
            return f"{head} {{\n{counter}{self.block(depth + 1, [*counters, f'%{name}k'])}}}\n"
        if kind == 1:
            return branch(self.block(depth + 1, counters), self.block(depth + 1, counters))
        if kind == 2:
            return f"""{started(name)}%{name}z = {head} iter_args(%{name}p = %{name}) -> (index) {{
                {started(f"{name}n")}{end(f"{name}p")}scf.yield %{name}n : index }}
                {end(f"{name}z")}"""
        if kind == 3:
            return memcpy(id=rng.randrange(3), offsets=f"0, 0, 0, {rng.choice([0, 64])}")
        if kind == 4:
            address = rng.choice([0x14000, 0x14000, 0x1D210])
            return f"aiex.npu.write32 {{address = {address} : ui32, value = 0 : ui32}}\n"
        return started(name) + end(name)


def sent(text, calls, **options):
    model = load(text, **options)
    for name in "l1", "l2":
        model.buffer(name)[:1024] = COUNT[:1024]
    sinks = [model.sink(place) for place in PLACES]
    for args in calls:
        assert not codes(quietly(model.run, COUNT.copy(), *args))
        quietly(model.run_stream, IDLE, COUNT.copy())
    return [np.asarray(sink.data()).tobytes() for sink in sinks]


def has_ids_set(found):
    """Each push that asks for a token follows a setting of its channel's controller id."""
    routed = set()
    for op in found:
        if op[0] == 3 and op[5] == 0x1F00:
            routed.add(op[2])
        elif op[0] == 0:
            routed.discard(op[2])
            if op[4] >> 31 and op[2] - 4 not in routed:
                return False
    return True


def compare(rng, seen):
    text = design(Writer(rng).block(0, []))
    calls = [(rng.randrange(5), rng.randrange(2), 4 * rng.randrange(4), 0) for _ in range(2)]
    wanted = sent(text, calls)
    backend = rng.choice(["txn", "txn", "firmware"])
    assert sent(text, calls, optimize=True, schedule="lazy", backend=backend) == wanted
    plain, optimised = (ops(stream(text, *calls[0], optimize=flag)) for flag in (False, True))
    assert has_ids_set(optimised)
    seen[backend] += outline(optimised).count("B") < outline(plain).count("B")


def test_the_same_data_is_sent_by_streams_and_by_firmware():
    assert_reached(sample(compare, 12), ["txn", "firmware"])


@pytest.mark.parametrize(
    "transfer",
    [
        token_task(
            "t",
            "offset = 0 len = 8 sizes = [%y, 2, 2, 2] strides = [16, 7, 3, 1]",
            "%shim, MM2S, 0) repeat %again : i32",
        )
        + start("t")
        + wait("t")
        + free("t"),
        memcpy("%y, 2, 2, 2", "16, 7, 3, 1", more=", issue_token = true")
        + "aiex.npu.dma_wait {symbol = @in}\n",
    ],
    ids=["task", "memcpy"],
)
def test_a_transfer_that_is_split_at_run_time_stays_resident_too(transfer):
    count = "%runs = arith.trunci %y : i64 to i32 %again = arith.subi %runs, %one : i32\n"
    text, calls = design(count + loop(transfer)), [(3, 0, 0, runs) for runs in (5, 70, 131)]
    assert sent(text, calls, optimize=True, schedule="lazy") == sent(text, calls)
    plain, optimised = (ops(stream(text, *calls[-1], optimize=flag)) for flag in (False, True))
    assert outline(plain).count("B") == 3 * outline(optimised).count("B") > 3

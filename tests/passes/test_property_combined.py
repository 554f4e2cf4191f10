"""Splits, optional tasks, rotated ids, updates and `--optimize` together send what numpy does.

A random body is compiled, and also run as plain Python on channels that only record.
"""

import textwrap
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest

from codegen import CodegenError
from tests.oracle.sampling import assert_reached, sample
from tests.support.rig import at, codes, load, poll, quietly, stream_of
from tests.support.updates import updates

pytestmark = pytest.mark.model

HEAD = """
from codegen.lang import Buffer, Design, Scalar, i32, scope
design = Design("npu2")
a, b, c = design.shim(0).mm2s(0), design.shim(0).mm2s(1), design.shim(1).mm2s(0)
@design.sequence
def step(x: Buffer[i32, 1100, 3, 3, 3], wide: Buffer[i32, 3, 1100],
         n: Scalar[i32, 1:1100], m: Scalar[i32, 1:140], k: Scalar[i32, 0:5]):
"""
PLACES = {"a": "0,0,MM2S0", "b": "0,0,MM2S1", "c": "1,0,MM2S0"}
STATUSES = at(0, 0, 0x1D228), at(0, 0, 0x1D22C), at(1, 0, 0x1D228)
IDLE = stream_of(*(poll(status, 0, 0x78003C) for status in STATUSES))
BUFFERS = {
    "x": np.arange(1100 * 27, dtype="i4").reshape(1100, 3, 3, 3),
    "wide": -np.arange(3300, dtype="i4").reshape(3, 1100),
}
PLAIN = ["x[{0}]", "x[{0}]", "x[{0} + 1]", "x[{0}, :2, 1]", "x[{0} * 2 : {0} * 2 + 2], times=2"]
SPLIT = [
    "x[:n, 1, 1, :2]",
    "x[:m, :2, :2, :2]",
    "x[{0} : {0} + 70, :2, :2, :2]",
    "wide[:2, :n]",
    "x[{0}, 0, 0], times=n",
    "x[:m, 1, 1, :2], times=n // 256 + 1",
]


class Writer:
    def __init__(self, rng):
        self.rng, self.names = rng, iter(range(1000))
        self.channels = rng.sample(list(PLACES), rng.randint(1, 3))
        self.splits = rng.choice([0, 1, 1, 2])

    def start(self, indices):
        rng, views = self.rng, PLAIN
        if self.splits and rng.random() < 0.3:
            self.splits, views = self.splits - 1, SPLIT
        return f"{rng.choice(self.channels)}.start({rng.choice(views).format(rng.choice(indices))}"

    def block(self, depth, indices, is_scoped=False):
        count = self.rng.randint(1, 2 if depth else 5)
        text = "".join(self.statement(depth, indices, is_scoped) for _ in range(count))
        return textwrap.indent(text, "    ")

    def statement(self, depth, indices, is_scoped):
        rng, name = self.rng, f"v{next(self.names)}"
        kind = rng.choice(["start", "start", "if", "for", "scope"] if depth < 3 else ["start"])
        if kind == "if":
            test = rng.choice(["k > 2", "n > 1024", "m % 2 == 0", f"{rng.choice(indices)} == 1"])
            then, otherwise = (self.block(depth + 1, indices, is_scoped) for _ in range(2))
            return f"if {test}:\n{then}" + (f"else:\n{otherwise}" if rng.random() < 0.5 else "")
        if kind == "for":
            trips = rng.choice(["min(k, 2)", "2"] if is_scoped else ["k", "k + 1", "m // 16", "3"])
            body = self.block(depth + 1, [*indices, name, name], is_scoped)
            return f"for {name} in range({trips}):\n{body}"
        if kind == "scope" and not is_scoped:
            return f"with scope():\n{self.block(depth + 1, indices, True)}"
        if is_scoped:
            return f"{self.start(indices)})\n"
        token = rng.random() < 0.5
        end = f"{name}.wait()\n" * token + f"{name}.free()\n"
        return f"{name} = {self.start(indices)}, token={token})\n{end}"


def evaluated(body, calls):
    sent = {name: [] for name in PLACES}

    def channel(name):
        def start(view, times=1, token=False):
            sent[name] += view.ravel().tolist() * times
            return SimpleNamespace(wait=lambda: None, free=lambda: None)

        return SimpleNamespace(start=start)

    names = {**BUFFERS, **{name: channel(name) for name in PLACES}, "scope": nullcontext}
    for call in calls:
        exec(textwrap.dedent(body), names | dict(zip("nmk", call, strict=True)))
    return list(sent.values())


def modelled(text, calls, **options):
    model = load(text, schedule="lazy", **options)
    sinks = [model.sink(place) for place in PLACES.values()]
    for call in calls:
        assert not codes(quietly(model.run, *BUFFERS.values(), *call))
        quietly(model.run_stream, IDLE, *BUFFERS.values())
    return [np.asarray(sink.data()).view("i4").tolist() for sink in sinks]


def arguments(rng):
    return rng.choice([1, 300, 1023, 1031]), rng.choice([1, 64, 67, 130]), rng.randrange(6)


def check(rng, seen):
    body = Writer(rng).block(0, ["0", "1", "k"])
    text, calls = HEAD + body, [arguments(rng) for _ in range(3)]
    try:
        plain = quietly(modelled, text, calls)
    except CodegenError as error:
        (refusal,) = error.diagnostics
        assert refusal.code in ("size-range", "pool-exhausted", "bd-exhausted"), text
        seen["refused"] += 1
        return
    backend, optimize = rng.choice(["txn", "firmware"]), rng.random() < 0.5
    assert plain == evaluated(body, calls), text
    assert quietly(modelled, text, calls, optimize=True, backend=backend) == plain, text
    for _ in range(60):
        last, other, k = calls[-1], arguments(rng), rng.randrange(3)
        calls.append((*last[:k], other[k], *last[k + 1 :]))
    updates(text, [("u", *call) for call in calls], capacity=1 << 18, optimize=optimize)
    seen[backend] += 1


def test_every_back_end_sends_what_the_python_says():
    assert_reached(sample(check, 6), ["txn", "firmware"])

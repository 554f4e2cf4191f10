"""A scope takes the tokens and frees the tasks of whichever path a call takes."""

import textwrap

import pytest

import codegen
from tests.oracle.stream import Load, Push, Wait, decode
from tests.support.designs import stream
from tests.support.harness import Compiled, diagnose, saved

HEAD = """
from codegen.lang import Buffer, Design, Scalar, i32, scope
design = Design("npu2")
a, b = design.shim(0).mm2s(0), design.shim(0).mm2s(1)
@design.sequence
def step(x: Buffer[i32, 4096, 64], n: {kind}):
"""

BODIES = {
    "one side": """
        with scope():
            if n > 4:
                a.start(x[: n - 4])
            a.start(x[0])
    """,
    "nested and both sides": """
        with scope():
            if n > 3:
                b.start(x[1], x[2])
                if n % 2:
                    a.start(x[3])
                    a.start(x[4], token=False)
                    a.start(x[5])
            elif n > 1:
                a.start(x[6])
    """,
    "started on some paths": """
        with scope():
            t = a.configure(x[1])
            if n > 2:
                t.start()
                if n > 5:
                    t.start()
                    t.wait()
                    t.start()
    """,
    "chosen and waited for": """
        with scope():
            t = a.start(x[1]) if n > 2 else a.start(x[2])
            t.wait()
            t.start()
    """,
    "inner scope": """
        with scope():
            if n > 2:
                a.start(x[1])
            if n % 2:
                with scope():
                    a.start(x[2])
    """,
    "ragged by a test": """
        for group in range(0, n, 4):
            with scope():
                for k in range(4):
                    if group + k >= n:
                        break
                    a.start(x[group + k])
    """,
    "ragged by a bound": """
        for group in range(0, n, 4):
            with scope():
                for row in x[group : min(group + 4, n)]:
                    a.start(row)
    """,
    "fewer channels": """
        for group in range(0, n, 2):
            with scope():
                for k in range(min(2, n - group)):
                    (a, b)[k].start(x[group + k])
    """,
    "shorter": """
        for group in range(0, n, 4):
            with scope():
                a.start(x[group : min(group + 4, n), :8])
    """,
    "split": """
        with scope():
            if n > 2:
                a.start(x.ravel().strided((2, 1031), (2000, 1)))
    """,
}


def source(body, kind="Scalar[i32, 1:11]"):
    return HEAD.format(kind=kind) + textwrap.indent(textwrap.dedent(body), "    ")


def traffic(words):
    """Gives the start and the length of each push, and each wait."""
    found = []
    for event in decode(words):
        if isinstance(event, Push):
            moved = sum(walk.length for walk in event.walks)
            found.append((event.channel, event.token, event.walks[0].base, moved))
        elif isinstance(event, Wait):
            found.append(event.channel)
    return found


@pytest.mark.parametrize("body", BODIES.values(), ids=BODIES)
def test_each_call_does_what_the_sequence_does_for_a_constant(body, tmp_path):
    built = Compiled(source(body), optimize="-O0")
    for n in range(1, 12):
        words = built.call(n, capacity=4096).words
        constant = codegen.build_txn(saved(source(body, f"Scalar[i32, {n}:{n}]"), tmp_path), [n])
        assert traffic(words) == traffic(list(memoryview(constant).cast("I")))
        events = decode(words)
        started = {id for event in events if isinstance(event, Push) for id in event.ids}
        assert {event.id for event in events if isinstance(event, Load)} <= started or not started
    path = saved(source(body), tmp_path)
    assert codegen.check(path, safe_reuse=False).verdict == "safe"
    assert traffic(stream(codegen.to_mlir(path), 7)) == traffic(built.words(7))


@pytest.mark.parametrize(
    ("body", "says"),
    [
        ("for k in range(100 * n):\n    a.start(x[k])", "long run-time loop"),
        ("t = a.start(x[0])\nif n > 2:\n    t.free()", "only some paths"),
    ],
)
def test_what_a_scope_cannot_follow_is_refused(body, says):
    (found,) = diagnose(source("with scope():\n" + textwrap.indent(body, "    ")))
    assert says in found.message

"""Transfers that are split at run time move the right data on the model, and add no hang."""

import textwrap

import numpy as np
import pytest

import codegen
from tests.oracle.stream import Load, Poll, Push, decode
from tests.support.designs import HOST, design, memcpy, start, stream, task
from tests.support.harness import Compiled, diagnose, saved

HEAD = """
from codegen.lang import Buffer, Descriptor, Design, Scalar, i32, scope
design = Design("npu2")
shim, mem = design.shim(0), design.memtile(1)
send, take = shim.mm2s(0), shim.s2mm(0)
design.connect(send, take)
@design.sequence
def step(x: Buffer[i32, {shape}], y: Buffer[i32, ...],
         n: Scalar[i32, {values}], k: Scalar[i32, 1:3]):
"""


def source(body, shape, values):
    return HEAD.format(shape=str(shape)[1:-1], values=values) + textwrap.indent(body, "    ")


LOOPED = """
for trip in range(k):
    with scope():
        send.start({view}, times={times}, token=False)
        take.start(y[trip * {size} : (trip + 1) * {size}])
"""

CASES = {
    "rows": ("x[:n, 1]", "1", (4096, 2, 2), "1:4096", [1, 1023, 1031, 4096]),
    "rows of planes": ("x[:, :n, :2]", "1", (3, 2048, 3), "1:2048", [1023, 2039]),
    "long rows": ("x[:, :n]", "1", (67, 1100), "1:1099", [5, 1024, 1031]),
    "many planes": ("x[:n, :2, :2, :2]", "1", (200, 3, 3, 3), "1:200", [64, 65, 199]),
    "far rows": ("x[:n, :4]", "1", (3, 2**20 + 1), "1:3", [1, 3]),
    "repeats": ("x[1]", "n", (2, 2), "1:4096", [256, 257, 1031, 4096]),
    "repeated rows": ("x[:n, 1]", "n", (1100, 2, 1), "1:1100", [2, 1031]),
}


@pytest.mark.parametrize(("view", "times", "shape", "values", "calls"), CASES.values(), ids=CASES)
def test_the_receiver_may_start_later_and_gets_what_numpy_gives(
    view, times, shape, values, calls, tmp_path
):
    """The sender can finish nothing before the receiver starts, so a wait for room would hang."""
    body = LOOPED.format(view=view, times=times, size=f"{view}.size * {times}")
    path, x = saved(source(body, shape, values), tmp_path), np.arange(np.prod(shape), dtype="i4")
    for backend in "txn", "firmware":
        model = codegen.Model(path, backend=backend)
        for n in calls:
            names = {"x": x.reshape(shape), "n": n}
            wanted = np.tile(eval(view, names).ravel(), 2 * eval(times, names))
            result = model.run(names["x"], np.zeros_like(wanted), n, 2)
            assert (result["y"] == wanted).all()


def events(text, *args):
    return decode(Compiled(text, optimize="-O0").words(*args))


def test_a_lock_is_taken_before_the_first_piece_and_given_after_the_last():
    body = "mem.mm2s(0).start(Descriptor(l2[:, :n], acquire=full, release=empty))"
    parts = 'l2 = mem.buffer("l2", i32, 3, 2048, address=0)\n'
    parts += 'full, empty = mem.lock("full", 0), mem.lock("empty", 1)\n'
    text = source(body, (1, 1), "1:2048")
    words = Compiled(text.replace("@design", parts + "@design"), optimize="-O0").words(1031, 1)
    (push,) = (event for event in decode(words) if isinstance(event, Push))
    assert (push.runs, [walk.length for walk in push.walks]) == (1, [1031] * 3)
    locks = [words[4 + 12 * k + 4 + 7] for k in range(3)]
    assert [(word >> 15 & 1, word >> 24 & 0x7F) for word in locks] == [(1, 0), (0, 0), (0, 1)]


def test_a_packet_is_never_divided():
    fitting = source("send.start(Descriptor(x[:n, 1], packet=3))", (4096, 2, 2), "1:4096")
    assert [type(event) for event in events(fitting, 4093, 1)] == [Load, Push]
    (found,) = diagnose(source("send.start(Descriptor(x[:, :n], packet=3))", (3, 2048), "1:2000"))
    assert (found.code, found.message.split()[0]) == ("size-range", "n=1025")


def test_other_tasks_keep_their_ids_and_give_way_only_to_a_declared_range():
    many = "for _ in range(20):\n    t = shim.mm2s(1).start(x[0, 0])\n    t.free()\n"
    many += "    with scope():\n        take.start(x[1, 0])\n"
    body = many * 2 + "send.start(x[:n, :4])"

    def ids(values, n):
        text = source(body, (14, 2**20 + 1), values)
        return [event.ids for event in events(text, n, 1) if isinstance(event, Push)]

    assert ids("1:4", 1) == ids("1:1", 1)
    *others, chain = ids("1:14", 14)
    assert len(chain) == 14
    assert set(chain[1:]).isdisjoint(id for (id,) in others)


@pytest.mark.parametrize(("values", "codes"), [("1:64", []), ("1:600", ["late-poll"])])
def test_a_constant_poll_warns_if_further_pushes_may_follow_its_task(values, codes):
    views = "x[0], id=0", "x[:n, :2, :2, :2], id=1", "x[1], id=0"
    body = "".join(f"send.start(Descriptor({view})).free()\n" for view in views)
    assert [found.code for found in diagnose(source(body, (600, 3, 3, 3), values))] == codes


FILLS_THEN_DRAIN = """
for trip in range({trips}):
    for j in range(4):
        fill = send.start(x[0, 4096 * j : 4096 * (j + 1)])
        fill.free()
    with scope():
        take.start(y[:16384])
with scope():
    send.start(x[:n, :4], token=False)
    take.start(y[: 4 * n])
"""


@pytest.mark.parametrize("trips", ["1", "k"])
def test_a_split_takes_no_id_that_would_make_a_fill_wait_for_its_drain(trips, tmp_path):
    body, x = FILLS_THEN_DRAIN.format(trips=trips), np.zeros((14, 2**20 + 1), "i4")
    (found,) = diagnose(source(body, x.shape, "1:14"))
    assert (found.code, found.severity) == ("size-range", "error")
    model = codegen.Model(saved(source(body, x.shape, "1:3"), tmp_path))
    assert not model.run(x, np.zeros(16384, "i4"), 3, 3).warnings


@pytest.mark.parametrize(
    ("sizes", "strides"),
    [
        ((2, 2, 8), (8, 0, 1)),
        ((60, 3, 8), (8, 0, 1)),
        ((1, 300, 8), (0, 0, 1)),
        ((2, 4, 3), (9, 1, 0)),
    ],
)
def test_a_constant_inner_stride_may_be_zero(sizes, strides):
    pattern = f"len = {np.prod(sizes)} sizes = {list(sizes)} strides = {list(strides)}"
    copied = memcpy(str((1, *sizes))[1:-1], str((0, *strides))[1:-1])
    wanted = np.indices(sizes).reshape(3, -1).T @ strides
    for body in task("t", pattern) + start("t"), copied:
        found = decode(stream(design(body, HOST)))
        walks = [walk for event in found if isinstance(event, Push) for walk in event.walks]
        assert list(np.concatenate([w.at(np.arange(w.length)) for w in walks])) == list(wanted)
        assert Poll not in map(type, found)

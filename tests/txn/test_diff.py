"""What is a difference between two streams, and what is only their spelling."""

import pytest

import codegen
from codegen.cli import main
from codegen.support import limits
from tests.support.harness import ROOT
from tests.support.txn_words import (
    APERTURE,
    MM2S,
    S2MM,
    bd,
    bd_at,
    bd_words,
    block,
    masked,
    patch,
    poll,
    push,
    stream,
    task,
    wait,
    write,
)

LOCK, STATUS, BUSY = 0x14000, 0x1D228, 0x78003C
ID_15, ID_14 = masked(MM2S, 15 << 8, 0x1F00), masked(MM2S, 14 << 8, 0x1F00)
ONE_BY_ONE = [write(bd_at(3) + 4 * k, word) for k, word in enumerate(bd_words())]
ITERATING = {"iteration": 1 << 20 | 15}


def update(id, word=0):
    return [12 | word << 8, 4, bd_at(id) + 4]


SAME = {
    "ids": (task(0), task(7)),
    "ids in a chain": (
        [bd(0, 4, next=1), bd(1, 8, next=0), push(0)],
        [bd(2, 8, next=9), bd(9, 4, next=2), push(9)],
    ),
    "single writes": (task(0), [*reversed(ONE_BY_ONE), patch(3), push(3)]),
    "a masked write": (task(0), [bd(0, 17), masked(bd_at(0), 0, 1), patch(0), push(0)]),
    "one block for two": (
        [bd(0), push(0), bd(1, 4), push(1)],
        [block(bd_at(0), bd_words() + bd_words(4)), push(0), push(1)],
    ),
    "a descriptor that stays": ([*task(0), wait(), *task(1)], [*task(0), wait(), push(0)]),
    "an address under a patch": (task(0), [bd(0), write(bd_at(0) + 4, 64), patch(0), push(0)]),
    "joined waits": ([wait(columns=2)], [wait(column=1), wait()]),
    "a repeated controller id": (
        [ID_15, *task(0), ID_15, *task(1)],
        [bd(0), ID_15, patch(0), push(0), *task(1)],
    ),
    "contiguous dimensions": (task(0), task(0, d0=4 << 20, d1=4 << 20 | 3)),
    "a link that is off": (
        [bd(0), push(0)],
        [bd(0), masked(bd_at(0) + 28, 5 << 27, 15 << 27), push(0)],
    ),
    "padding": ([wait()], [[5], masked(LOCK, 1, 0), wait()]),
    "reuse after a wait": (
        [*task(0), wait(), *task(0, length=4)],
        [*task(0), wait(), *task(1, length=4)],
    ),
    "reuse after a poll": (
        [*task(0), poll(STATUS, 0, BUSY), *task(0, length=4)],
        [*task(0), poll(STATUS, 0, BUSY), *task(1, length=4)],
    ),
    "an update": ([bd(0), patch(0), update(0), push(0)], [bd(5), patch(5), update(5), push(5)]),
}

DIFFERENT = {
    "length of its descriptor is 8 words": (task(0), task(0, length=8)),
    "buffer 1 + 0x0": (task(0), task(0, buffer=1)),
    "buffer 0 + 0x40": (task(0), task(0, offset=64)),
    "buffer 5 + 0x80000000": (task(0, buffer=5), task(0, buffer=5, offset=APERTURE)),
    "address of its descriptor is 0x40": (
        task(0),
        [bd(0), patch(0), write(bd_at(0) + 4, 64), push(0)],
    ),
    "4 steps of 1, within steps of 8": (task(0), task(0, d0=4 << 20, d1=7)),
    "S2MM 0": (task(0), task(0, S2MM)),
    "number of runs of the task is 2": ([bd(0), push(0)], [bd(0), push(0, runs=2)]),
    "not asked for": ([bd(0), push(0)], [bd(0), push(0, token=False)]),
    "controller id of the task is 14": ([ID_15, *task(0)], [ID_14, *task(0)]),
    "sets the controller id": (
        [ID_15, *task(0), wait()],
        [ID_15, *task(0), ID_14, wait(), *task(1)],
    ),
    "a link to descriptor 1": ([bd(0), push(0)], [bd(0, next=0), push(0)]),
    "number of descriptors": ([bd(0), push(0)], [bd(0, next=1), bd(1), push(0)]),
    "does nothing more": ([*task(0), wait()], task(0)),
    "waits for a token": ([*task(0), *task(1), wait()], [*task(0), wait(), *task(1)]),
    "polls until": (task(0), [poll(STATUS, 0, 0x400000), *task(0)]),
    "the descriptor that it names": (
        [*task(1), *task(2, length=4), poll(STATUS, 1 << 24, 63 << 24)],
        [*task(2), *task(1, length=4), poll(STATUS, 1 << 24, 63 << 24)],
    ),
    "lock 0": ([write(LOCK, 1), *task(0)], [*task(0), write(LOCK, 1)]),
    "what BD 1 held before": ([push(0)], [push(1)]),
    "what BD 3 held": ([write(bd_at(0), 4), push(0)], [write(bd_at(3), 4), push(3)]),
    "writes BD 1 of shim (0, 0), and does not start it": ([bd(0)], [bd(1)]),
    "task 1 may still need": ([*task(0), *task(1, length=4)], [*task(0), *task(0, length=4)]),
    "task 2 may still need": (
        [*task(0), *task(1), wait(), *task(0, length=4)],
        [*task(0), *task(1), wait(), *task(1, length=4)],
    ),
    "iteration_current": (
        [*task(0, **ITERATING), wait(), *task(0, **ITERATING)],
        [*task(0, **ITERATING), wait(), push(0)],
    ),
    "the result of update 1": (
        [bd(0), patch(0), update(0), patch(0), push(0)],
        [bd(0), patch(0), update(0), push(0)],
    ),
    "scratchpad[2]": ([bd(0), update(0)], [bd(0), update(0, 2)]),
    "OP_0xc8 00000002": ([[0xC8, 12, 1]], [[0xC8, 12, 2]]),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", SAME)
def test_spelling_is_no_difference(name):
    first, second = (stream(*ops) for ops in SAME[name])
    assert codegen.diff(first, second) is None
    assert codegen.diff(codegen.convert(second, "hex", txn_version="1.0"), first) is None


@pytest.mark.parametrize("phrase", DIFFERENT)
def test_differences(phrase):
    first, second = (stream(*ops) for ops in DIFFERENT[phrase])
    found, mirrored = codegen.diff(first, second), codegen.diff(second, first)
    assert phrase in found.text
    assert (found.first_op, found.second_op) == (mirrored.second_op, mirrored.first_op)
    assert codegen.diff(second, second) is None


def test_another_generation_differs():
    assert "is for npu2" in codegen.diff(stream(), stream(generation=3)).text


def test_a_rewrite_behind_another_channels_wait_gets_a_warning():
    start = [*task(0), *task(1, S2MM), wait(S2MM)]
    early, late = (stream(*start, *task(id, length=4)) for id in (0, 1))
    with pytest.warns(
        codegen.CodegenWarning, match="op 8 rewrites a descriptor of the task of op 2"
    ):
        assert codegen.diff(late, early) is None


def test_wide_waits_meet_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "STREAM_EFFECTS", 100)
    with pytest.raises(codegen.CodegenError, match="too many effects"):
        codegen.diff(stream(wait(columns=255)), stream())


def test_the_options_that_only_choose_ids_change_no_effect():
    design = ROOT / "examples/pingpong.mlir"
    elf = codegen.build_txn(design, [6], format="elf")
    assert codegen.diff(elf, codegen.build_txn(design, [6], safe_reuse=False)) is None
    assert codegen.diff(elf, codegen.build_txn(design, [7]))


def test_the_command_gives_both_op_indices(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a").write_bytes(stream(*task(0)))
    (tmp_path / "b").write_bytes(stream(*ONE_BY_ONE, patch(3, offset=4), push(3)))
    assert (main(["diff", "a", "a"]), main(["diff", "a", "b"])) == (0, 1)
    start = "starts a task on shim (0, 0) MM2S 0; the address of its descriptor is buffer 0"
    assert capsys.readouterr().out.splitlines() == [
        "the streams have the same effects",
        "the streams differ:",
        f"  a, op 2, {start} + 0x0 (BD 0, written up to op 1)",
        f"  b, op 9, {start} + 0x4 (BD 3, written up to op 8)",
    ]


@pytest.mark.parametrize("start", [push(5), masked(MM2S + 4, 1 << 31, 1 << 31 | 15)])
def test_a_descriptor_counts_if_a_task_may_have_reached_it(start):
    """The configuration has written descriptor 5, which may lead on to descriptor 0."""
    short, long = (stream(bd(0, length), start, wait(), *task(0)) for length in (4, 8))
    assert codegen.diff(short, long)
    assert codegen.diff(short, short) is None

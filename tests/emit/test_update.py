"""What an update leaves alone, and the bound on a stream's length."""

import re

import pytest

from tests.support.designs import branch, design, free, loop, start, task, token_task, wait
from tests.support.harness import Compiled, emit
from tests.support.updates import updates

ARGUMENTS = "%host: memref<4096xi32>, %n: index, %flag: i1, %x: i32"


def write(value="%one", times=1):
    return f"aiex.npu.write32(%zero, {value}) : i32, i32\n" * times


FILLER = write(times=40)
"""These ops take 15 lines."""


def lines(body, *calls, arguments=ARGUMENTS, **options):
    """For each call after the first, the lines that are reported and those that have changed."""
    steps = [call if isinstance(call[0], str) else ("u", *call) for call in calls]
    series = updates(design(body, arguments), steps, **options)
    return [(step.reported, step.changed) for step in series.steps[1:]]


def test_only_lines_with_a_changed_word_are_reported():
    body = "%half = arith.shrui %x, %one : i32\n" + (FILLER + write("%x") + FILLER + write("%half"))
    calls = [(0, 0, 4), (0, 0, 5), (0, 0, 6), (0, 0, 6), (7, 1, 6)]
    assert lines(body, *calls) == [(1, 1), (2, 2), (0, 0), (0, 0)]


def test_a_loop_keeps_the_iterations_that_it_has_had():
    body = FILLER + loop(write(times=8)) + write("%x")
    assert lines(body, (100, 0, 9), (101, 0, 9), (99, 0, 9)) == [(5, 5), (2, 2)]


def test_a_bound_may_change_as_long_as_the_number_of_iterations_stays():
    inner = f"scf.for %k = %c0 to %n step %chunk {{\n{FILLER}}}\n"
    body = "%chunk = arith.constant 1024 : index\n%m = arith.index_cast %x : i32 to index\n"
    assert lines(body + loop(inner, "%m"), (1025, 0, 3), (2048, 0, 3)) == [(0, 0)]


def test_what_follows_two_sides_of_equal_length_stays():
    body = FILLER + branch(write("%x"), write()) + FILLER
    assert lines(body, (0, 0, 7), (0, 1, 7), (0, 1, 8)) == [(1, 1)] * 2


def test_a_loop_on_one_side_of_a_branch_costs_nothing_before_the_branch():
    body = FILLER + branch(loop(write()))
    assert lines(body, (2, 0, 0), (2, 1, 0)) == [(2, 2)]


def many_branches(after_each=""):
    """The C has one loop over rows for them all."""
    return "".join(
        f"%k{k} = arith.constant {10 * k} : i32\n%over{k} = arith.cmpi sgt, %x, %k{k} : i32\n"
        f"scf.if %over{k} {{\n{write(f'%k{k}', 8)}}} else {{\n{write(times=8)}}}\n{after_each}"
        for k in range(300)
    )


def test_many_like_branches_and_loops_rebuild_from_the_first_that_differs():
    calls = [(1, 0, 2981), (1, 0, 2982), (1, 0, 2991), (2, 0, 2991), (2, 0, 2992)]
    found = lines(many_branches(loop(write(times=8))), *calls)
    assert [reported for reported, _ in found] == [0, 7, 2699, 0]


def test_many_like_branches_in_a_loop_leave_what_is_outside_it():
    found = lines(FILLER + loop(many_branches()) + FILLER, (1, 0, 5), (1, 1, 5), (1, 1, 15))
    assert found == [(0, 0), (901, 4)]


@pytest.mark.parametrize(
    "frees", [loop(free("a")), branch(free("a")) + loop(free("b"), "%m")], ids=["loop", "branch"]
)
def test_an_id_follows_the_pool_though_the_shape_stays(frees):
    """A free in a loop could happen twice, so the C keeps the pool."""
    body = "%m = arith.index_cast %x : i32 to index\n" + task("a") + task("b") + frees + task("c")
    assert lines(body + FILLER, (0, 0, 0), (1, 1, 0), (0, 0, 0)) == [(2, 2)] * 2


def test_polls_follow_the_queue_though_the_shape_before_them_stays():
    """The last task needs all ids, so it waits for the channel that the branch has chosen."""
    body = task("a", bds=8) + task("b", on="%shim, MM2S, 1", bds=8) + branch(start("a"), start("b"))
    body += free("a") + loop(free("b")) + task("c", bds=16)
    calls = [("u", 1, flag, 0) for flag in (0, 1, 0)]
    steps = updates(design(body, ARGUMENTS), calls).steps
    assert all(step.status == "NPU_OK" and step.changed > 1 for step in steps)


@pytest.mark.parametrize("action", "bo")
def test_another_buffer_and_an_overwritten_one_are_built_in_full(action):
    steps = [(0, 0, 1), (action, 0, 0, 2), (0, 0, 1)]
    assert max(reported for reported, _ in lines(FILLER + write("%x"), *steps)) == 16


def test_measuring_and_another_capacity_keep_the_stream():
    steps = [(0, 0, 1), ("m", 0, 0, 2), ("e", 0, 0, 1), ("n", 0, 0, 1)]
    assert lines(FILLER + write("%x"), *steps) == [(0, 0)] * 3


def test_a_failure_reports_the_header_and_the_next_call_everything():
    steps = [(0, 0, 1), ("s", 0, 0, 1), (0, 0, 1)]
    assert lines(FILLER + write("%x"), *steps) == [(1, 1), (16, 1)]


def test_a_sequence_without_scalars():
    assert lines(FILLER, ("u",), ("u",), ("t",), ("u",), arguments="") == [(0, 0), (1, 1), (16, 1)]


def test_scalars_beyond_the_bits_of_a_mask():
    arguments = ", ".join(f"%s{k}: i32" for k in range(40))
    body = "".join(write(f"%s{k}") + write(times=2) for k in range(40))
    calls = [[1] * count + [0] * (40 - count) for count in range(41)]
    assert lines(body, *calls, arguments=arguments) == [(1, 1)] * 40


def test_a_stream_beyond_the_map_is_reported_in_pairs_of_lines():
    body = FILLER + write("%x") + loop(FILLER) + write("%x") + FILLER
    assert lines(body, (3000, 0, 1), (3000, 0, 2), capacity=1 << 20) == [(4, 2)]


def test_scalars_may_have_the_names_of_the_interface():
    names = ["state", "update", "range", "seq_state", "seq_update", "seq_TXN_MAX_WORDS"]
    body, arguments = "".join(write(f"%{n}") for n in names), ": i32, %".join(names)
    assert lines(body, [0] * 6, [1] * 6, arguments=f"%{arguments}: i32") == [(3, 3)]


def bound(text, folder):
    emit(text, folder)
    found = re.search(r"seq_TXN_MAX_WORDS (\d+)U", (folder / "seq.h").read_text())
    return found and int(found[1])


def at_most(value, most):
    return f"""%most{most} = arith.constant {most} : index
        %ok{most} = arith.cmpi sle, {value}, %most{most} : index
        cf.assert %ok{most}, "too many"
        """


TILES = """%four = arith.constant 4 : index
    scf.for %tile = %c0 to %n step %four {
    %next = arith.addi %tile, %four : index
    %end = arith.minsi %next, %n : index
    scf.for %k = %tile to %end step %c1 { WRITE }
    }
    """.replace("WRITE", write())
PRODUCT = """%m = arith.index_cast %x : i32 to index
    %minus = arith.subi %c0, %m : index
    %five = arith.constant 5 : i32
    %p32 = arith.muli %x, %five : i32
    %p = arith.index_cast %p32 : i32 to index
    """
WRITES_M = loop(write(), "%m")
QUARTER = "%four = arith.constant 4 : index\n%q = arith.divsi %n, %four : index\n"


@pytest.mark.parametrize(
    ("body", "writes"),
    [
        (write(times=3), 3),
        (branch(write(times=2), write(times=5)), 5),
        (at_most("%n", 9) + loop(write()), 9),
        (loop(write()) + at_most("%n", 9), 9),
        (loop(at_most("%i", 9) + write()), 10),
        (QUARTER + loop(write(), "%q") + at_most("%n", 43), 10),
        (QUARTER + at_most("%q", 10) + loop(write()), 43),
        (branch(at_most("%n", 9) + loop(write()), at_most("%n", 4) + loop(write(times=2))), 9),
        (at_most("%n", 40) + TILES, 40),
        (PRODUCT + at_most("%p", 50) + at_most("%m", 20) + at_most("%minus", 0) + WRITES_M, 10),
        (loop(write()), None),
        (branch(at_most("%n", 9)) + loop(write()), None),
    ],
)
def test_the_bound_follows_the_checks(body, writes, tmp_path):
    assert bound(design(body), tmp_path) == (writes and 4 + 6 * writes)


def test_the_bounds_of_a_buffer_limit_a_loop_though_its_offsets_could_wrap(tmp_path):
    offset = "%k = arith.index_cast %i : index to i32\n%at = arith.muli %k, %size : i32\n"
    block = token_task("t", "offset = %at len = 64") + start("t") + wait("t") + free("t")
    text = design("%size = arith.constant 64 : i32\n" + loop(offset + block))
    assert bound(text, tmp_path) == len(Compiled(text).words(64, 0, 0, 0))


def test_the_bound_includes_polls(tmp_path):
    text = design(at_most("%n", 100) + task("t") + loop(start("t")))
    longest = len(Compiled(text).words(100, 0, 0, 0))
    assert 4 + 24 + 100 * 6 < longest <= bound(text, tmp_path) <= 1.05 * longest

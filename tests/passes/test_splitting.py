"""Patterns beyond mlir-aie's search, and the ids of split memcpys among control flow."""

import time
from itertools import product

import numpy as np
import pytest

from tests.oracle.stream import Push, addresses, decode
from tests.support.designs import HOST, branch, design, ids, loop, memcpy, ops, stream, task
from tests.support.harness import diagnose

WAIT = "aiex.npu.dma_wait {symbol = @out}\n"
TWO_PIECES = memcpy("1, 1, 1031, 2", "0, 0, 3, 1", to="out")
UNRELATED = branch("aiex.npu.write32(%one, %one) : i32, i32\n")


@pytest.mark.parametrize(
    ("sizes", "strides"),
    [
        ((1, 1, 2, 1031), (0, 0, 2000, 1)),
        ((2, 2, 1031, 2), (20000, 10000, 3, 1)),
        ((1, 1, 2, 64), (0, 0, 1 << 21, 1)),
        ((3, 1, 1, 2000), (1 << 21, 0, 0, 1)),
        ((130, 1, 1, 2000), (4096, 0, 0, 1)),
        ((130, 1, 1, 8), (0, 0, 0, 1)),
    ],
)
def test_a_pattern_that_fits_a_few_descriptors_is_split(sizes, strides):
    body = memcpy(str(sizes)[1:-1], str(strides)[1:-1], to="out")
    words = stream(design(body, HOST), loose_types=True)
    pushes = [event for event in decode(words) if isinstance(event, Push)]
    assert [push.token for push in pushes] == [0] * (len(pushes) - 1) + [1]
    wanted = np.array(list(product(*map(range, sizes)))) @ strides
    walks = [walk for push in pushes for walk in push.walks]
    assert sum(walk.length for walk in walks) == len(wanted)
    assert (addresses(walks, np.arange(len(wanted))) == wanted).all()


@pytest.mark.parametrize("stride", [3, 2_000_000])
def test_patterns_that_cannot_be_split_are_refused_quickly(stride):
    rows = range(720_720, 821_520, 5040)
    body = "".join(memcpy(f"1, 1, {1031 * count}, 720720", f"0, 0, {stride}, 2") for count in rows)
    begin = time.process_time()
    assert "size-range" in [found.code for found in diagnose(design(body, HOST))]
    assert time.process_time() - begin < 3


def used(body):
    return ids(ops(stream(design(body), 2, 1, 0, 0)))


@pytest.mark.parametrize(
    "body",
    [
        UNRELATED + (TWO_PIECES + WAIT) * 20,
        loop((TWO_PIECES + WAIT) * 10),
        branch(TWO_PIECES + WAIT) * 20,
    ],
    ids=["beside a branch", "in a loop", "in branches"],
)
def test_split_memcpys_reuse_ids_after_a_wait_and_leave_the_rest_to_the_pool(body):
    assert used(body + task("a")) == [0, 1] * 20 + [2]


OTHER = memcpy("1, 1, 1031, 2", "0, 0, 3, 1", id=4)
OTHER_AND_WAIT = OTHER.replace("@in", "@in, issue_token = true") + WAIT.replace("@out", "@in")
LOW = TWO_PIECES.replace("id = 0", "id = 3")


@pytest.mark.parametrize(
    "body",
    [
        LOW + branch(WAIT) + OTHER,
        branch(LOW) + LOW.replace("id = 3", "id = 9") + WAIT + OTHER,
        loop(OTHER_AND_WAIT + LOW),
    ],
    ids=["wait in a branch", "token from a branch", "live around a loop"],
)
def test_a_wait_that_proves_nothing_on_some_path_gives_no_id_back(body):
    first_round = used(body)[: 2 * body.count("dma_memcpy_nd")]
    assert len(set(first_round)) == len(first_round)

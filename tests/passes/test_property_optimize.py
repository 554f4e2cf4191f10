"""An optimised stream moves the bytes that the plain one moves, and is safe whenever that is."""

import random
import sys
import tempfile
from collections import Counter

import numpy as np
import pytest

import codegen
from tests.oracle.sampling import assert_reached, sample
from tests.support.harness import saved
from tests.support.phases import MOST_TRIPS, generate
from tests.support.pipelines import WORDS
from tests.support.rig import quietly

pytestmark = pytest.mark.model

NOISE = np.random.default_rng(0).integers(0, 1 << 20, (3, WORDS), np.int32)


def results(source, streams, schedule, seed=0):
    """Gives the host's memory after each dispatch on one array."""
    model, hosts = codegen.Model(source, schedule=schedule, seed=seed), NOISE.copy()
    for stream in streams:
        run = quietly(model.run_stream, stream, *hosts)
        assert not run.warnings, run.warnings
        yield hosts.tobytes()


def compare(rng, seen):
    with tempfile.TemporaryDirectory() as folder:
        source = saved(generate(rng), folder)
        if not codegen.check(source).ok:
            seen["not safe"] += 1
            return
        verdict = codegen.check(source, optimize=True)
        assert verdict.ok, verdict
        counts = rng.sample(range(MOST_TRIPS + 1), 3)
        plain, optimised = (
            [quietly(codegen.build_txn, source, [n], optimize=flag) for n in counts]
            for flag in (False, True)
        )
        wanted = list(results(source, plain, "eager"))
        for schedule in "eager", "lazy", "random":
            assert list(results(source, optimised, schedule, rng.getrandbits(32))) == wanted
        before, after = (sum(map(len, streams)) for streams in (plain, optimised))
        seen.update(["safe", "halved" if 2 * after < before else "shorter" * (after < before)])
        seen["longer"] += after > before


def test_the_same_bytes_move_and_no_fault_is_added():
    seen = sample(compare, 40)
    assert_reached(seen, ["safe", "shorter", "halved"])
    assert not seen["longer"]


if __name__ == "__main__":  # A longer trial, with seeds of its own.
    counts = Counter()
    for seed in range(int(sys.argv[1]), int(sys.argv[2])):
        try:
            compare(random.Random(seed), counts)
        except Exception as error:
            print(f"seed {seed}: {error!r:.600}")
    print(counts)

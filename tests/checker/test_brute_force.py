"""`check` against a search of all interleavings, which shares no code with it."""

import random
import sys
import tempfile
from collections import Counter

import pytest

import codegen
from tests.oracle.interleavings import TooLarge, faults_of
from tests.oracle.random_rivals import generate, text_of
from tests.oracle.sampling import assert_reached, sample
from tests.support.harness import saved

pytestmark = pytest.mark.model


def compare(rng, seen):
    design, dispatches = generate(rng), rng.choice([None, None, None, 1, 2])
    try:
        faults = faults_of(design, dispatches)
    except TooLarge:
        seen["too large for brute force"] += 1
        return
    with tempfile.TemporaryDirectory() as folder:
        verdict = codegen.check(saved(text_of(design), folder), dispatches=dispatches)
    expected = "fault" if faults else "safe"
    assert verdict.verdict == expected, f"{faults}, {dispatches=}\n{design}\n{verdict}"
    seen.update([expected, *faults])


def test_the_verdict_is_that_of_all_interleavings():
    outcomes = ["safe", "deadlock", "data-race", "live-descriptor"]
    assert_reached(sample(compare, 80), outcomes)


def test_a_race_is_confirmed_though_an_earlier_one_has_its_line():
    seen = Counter()
    compare(random.Random(185), seen)
    assert seen["data-race"]


if __name__ == "__main__":  # The figures of docs/performance.md.
    counts = Counter()
    for seed in range(int(sys.argv[1])):
        compare(random.Random(seed), counts)
    print(*(f"{key}: {count:,}" for key, count in sorted(counts.items())), sep="\n")

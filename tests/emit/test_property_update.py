"""Any series of updates equals fresh builds, and tells of every line that it changes."""

from itertools import pairwise

import pytest

from codegen import CodegenError
from tests.oracle import random_arith, random_shapes, random_tasks
from tests.oracle.sampling import assert_reached, sample
from tests.support.harness import CC, need_sanitizers
from tests.support.updates import updates

ACTIONS = "u" * 24 + "nnnnebmost"


def walk(rng, draw, count):
    """Most steps change one scalar, since that leaves the most of a stream in place."""
    args = draw()
    for _ in range(count):
        other = draw()
        for k in rng.sample(range(len(args)), rng.choice([0, 1, 1, 1, 1, 2, len(args)])):
            args = [*args[:k], other[k], *args[k + 1 :]]
        yield rng.choice(ACTIONS), *args


def check(text, draw, rng, seen, **options):
    script = list(walk(rng, draw, 300))
    try:
        steps, max_words = updates(text, script, **options)
    except CodegenError:
        seen["refused"] += 1
        return
    seen["bounded" if max_words else "unbounded"] += 1
    seen["bound reached"] += max_words == max(step.length for step in steps)
    for before, step in pairwise(steps):
        seen[step.status] += 1
        if before.status == step.status == "NPU_OK" and 0 < 16 * step.reported < step.length - 32:
            seen["revised" if step.length == before.length else "partly rebuilt"] += 1


def check_tasks(rng, seen, **options):
    program = random_tasks.generate(rng, careless=rng.random() < 0.2)
    options |= {"safe_reuse": rng.random() < 0.7, "optimize": rng.random() < 0.5}
    check(program.text(), lambda: random_tasks.arguments(rng), rng, seen, **options)


def check_shapes(rng, seen, **options):
    check(random_shapes.generate(rng), lambda: random_shapes.arguments(rng), rng, seen, **options)


def test_tasks_with_and_without_optimizing():
    seen = sample(check_tasks, 24)
    assert_reached(seen, ["revised", "partly rebuilt", "unbounded"])
    assert_reached(seen, ["NPU_ERR_CAPACITY", "NPU_ERR_POOL_EXHAUSTED"])


def test_loops_and_branches_that_the_scalars_shape():
    seen = sample(check_shapes, 30)
    assert_reached(seen, ["revised", "partly rebuilt", "NPU_ERR_ASSERTION", "bound reached"])
    assert seen["bounded"] > seen["unbounded"] + seen["refused"]


def test_arithmetic():
    def check_arithmetic(rng, seen):
        program, calls = random_arith.generate(rng, statements=12, calls=24)
        # Other arguments could make a loop run for hours.
        script = [(rng.choice(ACTIONS), *rng.choice(calls)[0]) for _ in range(100)]
        seen.update(step.status for step in updates(program.text(), script).steps)

    assert_reached(sample(check_arithmetic, 4), ["NPU_OK"])


@pytest.mark.no_sanitize
@pytest.mark.parametrize("check", [check_tasks, check_shapes])
def test_under_sanitizers(check, tmp_path):
    need_sanitizers(CC[0], tmp_path)
    assert_reached(sample(lambda rng, seen: check(rng, seen, sanitize=True), 3), ["revised"])

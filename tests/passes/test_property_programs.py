"""Random nestings of control flow around tasks do what the evaluator says, and no more."""

import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from unittest import mock

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from codegen import CodegenError
from codegen.passes.sequence import fold
from tests.oracle import program as p
from tests.oracle.evaluator import evaluate
from tests.oracle.hardware import ROOM_MASK
from tests.oracle.queues import Queue
from tests.oracle.random_tasks import arguments, generate
from tests.oracle.sampling import assert_reached, sample
from tests.oracle.stream import Load, Poll, Push, Wait, Walk, decode
from tests.support.designs import stream
from tests.support.harness import Compiled, emit

CARELESS_ERRORS = {"double-free", "start-after-free", "await-without-token"}
SHORT_BUDGET = 4
"""With so few ops to unroll, nearly every loop counts as long."""


def is_guard(event):
    return isinstance(event, Poll) and event.mask == ROOM_MASK


def without_polls(events):
    return [event for event in events if not isinstance(event, Poll)]


def plain(walk):
    """A walk over consecutive words, however its descriptor spells that."""
    if any(walk.wraps):
        words = walk.at(np.arange(walk.length))
        assert (words == walk.base + np.arange(walk.length)).all()
    else:
        assert walk.steps[0] == 1
    return Walk(walk.base, walk.length)


def assert_same_effects(events, expected, same_ids):
    found = [event for event in events if not isinstance(event, Load) and not is_guard(event)]
    assert list(map(type, found)) == list(map(type, expected))
    for event, wanted in zip(found, expected, strict=True):
        if isinstance(event, Push) and not wanted.walks:  # A raw push runs whatever it finds.
            event = event._replace(ids=event.ids[:1], walks=())
        elif isinstance(event, Push):
            assert set(event.ids) <= set(event.channel.reach)
            ids = event.ids if same_ids else wanted.ids
            event = event._replace(ids=ids, walks=tuple(map(plain, event.walks)))
        assert event == wanted


def replay(events):
    """Each event, and all queues as they are just before it."""
    queues = defaultdict(Queue)
    for event in events:
        yield event, queues
        if isinstance(event, Push):
            queues[event.channel].push(event.token)
        elif isinstance(event, Wait):
            queues[event.channel].wait()
        elif isinstance(event, Poll):
            queues[event.channel].poll(event.mask)


def assert_guarded_exactly(events, seen):
    events = [event for event in events if not isinstance(event, Load)]
    for k, (event, queues) in enumerate(replay(events)):
        if isinstance(event, Push):
            assert not queues[event.channel].may_be_full, f"push {k} may be lost"
        elif is_guard(event):
            assert queues[event.channel].may_be_full, f"poll {k} is needless"
            assert isinstance(events[k + 1], Push) and events[k + 1].channel == event.channel
            seen["poll"] += 1


def assert_no_early_reuse(events, expected):
    """No task's descriptor is rewritten before the task is proven finished."""
    pushes, users = (event for event in expected if isinstance(event, Push)), {}
    for event, queues in replay(events):
        if isinstance(event, Push) and next(pushes).walks:
            user = event.channel, queues[event.channel].pushed
            users.update(((event.channel.tile, id), user) for id in event.ids)
        elif isinstance(event, Load) and event in users:
            channel, number = users[event]
            assert number < queues[channel].finished, f"{event} may still be running"


def compile_or_codes(program, **options):
    try:
        return Compiled(program.text(), optimize="-O0", **options), set()
    except CodegenError as error:
        return None, {d.code for d in error.diagnostics if d.severity == "error"}


def count_forms(program, seen):
    for op in p.walk(program.body):
        seen[type(op).__name__] += 1
        if isinstance(op, p.Configure):
            seen.update([op.channel.tile.kind.name, f"chain of {len(op.spans)}"])
        elif isinstance(op, p.For | p.If) and op.results:
            seen[f"task through {type(op).__name__}"] += 1
        elif isinstance(op, p.Arith):
            seen[op.name] += 1


def frees_in_a_branch_with_results(program):
    """The other side may yield that task. This is safe, but the rule for a start goes by names."""
    return any(
        isinstance(op, p.If)
        and op.results
        and any(isinstance(inner, p.Free) for inner in p.walk(p.Block([op])))
        for op in p.walk(program.body)
    )


def check_pooled(rng, seen):
    careless, guarded = rng.random() < 0.4, rng.random() < 0.8
    program = generate(rng, careless=careless)
    built, errors = compile_or_codes(
        program, queue_guard=guarded, safe_reuse=False, warn_unsafe_reuse=True
    )
    assert errors <= (CARELESS_ERRORS if careless else set()) | (
        {"start-after-free"} if frees_in_a_branch_with_results(program) else set()
    )
    seen["refused" if errors else "compiled"] += 1
    if errors:
        return
    count_forms(program, seen)
    warned = {warning.line for warning in built.warnings if warning.code == "unsafe-reuse"}
    frees = {op.line for op in p.walk(program.body) if isinstance(op, p.Free)}
    seen["quiet free"] += len(frees - warned)
    for k in range(10):
        args = arguments(rng)
        expected = evaluate(program, args, guarded)
        # The first call is made in Python too.
        result = built.call(*args, capacity=built.call(*args).length or 4) if k else built(*args)
        seen[result.status] += 1
        assert {op.line for op in expected.unproven_frees} <= warned
        seen["unproven free"] += len(expected.unproven_frees)
        if expected.failures:
            assert (result.status, result.line) in [(s, op.line) for s, op in expected.failures]
            continue
        assert result.status == "NPU_OK"
        events = decode(result.words)
        assert_same_effects(events, expected.events, same_ids=True)
        if guarded:
            assert_guarded_exactly(events, seen)
        else:
            assert not any(map(is_guard, events))
            assert not expected.overflows or "queue-overflow" in {w.code for w in built.warnings}
            seen["unguarded overflow"] += expected.overflows


def test_run_time_control_flow():
    seen = sample(check_pooled, 100)
    assert_reached(seen, ["NPU_OK", "NPU_ERR_POOL_EXHAUSTED", "NPU_ERR_DOUBLE_FREE"])
    assert_reached(seen, ["NPU_ERR_AWAIT_WITHOUT_TOKEN"])
    assert_reached(seen, ["poll", "unguarded overflow", "unproven free", "quiet free"])
    assert_reached(seen, ["shim", "memtile", "core", "chain of 3", "select"])
    assert_reached(seen, ["task through For", "task through If"])
    assert_reached(seen, ["Memcpy", "RawPush", "RawWait", "RawPoll"])
    assert seen["compiled"] > 2 * seen["refused"]


@settings(max_examples=settings().max_examples // 4)
@given(st.randoms(use_true_random=False))
def test_programs_that_hypothesis_draws(rng):
    """Here Hypothesis makes each choice, so it favours the extremes and shrinks a failure."""
    check_pooled(rng, Counter())


def keeps_a_loop(program):
    with tempfile.TemporaryDirectory() as folder:
        emit(program.text(), folder)
        return "for (" in Path(folder, "seq.c").read_text()


def check_constant(rng, seen):
    frees = rng.random() < 0.5
    program, args = generate(rng, constant=True, frees=frees), arguments(rng)
    expected = evaluate(program, args)
    for budget in (fold.UNROLL_OPS, SHORT_BUDGET):
        with mock.patch.object(fold, "UNROLL_OPS", budget):
            try:
                events = decode(stream(program.text(), *args))
            except CodegenError as error:
                errors = {d.code for d in error.diagnostics if d.severity == "error"}
                # An await gives ids back here, so these run out no sooner than the evaluator's.
                excuses = {"missing-token": expected.starved, "pool-exhausted": expected.failures}
                assert all(map(excuses.get, errors)), error
                assert budget != SHORT_BUDGET, "a loop is refused only because it is long"
                seen["refused"] += 1
                return
            if budget == SHORT_BUDGET and keeps_a_loop(program):
                seen["loop kept" if frees else "loop kept without frees"] += 1
        transfers = without_polls(expected.events)
        assert_same_effects(without_polls(events), transfers, same_ids=False)
        assert_no_early_reuse(events, transfers)
        for event, queues in replay(events):
            assert not (isinstance(event, Push) and queues[event.channel].may_be_full)
            seen["poll"] += is_guard(event)
    seen["ids only a static allocator has"] += bool(expected.failures)


def test_constant_loops_do_the_same_unrolled_or_kept():
    seen = sample(check_constant, 120)
    assert_reached(seen, ["poll", "ids only a static allocator has"])
    assert_reached(seen, ["loop kept", "loop kept without frees"])


def check_safe_reuse(rng, seen):
    program = generate(rng, constant=rng.random() < 0.4)
    with mock.patch.object(fold, "UNROLL_OPS", rng.choice([fold.UNROLL_OPS, SHORT_BUDGET])):
        built, errors = compile_or_codes(program)
        for args in () if errors else (arguments(rng) for _ in range(3)):
            expected = evaluate(program, args)
            if expected.failures:
                continue
            events = decode(built.words(*args))
            transfers = without_polls(expected.events)
            assert_same_effects(without_polls(events), transfers, False)
            assert_no_early_reuse(events, transfers)
            trusting = decode(stream(program.text(), *args, safe_reuse=False))
            if trusting != events:
                has_memcpy = any(isinstance(op, p.Memcpy) for op in p.walk(program.body))
                seen["memcpy" if has_memcpy else "tasks alone"] += 1


def test_by_default_no_descriptor_of_a_task_or_memcpy_is_rewritten_early():
    assert_reached(sample(check_safe_reuse, 80), ["memcpy", "tasks alone"])

"""Random sequences do what the same function does in CPython, and so does their MLIR."""

import tempfile

import codegen
from tests.oracle.sampling import assert_reached, sample
from tests.python.effects import effects
from tests.python.random_python import SHAPE, arguments, generate, generate_sharing
from tests.python.recorder import Recorder
from tests.support.harness import Compiled, diagnose, saved

STATUSES = {
    "ZeroDivisionError": "NPU_ERR_DIVISION_BY_ZERO",
    "ValueError": "NPU_ERR_SHIFT_RANGE",
    "AssertionError": "NPU_ERR_ASSERTION",
    "Overflow": "NPU_ERR_OVERFLOW",
}
CERTAIN = {"division-by-zero", "overflow", "assertion"}
"""Faults that the compiler may find on a path that no call takes."""


def check(rng, seen):
    text = generate(rng)
    if errors := [error for error in diagnose(text) if error.severity == "error"]:
        assert {error.code for error in errors} <= CERTAIN, f"{errors[0]}\n{text}"
        seen["refused"] += 1
        return
    with tempfile.TemporaryDirectory() as folder:
        printed = codegen.to_mlir(saved(text, folder))
    ours, theirs = Compiled(text, "-O0"), Compiled(printed, "-O0")
    for args in (arguments(rng) for _ in range(12)):
        recorder = Recorder()
        raised = recorder.run(text, SHAPE, args)
        measured = ours.call(*args)
        assert (theirs.call(*args).status == "NPU_OK") == (measured.status == "NPU_OK")
        seen[measured.status] += 1
        if raised == "Overflow" and measured.status != "NPU_ERR_OVERFLOW":
            continue  # A term that does not fit has cancelled, or is a constant.
        assert measured.status == STATUSES.get(raised, "NPU_OK"), f"{args} {measured}\n{text}"
        for compiled in (ours, theirs) if raised is None else ():
            words = compiled.call(*args, capacity=measured.length).words
            assert effects(words) == recorder.events, f"{args}\n{text}"


def test_a_sequence_does_what_cpython_does():
    seen = sample(check, 40)
    assert_reached(seen, ["NPU_OK", "NPU_ERR_OVERFLOW"])
    assert seen["refused"] * 50 < seen["NPU_OK"]


def check_sharing(rng, seen):
    text = generate_sharing(rng)
    with tempfile.TemporaryDirectory() as folder:
        path = saved(text, folder)
        for args in ((0, 3), (1, 0), (3, 1), (4, 4)):
            recorder = Recorder()
            assert recorder.run(text, SHAPE, args) is None
            try:
                words = memoryview(codegen.build_txn(path, args)).cast("I")
            except codegen.CodegenError as refusal:
                (error,) = refusal.diagnostics
                assert error.line > 5, f"{error}\n{text}"
                seen[error.code] += 1
                return
            assert effects(words) == recorder.events, f"{args}\n{text}"
    seen["same"] += 1


def test_objects_are_shared_and_used_up_as_in_cpython_or_refused():
    seen = sample(check_sharing, 300)
    refusals = ["unsupported-op", "path-dependent", "type-mismatch"]
    assert_reached(seen, refusals)
    assert set(seen) == {"same", *refusals} and seen["same"] * 3 > seen.total()

"""Random sequences do what the same function does in CPython, and so does their MLIR."""

import tempfile

import codegen
from effects import effects
from harness import Compiled, diagnose, saved
from oracle.sampling import assert_reached, sample
from random_python import SHAPE, arguments, generate
from recorder import Recorder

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

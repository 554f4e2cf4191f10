"""Long sequences get short C, which gives the words and the failures of the Python builder."""

import random
import re
import sys
from collections import Counter

import pytest

import codegen
from codegen.diag import Code, Report
from codegen.driver.inputs import read_file
from codegen.driver.options import Options
from codegen.driver.pipeline import compile_entries
from codegen.txn.build import build_stream
from tests.oracle import random_unrolled
from tests.support.audit import audit
from tests.support.designs import design
from tests.support.harness import CC, ROOT, Compiled, emit, need_sanitizers, run, saved
from tests.support.updates import updates

FORMS = {
    "constant": ["NPU_AGAIN("],
    "straight": ["NPU_AGAIN(", "holes_"],
    "ranged": ["One test covers"],
    "guarded": ["next_note++"],
    "chained": ["held["],
    "pooled": ["held[", "npu_pool_pop(", "Steps that differ"],
}


def workload(*words):
    return run(sys.executable, ROOT / "benchmarks/workloads.py", *words)


def compare(text, calls, folder, **options):
    """Holds the C to the Python builder, down to the text and the value of each failure."""
    built, module, statuses = (
        Compiled(text, **options),
        read_file(saved(text, folder), Report()),
        [],
    )
    (program,) = compile_entries(module, module.entries, Options(**options), Report())
    for args in calls:
        measured = built.call(*args)
        result = built.call(*args, capacity=measured.length or 64)
        assert result._replace(words=[]) == measured
        statuses.append(result.status)
        try:
            wanted = build_stream(program, list(map(int, args)), "xclbin", Report())
        except codegen.CodegenError as error:
            (found,) = error.diagnostics
            assert (result.status, result.line) == (Code(found.code).status, found.line)
            assert found.message in (
                result.check,
                f"{result.check}, but these arguments make it {result.value}",
            )
            assert result.words[:4] == [0] * 4
        else:
            assert result.words == list(wanted.words)
            short = built.call(*args, capacity=measured.length - 1)
            assert (short.status, short.words[:4]) == ("NPU_ERR_CAPACITY", [0] * 4)
    return built.c, statuses


def check(style, seed, folder):
    rng = random.Random(f"{style} {seed}")
    text = random_unrolled.generate(rng, style)
    calls = [random_unrolled.arguments(rng) for _ in range(14)] + [[2, False, 1, 1]]
    c, statuses = compare(text, calls, folder)
    script = [("u", *calls[-1])]
    for _ in range(60):
        step, k = list(script[-1] if rng.random() < 0.7 else script[0]), rng.randrange(4)
        step[1 + k] = random_unrolled.arguments(rng)[k]
        script.append(step)
    updates(text, script, capacity=1 << 18)
    return c, statuses


@pytest.mark.parametrize("style", FORMS)
def test_each_short_form_agrees_with_python_and_updates_in_place(style, tmp_path):
    texts, statuses = zip(*(check(style, seed, tmp_path) for seed in range(2)), strict=True)
    assert [form for form in FORMS[style] if not any(form in c for c in texts)] == []
    seen = Counter(status for each in statuses for status in each)
    assert seen["NPU_OK"] and (len(seen) > 1 or style == "constant")


def test_words_that_change_by_half_their_range_are_rolled(tmp_path):
    values = [0x80000001, 0, 0xFFFFFFFF, 0x7FFFFFFF, 1] * 8
    same = "aiex.npu.write32(%zero, %one) : i32, i32\n" * 30
    body = "".join(
        f"%v{k} = arith.constant {value} : i32\naiex.npu.write32(%zero, %v{k}) : i32, i32\n{same}"
        for k, value in enumerate(values)
    )
    c, statuses = compare(design(body, "%host: memref<4096xi32>"), [[]], tmp_path)
    assert ("NPU_AGAIN(" in c, statuses) == (True, ["NPU_OK"])


@pytest.mark.parametrize("branch", ["first", "dry"])
def test_a_branch_among_many_tasks_gives_little_code(branch, tmp_path):
    c, statuses = compare(workload("layers", "360", branch), [[False], [True]], tmp_path)
    assert statuses == ["NPU_ERR_POOL_EXHAUSTED" if branch == "dry" else "NPU_OK"] * 2
    assert c.count("npu_append") + c.count("npu_pool_pop") < 100


@pytest.fixture(scope="module")
def decode():
    return workload("decode")


def test_decode_is_short_and_each_check_keeps_its_line(decode, tmp_path):
    contexts = [1, 4096, 4097, 8193, 300_000, 1_000_000, 0, -1, 2**25 + 1, 2**31 - 1]
    c, statuses = compare(decode, [[n] for n in contexts], tmp_path)
    assert statuses[:3] == ["NPU_OK", "NPU_OK", "NPU_ERR_OUT_OF_BOUNDS"]
    assert len(c.splitlines()) < 2000
    assert max(map(len, c.splitlines())) <= 100
    assert len(re.findall(r"npu_append\w*\(", c)) == 1


def test_decode_passes_the_audit_and_the_sanitizers(decode, tmp_path):
    emit(decode, tmp_path)
    assert audit(tmp_path / "seq.c") == []
    need_sanitizers(CC[0], tmp_path)
    steps, _ = updates(decode, [("u", n) for n in (1, 2, 5000, 4096)], 117_316, sanitize=True)
    assert [step.length for step in steps] == [117_316, 117_316, 0, 117_316]

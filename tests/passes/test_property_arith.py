"""Random integer programs compute what MLIR says, in C that is clean and never undefined."""

import pytest

from tests.oracle import program as p
from tests.oracle.integers import BINARY, CASTS
from tests.oracle.random_arith import ARGUMENT_TYPES, generate
from tests.oracle.sampling import assert_reached, sample
from tests.oracle.stream import decode
from tests.support.harness import SANITIZE, STRICT, Compiled, emit, need_sanitizers, run

STATUSES = ["NPU_OK", "NPU_ERR_DIVISION_BY_ZERO", "NPU_ERR_SHIFT_RANGE", "NPU_ERR_LOOP_STEP"]
CAPACITY = 1 << 18
DRIVER = """\
#include <stdio.h>
#include "seq.h"

static uint32_t words[%d];

static void show(npu_status status, const npu_txn *txn)
{
    printf("%%s %%u", npu_status_name(status), (unsigned)txn->line);
    for (size_t k = 0; k < txn->length; k++) {
        printf(" %%u", (unsigned)words[k]);
    }
    printf("\\n");
}

int main(void)
{
    npu_txn txn = {.words = words, .capacity = sizeof words / sizeof words[0]};
%s
    return 0;
}
"""


def assert_agrees(expected, status, line, words, seen):
    seen[status] += 1
    if expected.failures:
        assert (status, line) in [(name, op.line) for name, op in expected.failures]
    else:
        assert status == "NPU_OK"
        assert decode(words) == expected.events


def count_ops(program, seen):
    for op in p.walk(program.body):
        if isinstance(op, p.Arith):
            seen.update([op.name, op.args[-1].type])
        elif isinstance(op, p.For):
            seen["unsigned loop" if op.unsigned else "signed loop"] += 1
            pairs = zip(op.params, op.body.yields, strict=True)
            seen["swap"] += any(new in op.params and new is not old for old, new in pairs)


def check_in_library(rng, seen):
    program, calls = generate(rng, statements=50, calls=40)
    built = Compiled(program.text(), optimize="-O0")
    count_ops(program, seen)
    for k, (args, expected) in enumerate(calls):
        # The first call is made in Python too.
        result = built.call(*args, capacity=built.call(*args).length or 4) if k else built(*args)
        assert_agrees(expected, result.status, result.line, result.words, seen)


def test_every_op_has_its_meaning_at_every_width():
    seen = sample(check_in_library, 30)
    assert_reached(seen, [*STATUSES, *BINARY, *CASTS, *ARGUMENT_TYPES, "select"])
    assert_reached(seen, ["signed loop", "unsigned loop", "swap"])
    assert seen["NPU_OK"] > sum(seen[status] for status in STATUSES) // 3


def c_literal(number):
    return "INT64_MIN" if number == -(2**63) else str(number)


def check_under_sanitizers(compiler, folder, rng, seen):
    program, calls = generate(rng, statements=60, calls=40)
    emit(program.text(), folder)
    lines = [f"show(seq_txn(&txn, {p.listed(map(c_literal, args))}), &txn);" for args, _ in calls]
    (folder / "main.c").write_text(DRIVER % (CAPACITY, "\n".join(lines)))
    run(compiler, *STRICT, "-O0", *SANITIZE, "seq.c", "main.c", "-o", "main", cwd=folder)
    output = run(folder / "main", env={"ASAN_OPTIONS": "detect_leaks=0"}).splitlines()
    for (_, expected), (status, line, *words) in zip(calls, map(str.split, output), strict=True):
        assert_agrees(expected, status, int(line), list(map(int, words)), seen)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_the_c_draws_no_warning_and_is_never_undefined(compiler, tmp_path):
    need_sanitizers(compiler, tmp_path)
    seen = sample(lambda rng, seen: check_under_sanitizers(compiler, tmp_path, rng, seen), 4)
    assert_reached(seen, ["NPU_OK"])

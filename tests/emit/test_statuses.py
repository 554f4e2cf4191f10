"""What a builder does when a value is bad or the buffer is small."""

import re

import pytest

from codegen.diag import Code
from tests.support.designs import design, here, loop, marked, memcpy, start, task
from tests.support.harness import CANARY, ROOT, Compiled, diagnose

L1, L2 = "%l1 : memref<1024xi32>", "%l2 : memref<8192xi32>"
ARGUMENTS = "%host: memref<4096xi32>, %any: memref<?xi32>, %half: memref<?xbf16>, %x: i32"
ANY, HALF = "%any : memref<?xi32>", "%half : memref<?xbf16>"


def arith(op):
    return f"%r = arith.{op} %one, %x : i32\naiex.npu.write32(%r, %r) : i32, i32\n"


def on_core(bd):
    return task("t", bd, "%core, MM2S, 0", L1)


def on_mem(bd):
    return task("t", bd, "%mem, MM2S, 0", L2)


# The status, a sequence, the values of %x that just pass, and those that just fail.
CASES = [
    ("OFFSET_RANGE", task("t", "offset = %x len = 4", buffer=ANY), [0, 2**31 - 1], [-1]),
    ("OUT_OF_BOUNDS", task("t", "offset = %x len = 96"), [4000], [4001]),
    ("OUT_OF_BOUNDS", "aiex.npu.write32(%x, %one) {buffer = @l1} : i32, i32\n", [1023], [1024]),
    ("MISALIGNED", task("t", "offset = %x len = 4", buffer=HALF), [2], [3]),
    ("MISALIGNED", task("t", "len = %x", buffer=HALF), [2], [3]),
    ("MISALIGNED", task("t", "len = 4 sizes = [2, 2] strides = [%x, 1]", buffer=HALF), [4], [5]),
    ("LENGTH_RANGE", task("t", "len = %x", buffer=ANY), [1], [0, -4]),
    ("LENGTH_RANGE", on_core("len = %x"), [1], [16384]),
    ("LENGTH_RANGE", on_mem("len = %x"), [1], [131072]),
    ("LENGTH_MISMATCH", task("t", "len = %x sizes = [2, 4] strides = [8, 1]"), [8], [7, 9]),
    ("SIZE_RANGE", memcpy("1, 1, %x, 1", "0, 0, 2, 1"), [1, 1024], [0]),
    ("SIZE_RANGE", memcpy("%x, 1, 1, 4", "4, 0, 0, 1"), [1, 65], [0]),
    ("STRIDE_RANGE", task("t", "len = 2 sizes = [2] strides = [%x]", buffer=ANY), [0, 2**21], [-1]),
    ("STRIDE_RANGE", task("t", "len = 2 sizes = [2] strides = [%x]", buffer=HALF), [1], [2]),
    ("REPEAT_RANGE", task("t", on="%shim, MM2S, 0) repeat %x : i32") + start("t"), [0, 256], [-1]),
    ("ID_RANGE", task("t", on="%mem, MM2S, 1) bd_id %x : i32", buffer=L2), [24, 47], [23, 48]),
    ("FIELD_RANGE", "aiex.npu.sync(%x, %one, %one, %one, %one, %one) : i32\n", [255], [256]),
    ("FIELD_RANGE", "aiex.set_lock(%full, %x)\n", [63], [64]),
    ("DIVISION_BY_ZERO", arith("ceildivsi"), [-1], [0]),
    ("SHIFT_RANGE", arith("shli"), [31], [32, -1]),
    ("LOOP_STEP", "scf.for %i = %zero to %one step %x : i32 {}\n", [1], [0, -1]),
    ("ASSERTION", "aiex.npu.assert_bd_field(%x) {max = 9 : i32} : i32\n", [9], [10, -1]),
    ("ASSERTION", "aiex.npu.assert_bd_divisible(%x) {divisor = 3 : i32} : i32\n", [6], [1]),
]  # fmt: skip


@pytest.mark.parametrize(("status", "body", "good", "bad"), CASES, ids=[c[0] for c in CASES])
def test_a_value_has_the_same_limits_at_run_time_and_as_a_constant(status, body, good, bad):
    text = design(here(body), ARGUMENTS)
    built = Compiled(text)
    assert f"NPU_ERR_{status}\n" in built.header
    for x in good + bad:
        result = built(x)
        fixed = design(f"%x = arith.constant {x} : i32\n{body}", ARGUMENTS.rpartition(",")[0])
        codes = [(found.severity, found.code) for found in diagnose(fixed)]
        if x in good:
            assert (result.status, codes) == ("NPU_OK", [])
            continue
        assert result[2:5] == (0, marked(text), x)
        assert (result.status, result.words[:4]) == (f"NPU_ERR_{status}", [0] * 4)
        assert ("error", Code[status]) in codes


def test_a_computed_repeat_has_the_limit_of_a_constant_one():
    built = Compiled(design(task("t") + "aiex.dma_start_task(%t) repeat %x : i32\n"))
    assert built(0, 0, 262_143, 0).status == "NPU_OK"
    assert built(0, 0, 262_144, 0).status == "NPU_ERR_REPEAT_RANGE"


def test_sizes_whose_product_overflows_are_refused():
    built = Compiled(design(memcpy("1, %y, %y, %y", "0, %y, %y, 1")))
    assert built(0, 0, 0, 1).status == "NPU_OK"
    assert {built(0, 0, 0, 2**k).status for k in (22, 31, 32, 62)} <= {
        "NPU_ERR_SIZE_RANGE",
        "NPU_ERR_LENGTH_RANGE",
        "NPU_ERR_STRIDE_RANGE",
    }


def test_a_check_that_was_hoisted_fails_only_if_the_loop_runs():
    built = Compiled(design(loop(task("t", "offset = %x len = 4") + "aiex.dma_free_task(%t)\n")))
    assert built.c.index("NPU_ERR_OFFSET_RANGE") < built.c.index("for (")
    assert [built(n, 0, -1, 0).status for n in (0, 1)] == ["NPU_OK", "NPU_ERR_OFFSET_RANGE"]


def test_every_capacity_that_is_too_small():
    text = design(task("t") + loop(here(start("t"))))
    built = Compiled(text)
    whole = built.words(6, 0, 0, 0)
    for capacity in range(len(whole)):
        result = built.call(6, 0, 0, 0, capacity=capacity)
        assert (result.status, result.length, result.value) == (
            "NPU_ERR_CAPACITY",
            len(whole),
            capacity,
        )
        assert result.line == marked(text) - (2 if capacity < 28 else 0)
        assert not any(result.words[:4])


def test_a_failure_spoils_the_stream_that_the_buffer_held_and_a_success_clears_it():
    built = Compiled(design(task("t", "offset = %x len = 4")))
    words = built.ffi.new("uint32_t[]", [CANARY] * 40)
    txn = built.ffi.new("npu_txn *", {"words": words, "capacity": 40})
    for x, header, length in ((0, 0x06040100, 28), (-1, 0, 0), (0, 0x06040100, 28)):
        built.library.seq_txn(txn, 0, 0, x, 0)
        assert (words[0], txn.length, txn.value, bool(txn.check)) == (header, length, x, x < 0)
    assert words[28] == CANARY


def test_measuring_ignores_the_capacity():
    built = Compiled(design(task("t")))
    txn = built.ffi.new("npu_txn *", {"capacity": 1000})
    assert (built.library.seq_txn(txn, 0, 0, 0, 0), txn.length) == (0, 28)


def test_a_stream_too_long_for_its_format_ends_the_call():
    result = Compiled(design(loop(memcpy() * 20)), queue_guard=False).call(2**62, 0, 0, 0)
    assert (result.status, result.length) == ("NPU_ERR_STREAM_TOO_LONG", 0)


def test_each_status_has_a_code_and_a_name():
    header = (ROOT / "runtime_c/npu_status.h").read_text()
    statuses = re.findall(r"^    (NPU_\w+) = (\d+)", header, re.MULTILINE)
    assert [int(number) for _, number in statuses] == list(range(len(statuses)))
    assert {name for name, _ in statuses[2:]} - {code.status for code in Code} == {
        "NPU_ERR_TIMEOUT"
    }
    assert all(f'case {name}: return "{name}";' in header for name, _ in statuses)

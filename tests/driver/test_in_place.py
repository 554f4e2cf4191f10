"""From Python, a builder writes and updates in the caller's buffer."""

import gc
import mmap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import codegen
from tests.support.designs import design, loop
from tests.support.harness import ROOT, saved


@pytest.fixture(scope="module")
def build():
    return codegen.compile_txn(ROOT / "examples/pingpong.mlir")


@pytest.mark.parametrize(
    "make",
    [bytearray, lambda size: mmap.mmap(-1, size), lambda size: np.ones((size // 8, 2), np.float32)],
)
def test_a_device_that_gets_only_the_changes_has_the_stream(build, make):
    buffer, device = make(8192), bytearray(8192)
    stream, view = build.in_place(buffer), memoryview(buffer).cast("B")
    assert stream.changed() == []
    for blocks in (8, 9, 9, 3, 40):
        length = stream.update(blocks=np.int64(blocks))
        for offset, size in stream.changed():
            device[offset : offset + size] = view[offset : offset + size]
        assert device[:length] == build(blocks)
    stream.update(40)
    assert stream.changed() == []


@pytest.mark.parametrize(("blocks", "code"), [(5000, "out-of-bounds"), (4000, "too-large")])
def test_a_failure_leaves_no_stream_and_the_next_call_recovers(build, blocks, code):
    stream = build.in_place(buffer := bytearray(4096))
    size = stream.update(8)
    with pytest.raises(codegen.CodegenError) as caught:
        stream.update(blocks)
    assert caught.value.diagnostics[0].code == code
    assert buffer[:16] == bytes(16) and stream.changed() == [(0, 16)]
    assert stream.update(8) == size and stream.changed() == [(0, size)]
    assert buffer[:size] == build(8)


def test_an_empty_buffer_is_too_small(build):
    for buffer in (bytearray(), np.empty(0), bytearray(3)):
        with pytest.raises(codegen.CodegenError, match=f"needs {len(build(2))} bytes"):
            build.in_place(buffer).update(2)


def test_wrong_arguments_leave_the_stream(build):
    stream = build.in_place(buffer := bytearray(4096))
    size = stream.update(8)
    for args in [(), (1, 2), (1 << 70,)]:
        with pytest.raises(codegen.CodegenError, match="usage"):
            stream.update(*args)
    with pytest.raises(TypeError):
        stream.update(np.float32(2.5))
    assert buffer[:size] == build(8)


def test_unfit_buffers_are_refused(build):
    for buffer in (bytes(64), np.zeros(64)[::2], np.empty(64, object), [0] * 64):
        with pytest.raises(TypeError):
            build.in_place(buffer)
    with pytest.raises(ValueError, match="multiple of 4"):
        build.in_place(np.zeros(64, np.uint32).view(np.uint8)[1:])


def test_the_buffer_is_held_while_it_may_be_written(build):
    stream = build.in_place(buffer := bytearray(4096))
    with pytest.raises(BufferError):
        buffer.clear()
    del stream
    buffer.clear()


def test_a_stream_in_a_cycle_is_collected(build):
    cycle = [build.in_place(memoryview(buffer := bytearray(4096)))]
    cycle.append(cycle)
    del cycle
    gc.collect()
    buffer.clear()


def test_threads_take_turns(build):
    stream = build.in_place(buffer := bytearray(build.max_bytes))
    counts = [1 + k * 997 % 4096 for k in range(200)]
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(stream.update, counts)) == [len(build(n)) for n in counts]
    assert buffer[: stream.update(4096)] == build(4096)


def test_a_loop_without_a_limit_has_no_max_bytes(tmp_path):
    text = design(loop("aiex.npu.write32(%zero, %x) : i32, i32\n"))
    assert codegen.compile_txn(saved(text, tmp_path)).max_bytes is None

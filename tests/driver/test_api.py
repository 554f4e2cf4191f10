"""The Python functions, and the cache behind `compile_txn`."""

import gc
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import codegen
from tests.support.designs import design, start, task
from tests.support.harness import ROOT

EXAMPLE = ROOT / "examples/pingpong.mlir"


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CODEGEN_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_a_builder_serves_every_size_and_its_results_stay_valid():
    build = codegen.compile_txn(EXAMPLE)
    streams = {n: build(n) for n in (1, 4096, 2, 300)}
    assert streams == {n: codegen.build_txn(EXAMPLE, {"blocks": n}) for n in streams}
    assert build(blocks=2) == build(np.int64(2)) == streams[2]


def test_a_builder_serves_several_threads():
    build = codegen.compile_txn(EXAMPLE)
    wanted = {n: build(n) for n in range(100, 108)}
    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(lambda n: all(build(n) == wanted[n] for _ in range(200)), wanted))


def test_a_failed_check_is_an_error_at_its_line():
    build = codegen.compile_txn(EXAMPLE)
    with pytest.raises(codegen.CodegenError) as caught:
        build(0)
    (found,) = caught.value.diagnostics
    assert (found.code, found.file, found.line, found.column) == (
        "length-range",
        str(EXAMPLE),
        16,
        7,
    )
    assert "make it 0" in found.message


def test_arguments_are_never_cut_to_fit():
    build = codegen.compile_txn(EXAMPLE)
    for args in ((), (1, 2), (2**32 + 1,)):
        with pytest.raises(codegen.CodegenError, match=r"error\[usage\]"):
            build(*args)
    for fraction in (1.5, np.float32(1.5)):
        with pytest.raises(TypeError):
            build(fraction)


def test_the_cache_goes_by_content(cache, tmp_path, monkeypatch):
    source = tmp_path / "design.mlir"
    source.write_text(EXAMPLE.read_text())
    first = codegen.compile_txn(source)(2)
    assert codegen.compile_txn(source)(2) == first and len([*cache.glob("*/*.so")]) == 1
    source.write_text(EXAMPLE.read_text().replace("256", "128"))
    assert codegen.compile_txn(source)(2) != first
    monkeypatch.setenv("CC", "no-such-compiler")
    with pytest.raises(codegen.CodegenError, match=r"c-compiler.*no-such-compiler"):
        codegen.compile_txn(source)


@pytest.mark.parametrize("suffix", [".so", ".py"])
def test_a_damaged_cache_entry_is_rebuilt(suffix, cache, tmp_path, monkeypatch):
    codegen.compile_txn(EXAMPLE)
    (entry,) = cache.glob(f"*/*{suffix}")
    copy = tmp_path / "other" / entry.relative_to(cache)
    copy.parent.mkdir(parents=True)
    copy.write_bytes(b"")
    monkeypatch.setenv("CODEGEN_CACHE_DIR", str(tmp_path / "other"))
    assert codegen.compile_txn(EXAMPLE)(1) == codegen.build_txn(EXAMPLE, [1])


def test_a_small_file_does_not_reserve_the_size_limit():
    codegen.build_txn(EXAMPLE, [1])  # Imports are not what is measured.
    tracemalloc.start()
    try:
        codegen.build_txn(EXAMPLE, [1])
        assert tracemalloc.get_traced_memory()[1] < 4 << 20
    finally:
        tracemalloc.stop()


def test_warnings_point_at_the_caller(tmp_path):
    (tmp_path / "a.mlir").write_text(design(task("t") + start("t") * 5))
    with pytest.warns(codegen.CodegenWarning, match="queue-overflow") as caught:
        files = codegen.emit_c(tmp_path / "a.mlir", tmp_path / "out", queue_guard=False)
    assert caught[0].filename == __file__
    assert sorted(files) == sorted((tmp_path / "out").iterdir())
    assert gc.isenabled()


def test_a_stream_too_large_for_memory_is_refused(tmp_path):
    (tmp_path / "a.mlir").write_text(
        """aie.device(npu1) { aie.runtime_sequence(%n: i32) {
        %one = arith.constant 1 : i32
        scf.for %i = %one to %n step %one : i32 { aiex.npu.write32(%i, %i) } } }"""
    )
    with pytest.raises(codegen.CodegenError, match="too-large"):
        codegen.build_txn(tmp_path / "a.mlir", [10**8])
    with pytest.raises(codegen.CodegenError, match="too-large"):
        codegen.compile_txn(tmp_path / "a.mlir")(10**8)

"""Properties of the C itself."""

import os
import re
import shutil
import subprocess
import sys

import pytest

import codegen
from tests.support.audit import audit
from tests.support.designs import design, here, loop, marked, ops, start, task
from tests.support.harness import CC, ROOT, STRICT, Compiled, run

CXX = os.environ.get("CXX", "c++")
CALLS = {"pingpong": "1024", "gemm": "1024, 512, 512", "layers": "", "tour": "48, 64, true"}


@pytest.fixture(scope="module")
def emitted(tmp_path_factory):
    """Four builders in one directory."""
    sources, out = tmp_path_factory.mktemp("sources"), tmp_path_factory.mktemp("emitted")
    shutil.copy(ROOT / "tests/golden/tour.mlir", sources)
    for name, *size in (["pingpong"], ["gemm"], ["layers", "60"]):
        text = run(sys.executable, ROOT / "benchmarks/workloads.py", name, *size)
        (sources / f"{name}.mlir").write_text(text)
    for name in CALLS:
        codegen.emit_c(sources / f"{name}.mlir", out, name=name)
    return out


@pytest.mark.parametrize("name", CALLS)
def test_no_heap_recursion_variable_arrays_mutable_globals_or_outside_calls(emitted, name):
    assert audit(emitted / f"{name}.c") == []


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("void *malloc(int); void f(void) { malloc(1); }", "outside call: malloc"),
        ("void g(void); void f(void) { g(); } void g(void) { f(); }", "recursion"),
        ("void f(int n) { int a[n + 1]; }", "variable-length array"),
        ("const int *p;", "mutable global: p"),
        ("void f(void) { static int a[2]; }", "mutable global: a"),
    ],
)
def test_the_audit_finds_each_fault(text, fault, tmp_path):
    (tmp_path / "bad.c").write_text(text)
    assert audit(tmp_path / "bad.c") == [fault]


@pytest.mark.parametrize("level", ["-O0", "-Os", "-O2"])
def test_it_is_freestanding(emitted, level, tmp_path):
    flags = [*STRICT, level, "-ffreestanding", "-fno-stack-protector", "-c"]
    run(*CC, *flags, *emitted.glob("*.c"), cwd=tmp_path)
    # A C compiler may itself call these two to set up a local, even in freestanding code.
    needed = set(re.findall(r" U _?(\w+)", run("nm", "-u", *tmp_path.glob("*.o"))))
    assert needed <= {"memcpy", "memset"}


@pytest.mark.skipif(not shutil.which("clang"), reason="needs Clang")
@pytest.mark.parametrize("target", ["x86_64-linux-gnu", "armv7r-none-eabi", "riscv32-unknown-elf"])
def test_clang_has_no_warning_at_32_or_64_bits(emitted, target, tmp_path):
    flags = [*STRICT, f"--target={target}", "-ffreestanding", "-O1", "-c"]
    run("clang", *flags, *emitted.glob("*.c"), cwd=tmp_path)
    assert len(list(tmp_path.glob("*.o"))) == len(CALLS)


def test_builders_share_a_program_and_are_clean_under_sanitizers(emitted, tmp_path):
    """Each gets a heap block of exactly its capacity, so that ASan sees any word beyond it."""
    tries = "".join(f"TRY({name}_txn(&txn{args and ', '}{args}))\n" for name, args in CALLS.items())
    (tmp_path / "main.c").write_text(
        "".join(f'#include "{name}.h"\n' for name in CALLS)
        + f"""#include <stdlib.h>
        #define TRY(call) {{ npu_txn txn = {{0}}; if (call != NPU_OK) return 1;                \\
            const size_t whole = txn.length;                                                   \\
            for (txn.capacity = whole % 97; txn.capacity <= whole; txn.capacity += 97) {{      \\
                txn.words = malloc(txn.capacity * 4);                                          \\
                if (call != (txn.capacity < whole ? NPU_ERR_CAPACITY : NPU_OK)) return 2;      \\
                free(txn.words); }} }}
        int main(void) {{ {tries} return layers_TXN_WORDS != 4 + 20 * 101; }}
        """
    )
    flags = [*STRICT, "-fsanitize=address,undefined", "-fno-sanitize-recover=all", f"-I{emitted}"]
    run(*CC, *flags, "main.c", *emitted.glob("*.c"), "-o", "main", cwd=tmp_path)
    run(tmp_path / "main", env={**os.environ, "ASAN_OPTIONS": "detect_leaks=0"})


@pytest.mark.parametrize("columns", ["6", "7"])
def test_the_compiler_finishes_with_several_pools(columns, tmp_path):
    """GCC 12 once looped on these. The limit on its processor time only ends such a loop."""
    source = tmp_path / "gemm.mlir"
    source.write_text(run(sys.executable, ROOT / "benchmarks/workloads.py", "gemm", columns))
    codegen.emit_c(source, tmp_path, name="gemm", safe_reuse=False)
    run("sh", "-c", 'ulimit -t 60; "$@"', "sh", *CC, "-O2", "-c", "gemm.c", cwd=tmp_path)
    assert (tmp_path / "gemm.o").exists()


def test_other_runtime_headers_stop_the_compile(emitted, tmp_path):
    shutil.copytree(emitted, tmp_path, dirs_exist_ok=True)
    header = tmp_path / "npu_status.h"
    header.write_text(re.sub(r"(NPU_RUNTIME_VERSION) \d+", r"\1 0", header.read_text()))
    done = subprocess.run([*CC, "-c", "tour.c"], cwd=tmp_path, capture_output=True, text=True)
    assert "another release" in done.stderr


@pytest.mark.skipif(not shutil.which(CXX), reason="needs a C++ compiler")
def test_the_cpp_header_has_upstream_s_signature(tmp_path):
    source = ROOT / "tests/golden/tour.mlir"
    codegen.emit_c(source, tmp_path, cpp=True)
    (tmp_path / "host.cpp").write_text(
        """#include <cstdio>
        #include "main_tour.hpp"
        std::optional<std::vector<uint32_t>> (*const build)(size_t, int64_t, bool) =
            generate_txn_main_tour;
        int main() {
            const std::vector<uint32_t> words = build(16, 64, true).value();
            for (uint32_t word : words) std::printf("%u ", word);
            return build(16, 63, true).has_value();
        }"""
    )
    run(*CC, *STRICT, "-c", "main_tour.c", cwd=tmp_path)
    run(CXX, "-std=c++17", *STRICT[1:], "host.cpp", "main_tour.o", "-o", "host", cwd=tmp_path)
    wanted = memoryview(codegen.build_txn(source, [16, 64, True])).cast("I")
    assert list(map(int, run(tmp_path / "host").split())) == list(wanted)


def test_any_name_is_safe_in_c():
    names = [
        "int",
        "txn",
        "out",
        "w",
        "NULL",
        "uint32_t",
        "INT32_MAX",
        "npu_fail",
        "__x",
        "0",
        "class",
    ]
    names += [
        "a.b",
        "a-b",
        "a_b",
        "pool_0_0",
        "ops_1",
        "in_flight",
        "seq_txn",
        "linux",
        "$",
        "x" * 300,
    ]
    arguments = ", ".join(f"%{name}: i32" for name in names)
    body = "".join(f"aiex.npu.write32(%zero, %{name}) : i32, i32\n" for name in names)
    text = design(
        body + "%n = arith.index_cast %0 : i32 to index\n" + loop(task("if") + start("if")),
        f"%host: memref<4096xi32>, {arguments}",
    )
    text = text.replace("runtime_sequence(", r'runtime_sequence @"*/ /* ??/ \0A\22 é \\"(')
    found = ops(Compiled(text).words(*range(len(names))))
    assert [op[4] for op in found[: len(names)]] == list(range(len(names)))


def test_names_and_lines_survive_and_dead_values_do_not():
    body = """%unread = arith.muli %x, %x : i32
        %sum = scf.for %k = %c0 to %n step %c1 iter_args(%part = %zero) -> i32 {
          %more = arith.addi %part, %x : i32
          scf.yield %more : i32
        }
        %doubled = arith.addi %x, %x : i32
    """
    text = design(body + here(task("rows", "offset = %doubled len = 4")))
    c = Compiled(text).c
    assert "const int32_t doubled = " in c
    assert f"/* line {marked(text)}: %rows on tile (0, 0) MM2S 0 */" in c
    assert not re.search(r"unread|more|for \(", c)


def test_equal_input_gives_equal_bytes(tmp_path):
    outputs = []
    for seed in ("1", "2"):
        folder = tmp_path / seed
        folder.mkdir()
        source = shutil.copy(ROOT / "tests/golden/tour.mlir", folder)
        env = {**os.environ, "PYTHONHASHSEED": seed}
        run(sys.executable, "-m", "codegen", "emit", source, "-o", folder, env=env)
        outputs.append({path.name: path.read_bytes() for path in folder.iterdir()})
    assert outputs[0] == outputs[1]

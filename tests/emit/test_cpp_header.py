"""`--cpp`: the loader that it must be told, and several of its headers in one program."""

import shutil

import pytest

import codegen
from codegen.cli import main
from tests.support.harness import CC, STRICT, run, saved
from tests.support.rig import failure

PATCH = "aiex.npu.address_patch {addr = 118788 : ui32, arg_idx = 5 : i32, arg_plus = 0 : i32}"


def design(buffers=0, body=""):
    parameters = ", ".join(f"%b{k}: memref<64xi32>" for k in range(buffers))
    return f"aie.device(npu2) {{ aie.runtime_sequence({parameters}) {{\n{body}\n}} }}"


@pytest.mark.parametrize("text", [design(6), design(2, PATCH)], ids=["declared", "patched"])
def test_a_sixth_buffer_needs_the_loader(text, tmp_path):
    source, out = saved(text, tmp_path), tmp_path / "out"
    assert "--loader" in failure("usage", codegen.emit_c, source, out, cpp=True).message
    command = ["emit", str(source), f"-o{out}", "--cpp"]
    assert main(command) == 2 and not out.exists()
    assert main([*command, "--loader=xclbin"]) == 0 and (out / "main_sequence.hpp").exists()


def test_five_buffers_need_none(tmp_path):
    written = codegen.emit_c(saved(design(5), tmp_path), tmp_path, cpp=True)
    assert tmp_path / "main_sequence.hpp" in written


@pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")
def test_two_headers_with_one_function_name_build_their_own_streams(tmp_path):
    for name, value in (("one", 111), ("two", 222)):
        body = f"aiex.npu.write32 {{address = 81920 : ui32, value = {value} : ui32}}"
        codegen.emit_c(saved(design(0, body), tmp_path), tmp_path, name=name, cpp=True)
        (tmp_path / f"use_{name}.cpp").write_text(
            f'#include "{name}.hpp"\n'
            f"unsigned {name}() {{ return generate_txn_main_sequence()->at(8); }}\n"
        )
    (tmp_path / "host.cpp").write_text(
        """#include <cstdio>
        #include "one.hpp"
        #include "two.hpp"
        unsigned one(), two();
        int main() {
            const unsigned named = npu_sequence_two::generate_txn_main_sequence()->at(8);
            std::printf("%u %u %u", one(), two(), named);
        }"""
    )
    run(*CC, *STRICT, "-c", "one.c", "two.c", cwd=tmp_path)
    sources = "host.cpp", "use_one.cpp", "use_two.cpp", "one.o", "two.o"
    run("c++", "-std=c++17", "-O0", *STRICT[1:], *sources, "-o", "host", cwd=tmp_path)
    assert run(tmp_path / "host") == "111 222 222"

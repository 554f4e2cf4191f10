"""The table of ops, the typed stream, and the origins of its ops."""

import re
import struct

import pytest

import codegen
from codegen.analysis.backends import for_stream
from codegen.diag import Report
from codegen.driver.inputs import read_file
from codegen.driver.options import Options
from codegen.driver.pipeline import compile_entries
from codegen.ir import control
from codegen.ir.expr import Var, evaluate
from codegen.support.files import shipped
from codegen.txn import ops
from codegen.txn.build import build_stream
from codegen.txn.reader import read_stream

WRITTEN = [form for form in ops.ENCODINGS["0.1"].values() if form.macro]


def binary(op, version=0x0100):
    words = [0x06040000 | version, 0x108, 1, 16 + 4 * len(op), *op]
    return struct.pack(f"<{len(words)}I", *words)


@pytest.mark.parametrize("form", WRITTEN, ids=lambda form: form.name)
def test_constants_and_run_time_values_are_read_back(form):
    values = [3 + k for k in range(len(form.parameters))]
    data = [7, 8] if "count" in form.parameters else []
    words = form.encode(values, data)
    (op,) = read_stream(binary(words)).ops(Report())
    assert (op.form, list(op.data), op.origin) == (form, data, None)
    given = dict(zip(form.parameters, values, strict=True))
    assert {name: op[name] for name in form.fields} == {n: given.get(n, 0) for n in form.fields}

    variables = {Var(name, 0, 255): value for name, value in given.items()}
    assert [evaluate(word, variables) for word in form.encode(list(variables), data)] == words


@pytest.mark.parametrize("form", WRITTEN, ids=lambda form: form.name)
def test_the_runtime_has_each_macro(form):
    text = "".join(path.read_text() for path in shipped("runtime_c").glob("*.h"))
    parameters = re.search(rf"#define {form.macro}\((.*?)\)", text)[1]
    assert len(parameters.split(",")) == len(form.parameters)


def test_a_row_of_the_table_is_all_that_another_encoding_needs(monkeypatch):
    short = ops.Form(ops.Opcode.WRITE, "- | register | value", ops.WRITE.text)
    monkeypatch.setitem(ops.ENCODINGS, "7.0", {short.opcode: short})
    text = codegen.disassemble(binary([0, 0x1D214, 2], version=7))
    assert "TXN 7.0 for npu2" in text
    assert "shim (0, 0) MM2S 0 queue = 0x00000002  start_bd=2" in text


def test_each_built_op_knows_its_statement_and_iteration():
    report = Report()
    module = read_file(shipped("templates").parent / "examples/pingpong.mlir", report)
    (program,) = compile_entries(module, module.entries, Options(), report)
    stream = build_stream(for_stream(program), [5], "xclbin", report)
    found = list(stream.ops(report))
    statements = {
        ops.Opcode.BLOCKWRITE: control.WriteBd,
        ops.Opcode.DDR_PATCH: control.WriteBd,
        ops.Opcode.WRITE: control.Push,
        ops.Opcode.TCT: control.TakeTokens,
    }
    for op in reversed(found):
        assert isinstance(op.origin.statement, statements.get(op.opcode, object))
    patches = [op for op in found if op.opcode == ops.Opcode.DDR_PATCH and op.origin.iterations]
    assert [op.origin.iterations[0].value for op in patches] == [1, 2, 3, 4]
    assert stream.origins.of(-1) is stream.origins.of(len(found)) is None

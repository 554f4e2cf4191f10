"""Whole outputs that people read. They show change; `make golden` rewrites them."""

import os

import pytest

import codegen
from codegen.cli import main
from tests.support.harness import ROOT, Compiled

GOLDEN = ROOT / "tests/golden"
PINGPONG, TOUR = ROOT / "examples/pingpong.mlir", GOLDEN / "tour.mlir"


def compare(name, text):
    text = text.replace(codegen.__version__, "VERSION")
    if os.environ.get("UPDATE_GOLDEN"):
        (GOLDEN / name).write_text(text)
    assert text == (GOLDEN / name).read_text()


@pytest.mark.parametrize(("source", "args"), [(PINGPONG, [3]), (TOUR, [48, 64, True])])
def test_c(source, args, tmp_path):
    codegen.emit_c(source, tmp_path, name=source.stem)
    for name in (f"{source.stem}.c", f"{source.stem}.h"):
        text = (tmp_path / name).read_text()
        compare(name, text)
        assert max(map(len, text.splitlines())) <= 100
    assert Compiled(source.read_text())(*args).status == "NPU_OK"


def test_firmware(tmp_path):
    codegen.emit_c(PINGPONG, tmp_path, name="firmware", backend="firmware")
    for name in ("firmware.c", "firmware.h"):
        compare(name, (tmp_path / name).read_text())


def test_ir(tmp_path, capsys):
    assert main(["emit", str(PINGPONG), "-o", str(tmp_path), "--print-ir", "all"]) == 0
    compare("pingpong.ir", capsys.readouterr().out)


def test_listing():
    compare("tour.listing", codegen.disassemble(codegen.build_txn(TOUR, [8, 64, True])))

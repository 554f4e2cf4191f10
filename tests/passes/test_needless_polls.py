"""`--optimize` drops a poll only where the design's dataflow proves it needless."""

import numpy as np
import pytest

import codegen
from codegen.cli import main
from tests.support.designs import free, loop, start, wait
from tests.support.harness import saved
from tests.support.pipelines import WORDS, adder, transfer, whole

pytestmark = pytest.mark.model

SIZE = 64
LIMIT = """%most = arith.constant 20 : index %fits = arith.cmpi ule, %n, %most : index
    cf.assert %fits, "too many rounds"\n"""


def rounds(declarations, inputs=1):
    """Each round reads the last one's output, so the rounds cannot be folded into one."""
    names = [f"{name}{k}" for name in "ab" for k in range(inputs)]
    body = "".join(
        transfer(name, f"0MM2S{'ab'.index(name[0])}", "ab".index(name[0]), 0, SIZE) + start(name)
        for name in names
    )
    body += transfer("c", "0S2MM0", 2, 0, SIZE, token=True) + start("c") + wait("c")
    body += transfer("d", "1MM2S0", 2, 0, SIZE, token=True) + start("d")
    body += transfer("e", "1S2MM0", 0, 0, SIZE, token=True) + start("e") + wait("d", "e")
    wire = "aie.flow(%shim1, DMA : 0, %shim1, DMA : 0)" if declarations else ""
    return whole(declarations + wire, LIMIT + loop(body + free(*names, *"cde")), ", %n: index")


def polls(source, **options):
    return codegen.disassemble(codegen.build_txn(source, [12], **options)).count("MASKPOLL")


def test_an_awaited_output_shows_that_its_inputs_have_gone(tmp_path):
    source = saved(rounds(adder(0, SIZE, 1)), tmp_path)
    assert polls(source) > 0 and polls(source, optimize=True) == 0
    assert codegen.check(source, optimize=True).ok
    hosts = np.ones((3, WORDS), np.int32)
    codegen.Model(source, optimize=True, schedule="lazy").run(*hosts, 12)
    assert (hosts[2, :SIZE] == 13).all()


def test_polls_stay_without_dataflow(tmp_path, capsys):
    source = saved(rounds(""), tmp_path)
    assert polls(source, optimize=True) > 0
    assert main(["txn", str(source), "--args=12", "--optimize", "-o", str(tmp_path / "s")]) == 0
    report = capsys.readouterr().err
    assert "words, in place of" in report and "since the file has no dataflow" in report


def test_polls_stay_where_the_output_needs_only_some_of_the_inputs(tmp_path):
    assert polls(saved(rounds(adder(0, SIZE, 1), inputs=2), tmp_path), optimize=True) > 0

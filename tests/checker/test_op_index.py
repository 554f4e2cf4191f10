"""`explain` takes an index as the driver reports it."""

import codegen
from codegen.cli import main
from tests.support.harness import ROOT, saved
from tests.support.rig import failure

GEMM, ARGS = ROOT / "examples/gemm.mlir", [32, 64, 32]


def test_hexadecimal_and_the_index_of_no_op(capsys):
    command = ["explain", str(GEMM), "--args=32,64,32", "--op"]
    assert main([*command, "0x0000000B"]) == 0 and "(op 11," in capsys.readouterr().out
    assert main([*command, "0xffffffff"]) == 0 and "begun no op" in capsys.readouterr().out


def test_the_firmware_may_count_from_one(tmp_path):
    source = saved(
        """from codegen.lang import *
design = Design("npu1")
@design.sequence
def main(data: Buffer[i32, 64]):
    first, second = [design.shim(0).mm2s(k).start(data, token=True) for k in (0, 1)]
    first.wait()
    second.wait()
""",
        tmp_path,
    )
    count = memoryview(codegen.build_txn(source)).cast("I")[2]
    assert f"--op {count - 1}" in failure("usage", codegen.explain, source, op=count).help
    assert f"this wait, --op {count - 2}" in codegen.explain(source, op=count - 1)
    assert "from 1" not in codegen.explain(source, op=count - 2)
    assert "npu1 reports 0" in codegen.explain(source, op=0)
    assert "npu1" not in codegen.explain(GEMM, ARGS, op=0)

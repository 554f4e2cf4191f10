"""`codegen mlir` keeps to the arithmetic and the chains that mlir-aie can lower."""

import re
from itertools import product

import numpy as np
import pytest

import codegen
from tests.python.effects import effects
from tests.support.harness import Compiled, saved
from tests.support.rig import failure, load

LOWERED = """constant addi subi muli divsi divui remsi remui andi ori xori shli shrsi shrui cmpi
select extsi extui trunci index_cast""".split()
EDGES = [0, 1, 2, 7, 1 << 31, (1 << 32) - 1, 1 << 32, 3037000499, 3037000500, (1 << 63) - 1]
VALUES = sorted({*EDGES, *(-n for n in EDGES), -(1 << 63)})


def sequence(parameters, body):
    return f"""from codegen.lang import *
design = Design("npu2")
shim, mem = design.shim(0), design.memtile(0)
l2 = mem.buffer("l2", i32, 4, 16, address=0)
design.connect(mem.mm2s(0), shim.s2mm(0))
@design.sequence
def main({parameters}):
    {body}
"""


@pytest.mark.parametrize(
    "expression", ["a // b", "-(-a // 7)", "(a & 255) // 7", "min(a, b)", "max(a, b)", "a * b"]
)
def test_expanded_arithmetic_is_exact(expression, tmp_path):
    body = f"v = {expression}; shim.write(0, v & 0xFFFFFFFF); shim.write(4, v >> 32 & 0xFFFFFFFF)"
    printed = codegen.to_mlir(saved(sequence("a: Scalar[i64], b: Scalar[i64]", body), tmp_path))
    assert set(re.findall(r"arith\.(\w+)", printed)) <= set(LOWERED)
    compiled = Compiled(printed)
    for a, b in product(VALUES, repeat=2):
        result = compiled.call(a, b, capacity=16)
        is_undefined = (expression, b) == ("a // b", 0) or ("-a" in expression and a == VALUES[0])
        if is_undefined or (exact := eval(expression)) not in range(-(1 << 63), 1 << 63):
            assert result.status == "NPU_ERR_ASSERTION"
        else:
            low, high = (write[-1] for write in effects(result.words))
            assert high << 32 | low == exact % (1 << 64), (a, b)


def ring(chain):
    fill = "; ".join(f"l2[{k}, 0] = {k + 1}" for k in range(4))
    drain = "shim.s2mm(0).start(out, token=True).wait()"
    return sequence(
        "out: Buffer[i32, 112]", f"{fill}; mem.mm2s(0).start({chain}, endless=True); {drain}"
    )


STEPPING = "l2.strided([2, 1, 1, 16], [16, 0, 0, 1])"


@pytest.mark.parametrize(
    ("chain", "rows"),
    [
        ("l2[1]", [2]),
        ("l2[2], l2[0], l2[3]", [3, 1, 4]),
        ("Descriptor(l2[2], id=5), l2[0]", [3, 1]),
        (f"Descriptor({STEPPING}, id=5)", [1, 2]),
    ],
)
def test_an_endless_chain_never_branches_to_its_entry_block(chain, rows, tmp_path):
    printed = codegen.to_mlir(saved(ring(chain), tmp_path))
    assert not re.search(r"\{\s*\^", printed) and "^bd0" not in printed
    for text in (ring(chain), printed):
        assert load(text).run()["out"][::16].tolist() == np.resize(rows, 7).tolist()
    if "id=" in chain:
        streams = (codegen.build_txn(saved(text, tmp_path)) for text in (ring(chain), printed))
        assert len(set(streams)) == 1


def test_a_ring_that_a_copy_would_change_is_refused(tmp_path):
    assert "id=" in failure("bad-chain", codegen.to_mlir, saved(ring(STEPPING), tmp_path)).help

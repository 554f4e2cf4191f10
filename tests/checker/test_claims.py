"""Claims that `check` and `explain` must not make."""

import json

import pytest

import codegen
from tests.support.designs import free, start, wait
from tests.support.harness import saved
from tests.support.pipelines import transfer, whole
from tests.support.rig import block, push, shim_bd, stream_of, token

pytestmark = pytest.mark.model

N = ", %n: index"
SEND = transfer("t", "0MM2S0", 0, 0, 64, token=True)


@pytest.fixture
def check(tmp_path):
    return lambda text, *args, **options: codegen.check(saved(text, tmp_path), *args, **options)


def codes(verdict):
    return [item.code for item in verdict.diagnostics]


def test_a_token_that_a_branch_has_borrowed_proves_nothing(check):
    big = "%k = arith.constant 100000 : index\n%big = arith.cmpi sgt, %n, %k : index\n"
    body = f"scf.if %big {{ {wait('t')} }}\n{wait('t')}scf.if %big {{ {start('t')} }}"
    (sequence,) = json.loads(check(whole("", big + SEND + start("t") + body, N)).to_json())[
        "sequences"
    ]
    assert sequence["proved"] == ["no pool runs dry", "no queue overflows"]


def test_safe_reuse_leaves_a_later_pin_its_id(check):
    pinned = transfer("u", "0MM2S1", 0, 0, 64).replace(") aie.end", ") {bd_id = 0 : i32} aie.end")
    text = whole(
        "", transfer("t", "0MM2S0", 0, 0, 64) + start("t") + free("t") + pinned + start("u")
    )
    assert codes(check(text, safe_reuse=False)) == ["live-descriptor"]
    assert codes(check(text)) == []


def test_explain_finds_a_push_in_a_block_write(tmp_path):
    ops = *shim_bd(0, 64), block(0x1D214, [push(0, issue=True)]), token(0, 0, 1)
    (tmp_path / "s.bin").write_bytes(stream_of(*ops))
    assert "when this task has finished (op 2)" in codegen.explain(tmp_path / "s.bin", op=3)

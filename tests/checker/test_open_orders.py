"""Faults that the first run of a check does not show, and claims that it must not make."""

import json

import pytest

import codegen
from tests.support.designs import free, loop, start, wait
from tests.support.harness import ROOT, saved
from tests.support.pipelines import transfer, whole
from tests.support.rig import block, poll, push, shim_bd, stream_of, token, write

pytestmark = pytest.mark.model

MEMTILE = """%mem = aie.tile(0, 1)
%b = aie.buffer(%mem) {{address = 0 : i32}} : memref<64xi32>
%go = aie.lock(%mem, 0)
%done = aie.lock(%mem, 1)
aie.flow(%mem, DMA : 0, %shim0, DMA : 0)
aie.flow(%mem, DMA : 1, %shim0, DMA : 1)
aie.memtile_dma(%mem) {{ {} aie.end }}
"""
SENDER = """aie.dma(MM2S, {}) [{{ aie.use_lock(%go, AcquireGreaterEqual, 1)
  aie.dma_bd(%b : memref<64xi32>) aie.use_lock(%done, Release, 1) }}]
"""
GO, N = "aiex.set_lock(%go, 1)\n", ", %n: index"
SEND = transfer("t", "0MM2S0", 0, 0, 64, token=True)


@pytest.fixture
def check(tmp_path):
    return lambda text, *args, **options: codegen.check(saved(text, tmp_path), *args, **options)


def codes(verdict):
    return [item.code for item in verdict.diagnostics]


def receive(length):
    return transfer("o", "0S2MM0", 1, 0, length, token=True) + start("o")


def test_a_lock_that_is_set_twice_may_lose_a_unit(check):
    text = whole(MEMTILE.format(SENDER.format(0)), GO + receive(128) + GO + wait("o"))
    assert codes(check(text)) == ["deadlock"]


def test_a_second_consumer_of_a_lock_counts_even_if_it_loses_the_first_run(check):
    text = whole(MEMTILE.format(SENDER.format(0) + SENDER.format(1)), receive(64) + GO + wait("o"))
    assert "several producers or consumers" in str(check(text))


def test_a_poll_for_a_running_channel_may_miss_it(tmp_path):
    running = poll(0x1D228, 1 << 19, 1 << 19)
    (tmp_path / "s.bin").write_bytes(stream_of(*shim_bd(0, 64), write(0x1D214, push(0)), running))
    assert codes(codegen.check(tmp_path / "s.bin")) == ["deadlock"]


def test_a_token_that_a_branch_has_borrowed_proves_nothing(check):
    big = "%k = arith.constant 100000 : index\n%big = arith.cmpi sgt, %n, %k : index\n"
    body = f"scf.if %big {{ {wait('t')} }}\n{wait('t')}scf.if %big {{ {start('t')} }}"
    (sequence,) = json.loads(check(whole("", big + SEND + start("t") + body, N)).to_json())[
        "sequences"
    ]
    assert sequence["proved"] == ["no pool runs dry", "no queue overflows"]


def test_a_given_value_that_is_always_refused_is_a_finding(check):
    body = loop(
        transfer("t", "0MM2S0", 0, "%x", 64, token=True) + start("t") + wait("t") + free("t")
    )
    text = whole("", body, ", %x: i32" + N)
    assert codes(check(text, {"x": 8})) == [] and codes(check(text, {"x": 9000})) == [
        "out-of-bounds"
    ]


@pytest.mark.no_sanitize
def test_the_smallest_arguments_are_found_in_a_huge_range():
    (finding,) = codegen.check(
        ROOT / "examples/pingpong.mlir", [range(1, 2_000_000_000)]
    ).diagnostics
    assert finding.arguments == {"blocks": 4097}


def test_relying_on_what_a_route_buffers_is_said(check):
    body = transfer("t", "0MM2S0", 0, 0, 32, token=True) + start("t") + wait("t")
    text = whole("aie.flow(%shim0, DMA : 0, %shim0, DMA : 0)", body + receive(32) + wait("o"))
    assert "hardware buffers as much" in str(check(text))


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

"""Each kind of container gives the design that was written into it, and damage gives an error."""

import random

import numpy as np
import pytest

import codegen
from codegen.cli import main
from codegen.support import limits
from tests.support.containers import (
    Setup,
    full_elf,
    loading,
    through_core,
    through_memtile,
    words,
    xclbin,
)

SHIM, MEM, CORE = (0, 0), (0, 1), (0, 2)
COPY = """aie.device(npu1_1col) {
  %shim = aie.tile(0, 0)
  aie.shim_dma_allocation @in(%shim, MM2S, 0)
  aie.shim_dma_allocation @out(%shim, S2MM, 0)
  aie.runtime_sequence(%x: memref<32xi32>, %y: memref<32xi32>) {
    aiex.npu.dma_memcpy_nd(%x[0, 0, 0, 0][1, 1, 1, 32][0, 0, 0, 1])
      {id = 0 : i64, metadata = @in} : memref<32xi32>
    aiex.npu.dma_memcpy_nd(%y[0, 0, 0, 0][1, 1, 1, 32][0, 0, 0, 1])
      {id = 1 : i64, metadata = @out, issue_token = true} : memref<32xi32>
    aiex.npu.dma_wait {symbol = @out}
  }
}"""
IDLE = words(0x06030100, 0x101, 0, 16)
PACKINGS = {
    "CDO": Setup.cdo,
    "PDI": Setup.pdi,
    "transformed": lambda setup: setup.pdi(transformed=True),
    "xclbin": Setup.xclbin,
    "ELF": lambda setup: full_elf({1: setup.pdi()}, {"main:run": IDLE}),
}


@pytest.fixture
def stream(saved):
    return codegen.build_txn(saved(COPY, "copy.mlir"))


@pytest.fixture
def refusal(saved):
    def refuse(data, **options):
        with pytest.raises(codegen.CodegenError) as caught:
            codegen.inspect(saved(data), **options)
        (error,) = caught.value.diagnostics
        return f"{error.code}: {error.message}"

    return refuse


def copied(model, stream):
    x, y = np.arange(32, dtype=np.int32), np.zeros(32, np.int32)
    model.run_stream(stream, x, y)
    return y.tolist()


@pytest.mark.parametrize("packing", PACKINGS)
def test_every_packing_gives_the_design(saved, packing):
    setup = through_core().block(CORE, 0x100, [1, 2, 3])
    facts = codegen.inspect(saved(PACKINGS[packing](setup)), device="pdi_1")
    assert [(r["from"], r["to"], r["switches"]) for r in facts["routes"]] == [
        ([0, 0, "DMA", 0], [0, 2, "DMA", 0], 3),
        ([0, 2, "DMA", 0], [0, 0, "DMA", 0], 3),
    ]
    assert [channel["chain"] for channel in facts["channels"]] == [
        [
            {
                "bd": 0,
                "address": 0x400,
                "words": 16,
                "acquire": [0, -1],
                "release": [1, 1],
                "next": 0,
            }
        ],
        [
            {
                "bd": 1,
                "address": 0x2000,
                "words": 16,
                "acquire": [3, -1],
                "release": [2, 1],
                "next": 1,
            }
        ],
    ]
    assert facts["locks"] == [[0, 2, 0, 1], [0, 2, 2, 1]]
    assert facts["cores_enabled"] == [[0, 2]]
    assert (facts["program_bytes"], facts["data_bytes"]) == ([[0, 2, 1200]], [[0, 2, 12]])


@pytest.mark.parametrize("packing", PACKINGS)
def test_the_model_moves_data_through_it(saved, stream, packing):
    model = codegen.Model(saved(PACKINGS[packing](through_memtile())), device="npu1")
    assert copied(model, stream) == list(range(32))


def test_initial_data_and_a_pattern_reach_the_host(saved, stream):
    setup = through_memtile().lock(MEM, 0, 0).lock(MEM, 1, 1).block(MEM, 0, range(100, 132))
    setup.write(MEM, 0xA0028, 1).write(MEM, 8, 0xFF00, mask=0xF00)  # BD 1 takes every other word.
    model = codegen.Model(saved(setup.xclbin()), device="npu1")
    assert model.buffer("buffer_0_1_0x0").tolist() == [100, 101, 0xF66, *range(103, 132)]
    assert copied(model, stream)[:16] == [100, 0xF66, *range(104, 132, 2)]


def test_wide_addresses_and_padding_commands(saved):
    setup = Setup().add(0x108, 0, 0x21F000, 0x35).add(0x111, 7).add(0x107, 0, 0x21F000, 0xF, 2)
    assert codegen.inspect(saved(setup.cdo()))["locks"] == [[0, 2, 0, 0x32]]


def test_a_reset_undoes_a_start_and_stops_a_core(saved):
    setup = through_core().write(CORE, 0x1DE00, 2, mask=2).write(CORE, 0x32000, 2, mask=2)
    facts = codegen.inspect(saved(setup.cdo()))
    assert ([c["direction"] for c in facts["channels"]], facts["cores_enabled"]) == (["MM2S"], [])


def test_cascades_join_cores_that_face_each_other(saved):
    setup = Setup()
    for tile, sides in {(0, 3): 0, (0, 2): 2, (1, 2): 1, (1, 3): 0}.items():
        setup.write(tile, 0x36060, sides).core(tile)
    assert codegen.inspect(saved(setup.cdo()))["cascades"] == [[[0, 2], [1, 2]], [[0, 3], [0, 2]]]


def test_a_kernel_picks_its_pdi(saved, stream):
    path = saved(xclbin({"a:x": Setup().shim().pdi(), "b:y": through_memtile().pdi()}))
    facts = codegen.inspect(path)
    assert [tuple(k.values()) for k in facts["kernels"]] == [
        ("a:x", 0x901, "pdi_1"),
        ("b:y", 0x902, "pdi_2"),
    ]
    assert [len(pdi["routes"]) for pdi in facts["pdis"].values()] == [0, 2]
    assert copied(codegen.Model(path, device="npu1", sequence="b"), stream) == list(range(32))
    with pytest.raises(codegen.CodegenError, match="--sequence a:x; --sequence b:y"):
        codegen.Model(path, device="npu1")


def test_a_full_elf_runs_the_pdi_that_its_stream_loads(saved, stream):
    pdis = {0: Setup().shim().pdi(), 7: through_memtile().pdi()}
    path = saved(full_elf(pdis, {"good:run": loading(7, IDLE), "other:run": IDLE}))
    facts = codegen.inspect(path)
    assert [kernel["name"] for kernel in facts["kernels"]] == ["good:run", "other:run"]
    assert (facts["device"], list(facts["pdis"])) == ("npu1", [".pdi.0", ".pdi.7"])
    assert codegen.check(path, device="good").ok
    assert copied(codegen.Model(path, device="pdi_0"), loading(7, stream)) == list(range(32))


def test_the_npu_is_never_guessed(saved, stream, refusal):
    narrow, wide = through_memtile().xclbin(4), through_memtile().xclbin(8)
    assert codegen.inspect(saved(narrow))["device"] is None
    assert codegen.inspect(saved(wide))["device"] == "npu2"
    assert codegen.inspect(saved(Setup().core((5, 2)).cdo()))["device"] == "npu2"
    with pytest.raises(codegen.CodegenError, match="--device npu1"):
        codegen.Model(saved(narrow))
    assert codegen.check(saved(narrow), stream=stream).ok
    assert "--device says npu1, but the width of 8 columns says npu2" in refusal(
        wide, device="npu1"
    )


def test_a_container_has_no_sequence_to_compile(saved, tmp_path, capsys):
    assert main(["emit", str(saved(through_core().xclbin())), "-o", str(tmp_path)]) == 1
    assert "error[no-sequence]: this is an xclbin" in capsys.readouterr().err


def changed(data, offset, *values):
    return data[:offset] + words(*values) + data[offset + 4 * len(values) :]


GOOD = through_memtile()
PARTITION = 0x1C8 + 80 + 88
DAMAGE = {
    "bad-container: at byte 0: the xclbin takes": GOOD.xclbin()[:-1],
    "bad-container: this xclbin has no AIE_PARTITION": changed(GOOD.xclbin(), 0x1C8 + 40, 18),
    "too-large: at byte 0: there are more than 65,536": changed(GOOD.xclbin(), 0x1C0, 1 << 31),
    "too-large: at byte 624: there are more than 256": changed(GOOD.xclbin(), PARTITION + 120, 999),
    "bad-container: the file holds no PDI": xclbin({}),
    "unsupported-device: the partition is 9 columns": GOOD.xclbin(9),
    "bad-container: at byte 140: the checksum": changed(GOOD.pdi(), 0x30, 1),
    "bad-container: at byte 20: the PDI has 2 images": changed(GOOD.pdi(), 0x14, 2),
    "bad-container: at byte 8: the CDO has version 0x300": changed(GOOD.cdo(), 8, 0x300),
    "unsupported-op: at byte 20: a command of the CDO polls": Setup().add(0x106, *[0] * 5).cdo(),
    "bad-container: at byte 20: the command 0x103 has 1 words": Setup().add(0x103, 0).cdo(),
    "is in tile (1, 2), outside the partition": Setup().core((1, 2)).xclbin(),
    "is not to the address of a word": Setup().write(CORE, 2, 0).cdo(),
    "runs past the end of its tile": Setup().block(CORE, 0xFFFFC, [0, 0]).cdo(),
    "not-modelled: the switch of tile (0, 2) merges": Setup().switch(CORE, 0x808, 1).cdo(),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_damage_is_named(refusal, message):
    assert message in refusal(DAMAGE[message])


@pytest.mark.parametrize(
    "limit", ["CDO_COMMANDS", "CONFIGURATION_WORDS", "ROUTE_STEPS", "STATIC_STARTS"]
)
def test_limits(refusal, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 1)
    assert refusal(through_memtile().start(MEM, "S2MM0", 0).cdo()).startswith("too-large")


@pytest.mark.parametrize("packing", PACKINGS)
def test_any_bytes_give_a_design_or_an_error(saved, packing):
    rng, setup = random.Random(packing), through_core()
    setup.commands = [(id, payload[:10]) for id, payload in setup.commands + GOOD.commands]
    good, outcomes = PACKINGS[packing](setup), set()
    for _ in range(150):
        data = bytearray(good[: rng.randrange(8, len(good))] if rng.random() < 0.1 else good)
        for _ in range(rng.randint(1, 4)):
            at = rng.choice([k for k in rng.choices(range(len(data)), k=9) if data[k]] or [0])
            data[at] = rng.choice([0, 255, data[at] ^ 1 << rng.randrange(8), rng.randrange(256)])
        try:
            outcomes.add(codegen.inspect(saved(data))["version"])
        except codegen.CodegenError:
            outcomes.add("refused")
    assert outcomes == {1, "refused"}

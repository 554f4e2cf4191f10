"""What a stream and the model each need of a design, and the descriptors of static programs."""

import pytest

from codegen import CodegenError, to_mlir
from codegen.diag import Report
from codegen.driver.guesses import Guesses
from codegen.driver.inputs import read_file
from tests.support.designs import HOST, descriptors, design, ops, start, stream, task
from tests.support.harness import diagnose, saved

L2 = "%l2 : memref<8192xi32>"


def configuration(extra, folder):
    report = Report()
    module = read_file(saved(design("", HOST, extra), folder), report)
    return Guesses(module, report).configuration(*module.images)


def static(block):
    return f"""aie.memtile_dma(%mem) {{ aie.dma_start(MM2S, 0, ^bd, ^end)
        ^bd: {block} aie.next_bd ^end ^end: aie.end }}"""


def dynamic(block):
    body = f"%t = aiex.dma_configure_task(%mem, MM2S, 0) {{ {block} aie.end }}\n"
    return design(body + start("t"), HOST)


def locked(action, wanted, added):
    return f"""aie.use_lock(%full, {action}, {wanted}) aie.dma_bd({L2} len = 4)
        aie.use_lock(%empty, Release, {added})"""


def lock_fields(word):
    """Decodes word 7 of a memtile's descriptor: the enable bit, and both signed values."""
    return word >> 15 & 1, *((word >> shift & 127 ^ 64) - 64 for shift in (8, 24))


def static_word(block, folder):
    (bd,) = configuration(static(block), folder).bds
    return bd.tile.bd_words(bd.fields)[7]


@pytest.mark.parametrize(
    ("action", "wanted", "added", "fields"),
    [
        ("AcquireGreaterEqual", 1, 1, (1, -1, 1)),
        ("AcquireGreaterEqual", 63, 63, (1, -63, 63)),
        ("Acquire", 0, -1, (1, 0, -1)),
        ("Acquire", 63, -64, (1, 63, -64)),
    ],
)
def test_tasks_and_static_programs_encode_locks_alike(action, wanted, added, fields, tmp_path):
    block = locked(action, wanted, added)
    ((_, words),) = descriptors(ops(stream(dynamic(block))))
    assert lock_fields(words[7]) == fields
    assert static_word(block, tmp_path) == words[7]


@pytest.mark.parametrize(
    "block",
    [
        locked("AcquireGreaterEqual", 64, 1),
        locked("Acquire", 64, 1),
        locked("Acquire", -1, 1),
        locked("Acquire", 1, 64),
        locked("Acquire", 1, -65),
    ],
)
def test_tasks_and_static_programs_refuse_the_same_lock_values(block, tmp_path):
    (in_task,) = diagnose(dynamic(block))
    with pytest.raises(CodegenError) as caught:
        static_word(block, tmp_path)
    (in_program,) = caught.value.diagnostics
    assert in_task.code == in_program.code == "field-range"
    assert in_task.message.endswith(in_program.message)


def test_an_acquire_of_at_least_0_is_never_encoded_as_one_of_exactly_0(tmp_path):
    block = locked("AcquireGreaterEqual", 0, 1)
    assert lock_fields(static_word(block, tmp_path)) == (0, 0, 1)
    assert [found.code for found in diagnose(dynamic(block))] == ["field-range"]


@pytest.mark.parametrize(
    ("extra", "code"),
    [
        ("%b = aie.buffer(%nowhere) : memref<4xi32>", "undefined-name"),
        ("%b = aie.buffer(%core) : memref<?xi32>", "bad-buffer"),
        ("%b = aie.buffer(%core) : memref<4xi8> = dense<[1, 2]>", "syntax"),
        ("%k = aie.lock(%core, 16)", "bad-lock"),
        ("%k = aie.lock(%core, 1) {init = 64 : i32}", "field-range"),
        ("aie.flow(%core, DMA : 2, %mem, DMA : 0)", "bad-channel"),
        ("aie.packet_flow(32) { aie.packet_source<%core, DMA : 0> }", "field-range"),
        ("aie.core(%mem) { aie.end }", "bad-tile"),
        ("aie.core(%core) { not even MLIR }", "syntax"),
        (static(f"aie.dma_bd({L2} offset = 8192 len = 4)"), "out-of-bounds"),
        (static(f"aie.dma_bd({L2}) aie.dma_bd({L2})"), "bad-chain"),
    ],
)
def test_a_faulty_declaration_stops_the_model_and_not_a_stream_that_ignores_it(
    extra, code, tmp_path
):
    body = task("t", on="%shim, S2MM, 0") + start("t")
    assert stream(design(body, HOST, extra)) == stream(design(body, HOST))
    with pytest.raises(CodegenError) as caught:
        configuration(extra, tmp_path)
    assert [found.code for found in caught.value.diagnostics] == [code]


SCRIPT = """from codegen.lang import *
design = Design("npu2")
shim, mem = design.shim(0), design.memtile(0)
mem.buffer("rows", i32, 16, 4, address=256)
mem.lock("full", 3, init=2)
mem.route_tokens()
design.connect(shim.mm2s(0, "source"), mem.s2mm(1))
design.connect(mem.mm2s(0), shim.s2mm(1), packet=5)
@design.sequence
def nothing(): pass
"""


def test_both_front_ends_declare_the_same_design(tmp_path):
    def summary(text):
        report = Report()
        module = read_file(saved(text, tmp_path), report)
        found = Guesses(module, report).configuration(module.images[0])
        return (
            [(m.name, str(m.tile), m.address, m.shape) for m in found.memories],
            [(s.lock.name, s.lock.id, s.initial) for s in found.locks],
            [(str(f.source), str(f.destination), f.packet_id) for f in found.flows],
            [str(tile) for tile in found.token_routes],
            {name: str(channel) for name, channel in found.channels.items()},
        )

    assert summary(SCRIPT) == summary(to_mlir(saved(SCRIPT, tmp_path)))
    assert summary(SCRIPT) == (
        [("@rows", "tile (0, 1)", 256, (16, 4))],
        [("@full", 3, 2)],
        [
            ("tile (0, 0) MM2S 0", "tile (0, 1) S2MM 1", None),
            ("tile (0, 1) MM2S 0", "tile (0, 0) S2MM 1", 5),
        ],
        ["tile (0, 1)"],
        {"source": "tile (0, 0) MM2S 0"},
    )

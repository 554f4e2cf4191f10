"""Instrumented C, and the model's counters."""

import json
import re

import numpy as np
import pytest

import codegen
from codegen.cli import main
from codegen.sim import firmware
from tests.profile.overlay import METRIC, NO_SHIMS, assembly, ini, script
from tests.support.harness import CC, ROOT, STRICT, Compiled, emit, run, saved, with_each_compiler
from tests.support.rig import COUNT, at, bare, codes, failure, load, peek, quietly, stream_of, write

pytestmark = pytest.mark.model

HALO = ROOT / "examples/halo.mlir"
INTO_STAMP_2 = {"(5, 1) -> (9, 1)", "(13, 1) -> (9, 1)"}
RELAY = """from codegen.lang import *
design = Design("npu2")
left, right = design.memtile(0), design.memtile(1)
a, b = (tile.buffer(f"b{tile.column}", i32, 64, address=0) for tile in (left, right))
design.connect(design.shim(0).mm2s(0), left.s2mm(0))
design.connect(left.mm2s(0), right.s2mm(4))
for tile in (left, right): tile.route_tokens()
@design.sequence
def relay(data: Buffer[i32, 4096], n: Scalar[i32, 0:64]):
    for i in range(n):
        with scope():
            left.s2mm(0).start(a)
            design.shim(0).mm2s(0).start(data[:64])
        with scope():
            right.s2mm(4).start(b[: i + 1])
            left.mm2s(0).start(a[: i + 1])
        layer_boundary()
"""


def layers_of(profile, name):
    return [row for row in profile.rows if row.name == name and row.layer is not None]


@pytest.mark.parametrize("profile", ["auto", ROOT / "examples/xrt.ini"])
@pytest.mark.parametrize("schedule", ["eager", "lazy"])
def test_slowing_a_stamp_points_at_the_paths_into_it(profile, schedule):
    model = codegen.Model(HALO, profile=profile, schedule=schedule)
    model.slow(range(8, 12), 4)
    paths = model.run(layers=3).profile.paths
    assert {path.name for path in paths[:2]} == INTO_STAMP_2 and len(paths) == 10
    assert paths[1].efficiency <= 0.25 < paths[2].efficiency


def test_the_counters_agree_with_the_summary_and_the_timeline(tmp_path):
    model = codegen.Model(HALO, profile="auto")
    model.slow(range(8, 12), 3)
    result = model.run(layers=5)
    result.save_timeline(tmp_path / "t.json")
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    tracks = {
        event["args"]["name"]: event["tid"] for event in events if event["name"] == "thread_name"
    }
    for path in result.profile.paths:
        sender, column = (int(end.strip("( ").split(",")[0]) for end in path.name.split("->"))
        channel = 1 if sender < column else 2
        assert path.bytes == result.channels[f"{column},1,S2MM{channel}"].bytes == 5 * 1024
        if path.name in INTO_STAMP_2:
            track = tracks[f"tile ({column}, 1) S2MM {channel}"]
            busy = sum(e["dur"] for e in events if e.get("tid") == track and e["name"] == "working")
            assert path.running + path.stalled == round(1000 * busy) == 3 * path.running
    shims = [row for row in result.profile.rows if row.kind == "shim" and row.layer is None]
    assert sum(row.bytes for row in shims) == 6 * 6144


@pytest.mark.parametrize("backend", ["txn", "firmware"])
def test_each_iteration_of_a_loop_is_a_layer(backend):
    model = load(RELAY, profile="auto", backend=backend)
    for _ in range(2):  # Each call starts its counters from 0.
        profile = model.run(n=5).profile
        assert [row.bytes for row in layers_of(profile, "(0, 1) -> (1, 1)")] == [4, 8, 12, 16, 20]
        assert [row.bytes for row in layers_of(profile, "(0, 0) MM2S 0")] == [256] * 5
    result = quietly(model.run, n=0)
    assert result.profile is None and codes(result) == ["missing-samples"]


def test_a_receiver_that_starts_late_is_a_stall_and_a_late_sender_is_none():
    swapped = RELAY.replace("            left.mm2s(0).start(a[: i + 1])\n", "").replace(
        "            right.s2mm",
        "            left.mm2s(0).start(a[: i + 1])\n            right.s2mm",
    )
    early, late = (
        load(text, profile="auto").run(n=1).profile.paths[0] for text in (RELAY, swapped)
    )
    assert early.stalled == 0 and late.stalled > 200


def test_the_stream_and_its_debug_buffer(tmp_path):
    compiled = Compiled(RELAY, profile="auto")
    stream = np.array(compiled.words(3), np.uint32).tobytes()
    assert codegen.disassemble(stream).count("READ_REGS") == 3
    model = load(RELAY)
    model.run_stream(stream, COUNT.copy())
    handle = model._sim.handle
    count = handle.ffi.new("size_t *")
    (tmp_path / "debug.bin").write_bytes(
        bytes(handle.ffi.buffer(handle.debug_words(count), 4 * count[0])) + bytes(1000)
    )
    emit(RELAY, tmp_path, profile="auto")
    profile = codegen.profile_report(tmp_path / "debug.bin", plan=tmp_path / "seq.profile.json")
    assert [row.bytes for row in layers_of(profile, "(0, 1) -> (1, 1)")] == [4, 8, 12]
    (tmp_path / "insts.bin").write_bytes(stream)
    mistaken = tmp_path / "insts.bin"
    error = failure(
        "bad-samples", codegen.profile_report, mistaken, plan=tmp_path / "seq.profile.json"
    )
    assert "instruction stream" in error.message


def test_without_the_flag_a_boundary_changes_nothing(tmp_path):
    for text, op in ((RELAY, "layer_boundary()"), (HALO.read_text(), "ctl.layer_boundary")):
        texts = []
        for source in (text, text.replace(op, "pass" if "()" in op else "")):
            emit(source, tmp_path, backend="firmware")
            texts.append([(tmp_path / name).read_text() for name in ("seq.c", "seq.h")])
        assert texts[0] == texts[1] and not (tmp_path / "seq.profile.json").exists()
    assert "ctl.layer_boundary" in codegen.to_mlir(saved(RELAY, tmp_path))


@with_each_compiler
def test_instrumented_c_is_clean(compiler, tmp_path):
    (tmp_path / "one.ini").write_text(ini(METRIC, NO_SHIMS, "memory_tile_input_ports={5,1:1}"))
    for text, backend, profile in [
        (RELAY, "both", "auto"),
        (HALO.read_text(), "firmware", tmp_path / "one.ini"),
    ]:
        emit(text, tmp_path, backend=backend, profile=profile)
        (tmp_path / "use.c").write_text(
            '#include "seq.h"\nsize_t words(int32_t n) { return seq_SAMPLE_WORDS(n); }\n'
        )
        run(*compiler, *STRICT, "-O2", "-c", "seq.c", "use.c", cwd=tmp_path)


SAMPLER = r"""
#include <stdio.h>
#include <stdlib.h>
#include "seq.h"
int main(void)
{
    uint32_t *array = calloc(8, 1 << 25);
    for (size_t capacity = 0; capacity <= seq_SAMPLE_WORDS(3); capacity++) {
        npu_controller c = {.base = (uintptr_t)array, .sample_capacity = capacity};
        c.samples = capacity ? malloc(4 * capacity) : NULL;
        if (seq_run(&c, 0, 3) != NPU_OK || c.sample_length != seq_SAMPLE_WORDS(3)) return 1;
        if (capacity == seq_SAMPLE_WORDS(3) - 1) fwrite(c.samples, 4, capacity, fopen("b", "wb"));
        free(c.samples);
    }
    return 0;
}
"""


def test_firmware_never_samples_past_the_end_of_its_buffer(tmp_path):
    emit(RELAY, tmp_path, backend="firmware", profile="auto")
    (tmp_path / "main.c").write_text(SAMPLER)
    run(*CC, "-fsanitize=address,undefined", "main.c", "seq.c", "-o", "main", cwd=tmp_path)
    run("./main", cwd=tmp_path, env={"ASAN_OPTIONS": "detect_leaks=0"})
    with pytest.warns(codegen.CodegenWarning, match="no room for 1 sample"):
        profile = codegen.profile_report(tmp_path / "b", plan=tmp_path / "seq.profile.json")
    assert len(layers_of(profile, "(0, 1) -> (1, 1)")) == 2
    emit(HALO.read_text(), tmp_path, backend="firmware", profile="auto")
    error = failure(
        "bad-samples", codegen.profile_report, tmp_path / "b", plan=tmp_path / "seq.profile.json"
    )
    assert "another counter plan" in error.message


def test_the_model_says_when_its_own_buffer_is_full(monkeypatch):
    monkeypatch.setattr(firmware, "SAMPLE_WORDS", 50)
    assert codes(quietly(load(RELAY, profile="auto", backend="firmware").run, n=9)) == [
        "missing-samples"
    ]


def test_the_model_carries_out_our_ct_script(tmp_path, capsys):
    text, _ = script(tmp_path, ini(METRIC), asm=assembly(tmp_path / "three", layers=3), design=HALO)
    ct, dump = tmp_path / "run.ct", tmp_path / "dump.json"
    ct.write_text(text)
    command = ["run", str(HALO), "--args=3", "--slow=8..11=4"]
    tables = []
    for more in (
        [*command, f"--ct={ct}", f"--samples={dump}"],
        ["profile", "report", str(dump), f"--ct={ct}"],
        [*command, "--profile"],
    ):
        assert main(more) == 0
        out = capsys.readouterr().out
        tables.append(out[out.index("path ") : out.index("shim ")])
    assert tables[0] == tables[1] == tables[2]
    assert "jprobe:aie_runtime_control2.asm:uc8:line7" in json.loads(dump.read_text())
    assert codes(quietly(codegen.Model(HALO, ct=ct).run, layers=2)) == ["missing-samples"]


def test_without_the_selection_both_pairs_watch_the_first_sender(tmp_path):
    listed = (ROOT / "examples/xrt.ini").read_text()
    (tmp_path / "run.ct").write_text(script(tmp_path, listed)[0])
    paths = codegen.Model(HALO, ct=tmp_path / "run.ct").run(layers=2).profile.paths
    assert {path.bytes for path in paths} == {0}  # MM2S 0 sends only after the last layer.


def test_the_detailed_shim_set_counts_back_pressure(tmp_path):
    (tmp_path / "xrt.ini").write_text(
        ini("tile_based_interface_tile_metrics=all:detailed_ddr_read_bandwidth")
    )
    model = codegen.Model(HALO, profile=tmp_path / "xrt.ini")
    model.delay("9,1,S2MM0", after=10)
    rows = [row for row in model.run(layers=1).profile.rows if row.layer is None]
    held = {row.name for row in rows if row.other["stream_backpressure"] > 10_000}
    assert held == {"(9, 0) MM2S 0"} and max(row.bytes for row in rows) == 6144


def test_a_counter_wraps_keeps_its_value_when_stopped_and_owns_up_to_other_events():
    model, counter = load(RELAY), at(1, 1, 0x91020)
    setup = [
        write(at(1, 1, 0xB0F00), 0x24),
        write(counter, 0xFFFFFFFF),
        write(counter - 32, 0x5050),
    ]
    model.run_stream(stream_of(*setup))
    model.run(n=2)
    model.run_stream(stream_of(write(counter - 32, 0)))
    model.run(n=2)
    assert peek(model, counter) == 2
    other = stream_of(write(counter - 32, 0x0101), [0x82, 24, 1, 0, counter, 0])
    assert codes(quietly(bare().run_stream, other)) == ["not-modelled"]


def test_only_the_first_device_of_a_file_is_instrumented_with_one_partition(tmp_path):
    device = """aie.device(npu2) @{} {{
      %left = aie.tile(0, 1)
      %right = aie.tile(1, 1)
      aie.flow(%left, DMA : 0, %right, DMA : 0)
      aie.runtime_sequence() {{ ctl.layer_boundary }}
    }}
    """
    source = saved(device.format("a") + device.format("b"), tmp_path)
    lines = METRIC, NO_SHIMS, "memory_tile_input_ports={1,1:1}", "config_one_partition=true"
    (tmp_path / "xrt.ini").write_text(ini(*lines))
    quietly(codegen.emit_c, source, tmp_path, profile=tmp_path / "xrt.ini", depfile=tmp_path / "d")
    counts = [(tmp_path / f"{name}_sequence.c").read_text().count("READ_REGS") for name in "ab"]
    assert counts == [1, 0] and "xrt.ini" in (tmp_path / "d").read_text()


def test_messages_keep_their_lines_when_probes_shift_the_ops(tmp_path):
    for backend in ("txn", "firmware"):
        model = load(RELAY, profile="auto", backend=backend)
        model.stall("1,1,S2MM4", after=1)
        error = failure("deadlock", model.run, n=3)
        assert error.line == 14 and "%i = 1" in error.message


def test_the_flows_are_those_of_the_configuration_that_is_loaded(tmp_path):
    inner = codegen.to_mlir(saved(RELAY, tmp_path))
    outer = """aie.device(npu2) @top {
      aie.runtime_sequence(%data: memref<4096xi32>, %n: i32) {
        aiex.configure @main { aiex.run @relay(%data, %n) : (memref<4096xi32>, i32) }
      }
    }
    """
    (path,) = load(outer + inner, device="top", profile="auto").run(n=2).profile.paths
    assert (path.name, path.bytes) == ("(0, 1) -> (1, 1)", 12)


def test_a_counted_transfer_after_the_last_boundary_gets_a_warning(tmp_path):
    (tmp_path / "xrt.ini").write_text(ini("tile_based_interface_tile_metrics=all:write_bandwidth"))
    with pytest.warns(codegen.CodegenWarning, match="after the last layer boundary") as caught:
        codegen.emit_c(HALO, tmp_path, backend="firmware", profile=tmp_path / "xrt.ini")
    line = HALO.read_text().splitlines()[caught[0].message.args[0].line - 1]
    assert line.strip() == "aiex.dma_start_task(%write)"


def test_a_stamp_that_passes_no_boundary_is_named():
    text = RELAY.split("@design")[0] + (
        "@design.sequence(controllers=2)\n"
        "def team():\n    if controller_id() == 1:\n        layer_boundary()\n"
    )
    (warning,) = quietly(load(text, profile="auto").run).warnings
    assert warning.message == "stamp 0 has no samples"


def test_the_model_takes_several_blocks_of_a_column_and_names_probes_that_it_skips(tmp_path):
    text, _ = script(tmp_path, ini(METRIC, NO_SHIMS), design=HALO)
    whole = codegen.Model(HALO, ct=saved_script(text, tmp_path)).run(layers=2).profile
    halves = re.sub(r"(jprobe:\S+:line)3,5(\n\{.*?\}\n)", r"\g<1>3\2\g<1>5\2", text, flags=re.S)
    ct = saved_script(halves + "jprobe:a.asm:uc0:annotation1\n{\n}\n", tmp_path)
    result = quietly(codegen.Model(HALO, ct=ct).run, layers=2)
    assert halves != text and result.profile.rows == whole.rows
    assert codes(result) == ["not-modelled"]
    ct = saved_script(text + "tracepoint:uc0:id1\n{\nwrite_reg(0x2191020, 0x0)\n}\n", tmp_path)
    failure("not-modelled", codegen.Model(HALO, ct=ct).run, layers=2)


def saved_script(text, folder):
    (folder / "run.ct").write_text(text)
    return folder / "run.ct"


def test_the_flag_may_stand_before_the_file_and_outputs_are_not_stdout(capsys):
    assert main(["run", "--profile", str(HALO), "--args=1"]) == 0
    assert "(5, 1) -> (9, 1)" in capsys.readouterr().out
    for flag in ("--samples=-", "--out=0=-"):
        with pytest.raises(SystemExit, match="2"):
            main(["run", str(HALO), "--args=1", "--profile", flag])
    with pytest.raises(TypeError, match="a path or 'auto'"):
        codegen.Model(HALO, profile=True)

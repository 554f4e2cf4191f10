"""`Model`: arrays, stand-ins, time, and the cache."""

import json
import os
import subprocess
import sys
import xml.etree.ElementTree as ElementTree

import ml_dtypes
import numpy as np
import pytest

import codegen
from benchmarks import workloads
from tests.support.designs import design, start, task, token_task, wait
from tests.support.harness import ROOT
from tests.support.rig import COUNT, failure, load

EXAMPLE = ROOT / "examples/pingpong.mlir"


def looped(**options):
    model = codegen.Model(EXAMPLE, **options)
    model.loopback("feed", "drain")
    return model


def test_arrays_are_used_in_place_and_go_by_position_or_name():
    model, out = looped(), np.zeros((2, 256), np.int32)
    assert model.run(COUNT, out, 2)[1] is out and (out.ravel() == COUNT[:512]).all()
    run = model.run(blocks=np.int64(1), input=COUNT[::2].tobytes())
    assert run["%output"].shape == (1048576,) and run["output"][255] == 510
    assert model.run(COUNT[::-1], None, 1)["output"][0] == 4095


@pytest.mark.parametrize(
    ("args", "named", "code"),
    [
        ((np.arange(256), 1), {}, "type-mismatch"),
        ((np.zeros(256, np.float32), 1), {}, "type-mismatch"),
        ((COUNT.astype(">i4"), 1), {}, "bad-buffer"),
        ((COUNT, COUNT, 1), {}, "bad-buffer"),
        ((COUNT[:100], 1), {}, "out-of-bounds"),
        (([1, 2], 1), {}, "usage"),
        ((COUNT, None, None, 1), {}, "usage"),
        ((COUNT, 1), {"input": COUNT.copy()}, "usage"),
        ((), {"blocks": 1.5}, "usage"),
        ((), {"blokcs": 1}, "usage"),
        ((), {"blocks": 5000}, "out-of-bounds"),
    ],
)
def test_wrong_arguments(args, named, code):
    failure(code, looped().run, *args, **named)


def test_a_buffer_of_no_fixed_size_holds_what_was_written():
    body = token_task("t", "offset = 2 len = 4", "%shim, S2MM, 0", "%o : memref<?xbf16>")
    model = load(design(body + start("t") + wait("t"), "%o: memref<?xbf16>"))
    model.source("out", np.array([1, 2, 3, 4.5], ml_dtypes.bfloat16))
    assert model.run()["o"].tolist() == [0, 0, 1, 2, 3, 4.5]


def test_unattached_channels_count_and_discard_and_the_summary_says_so():
    run = codegen.Model(EXAMPLE).run(2)
    with pytest.warns(codegen.CodegenWarning, match="made-up-data.*nothing feeds drain"):
        assert (run["output"][:513] == [*range(512), 0]).all()
    assert not run["input"].any()
    assert str(run).splitlines()[1:] == [
        "  channel                      tasks  bytes  peak queue  other end",
        "  tile (0, 0) S2MM 0 (@drain)      1  2,048           0  unattached: a counting source",
        "  tile (0, 0) MM2S 0 (@feed)       2  2,048           0  unattached: a sink",
        "  peak descriptors: 1 on tile (0, 0)",
    ]


def test_a_channel_takes_one_stand_in_of_its_own_direction():
    model = codegen.Model(EXAMPLE)
    for name in ("drain", "fed", "0,0,MM2S2", "9,0,MM2S0"):
        failure("usage", model.sink, name)
    model.run(1)
    failure("usage", model.sink, "feed")
    failure("usage", looped().source, "drain")
    assert "flow" in failure("usage", codegen.Model(ROOT / "examples/gemm.mlir").sink, "a").message
    with pytest.raises(ValueError, match="rate"):
        model.sink("0,0,MM2S1", rate=0)


def test_a_loopback_buffers_what_it_is_told_to():
    body = token_task("a") + token_task("o", on="%shim, S2MM, 0")
    text = design(body + start("a") + wait("a") + start("o") + wait("o"), "%host: memref<4096xi32>")
    plain, roomy = load(text), load(text)
    plain.loopback("in", "out")
    roomy.loopback("in", "out", capacity=16)
    failure("deadlock", plain.run)
    assert roomy.run().channels["out"].bytes == 256


@pytest.mark.parametrize("rate", [None, 0.25])
@pytest.mark.parametrize("kind", ["loopback", "sink", "source"])
def test_cycles_follow_the_measured_figures_and_the_rate(kind, rate):
    on, latency, pace = (
        ("%shim, S2MM, 0", 171, 1) if kind == "source" else ("%shim, MM2S, 0", 747, 1.05)
    )
    body = token_task("t", "len = 4096", on) + start("t") + wait("t")
    if kind == "loopback":
        body = task("o", "len = 4096", "%shim, S2MM, 0") + start("o") + body
    model = load(design(body, "%host: memref<4096xi32>"))
    getattr(model, kind)(
        *{"loopback": ("in", "out"), "sink": ["in"], "source": ["out"]}[kind], rate=rate
    )
    firmware = (2703 if kind == "loopback" else 0) + 203 + 2400 + 210 + 100
    assert model.run().cycles == pytest.approx(
        firmware + latency + 4096 * (1 / rate if rate else pace), rel=0.02
    )


def test_a_seed_gives_one_timing():
    cycles = [looped(schedule="random", seed=seed).run(8).cycles for seed in (1, 1, 2, 3)]
    assert cycles[0] == cycles[1] and len(set(cycles)) == 3


def multiply_bands(k_tiles):
    """A kernel that adds up the products along K, and sends the sum after the last."""
    parts = []

    def step(a, b):
        parts.append(a.astype(np.int64) @ b)
        if len(parts) % k_tiles[0] == 0:
            total = sum(parts).astype(np.int16)
            parts.clear()
            return total
        return None

    return step


def test_a_gemm_on_eight_columns_of_stand_ins(capsys):
    workloads.gemm()
    model, k_tiles, random = load(capsys.readouterr().out), [0], np.random.default_rng(1)
    for c in range(8):
        blocks = {f"a{c}": (np.int16, (256, 64)), f"b{c}": (np.int16, (64, 32))}
        model.kernel(multiply_bands(k_tiles), blocks, f"c{c}")
    for m, k, n in [(256, 64, 256), (512, 192, 512)]:
        a, b = (random.integers(-9, 9, shape, np.int16) for shape in ((m, k), (k, n)))
        c, k_tiles[0] = np.zeros((m, n), np.int16), k // 64
        model.run(a, b, c, m, k, n)
        assert (c == a @ b).all()


def test_a_kernel_with_two_outputs_and_one_that_fails():
    body = token_task("x", "len = 32", "%shim, S2MM, 0") + token_task(
        "y", "offset = 32 len = 1", "%shim, S2MM, 1"
    )
    text = design(
        body + task("a", "offset = 64 len = 64") + start("x", "y", "a") + wait("x", "y"),
        "%host: memref<4096xi32>",
    )
    model, broken = load(text), load(text)
    model.kernel(
        lambda v: (v[::2], v.sum(dtype=np.int32)), {"in": (np.int32, 64)}, ["out", "0,0,S2MM1"]
    )
    assert model.run(COUNT.copy())[0][30:33].tolist() == [124, 126, sum(range(64, 128))]
    broken.kernel(lambda v: [1, 2], {"in": (np.int32, 64)}, "out")
    assert "not a NumPy array" in failure("kernel-failed", broken.run).message


def test_ctrl_c_stops_a_run_and_the_model_can_be_used_again():
    model = codegen.Model(EXAMPLE)

    def interrupt(block):
        raise KeyboardInterrupt

    model.kernel(interrupt, {"feed": (np.int32, 512)})
    with pytest.raises(KeyboardInterrupt):
        model.run(2)
    assert (
        model.run_stream(
            codegen.build_txn(EXAMPLE, [1])[:8] + bytes([0, 0, 0, 0, 16, 0, 0, 0])
        ).cycles
        == 0
    )


def test_timelines(tmp_path):
    model = looped()
    run = model.run(3)
    model.run(1)
    for name in ("t.json", "t.svg", "t.png"):
        run.save_timeline(tmp_path / name)
    trace = json.loads((tmp_path / "t.json").read_text())
    names = {
        e["tid"]: e["args"]["name"] for e in trace["traceEvents"] if e["name"] == "thread_name"
    }
    moves = [
        e for e in trace["traceEvents"] if e["name"] == "working" and "feed" in names[e["tid"]]
    ]
    assert trace["version"] == 1 and [round(1000 * e["dur"], -1) for e in moves] == [270] * 3
    assert moves[2]["args"]["from"].endswith("with %i = 2)")
    assert "(@drain)" in "".join(ElementTree.parse(tmp_path / "t.svg").getroot().itertext())
    assert (tmp_path / "t.png").read_bytes().startswith(b"\x89PNG")
    failure("usage", run.save_timeline, tmp_path / "t.txt")


@pytest.mark.no_sanitize
def test_processes_share_a_cold_cache(tmp_path):
    script = f"import codegen; m = codegen.Model({str(EXAMPLE)!r}); m.source('drain')"
    script += "; print(m.run(2)['output'][300])"
    env = os.environ | {"CODEGEN_CACHE_DIR": str(tmp_path)}

    def launch(**more):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen([sys.executable, "-c", script], env=env | more, text=True, **pipes)

    assert "no C compiler named no-cc" in launch(CC="no-cc").communicate()[0]
    assert [process.communicate()[0] for process in [launch(), launch()]] == ["300\n"] * 2
    suffixes = sorted(path.suffix for path in tmp_path.glob("*/*") if path.suffix != ".cache")
    assert suffixes == [".py"] * 2 + [".sha256"] * 4 + [".so"] * 2

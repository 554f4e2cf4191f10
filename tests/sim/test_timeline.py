"""The timeline shows how full fifos are, can be cut, and loses no short transfer."""

import json

import numpy as np
import pytest
from matplotlib.image import imread

import codegen
from codegen.cli import main
from tests.support.fifo_designs import core, design, fifo, give, take
from tests.support.harness import saved

pytestmark = pytest.mark.model


def threes(sent, attributes=""):
    """The core takes three objects of `@in` for each that it gives."""
    parts = fifo("in", "shim", "a", [1, 5]), fifo("out", "a", "shim", 2, attributes)
    return design(*parts, core("a", take("in", 3), give("out")), sent=64 * sent)


def trace_of(run, tmp_path, **cut):
    run.save_timeline(tmp_path / "t.json", **cut)
    return json.loads((tmp_path / "t.json").read_text())["traceEvents"]


def levels(events, name):
    values = [e["args"]["objects"] for e in events if e["ph"] == "C" and name in e["name"]]
    return [value for k, value in enumerate(values) if values[k - 1 : k] != [value]]


def rows(events):
    threads = {e["args"]["name"] for e in events if e["name"] == "thread_name"}
    return threads | {e["name"] for e in events if e["ph"] == "C"}


def test_a_level_counts_the_objects_from_their_filling_to_their_release(tmp_path):
    model = codegen.Model(saved(threes(4), tmp_path))
    assert levels(trace_of(model.run(), tmp_path), "@in") == [0, 1, 2, 3, 0, 1]
    with pytest.warns(match="leftover-data"):  # Each dispatch sends four, and the core takes three.
        assert levels(trace_of(model.run(), tmp_path), "@in") == [1, 2, 3, 0, 1, 2]
    model.reset()
    assert levels(trace_of(model.run(), tmp_path), "@in") == [0, 1, 2, 3, 0, 1]


def test_an_object_stays_until_its_last_repeat(tmp_path):
    run = codegen.Model(saved(threes(3, "{repeat_count = 3 : i32}"), tmp_path)).run()
    assert levels(trace_of(run, tmp_path), "@out") == [0, 1]


def test_rows_and_cycles_cut_a_trace(tmp_path):
    run = codegen.Model(saved(threes(4), tmp_path)).run()
    assert rows(trace_of(run, tmp_path, rows="@in")) == {
        "tile (0, 0) MM2S 0 (@in)",
        "tile (0, 2) S2MM 0 (@in)",
        "@in on tile (0, 2), depth 5",
    }
    assert len(rows(trace_of(run, tmp_path, rows=["(0,0)", "core"]))) == 3
    whole = trace_of(run, tmp_path, rows="@in")
    start = next(round(e["ts"] * 1000) for e in whole if e.get("args") == {"objects": 2})
    part = trace_of(run, tmp_path, rows="@in", cycles=range(start + 1, start + 11))
    assert levels(part, "@in") == [2]
    times = {round(1000 * (e["ts"] + k * e["dur"])) for e in part if "dur" in e for k in (0, 1)}
    assert (min(times), max(times)) == (start + 1, start + 10)


@pytest.mark.parametrize(
    ("cut", "words"),
    [("--timeline-rows=@i", "no row"), ("--timeline-cycles=9000000..9000001", "none of the run")],
)
def test_a_cut_that_shows_nothing_is_an_error_but_costs_no_output(cut, words, tmp_path, capsys):
    files = ["--timeline", str(tmp_path / "t.json"), "--out", f"1={tmp_path / 'out.npy'}"]
    assert main(["run", str(saved(threes(3), tmp_path)), *files, cut]) == 2
    assert words in capsys.readouterr().err
    assert (tmp_path / "out.npy").exists() and not (tmp_path / "t.json").exists()


def test_transfers_far_shorter_than_a_pixel_are_drawn(tmp_path):
    parts = fifo("in", "shim", "a"), fifo("out", "a", "shim")
    call = "func.call @slow() : () -> ()"
    worker = core("a", take("in"), call, give("out"))
    text = design(*parts, "func.func private @slow()", worker, sent=64 * 7, received=64 * 7)
    model = codegen.Model(saved(text, tmp_path))
    model.bind("slow", lambda: None, cycles=1_000_000)
    model.run().save_timeline(tmp_path / "t.png", rows="(0, 2) MM2S")
    pixels = imread(tmp_path / "t.png")[..., :3]
    is_work = np.abs(pixels - np.array([0x1F, 0x5F, 0x99]) / 255).max(axis=2) < 0.05
    bars = np.diff(is_work.astype(int), axis=1) == 1
    assert bars.sum(axis=1).max() == 7

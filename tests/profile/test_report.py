"""From dumps and buffers to figures."""

import csv
import json
import struct
import warnings

import pytest
from hypothesis import given
from hypothesis import strategies as st

import codegen
from codegen.cli import main
from codegen.profile.report import heat_map
from codegen.support import limits
from tests.profile.overlay import METRIC, NO_SHIMS, ini, script
from tests.support.rig import failure

UNFIRED = 0xFBADCAFE
LISTED = "memory_tile_input_ports={1,1:2},{5,1:1},{5,1:2}"
# Running and stalled cycles of each path, as they add up: one wraps, and one is idle at first.
SAMPLES = {
    0: [(0xFFFFFF00, 0), (0x100, 0)],
    1: [(900, 100, 0, 0), (1000, 1000, 30, 10)],
}
WORST_FIRST = [("left -> (5, 1)", 0.5), ("right -> (5, 1)", 0.75), ("right -> (1, 1)", 1.0)]


@pytest.fixture
def ct(tmp_path):
    (tmp_path / "run.ct").write_text(script(tmp_path, ini(METRIC, NO_SHIMS, LISTED), columns=8)[0])
    return tmp_path / "run.ct"


def probes(samples=SAMPLES):
    for stamp, rows in samples.items():
        for layer, row in enumerate(rows):
            key = f"jprobe:aie_runtime_control{stamp or ''}.asm:uc{4 * stamp}:line{3 + 2 * layer}"
            if row is not None:
                yield (
                    key,
                    {f"ts_{stamp}": 50 + 100 * layer} | {f"_{k}": n for k, n in enumerate(row)},
                )


def as_json(samples=SAMPLES):
    return {"begin": {"ts_start": 10}, **dict(probes(samples)), "end": {"ts_end": 400}}


def as_python(ct, samples=SAMPLES):
    comment = ct.read_text().split("@blockopen\n")[1].split("@blockclose")[0]
    lines = [
        f"  {name} = {n}" for results in as_json(samples).values() for name, n in results.items()
    ]
    head = f"import sys\nopen({str(ct)!r}, 'w')\nif __name__ == '__main__':\n"
    return head + "\n".join([lines[0], comment, *lines[1:], "  sys.exit(0)\n"])


def report(ct, dump, needs_plan=True):
    path = ct.with_name("dump")
    text = dump if isinstance(dump, str | bytes) else json.dumps(dump)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        profile = codegen.profile_report(path, plan=ct if needs_plan else None)
    profile.warnings = [item.message.args[0].message for item in caught]
    return profile


def shares(profile):
    return [(row.name, row.efficiency) for row in profile.paths]


def test_counts_are_added_and_divided_once_and_the_wrap_is_followed(ct):
    profile = report(ct, as_json())
    assert shares(profile) == WORST_FIRST and not profile.warnings
    rows = {row[:4]: row for row in profile.rows}
    assert rows["path", "right -> (1, 1)", 0, 1][4:8] == (512, 0, 4096, 4096 / 100)
    assert rows["path", "right -> (1, 1)", 0, None].running == (1 << 32) + 0x100
    assert rows["path", "left -> (5, 1)", 1, 0].efficiency == 0.9
    assert rows["path", "right -> (5, 1)", 1, 0].efficiency is None
    assert rows["stamp", "", 1, None].efficiency == 1030 / 2040
    assert rows["layer", "", None, 1].efficiency == 642 / 1552


def test_every_form_of_a_dump_gives_the_same(ct):
    text, whole = ct.read_text(), as_json()
    short = {key.split(".asm:")[-1].replace("line", ""): value for key, value in whole.items()}
    counters = json.loads(text.split("_BEGIN")[1].split("# COUNTER")[0].replace("#", ""))
    expected = report(ct, whole).to_json()
    for dump, needs_plan in [
        ({key.replace("begin", "begin:uc0"): value for key, value in whole.items()}, True),
        ({"dtrace_dump_run_1": whole}, True),
        (short | {"counter_metadata": counters}, False),
        (json.dumps(whole, indent=4).replace("\n", "\r\n").encode("utf-16"), True),
        (as_python(ct), True),
        (as_python(ct).replace("  ts_end", "  ts_unit = 'ns'\n  ts_end"), True),
        (as_python(ct).replace("  _0 =", "  _ =").replace("  _1 =", "  _ ="), False),
    ]:
        assert report(ct, dump, needs_plan).to_json() == expected
    assert ct.read_text() == text  # The Python form has not been executed.


def test_runs_are_added_and_each_counts_from_zero(ct):
    profile = report(ct, {"dtrace_dump_1": as_json(), "dtrace_dump_2": as_json()})
    assert shares(profile) == WORST_FIRST and profile.paths[0].running == 2000


@pytest.mark.parametrize("first", [None, (UNFIRED,) * 4, (900, UNFIRED, 0, 0), (900,)])
def test_a_probe_that_did_not_fire_leaves_the_totals_and_no_layer(first, ct):
    profile = report(ct, as_json(SAMPLES | {1: [first, SAMPLES[1][1]]}))
    assert (
        shares(profile) == WORST_FIRST and "stamp 1, the probe after layer 0" in profile.warnings[0]
    )
    assert {row.layer for row in profile.rows if row.stamp == 1} == {None}
    assert "layer" not in {row.kind for row in profile.rows}


def test_a_layer_has_a_sum_only_if_every_path_is_in_it(ct):
    profile = report(ct, as_json(SAMPLES | {1: SAMPLES[1][:1]}))
    assert [row[3:6] for row in profile.rows if row.kind == "layer"] == [(0, 0xFFFFFF00 + 900, 100)]


def test_runs_that_may_have_other_counters_are_not_added(ct):
    shorter = as_json(SAMPLES | {1: [(900, 100), (1000, 1000)]})
    runs = {"dtrace_dump_1": as_json(), "dtrace_dump_2": shorter}
    assert "no probe has over 2" in failure("bad-samples", report, ct, runs).message
    own = ct.rename(ct.with_name("aie_dtrace_ctx_0_dpu_inference_3.ct"))
    runs["dtrace_dump_2"] = as_json()
    assert "only one" in failure("bad-samples", report, own, runs).message
    assert shares(report(own, {"dtrace_dump_1": as_json()})) == WORST_FIRST


def test_the_limits_leave_room_for_a_full_dump(ct, monkeypatch):
    with ct.with_name("huge").open("wb") as file:
        file.truncate((640 << 20) + 1)
    assert "640 MiB" in failure("too-large", codegen.profile_report, file.name, plan=ct).message
    monkeypatch.setattr(limits, "SAMPLES", 3)
    assert shares(report(ct, as_json())) == WORST_FIRST
    failure("too-large", report, ct, {"dtrace_dump_1": as_json(), "dtrace_dump_2": {}})


def test_an_idle_path_has_no_efficiency_and_comes_last(ct):
    profile = report(ct, as_json({0: [(0, 0), (0, 0)], 1: [(0, 5, 1, 0), (0, 9, 2, 0)]}))
    assert [share for _, share in shares(profile)] == [0.0, 1.0, None]
    assert "idle" in str(profile).splitlines()[3]


def test_probes_that_fired_out_of_their_order_are_numbered_by_time(ct):
    whole = as_json({1: [(1800, 100, 0, 0), (900, 100, 0, 0)]})
    first, second = (results for results in whole.values() if "ts_1" in results)
    first["ts_1"], second["ts_1"] = 5, 0xFFFFFFF0
    profile = report(ct, whole)
    assert profile.paths[0][4:6] == (1800, 100) and "order of their lines" in profile.warnings[0]
    # A layer of over half the clock's range looks the same by its times, but not by its counts.
    first["_0"], second["_0"] = 900, 1800
    profile = report(ct, whole)
    assert profile.paths[0].running == 1800 and "order" not in str(profile.warnings)


def entry(row, event, **more):
    return {"col": 1, "row": row, "ctr": 0, "ch": 1, "dir": "i", "event": event, **more}


def one_stamp(ct, counters, *runs, column=0):
    """Each run gives, for each line, its time and its values."""
    whole = {"counter_metadata": {"0": counters}}
    for k, run in enumerate(runs):
        whole[f"dtrace_dump_{k}"] = {"begin:uc0": {"ts_start": 0}, "begin:uc9": {"ts_start": 7}} | {
            f"uc{column}:{line}": {"ts_0": time} | {f"_{k}": n for k, n in enumerate(values)}
            for line, (time, *values) in run.items()
        }
    return report(ct, whole, needs_plan=False)


def test_a_port_that_is_counted_twice_and_a_core_s_counters_add_nothing(ct):
    counters = [entry(row, event) for row in (1, 1, 3) for event in "rs"]
    profile = one_stamp(ct, counters, {8: (50, 900, 100, 900, 100, 1, 5000)})
    assert {row[4:6] for row in profile.rows} == {(900, 100)} and len(profile.paths) == 1


def test_without_a_script_the_lines_are_those_of_all_runs(ct):
    runs = {9: (20, 7, 0)}, {8: (10, 1, 1), 9: (20, 3, 1)}
    profile = one_stamp(ct, [entry(1, "r"), entry(1, "s")], *runs)
    layers = [row[3:6] for row in profile.rows if row.kind == "path"]
    assert layers == [(None, 10, 1), (0, 1, 1), (1, 2, 0)] and "did not fire" in profile.warnings[0]


@pytest.mark.parametrize(
    ("column", "later", "shown"), [(0, 10, "0.400"), (4, 10, "-"), (4, 35, "*2.000")]
)
def test_bandwidth_is_only_over_layers_whose_time_is_known(column, later, shown, ct):
    profile = one_stamp(ct, [entry(0, "r")], {8: (100, 10), 9: (200, later)}, column=column)
    assert str(profile).splitlines()[1].split()[-1] == shown


def test_a_shim_that_only_waits_is_not_idle(ct):
    counters = [entry(0, "running"), entry(0, "stream_backpressure")]
    text = str(one_stamp(ct, counters, {8: (1000, 0, 999)}))
    assert "999" in text and "idle" not in text


def test_the_heat_map_hides_no_bad_layer_and_rounds_as_the_table(ct, monkeypatch):
    drawn = []
    monkeypatch.setattr(heat_map, "picture_content", lambda figure, _: drawn.append(figure) or b"")
    counters = [entry(1, "r"), entry(1, "s")]
    many = {k: (k, k + 1, 99 * (k >= 1234)) for k in range(2000)}
    for run in (many, {8: (1, 29, 71)}):
        one_stamp(ct, counters, run).save_heat_map(ct.with_name("map.png"))
    cells = drawn[0].axes[0].images[0].get_array()
    assert cells.min() == 0.01 and cells.shape[1] <= 300
    assert [text.get_text() for text in drawn[1].axes[0].texts] == ["29"]


def test_dumps_that_cannot_be_read(ct):
    key = next(probes())[0]
    for dump, part in [
        ({"begin": {"ts_start": 1}}, "no probe has fired"),
        ({key: {"_0": -1}}, "32-bit"),
        ({key: {"_0": 1.5}}, "32-bit"),
        ({key: {"ts_0": 1, "_": 7}}, "only the last"),
        ({key + "0": {"_0": 1}}, "do not fit"),
        ({key: {f"_{k}": 1 for k in range(3)}}, "more reads"),
        (json.dumps(as_json())[:-9], "not JSON"),
        (as_python(ct)[:-30], "cut off"),
        (as_python(ct).replace("= 900", "= evil()"), "32-bit"),
        (as_python(ct, SAMPLES | {1: [None, SAMPLES[1][1]]}), "which layers"),
        (ct.read_text(), "no samples"),
        (report(ct, as_json())._recording.to_json().replace("null", '""'), "do not fit"),
        ("", "no samples"),
        (struct.pack("<4I", 1, 2, 3, 4), "binary"),
    ]:
        assert part in failure("bad-samples", report, ct, dump).message
    assert "--ct" in failure("bad-samples", report, ct, as_json(), False).help


def test_outputs(ct, tmp_path, capsys):
    report(ct, as_json()).save_samples(tmp_path / "own.json")
    command = ["profile", "report", str(tmp_path / "own.json")]
    assert main([*command, "--format=csv", f"--heat-map={tmp_path}/map.svg"]) == 0
    first = next(csv.DictReader(capsys.readouterr().out.splitlines()))
    assert (first["name"], first["efficiency"], first["bytes"]) == ("left -> (5, 1)", "0.5", "8000")
    picture = (tmp_path / "map.svg").read_text()
    assert (
        picture.index("left -&gt; (5, 1)") < picture.index("right -&gt; (1, 1)")
        and "idle" in picture
    )
    assert main([*command, "--format=json"]) == 0
    whole = json.loads(capsys.readouterr().out)
    assert (whole["version"], whole["rows"][0]["efficiency"]) == (1, 0.5)
    assert main([*command, "-o", command[-1]]) == 1 and main([*command, "--heat-map=x.gif"]) == 2


EDITS = st.tuples(
    st.integers(0, 1500), st.integers(0, 4), st.text('[]{}=:,"#\n -019_n', max_size=3)
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("damage")


@given(st.integers(0, 3), st.lists(EDITS, max_size=3))
def test_any_damage_gives_a_report_or_a_diagnostic(folder, which, edits):
    ct = folder / "fuzz.ct"
    ct.write_text(script(ct.parent, ini(METRIC, NO_SHIMS, LISTED), columns=8)[0])
    own = report(ct, as_json())._recording.to_json()
    text = [json.dumps(as_json()), as_python(ct), own, ct.read_text()][which]
    for at, length, new in edits:
        text = text[: at % len(text)] + new + text[at % len(text) + length :]
    if which == 3:
        ct.write_text(text)
    try:
        assert report(ct, as_json() if which == 3 else text).to_csv()
    except codegen.CodegenError as error:
        assert error.diagnostics[0].code == "bad-samples" and str(error)

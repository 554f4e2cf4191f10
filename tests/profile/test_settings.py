"""The two sources of settings, their precedence, and files as people save them."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import codegen
from codegen.cli import main
from tests.profile.overlay import (
    LIST,
    METRIC,
    NO_SHIMS,
    OURS,
    PLUGIN,
    PORTS,
    as_blob,
    assembly,
    ini,
    memtile_columns,
    script,
    writes,
)
from tests.support.harness import ROOT
from tests.support.rig import failure

OWN, BROKEN = "memory_tile_input_ports={2,1:1}", "{1,1:2},broken"
ON, THEIRS = {"mem_tile": "input_ports"}, {"memory_tile_input_ports": "{3,1:1}"}
FROM_INI, FROM_BLOB = [2], [3]


@pytest.mark.parametrize(
    ("row", "blob", "lines", "columns", "code"),
    [
        (1, None, [], [], None),
        (2, None, [METRIC, OWN], FROM_INI, None),
        (2, {"mem_tile": "", "memory_tile_input_ports": ""}, [METRIC, OWN], FROM_INI, None),
        (2, {"interface_tile": "ddr_bandwidth"}, [METRIC, OWN], FROM_INI, None),
        (2, "{broken", [METRIC, OWN], None, "bad-setting"),
        (2, {"mem_tile": ["input_ports"]}, [METRIC, OWN], None, "bad-setting"),
        (2, json.dumps(ON | THEIRS), [METRIC, OWN], None, "bad-setting"),
        (2, json.dumps({"control_instrumentaton": ON}), [METRIC, OWN], None, "bad-setting"),
        (2, '"settings.json"x', [METRIC, OWN], None, "bad-setting"),
        (2, '{"event_trace": {"buffer_size": "8M"}}', [METRIC, OWN], FROM_INI, None),
        (2, '{"control_instrumentation": "on"}', [METRIC, OWN], None, "bad-setting"),
        (3, None, [METRIC], None, "bad-setting"),
        (4, None, [METRIC, f"memory_tile_input_ports={BROKEN}"], None, "bad-port-list"),
        (5, None, [OWN], None, "bad-setting"),
        (6, ON | THEIRS, [METRIC, OWN], FROM_BLOB, None),
        (6, ON | THEIRS, [METRIC, f"memory_tile_input_ports={BROKEN}"], FROM_BLOB, None),
        (6, '{"x": {"a": 1, "a": 2}, ' + as_blob(ON | THEIRS)[1:], [METRIC, OWN], FROM_BLOB, None),
        (6, as_blob(ON | THEIRS)[:-2] + ', "mem_tile": "off"}}', [], None, "bad-setting"),
        (7, ON, [METRIC, OWN], None, "bad-setting"),
        (8, ON | {"memory_tile_input_ports": BROKEN}, [METRIC, OWN], None, "bad-port-list"),
        (9, THEIRS, [METRIC, OWN], None, "bad-setting"),
        (10, {"mem_tile": "off"}, [METRIC, OWN], [], None),
        (10, {"mem_tile": "all:input_ports"}, [METRIC, OWN], None, "bad-setting"),
        (10, {"mem_tile": None}, [METRIC, OWN], None, "bad-setting"),
        (11, {"mem_tile": "off"} | THEIRS, [METRIC, OWN], [], "ignored-value"),
    ],
)
def test_precedence(row, blob, lines, columns, code, tmp_path):
    if columns is None:
        failure(code, script, tmp_path, ini(*lines, blob=blob))
        return
    text, warnings = script(tmp_path, ini(*lines, blob=blob))
    assert memtile_columns(text) == columns and [w.code for w in warnings] == [code] * bool(code)
    sources = {
        2: "L2-L2: on by AIE_dtrace_settings.tile_based_memory_tile_metrics of xrt.ini",
        6: "L2-L2: on by control_instrumentation.mem_tile of the blob",
    }
    assert sources.get(row, "L2-L2: off") in text


@pytest.mark.parametrize(
    "value", ["input_ports", "3:input_ports", "all : input_ports;all:off", '"all:input_ports"']
)
def test_any_piece_of_the_metric_turns_it_on(value, tmp_path):
    text, warnings = script(tmp_path, ini(f"tile_based_memory_tile_metrics = {value}", OWN))
    assert (memtile_columns(text), warnings) == (FROM_INI, [])


WHOLE = ini(METRIC, LIST, "config_one_partition=true")
BLOB = ini(blob=ON | {"memory_tile_input_ports": PORTS})
XRT_DROPS = {
    "a BOM": b"\xef\xbb\xbf" + WHOLE.encode(),
    "UTF-16": WHOLE.encode("utf-16"),
    "CR": WHOLE.replace("\n", "\r"),
    "a comment on the metric": WHOLE.replace(METRIC, METRIC + "  # halos"),
    "a comment on a flag": WHOLE.replace("true", "true ; on"),
    "a comment on the path": WHOLE.replace(OURS, OURS + " ; ours"),
    "a comment on the blob": BLOB.replace("}}\n", "}} # from the model\n"),
    "the case of a section": WHOLE.replace("Debug", "debug"),
    "the case of a key": WHOLE.replace("tile_based", "Tile_Based"),
    "the case of a value": WHOLE.replace(":input_ports", ":Input_Ports"),
    "the case of a flag": WHOLE.replace("true", "True"),
    "the case in the blob": BLOB.replace("mem_tile", "Mem_Tile"),
    "the trace section": WHOLE.replace("AIE_dtrace_s", "AIE_trace_s"),
    "the old key": WHOLE.replace("memory_tile_input_ports", "l2_l2_design_points"),
    "the alias": WHOLE.replace(":input_ports", ":l2_l2_transfer"),
    "the alias in the blob": BLOB.replace('"input_ports"', '"l2_l2_transfer"'),
    "no-break spaces": BLOB.replace(" ", "\xa0"),
    "single quotes": WHOLE.replace(PORTS, f"'{PORTS}'"),
    "a colon": WHOLE.replace("partition=", "partition: "),
    "a repeated key": WHOLE + METRIC,
    "a repeated section": WHOLE + "[Debug]\nverbosity=1",
    "a stray line": "// settings\n" + WHOLE,
}


@pytest.mark.parametrize("name", XRT_DROPS)
def test_what_xrt_would_drop_is_read_with_a_warning(name, tmp_path):
    text, warnings = script(tmp_path, XRT_DROPS[name])
    assert len(writes(text)) == 198 and {warning.code for warning in warnings} == {"xrt-differs"}


def test_what_xrt_takes_gets_no_warning(tmp_path):
    trace = "[AIE_trace_settings] ; theirs\ntile_based_memory_tile_metrics=all:input_channels\n"
    text, warnings = script(tmp_path, f"; hello\n{trace}{WHOLE}".replace("\n", " \r\n\t"))
    assert (len(writes(text)), warnings) == (198, [])


@pytest.mark.parametrize(
    ("code", "settings"),
    [
        ("nothing-to-profile", BLOB.replace(OURS, "")),
        ("nothing-to-profile", WHOLE.replace(OURS, "aie_dtrace=0")),
        ("nothing-to-profile", WHOLE.replace("run.ct", "")),
        ("bad-setting", WHOLE.replace("input_ports=", "input_port=")),
        ("bad-setting", BLOB.replace("mem_tile", "memtile")),
        ("bad-setting", ini(NO_SHIMS.replace("off", "peak_bandwidth"))),
        ("bad-setting", ini(NO_SHIMS.replace("off", "detailed_ddr_read_bandwidth:2"))),
        ("bad-setting", ini(NO_SHIMS.replace("off", "read_bandwidth;3:peak_write_bandwidth"))),
        ("nothing-to-profile", ini(NO_SHIMS)),
        ("bad-setting", WHOLE.replace("true", "maybe")),
        ("bad-setting", WHOLE + OWN),
        ("bad-setting", WHOLE.replace("},{9", "}\n,{9")),
        ("bad-setting", "{" + "[" * 100_000),
        ("too-large", WHOLE + " " * (1 << 20)),
    ],
    ids=range(14),
)
def test_refused(code, settings, tmp_path):
    failure(code, script, tmp_path, settings)


@pytest.mark.parametrize("is_blob", [False, True])
@pytest.mark.parametrize(
    "marked",
    [
        *("{1,1:2},^broken", "{1,1:2}^{5,1:1}", "{1,1:2},^,{5,1:1}", "{1,1:2},^", "^x{1,1:2}"),
        *("{^-1,1:2}", "{^+1,1:2}", "{0^x1,1:2}", "{1,1:2} ^# note", "{1,1:^0}", "{1,1:^3}"),
        *("{^256,1:1}", "{1^:2}", "{1,1:2^", "{1 ^2,1:2}", "{^\u0661,1:2}", "{1,1:2},^{1,7:2}"),
        *("{1,1:2},{1,1:1},^{1,2:1}", "{1,1:2},^{24,1:1}"),
    ],
)
def test_the_caret_stands_at_the_fault_of_a_port_list(marked, is_blob, tmp_path):
    blob = json.dumps(
        {"control_instrumentation": ON | {"memory_tile_input_ports": marked}}, ensure_ascii=False
    )
    text = ini(blob=blob) if is_blob else ini(METRIC, f"memory_tile_input_ports={marked}")
    error = failure("bad-port-list", script, tmp_path, text.replace("^", ""))
    before = text.partition("^")[0].split("\n")
    assert (error.line, error.column) == (len(before), len(before[-1]) + 1)


def test_a_port_list_may_have_white_space_and_any_row(tmp_path):
    text, _ = script(tmp_path, ini(METRIC, "memory_tile_input_ports= { 02 , 999 : 1 } ,{3,0:2}"))
    assert {address >> 20 for address, _ in writes(text)[168:]} == {2 << 5 | 1, 3 << 5 | 1}


@pytest.mark.parametrize("form", ["plain", "nested", "as a string"])
def test_a_blob_in_a_file(form, tmp_path):
    blob = as_blob(ON | THEIRS)
    inner = blob if form == "as a string" else json.loads(blob)
    nested = {"passes": [{"vaiml_config": {"profiling_runtime_config": inner}}]}
    (tmp_path / "b.json").write_text(blob if form == "plain" else json.dumps(nested, indent=2))
    text, warnings = script(tmp_path, ini(METRIC, OWN), blob=tmp_path / "b.json")
    assert (memtile_columns(text), warnings) == (FROM_BLOB, [])
    text, (warning,) = script(tmp_path, (tmp_path / "b.json").read_text())
    assert memtile_columns(text) == FROM_BLOB and "turns nothing on" in warning.message


def test_a_misspelt_section_is_read_and_the_source_has_the_file_s_name(tmp_path):
    text, warnings = script(tmp_path, ini(METRIC, OWN).replace("_settings]", "_setings]"))
    assert memtile_columns(text) == FROM_INI and {w.code for w in warnings} == {"xrt-differs"}
    for name, title in (("t.ini", "t.ini"), ("two\nlines", "the ini")):
        (tmp_path / name).write_text(ini(METRIC, OWN))
        text = codegen.profile_ct(
            tmp_path / name, target="xcve3858", columns=24, asm=tmp_path / "asm24"
        )
        assert f"metrics of {title};" in text


@pytest.mark.parametrize(("flag", "count"), [("true", 1), ("false", 2)])
def test_l2_l2_alone_uses_up_the_one_partition(flag, count, tmp_path, capsys):
    (tmp_path / "xrt.ini").write_text(ini(METRIC, OWN, NO_SHIMS, f"config_one_partition={flag}"))
    command = ["profile", "ct", f"--ini={tmp_path}/xrt.ini", "--target=xcve3858"]
    for k in range(2):
        command += ["--columns=4", f"--asm={assembly(tmp_path / 'asm', 1)}", f"-o{tmp_path}/{k}.ct"]
    assert main(command) == 0 and len(list(tmp_path.glob("*.ct"))) == count
    assert ("partition 1 is not instrumented" in capsys.readouterr().err) == (count == 1)


@pytest.mark.parametrize("debug", [OURS, f"{OURS}\naie_dtrace=false", PLUGIN])
def test_either_key_turns_dtrace_on(debug, tmp_path):
    text, warnings = script(tmp_path, ini(METRIC, LIST, debug=debug))
    assert (len(writes(text)), warnings) == (198, [])


@pytest.mark.parametrize(
    ("settings", "more"),
    [
        (ini(METRIC, LIST, debug=f"{PLUGIN}\n{OURS}"), {}),
        (ini(METRIC, LIST, debug=PLUGIN), {"design": ROOT / "examples/halo.mlir"}),
        (ini(METRIC, LIST, "tile_based_aie_metrics=all:compute_io_bound", debug=PLUGIN), {}),
        (ini(METRIC.upper(), LIST, debug=PLUGIN), {}),
    ],
    ids=["both keys", "selected ports", "core counters", "a key that XRT drops"],
)
def test_an_ini_under_which_another_script_would_run_is_refused(settings, more, tmp_path):
    error = failure("bad-setting", script, tmp_path, settings, **more)
    assert error.line == 2 and "replaces" in error.message and "control_file_path" in error.help


def test_the_environment_can_turn_the_plugin_on(tmp_path, monkeypatch):
    monkeypatch.setenv("Debug.aie_dtrace", "true")
    assert "Debug.aie_dtrace" in failure("bad-setting", script, tmp_path, WHOLE).file
    monkeypatch.setenv("Debug.aie_dtrace", "false")
    assert len(writes(script(tmp_path, WHOLE)[0])) == 198


def test_the_newer_keys(tmp_path):
    runs = [{"interface_tile": "read_bandwidth"}, {"interface_tile": "peak_write_bandwidth"}]
    for blob, part in [
        ({"profile_runs": runs}, "each run other counters"),
        ({"profile_runs": "compute_io_bound"}, "each run other counters"),
        ({"interface_tile": "plio_read_bandwidth"}, "logic fabric"),
    ]:
        assert part in failure("bad-setting", script, tmp_path, ini(blob=blob)).message
    plain, _ = script(tmp_path, ini())
    assert script(tmp_path, ini(blob={"profile_runs": [], "start_inference": 0})) == (plain, [])
    for settings, part in [
        (ini(blob={"start_inference": 2}), "every run is sampled"),
        (ini(blob={"memory_tile_conflict_points": "{1,1:all}"}), "conflicts are not counted"),
        (ini("memory_tile_conflict_points={1,1:all}"), "conflicts are not counted"),
        (ini("colour=red"), "it is ignored"),
    ]:
        text, (warning,) = script(tmp_path, settings)
        assert text == plain and part in warning.message


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("settings")


@given(
    st.sampled_from([WHOLE, BLOB]),
    st.lists(
        st.tuples(
            st.integers(0, 300), st.integers(0, 3), st.text('[]{}=:;,"#\\\n 01a', max_size=3)
        ),
        max_size=4,
    ),
)
def test_any_settings_give_a_script_or_a_diagnostic(folder, text, edits):
    for at, length, new in edits:
        text = text[:at] + new + text[at + length :]
    try:
        assert "begin" in script(folder, text)[0]
    except codegen.CodegenError as error:
        assert error.diagnostics[0].code != "internal" and str(error)

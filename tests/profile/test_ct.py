"""The CT script, against register values that are written out here."""

import re

import pytest

from tests.profile.overlay import (
    LIST,
    METRIC,
    NO_SHIMS,
    PORTS,
    assembly,
    ini,
    metadata,
    reads,
    script,
    writes,
)
from tests.support.harness import ROOT
from tests.support.rig import failure

LEFT, RIGHT = 0x55555454, 0x59595858
HALOS = {1: [RIGHT], **{column: [LEFT, RIGHT] for column in (5, 9, 13, 17)}, 21: [LEFT]}
BLOB = {"mem_tile": "input_ports", "memory_tile_input_ports": PORTS}


def shim_writes(column, selection=0x905, *controls):
    registers = [(0x3FF00, selection), *((0x31020 + 4 * k, 0) for k in range(4))]
    registers += zip((0x31000, 0x3100C), controls or (0x87878686, 0x8B8B8A8A), strict=True)
    return [(column << 25 | offset, value) for offset, value in registers]


def halo_counters(column):
    return [column << 25 | 0x191020 + 4 * k for k in range(2 * len(HALOS[column]))]


@pytest.mark.parametrize(
    ("settings", "has_shims", "counts"),
    [
        (ini(METRIC, LIST), True, (198, 116)),
        (ini(blob=BLOB), True, (198, 116)),
        (ini(METRIC, LIST, NO_SHIMS), False, (30, 20)),
        (ini(blob=BLOB | {"interface_tile": "off"}), False, (30, 20)),
    ],
    ids=range(4),
)
def test_the_six_stamp_example(settings, has_shims, counts, tmp_path):
    text, warnings = script(tmp_path, settings)
    expected = [write for column in range(24 * has_shims) for write in shim_writes(column)]
    for column, controls in HALOS.items():
        expected += [(address, 0) for address in halo_counters(column)]
        expected += [(column << 25 | 0x191000 + 4 * k, word) for k, word in enumerate(controls)]
    assert writes(text) == expected and not warnings
    assert reads(text) == [
        [(4 * k + i // 4 << 25) + 0x31020 + 4 * (i % 4) for i in range(16 * has_shims)]
        + halo_counters(4 * k + 1)
        for k in range(6)
    ]
    assert (len(writes(text)), sum(map(len, reads(text)))) == counts
    assert re.findall("^jprobe.*", text, re.MULTILINE) == [
        f"jprobe:aie_runtime_control{k or ''}.asm:uc{4 * k}:line3,5" for k in range(6)
    ]
    for addresses, entries in zip(reads(text), metadata(text).values(), strict=True):
        assert [(a >> 25, a >> 20 & 31, a % 32 // 4) for a in addresses] == [
            (entry["col"], entry["row"], entry["ctr"]) for entry in entries
        ]
    first = {"col": 1, "row": 1, "ctr": 0, "ch": 2, "mod": "memtile", "dir": "i", "event": "r"}
    assert metadata(text)["0"][-2:] == [first, first | {"ctr": 1, "event": "s"}]


def test_list_order_picks_the_counters_and_the_order_of_reads(tmp_path):
    text, _ = script(
        tmp_path, ini(METRIC, NO_SHIMS, "memory_tile_input_ports={2,1:2},{0,1:1},{2,1:1}")
    )
    assert [(a >> 25, value) for a, value in writes(text) if value] == [
        (0, LEFT),
        (2, RIGHT),
        (2, LEFT),
    ]
    assert [(a >> 25, a % 32 // 4) for a in reads(text)[0]] == [
        (2, 0),
        (2, 1),
        (0, 0),
        (0, 1),
        (2, 2),
        (2, 3),
    ]
    assert list(metadata(text)) == ["0"]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("ddr_bandwidth", (0x25230905, 0x8A8A8686, 0x92928E8E)),
        ("read_bandwidth", (0x25230905, 0x8A8A8686, 0x92928E8E)),
        ("write_bandwidth", (0x25230905, 0x8A8A8686, 0x92928E8E)),
        ("peak_write_bandwidth", (0x2523, 0x87878686, 0x8B8B8A8A)),
        ("detailed_ddr_read_bandwidth:0", (0x05, 0x1C1C8686, 0x20202424)),
        ("detailed_ddr_read_bandwidth:1", (0x09, 0x1D1D8686, 0x21212525)),
        ("detailed_ddr_write_bandwidth", (0x23, 0x1A1A8686, 0x22221E1E)),
        ("detailed_ddr_write_bandwidth:1", (0x25, 0x1B1B8686, 0x23231F1F)),
    ],
)
def test_shim_sets(name, words, tmp_path):
    key = "tile_based_interface_tile_metrics"
    for settings in (
        ini(f"{key}=all:{name}"),
        ini(f"{key}=1:2:{name}"),
        ini(NO_SHIMS, blob={"interface_tile": name}),
    ):
        text, _ = script(tmp_path, settings, columns=4)
        assert writes(text) == [write for k in range(4) for write in shim_writes(k, *words)]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("peak_read_bandwidth", [(0x3FF00, 5), (0x31020, 0), (0x31024, 0), (0x31000, 0x4F4F4E4E)]),
        ("write_bandwidth", [(0x3FF00, 0x2524), (0x31020, 0), (0x31024, 0), (0x31000, 0x52524E4E)]),
    ],
)
def test_a_shim_with_two_counters_gets_what_fits(name, expected, tmp_path):
    settings = ini(
        METRIC, "memory_tile_input_ports={1,1:1}", f"tile_based_interface_tile_metrics=all:{name}"
    )
    text, warnings = script(tmp_path, settings, "npu2", 4)
    assert [write for write in writes(text) if write[0] < 1 << 20] == expected
    assert "needs 4 counters" in warnings[-1].message
    failure("bad-setting", script, tmp_path, settings.replace(name, "ddr_bandwidth"), "npu2", 4)


def test_a_design_gives_the_ports_and_their_selection(tmp_path):
    design = ROOT / "examples/halo.mlir"
    listed, _ = script(tmp_path, ini(METRIC, LIST))
    for settings in (ini(METRIC), ini(METRIC, LIST), ini(blob={"mem_tile": "input_ports"})):
        text, warnings = script(tmp_path, settings, design=design)
        assert (writes(text), reads(text), warnings) == (writes(listed), reads(listed), [])
        assert text.count("mask_write_reg") == 6
        assert "mask_write_reg(0x000a1b0f00, 0x003f3f00, 0x00222100)" in text
    failure("unknown-port", script, tmp_path, ini(METRIC, LIST + ",{21,1:2}"), design=design)


def test_flows_from_one_side_share_the_two_slots(tmp_path):
    tiles = "".join(f"%m{k} = aie.tile({k}, 2)\n" for k in range(4))
    flows = [f"aie.flow(%m{k}, DMA : 0, %m3, DMA : {k + 3})\n" for k in range(3)]
    design, settings = tmp_path / "d.mlir", ini(METRIC, NO_SHIMS)
    design.write_text(f"aie.device(xcve3858) {{ {tiles}{''.join(flows[:2])} }}")
    text, _ = script(tmp_path, settings, columns=4, design=design)
    assert "mask_write_reg(0x00062b0f00, 0x003f3f00, 0x00242300)" in text
    design.write_text(f"aie.device(xcve3858) {{ {tiles}{''.join(flows)} }}")
    error = failure("bad-setting", script, tmp_path, settings, columns=4, design=design)
    assert "S2MM 5 cannot be counted" in error.message


def test_stamps_go_by_their_columns(tmp_path):
    folder = tmp_path / "own"
    folder.mkdir()
    (folder / "aie_runtime_control7.asm").write_text(
        ".attach_to_group 6\r\nSAVE_TIMESTAMPS 1\r\n"
        ".attach_to_group 2\r\nnext: save_timestamps 2\r\n"
    )
    (folder / "aie_runtime_control1.asm").write_text(
        "\ufeff.attach_to_group 7\n\tSAVE_TIMESTAMPS 0x1"
    )
    (folder / "other.asm").write_text("SAVE_TIMESTAMPS 1")
    text, (warning,) = script(tmp_path, ini(), columns=8, asm=folder)
    assert re.findall(r"control(\d).asm:(.*)\n\{\n +(\w+)", text) == [
        ("7", "uc2:line4", "ts_7"),
        ("1", "uc7:line2", "ts_1"),
    ]
    assert list(map(len, reads(text))) == [20, 4] and "8 counters lie left" in warning.message
    halo = ini(METRIC, "memory_tile_input_ports={1,1:2}")
    failure("bad-setting", script, tmp_path, halo, columns=8, asm=folder)


BOUNDARY = "SAVE_TIMESTAMPS 1\n"
FIRST, SECOND = "aie_runtime_control.asm", "aie_runtime_control1.asm"


def columns_of(folder, files):
    for name, text in files.items():
        (folder / "own" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "own" / name).write_text(text)
    text, _ = script(folder, ini(), columns=8, asm=folder / "own")
    return dict(re.findall(r"^jprobe:(.*):uc(\d+)", text, re.MULTILINE))


@pytest.mark.parametrize("stored", ["", "ml_asm/"])
@pytest.mark.parametrize("written", ["ml_asm/{}", '"./ml_asm/{}" ; layers', "ml_asm\\{};x"])
def test_a_file_runs_on_the_column_under_which_it_is_included(stored, written, tmp_path):
    first, second = (f".include {written.format(name)}\n" for name in (FIRST, SECOND))
    files = {stored + FIRST: BOUNDARY, stored + SECOND: BOUNDARY}
    files["merged.asm"] = f"{first}.attach_to_group 4\n{second}.include absent.asm"
    assert columns_of(tmp_path, files) == {FIRST: "0", SECOND: "4"}


def test_a_column_passes_through_nested_includes(tmp_path):
    files = {
        "merged.asm": ".include sub/attach.asm\n.include sub/middle.asm",
        "sub/attach.asm": ".attach_to_group 4",
        "sub/middle.asm": f'.include "/a build/{SECOND}"',
        SECOND: BOUNDARY,
    }
    assert columns_of(tmp_path, files) == {SECOND: "4"}


@pytest.mark.parametrize(
    ("code", "part", "files"),
    [
        ("bad-setting", "on which column", {SECOND: BOUNDARY}),
        ("bad-setting", "on their left", {FIRST: BOUNDARY, SECOND: ".attach_to_group 4"}),
        ("unreadable-input", "not there", {FIRST: BOUNDARY, "all.asm": f".include a/{SECOND}"}),
        ("too-large", "circle", {FIRST: f"{BOUNDARY}.include {FIRST}"}),
    ],
)
def test_a_stamp_s_column_is_never_guessed(code, part, files, tmp_path):
    assert part in failure(code, columns_of, tmp_path, files).message


def test_begin_must_fit_a_page(tmp_path):
    def settings(count):
        points = ",".join(f"{{{k // 2},1:{1 + k % 2}}}" for k in range(count))
        return ini(METRIC, f"memory_tile_input_ports={points}")

    # The header and the timestamp take 6 words, 36 shims 756, and each point 9.
    assert len(writes(script(tmp_path, settings(29), columns=36)[0])) == 339
    error = failure("too-large", script, tmp_path, settings(30), columns=36)
    assert "1,032 words" in error.message


@pytest.mark.parametrize(("column", "most"), [(0, (65535 - 176) // 101), (4, (65535 - 4) // 53)])
def test_a_column_s_script_must_fit_its_links(column, most, tmp_path):
    head = f".attach_to_group {column}\n"
    assert columns_of(tmp_path, {FIRST: head + BOUNDARY * most}) == {FIRST: str(column)}
    error = failure("too-large", columns_of, tmp_path, {FIRST: head + BOUNDARY * (most + 1)})
    assert f"hold {most:,}" in error.message


def test_a_design_for_another_generation_is_refused(tmp_path):
    failure("usage", script, tmp_path, ini(), design=ROOT / "examples/gemm.mlir")


def test_bad_assembly(tmp_path):
    failure("unreadable-input", script, tmp_path, ini(), asm=tmp_path / "nowhere")
    failure("nothing-to-profile", script, tmp_path, ini(), asm=assembly(tmp_path / "a", layers=0))
    failure("bad-setting", script, tmp_path, ini(), columns=8, asm=assembly(tmp_path / "b"))
    (assembly(tmp_path / "c") / "aie_runtime_control9.asm").write_text(
        ".attach_to_group 0\nSAVE_TIMESTAMPS 1"
    )
    assert (
        "both on column 0"
        in failure("bad-setting", script, tmp_path, ini(), asm=tmp_path / "c").message
    )

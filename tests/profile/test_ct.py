"""The CT script, against register values that are written out here."""

import re

import pytest

from harness import ROOT
from overlay import LIST, METRIC, NO_SHIMS, PORTS, assembly, ini, metadata, reads, script, writes
from rig import failure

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
        ("ddr_bandwidth", []),
    ],
)
def test_a_shim_with_two_counters_gets_what_fits(name, expected, tmp_path):
    settings = ini(
        METRIC, "memory_tile_input_ports={1,1:1}", f"tile_based_interface_tile_metrics=all:{name}"
    )
    text, warnings = script(tmp_path, settings, "npu2", 4)
    assert [write for write in writes(text) if write[0] < 1 << 20] == expected
    assert "needs 4 counters" in warnings[-1].message


def test_a_design_gives_the_ports_and_their_selection(tmp_path):
    design = ROOT / "examples/halo.mlir"
    listed, _ = script(tmp_path, ini(METRIC, LIST))
    for settings in (ini(METRIC), ini(METRIC, LIST), ini(blob={"mem_tile": "input_ports"})):
        text, warnings = script(tmp_path, settings, design=design)
        assert (writes(text), reads(text), warnings) == (writes(listed), reads(listed), [])
        assert text.count("mask_write_reg") == 6
        assert "mask_write_reg(0x000a1b0f00, 0x003f3f00, 0x00222100)" in text
    _, (warning,) = script(tmp_path, ini(METRIC, LIST + ",{21,1:2}"), design=design)
    assert warning.code == "unknown-port"


def test_flows_from_one_side_share_the_two_slots(tmp_path):
    tiles = "".join(f"%m{k} = aie.tile({k}, 2)\n" for k in range(4))
    flows = "".join(f"aie.flow(%m{k}, DMA : 0, %m3, DMA : {k + 3})\n" for k in range(3))
    (tmp_path / "d.mlir").write_text(f"aie.device(xcve3858) {{ {tiles}{flows} }}")
    text, (warning,) = script(
        tmp_path, ini(METRIC, NO_SHIMS), columns=4, design=tmp_path / "d.mlir"
    )
    assert "mask_write_reg(0x00062b0f00, 0x003f3f00, 0x00242300)" in text
    assert "S2MM 5 is not counted" in warning.message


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


def test_a_file_runs_on_the_column_under_which_it_is_included(tmp_path):
    folder = tmp_path / "own"
    folder.mkdir()
    for k in (0, 1):
        (folder / f"aie_runtime_control{k}.asm").write_text("SAVE_TIMESTAMPS 1")
    (folder / "merged.asm").write_text(
        '.include aie_runtime_control0.asm\n.attach_to_group 4\n.include "aie_runtime_control1.asm"'
    )
    text, _ = script(tmp_path, ini(), columns=8, asm=folder)
    assert re.findall(r"control(\d).asm:(uc\d)", text) == [("0", "uc0"), ("1", "uc4")]


def test_a_design_for_another_generation_is_refused(tmp_path):
    failure("usage", script, tmp_path, ini(), design=ROOT / "examples/gemm.mlir")


def test_bad_assembly(tmp_path):
    failure("unreadable-input", script, tmp_path, ini(), asm=tmp_path / "nowhere")
    failure("nothing-to-profile", script, tmp_path, ini(), asm=assembly(tmp_path / "a", layers=0))
    failure("bad-setting", script, tmp_path, ini(), columns=8, asm=assembly(tmp_path / "b"))
    (assembly(tmp_path / "c") / "aie_runtime_control9.asm").write_text("SAVE_TIMESTAMPS 1")
    assert (
        "both on column 0"
        in failure("bad-setting", script, tmp_path, ini(), asm=tmp_path / "c").message
    )

"""Routes through the stream switches, and how `codegen inspect` shows them."""

import json

import pytest

import codegen
from codegen.cli import main
from codegen.diag import Report
from codegen.driver.inputs import read_file
from tests.support.containers import Setup, full_elf, through_core, through_memtile, words
from tests.support.harness import ROOT

SHIM, MEM, CORE, ABOVE = (0, 0), (0, 1), (0, 2), (0, 3)
ROUTED = """aie.device(npu1_1col) {
  %shim = aie.tile(0, 0)
  %mem = aie.tile(0, 1)
  aie.shim_mux(%shim) { aie.connect<DMA : 0, North : 3> aie.connect<North : 2, DMA : 0> }
  aie.switchbox(%shim) {
    aie.connect<South : 3, North : 1>
    aie.connect<North : 2, South : 2>
    %a = aie.amsel<5> (3)
    %m = aie.masterset(South : 0, %a) {keep_pkt_header = true}
    aie.packet_rules(TileControl : 0) { aie.rule(31, 15, %a) }
  }
  aie.switchbox(%mem) { aie.connect<South : 1, DMA : 0> aie.connect<DMA : 0, South : 2> }
  aie.flow(%shim, DMA : 0, %mem, DMA : 0)
}"""


@pytest.fixture
def routes(saved):
    def trace(setup, *keys):
        facts = codegen.inspect(saved(setup.cdo()))
        found = [*facts["routes"], *facts["other_routes"]]
        return [(" ".join(map(str, r["to"])), *map(r.get, keys)) for r in found]

    return trace


def test_routed_mlir_and_registers_give_the_same(saved):
    paths = saved(ROUTED, "routed.mlir"), saved(through_memtile().cdo())
    text, binary = map(codegen.inspect, paths)
    assert (text["routes"], text["other_routes"]) == (binary["routes"], binary["other_routes"])
    assert [hop["arbiter"] for hop in text["other_routes"][0]["hops"]] == [5]
    modules = (read_file(path, Report(), needs_sequence=False) for path in paths)
    encoded, written = (module.images[0].declarations.switch_registers() for module in modules)
    assert len(encoded) == 13 and encoded.items() <= written.items()


@pytest.mark.parametrize(
    "wrong", ["South : 4, DMA : 0> aie.connect<South : 1, North : 2", "East : 0, DMA : 0"]
)
def test_settings_that_no_switch_can_hold_have_no_registers(saved, wrong):
    path = saved(ROUTED.replace("South : 1, DMA : 0", wrong), "routed.mlir")
    assert read_file(path, Report(), False).images[0].declarations.switch_registers() is None


def test_a_broadcast_and_a_fifo(routes):
    setup = Setup().connect(CORE, "DMA0", "North0").connect(ABOVE, "South0", "DMA1")
    setup.connect(CORE, "DMA0", "FIFO0").connect(CORE, "FIFO0", "East3")
    setup.connect((1, 2), "West3", "Core0")
    assert routes(setup, "switches") == [("0 3 DMA 1", 2), ("1 2 Core 0", 3)]


def test_the_first_slot_that_matches_counts(routes):
    setup = Setup().slot(CORE, "DMA0", 0, 5, arbiter=1).slot(CORE, "DMA0", 1, 4, 28, select=2)
    setup.packet_master(CORE, "DMA0", 1, drop=True).packet_master(CORE, "North0", selects=4)
    setup.packet_master(CORE, "North1", selects=11).connect(ABOVE, "South0", "DMA0")
    assert routes(setup, "packet_ids", "drop_header") == [
        ("0 2 DMA 0", [5], True),
        ("0 3 DMA 0", [4, 6, 7], False),
    ]


@pytest.mark.parametrize(
    ("setup", "last"),
    [
        (Setup().connect(CORE, "DMA0", "North0"), "0 2 North 0"),
        (Setup().connect(CORE, "DMA0", "West0"), "0 2 West 0"),
        (Setup().connect(CORE, "DMA0", "DMA1"), "0 2 DMA 0"),
        (Setup().connect(CORE, "DMA0", "DMA0").master(CORE, "DMA0", 0), "0 2 DMA 0"),
        (Setup().connect(MEM, "DMA0", "South0").connect(SHIM, "North0", "South2"), "0 0 South 2"),
        (Setup().write(SHIM, 0x1F000, 1 << 14), "0 0 South 7"),
    ],
)
def test_dead_ends(routes, setup, last):
    assert routes(setup, "ending") == [(last, "dead end")]


def test_a_source_whose_packets_are_all_turned_away_has_a_dead_end(routes):
    setup = Setup().slot(CORE, "DMA0", 0, 3).packet_master(CORE, "North0")
    setup.slot(ABOVE, "South0", 0, 4).packet_master(ABOVE, "DMA0")
    assert routes(setup, "ending", "packet_ids") == [("0 3 South 0", "dead end", [3])]


def test_a_python_design_shows_its_fifos(tmp_path):
    facts = codegen.inspect(ROOT / "examples/gemm.py", picture=tmp_path / "gemm.png")
    assert facts["guessed"] and facts["cores_enabled"] and facts["channels"]
    assert {route["switches"] for route in facts["routes"]} == {None}
    assert (tmp_path / "gemm.png").read_bytes().startswith(b"\x89PNG")


def test_a_cycle_is_followed_once(routes):
    setup = (
        Setup().slot(CORE, "DMA0", 0, 3).slot(CORE, "North0", 0, 3).packet_master(CORE, "North0")
    )
    setup.connect(ABOVE, "South0", "South0")
    assert routes(setup, "ending", "switches") == [("0 3 South 0", "cycle", 3)]


def test_a_chain_into_an_unwritten_descriptor_is_shown(saved, capsys):
    setup = Setup().bd(MEM, 3, 0x7FF00, 8, 64, 65, next=9).start(MEM, "MM2S2", 3, repeat=4)
    setup.write(MEM, 0xA0068, 2 << 17).write(MEM, 0xA006C, 15)
    assert main(["inspect", str(saved(setup.cdo()))]) == 0
    assert [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()[-3:]] == [
        "(0, 1) MM2S 2, 5 runs",
        "BD 3 8 words at 0x7ff00 takes 1 from lock 64, adds 1 to lock 65, sizes [4, 2], "
        "strides [16, 1], then BD 9",
        "BD 9 IS NOT VALID",
    ]


def test_names_stay_text(saved, capsys):
    path = saved(full_elf({1: Setup().pdi()}, {"\x1b[2J:x": words(0x06030100, 0x101, 0, 16)}))
    assert main(["inspect", str(path)]) == 0
    out = capsys.readouterr().out
    assert "?[2J:x" in out and "pdi_1 configures nothing" in out


def test_the_command_prints_what_the_function_returns(saved, capsys):
    path = saved(through_core().xclbin())
    assert main(["inspect", str(path), "--format", "json"]) == 0
    assert json.loads(capsys.readouterr().out) == codegen.inspect(path)


def test_a_picture_marks_a_dead_end_and_is_repeatable(saved, tmp_path):
    def picture(setup):
        codegen.inspect(saved(setup.xclbin()), picture=tmp_path / "array.svg")
        return (tmp_path / "array.svg").read_text()

    sound = picture(through_core())
    assert sound == picture(through_core()) and "dead end" not in sound
    assert "dead end" in picture(through_core().master(MEM, "North1", 0))

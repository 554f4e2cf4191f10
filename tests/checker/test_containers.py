"""Checks and runs streams on configurations that come from an xclbin or a full ELF."""

import itertools
import json
import random
import shlex

import numpy as np
import pytest

import codegen
from codegen.cli import main
from codegen.lang import Buffer, Design, i32, scope
from tests.support.containers import ON, Setup, full_elf, loading, through_core, through_memtile
from tests.support.txn_words import (
    MM2S,
    S2MM,
    bd,
    bd_at,
    bd_words,
    block,
    masked,
    patch,
    push,
    stream,
    task,
    wait,
    write,
)

pytestmark = pytest.mark.model

SHIM, MEM, CORE = (0, 0), (0, 1), (0, 2)
MM2S1 = MM2S + 8
RATES = "--core-rates", "0,2=S2MM0+MM2S0"


def with_id(channel, id=15):
    return masked(channel, id << 8, 0x1F00)


SEND = bd(0), patch(0, 0), push(0, token=False)
RECEIVE = with_id(S2MM), *task(1, S2MM, buffer=1)
COPY = *RECEIVE, *SEND, wait(S2MM)


def setting(change):
    """Gives the writes of a change to a configuration as ops."""
    return [write(*payload) for _, payload in change.commands]


@pytest.fixture
def files(tmp_path):
    def save(setup, *ops):
        (tmp_path / "design.xclbin").write_bytes(setup.xclbin())
        (tmp_path / "insts.bin").write_bytes(stream(*ops))
        return str(tmp_path / "design.xclbin"), "--stream", str(tmp_path / "insts.bin")

    return save


@pytest.fixture
def check(capsys):
    def run(*arguments):
        main(["check", *map(str, arguments), "--format", "json"])
        return json.loads(capsys.readouterr().out)

    return run


def faults(result):
    return {d["code"]: d for d in result["diagnostics"] if d["severity"] == "error"}


def doubts(result):
    assert result["verdict"] == "undecided"
    return {d["code"]: d for d in result["undecided"]}


def test_a_core_is_opaque_until_it_has_rates(files, check):
    arguments = files(through_core(), *COPY)
    assert "0,2=1*(S2MM0), 1*(MM2S0)" in doubts(check(*arguments))["opaque-core"]["help"]
    assert check(*arguments, *RATES)["verdict"] == "safe"
    assert "deadlock" in faults(check(*arguments, "--core-rates", "all=2*S2MM0, MM2S0"))


def test_a_core_without_channels_can_be_said_to_do_nothing(files, check):
    arguments = files(through_memtile().core(CORE), *COPY)
    assert "--core-rates 0,2=0" in doubts(check(*arguments))["opaque-core"]["help"]
    assert check(*arguments, "--core-rates", "0,2=0")["verdict"] == "safe"


def test_a_core_that_is_not_enabled_does_not_run(files, check):
    setup = through_core().write(CORE, 0x32000, 0)
    assert "deadlock" in faults(check(*files(setup, *COPY)))
    assert "names no core" in str(check(*files(setup, *COPY), *RATES))
    assert "not-modelled" in doubts(check(*files(setup, write(2 << 20 | 0x32000, 1), *COPY)))


@pytest.mark.parametrize("command", [["check"], ["run"], ["explain", "--op", "0"]])
def test_an_xclbin_alone_asks_for_its_stream(files, capsys, command):
    assert main([*command, files(through_core())[0]]) != 0
    assert "--stream insts.bin" in "".join(capsys.readouterr())


def test_a_run_moves_the_data_and_explain_names_the_route(files, tmp_path, capsys):
    arguments, data = files(through_memtile(), *COPY), np.arange(16, dtype=np.int32)
    data.tofile(tmp_path / "x.bin")
    flags = "--in", f"0={tmp_path}/x.bin", "--out", f"1={tmp_path}/y.bin"
    assert main(["run", *arguments, *flags]) == 0
    assert (tmp_path / "y.bin").read_bytes() == data.tobytes()
    assert main(["explain", *arguments, "--op", "7"]) == 0
    assert "its words come from tile (0, 1) MM2S 0" in capsys.readouterr().out


def test_explain_tells_an_opaque_core_from_a_missing_route(files, capsys):
    main(["explain", *files(through_core(), *COPY), "--op", "7"])
    assert "this wait ends, if the cores that it cannot run" in capsys.readouterr().out
    main(["explain", *files(through_core().master(MEM, "South2", 0), *COPY), "--op", "7"])
    assert "on the model, no route leads to tile (0, 0) S2MM 0" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("tile", "port", "text"),
    [
        (MEM, "North1", "of tile (0, 0) MM2S 0 (op 6); its route ends at tile (0, 1) South 1"),
        (MEM, "South2", "to tile (0, 0) S2MM 0 (op 3); nothing feeds tile (0, 0) North 2"),
    ],
)
def test_a_missing_route_is_a_fault_whatever_the_cores_do(files, check, capsys, tile, port, text):
    found = faults(check(*files(through_core().master(tile, port, 0), *COPY)))["missing-route"]
    assert text in found["message"]
    main(shlex.split(found["replay"])[1:])
    assert text in capsys.readouterr().err


def test_a_broadcast_with_a_broken_branch_is_a_fault(files, check):
    setup = through_memtile().connect(SHIM, "South3", "North0")
    assert "missing-route" in faults(check(*files(setup, *COPY)))


def test_a_chain_into_an_unwritten_descriptor_is_a_fault(files, check):
    setup = through_core().bd(CORE, 0, 0x400, 16, 0, 1, next=7)
    found = faults(check(*files(setup, *COPY)))["channel-error"]
    assert found["message"] == "tile (0, 2) S2MM 0 stops: descriptor 7 is not valid"
    assert "channel-error" in faults(check(*files(through_core().start(CORE, "S2MM1", 9), *COPY)))


def test_a_stream_must_not_rewrite_a_static_descriptor(files, check):
    found = faults(check(*files(through_core(), write(2 << 20 | 0x1D020, 8), *COPY)))
    assert "descriptor 1 is rewritten while tile (0, 2) MM2S 0" in str(found["live-descriptor"])


@pytest.mark.parametrize(
    ("setup", "id", "text"),
    [
        (through_core().master(SHIM, "South0", 0), 15, "no flow carries this tile's tokens"),
        (through_core(), 14, "a token with the id 14, but the route takes only 15"),
    ],
)
def test_a_token_needs_a_route_for_its_id(files, check, setup, id, text):
    found = faults(check(*files(setup, with_id(S2MM, id), *COPY[1:])))["deadlock"]
    assert text in found["notes"][0]["message"]


def test_a_circuit_carries_tokens_of_any_id(files, check):
    setup = through_memtile().connect(SHIM, "Ctrl0", "South0")
    assert check(*files(setup, *COPY[1:]))["verdict"] == "safe"


# Writes to the switches.

LOOP = setting(Setup().master(SHIM, "North1", 0).connect(SHIM, "South3", "South2"))
BACK = setting(Setup().connect(SHIM, "North2", "South2").connect(SHIM, "South3", "North1"))


def test_a_stream_can_make_a_route(files, check):
    assert "missing-route" in faults(check(*files(Setup().shim(), *COPY)))
    assert check(*files(Setup().shim(), *LOOP, *COPY))["verdict"] == "safe"


def test_a_stream_can_change_a_route_between_transfers(files, check, tmp_path):
    """The second copy is too short for the memtile's buffer, so it must pass it by."""
    short = *task(1, S2MM, buffer=2, length=4), bd(0, 4), patch(0, 0, 8), SEND[2], wait(S2MM)
    arguments = files(through_memtile(), *COPY, *LOOP, *short, *BACK)
    assert check(*arguments)["verdict"] == "safe"
    np.arange(16, dtype=np.int32).tofile(tmp_path / "x.bin")
    flags = "--in", f"0={tmp_path}/x.bin", "--out", f"2={tmp_path}/y.bin", "--dispatches", "2"
    assert main(["run", *arguments, *flags]) == 0
    assert np.fromfile(tmp_path / "y.bin", np.int32).tolist() == [2, 3, 4, 5]


def test_the_next_dispatch_finds_the_routes_as_they_are_left(files, check):
    found = faults(check(*files(through_memtile(), *COPY, LOOP[0])))
    assert found["missing-route"]["dispatch"] == 2


@pytest.mark.parametrize("setup", [through_memtile(), through_core()])
def test_a_route_in_use_must_not_change(files, check, capsys, setup):
    found = faults(check(*files(setup, *RECEIVE, *SEND, *LOOP, *BACK, wait(S2MM))))["route-in-use"]
    assert "(op 7) changes the route from tile (0, 0) MM2S 0 to tile" in found["message"]
    assert main(shlex.split(found["replay"])[1:]) == 1
    assert "route-in-use" in capsys.readouterr().err


def test_the_route_of_a_token_that_is_due_must_not_change(files, check):
    cut = setting(Setup().master(SHIM, "South0", 0))
    found = faults(check(*files(through_memtile(), *RECEIVE, *cut, *SEND, wait(S2MM))))
    assert "the route of the tokens of tile (0, 0) S2MM 0" in found["route-in-use"]["message"]


def test_a_write_that_leaves_the_routes_alone_is_harmless(files, check):
    unused = masked(0x3F000 + 4 * 17, ON, ON)
    assert check(*files(through_memtile(), *COPY[:-1], *BACK, unused, wait(S2MM)))["ok"]


def test_a_stream_can_change_the_routes_of_routed_mlir(tmp_path, check):
    (tmp_path / "design.mlir").write_text("""aie.device(npu2) { %shim = aie.tile(0, 0)
      aie.shim_mux(%shim) { aie.connect<DMA : 0, North : 3> aie.connect<North : 2, DMA : 0> }
      aie.switchbox(%shim) { aie.connect<South : 3, North : 1> } }""")
    for ops, verdict in (COPY, "fault"), ((*LOOP, *COPY), "safe"):
        (tmp_path / "insts.bin").write_bytes(stream(*ops))
        result = check(tmp_path / "design.mlir", "--stream", tmp_path / "insts.bin")
        assert result["verdict"] == verdict


# Arbiters.


def two_packets(arbiters):
    """The memtile takes packet 1 only after packet 2. Each has a wire and a receiver of its own."""
    setup = Setup().shim().write(SHIM, 0x1F000, 1 << 14, 3 << 14).lock(MEM, 0, 1)
    setup.bd(MEM, 0, 0x80000, 4000, 65, 64, 0).bd(MEM, 24, 0x90000, 4000, 64, 65, 24)
    setup.start(MEM, "S2MM0", 0).start(MEM, "S2MM1", 24)
    for k, slave in enumerate(("South3", "South7")):
        setup.slot(SHIM, slave, 0, k + 1, arbiter=arbiters[k], select=k)
        setup.packet_master(SHIM, f"North{k}", arbiters[k], 1 << k)
        setup.slot(MEM, f"South{k}", 0, k + 1, arbiter=k)
        setup.packet_master(MEM, f"DMA{k}", k, drop=True)
    return setup


def packet(id):
    words, channel = bd_words(4000), (MM2S, MM2S1)[id - 1]
    words[2] = 1 << 30 | id << 19
    return with_id(channel), block(bd_at(id), words), patch(id), push(id, channel)


WAIT_FOR_2 = [*wait()[:3], wait()[3] | 1 << 24]


@pytest.mark.parametrize("ids", [(1, 2), (2, 1)])
def test_packets_that_share_an_arbiter_may_block_each_other(files, check, ids):
    ops = *packet(ids[0]), *packet(ids[1]), wait(), WAIT_FOR_2
    assert check(*files(two_packets((0, 1)), *ops))["verdict"] == "safe"
    found = doubts(check(*files(two_packets((0, 0)), *ops)))["deadlock"]
    assert "since their routes share an arbiter" in str(found["notes"])
    assert "only an emulator" in found["help"]


def test_a_wait_between_the_packets_makes_their_arbiter_harmless(files, check):
    result = check(*files(two_packets((0, 0)), *packet(2), WAIT_FOR_2, *packet(1), wait()))
    assert result["verdict"] == "safe"


def test_data_that_share_an_arbiter_with_tokens_are_not_safe(files, check):
    """Packet 1 may stall in the arbiter, through which the token of packet 2 has to go."""
    setup = two_packets((0, 1)).slot(SHIM, "Ctrl0", 0, 15, 31, 0, 3)
    setup.packet_master(SHIM, "South0", 0, 8)
    ops = *packet(2), *packet(1), wait(), WAIT_FOR_2
    found = doubts(check(*files(setup, *ops)))["not-modelled"]
    assert "DMA 0 share arbiter 0 of tile (0, 0) with those from tile (0, 0)" in found["message"]


@pytest.mark.parametrize(("arbiter", "verdict"), [(0, "undecided"), (1, "safe")])
def test_a_packet_that_passes_an_arbiter_twice_is_not_safe(files, check, arbiter, verdict):
    setup = Setup().shim().connect(MEM, "South1", "South1")
    setup.slot(SHIM, "South3", 0, 1).packet_master(SHIM, "North1")
    setup.slot(SHIM, "North1", 0, 1, arbiter=arbiter, select=1)
    setup.packet_master(SHIM, "South2", arbiter, 2, drop=True)
    ops = with_id(S2MM), *task(0, S2MM, buffer=1, length=4000), *packet(1), wait(), wait(S2MM)
    assert check(*files(setup, *ops))["verdict"] == verdict


# The sizes of host buffers.


def test_the_summary_gives_the_least_size_of_each_buffer(files, capsys):
    ops = *RECEIVE, bd(0), patch(0, 0, 1000), SEND[2], wait(S2MM)
    main(["check", *files(through_core(), *ops)])
    assert "least bytes: 1,064 in buffer 0, 64 in buffer 1" in capsys.readouterr().out


@pytest.mark.parametrize("seed", range(20))
def test_the_least_size_is_that_of_the_furthest_word(tmp_path, check, seed):
    draw = random.Random(seed).randint
    wraps, steps = [draw(1, 4), draw(1, 4)], [draw(1, 30) for _ in range(4)]
    length, iterations, runs = draw(1, 40), draw(1, 5), [draw(1, 3), draw(1, 3)]
    words = bd_words(length, d0=wraps[0] << 20 | steps[0] - 1, d1=wraps[1] << 20 | steps[1] - 1)
    words[5:7] = steps[2] - 1, iterations - 1 << 20 | steps[3] - 1
    ops = block(bd_at(0), words), patch(0, 3, 8), *(push(0, runs=n) for n in runs), wait(), wait()
    (tmp_path / "insts.bin").write_bytes(stream(*ops))

    indices = [*itertools.product(range(length), range(wraps[1]), range(wraps[0]))][:length]
    furthest = max(z * steps[2] + y * steps[1] + x * steps[0] for z, y, x in indices)
    furthest += max(run % iterations for run in range(sum(runs))) * steps[3]
    (sequence,) = check(tmp_path / "insts.bin")["sequences"]
    assert sequence["buffers"] == [{"number": 3, "least_bytes": 8 + 4 * furthest + 4}]


# Full ELFs.

NO_BUFFERS = with_id(S2MM), bd(1, 0), push(1, S2MM), wait(S2MM)


def test_each_stream_of_a_full_elf_is_checked_on_the_pdi_that_it_loads(tmp_path, check):
    pdis = {4: through_memtile().pdi(), 9: through_memtile().master(SHIM, "South0", 0).pdi()}
    own = stream(*NO_BUFFERS)
    streams = {"main:good": loading(4, own), "other:bad": loading(9, own), "third:bare": own}
    (tmp_path / "full.elf").write_bytes(full_elf(pdis, streams))
    result = check(tmp_path / "full.elf")
    verdicts = {item["name"].split()[0]: item["verdict"] for item in result["sequences"]}
    assert verdicts == {"main:good": "safe", "other:bad": "fault", "third:bare": "safe"}
    assert "deadlock" in faults(check(tmp_path / "full.elf", "--device=pdi_9", "--sequence=bare"))
    assert main(shlex.split(faults(result)["deadlock"]["replay"])[1:]) == 1


def test_the_cores_of_every_pdi_that_is_loaded_count(tmp_path, check):
    pdis = {1: Setup().shim().pdi(), 2: through_core().pdi()}
    own = stream([1 << 16 | 8, 0, 0, 0], [2 << 16 | 8, 0, 0, 0], [1 << 16 | 8, 0, 0, 0])
    (tmp_path / "full.elf").write_bytes(
        full_elf(pdis, {"main:sequence": own, "bare:one": stream()})
    )
    assert "opaque-core" in doubts(check(tmp_path / "full.elf"))
    assert check(tmp_path / "full.elf", *RATES)["verdict"] == "safe"


def test_a_check_takes_only_so_many_streams(tmp_path, check):
    streams = {f"main:s{k}": stream() for k in range(257)}
    (tmp_path / "full.elf").write_bytes(full_elf({1: Setup().shim().pdi()}, streams))
    assert "257 streams match" in str(check(tmp_path / "full.elf"))
    assert check(tmp_path / "full.elf", "--sequence", "s256")["verdict"] == "safe"


@pytest.mark.parametrize("op", [write(2 << 20 | 0x32000, 0), block(2 << 20 | 0x20000, [1, 2])])
def test_rates_do_not_outlast_a_write_to_the_core(files, check, op):
    assert check(*files(through_core(), op, *COPY), *RATES)["verdict"] != "safe"


# Python sequences.


def copying(path, **options):
    design = Design.load(path, **options)
    shim = design.shim(0)

    @design.sequence
    def copy(x: Buffer[i32, 16], y: Buffer[i32, 16]):
        with scope():
            shim.mm2s(0).start(x)
            shim.s2mm(0).start(y)

    return copy


def test_a_python_sequence_drives_an_xclbin(files):
    setup = through_memtile().slot(SHIM, "Ctrl0", 0, 9, 31, 5, 3)
    copy = copying(files(setup)[0], device="npu2")
    data = np.arange(16, dtype=np.int32)
    assert codegen.Model(copy).run(data)["y"].tolist() == data.tolist()
    assert codegen.check(copy).ok
    with pytest.raises(codegen.CodegenError, match="cannot be printed"):
        codegen.to_mlir(copy)


def test_a_python_sequence_keeps_off_the_descriptors_of_an_xclbin(files):
    setup = through_memtile().bd(SHIM, 0, 0, 16, 0, 1).bd(SHIM, 1, 0, 16, 0, 1)
    words = np.frombuffer(codegen.build_txn(copying(files(setup)[0], device="npu2")), np.uint32)
    assert {bd_at(id) for id in range(16)} & {*words.tolist()} == {bd_at(2), bd_at(3)}


def test_design_load_needs_the_npu_and_takes_no_new_parts(files):
    path = files(through_memtile())[0]
    with pytest.raises(codegen.CodegenError, match='device="npu1"'):
        Design.load(path)
    design = Design.load(path, "npu1")
    with pytest.raises(codegen.CodegenError, match="a loaded design has just"):
        design.connect(design.shim(0).mm2s(1), design.shim(0).s2mm(1))

"""Each design pass alone, on declarations that are built by hand."""

import pytest

from codegen import CodegenError
from codegen.devices import DEVICES
from codegen.devices.tiles import CORE, MEM, SHIM, Direction
from codegen.diag import Loc, Source
from codegen.ir.declarations import (
    BdDecl,
    Chain,
    Declarations,
    DmaProgram,
    FlowDecl,
    OpaqueOp,
    Port,
)
from codegen.ir.deferred import need
from codegen.ir.design import Design
from codegen.ir.fifos import Fifo, FifoDecl, FifoEnd
from codegen.ir.memref import MemRef
from codegen.ir.resources import BufferDecl, Endpoint, LockDecl, TileDecl
from codegen.passes.design import run_design_passes
from codegen.passes.design.addresses import guess_addresses
from codegen.passes.design.channels import assign_channels
from codegen.passes.design.controller_ids import assign_controller_ids
from codegen.passes.design.lock_ids import guess_lock_ids
from codegen.passes.design.static_ids import assign_static_ids
from codegen.passes.design.trace_channels import find_trace_channels

MM2S, S2MM = Direction.MM2S, Direction.S2MM
SOURCE = Source("design", "x\n" * 100)


def line(number):
    return Loc(SOURCE, 2 * (number - 1))


USER = line(99)


@pytest.fixture
def declared():
    return Declarations(Design("main", DEVICES["npu2"]), line(1))


def tile(declared, column, row):
    placed = declared.design.tile(column, row)
    declared.tiles.append(TileDecl("%t", line(1), placed.kind, placed))
    return declared.tiles[-1]


def unplaced(declared, kind, column=None):
    declared.tiles.append(TileDecl("%open", line(2), kind, None))
    declared.tiles[-1].column = column
    return declared.tiles[-1]


def fifo(declared, name, shim, pin=None, direction=MM2S, far=None):
    end = Endpoint(name, line(3), shim, direction, pin)
    declared.fifos.append(Fifo(name, line(3), [shim, far or shim], [end], read=None))


def program(declared, owner, channel, *ids):
    bds = [BdDecl(line(10 + k), id, None) for k, id in enumerate(ids)]
    chain = Chain(MM2S, channel, line(4), bds[0], bds)
    declared.programs.append(DmaProgram(line(4), owner, lambda: [chain]))
    return bds


def buffer(declared, owner, size_bytes, address=None):
    declared.buffers.append(BufferDecl("@b", line(5), MemRef((size_bytes,), "i8"), owner))
    declared.buffers[-1].address = address
    return declared.buffers[-1]


def lock(declared, owner, id=None):
    declared.locks.append(LockDecl("@l", line(6), owner, id))
    return declared.locks[-1]


def failure(function, *args):
    with pytest.raises(CodegenError) as caught:
        function(*args)
    (found,) = caught.value.diagnostics
    return found.code, found.line


def indices(declared):
    return {name: need(named).channel.index for name, named in declared.channels.items()}


def test_a_tile_in_use_gets_its_own_controller_id_or_the_drivers(declared):
    plain, given, unused = tile(declared, 0, 0), tile(declared, 0, 1), tile(declared, 0, 2)
    given.controller_id, unused.is_used = 4, False
    assign_controller_ids(declared)
    assert [d.tile.controller_id for d in (plain, given, unused)] == [15, 4, None]


def test_a_pinned_fifo_chooses_before_an_earlier_one(declared):
    shim = tile(declared, 0, 0)
    fifo(declared, "free", shim)
    fifo(declared, "pinned", shim, pin=0)
    fifo(declared, "back", shim, direction=S2MM)
    assign_channels(declared)
    assert indices(declared) == {"free": 1, "pinned": 0, "back": 0}


@pytest.mark.parametrize("holder", ["allocation", "program"])
def test_a_fifo_avoids_a_channel_that_is_held(declared, holder):
    shim = tile(declared, 0, 0)
    fifo(declared, "rows", shim)
    if holder == "allocation":
        declared.allocations["held"] = Endpoint("held", line(7), shim, MM2S, 0)
    else:
        program(declared, shim, 0, None)
    assign_channels(declared)
    assert indices(declared)["rows"] == 1


def test_a_shim_with_too_many_fifos_fails_only_its_own(declared):
    full, other = tile(declared, 0, 0), tile(declared, 1, 0)
    for name in "abc":
        fifo(declared, name, full)
    fifo(declared, "d", other)
    assign_channels(declared)
    assert failure(need, declared.channels["a"], USER) == ("bad-channel", 3)
    assert need(declared.channels["d"]).channel is other.tile.channel(MM2S, 0)


@pytest.mark.parametrize("cause", ["unplaced", "opaque"])
def test_a_channel_that_aiecc_might_take_is_an_error_at_its_use(declared, cause):
    shim = tile(declared, 0, 0)
    fifo(declared, "rows", shim)
    if cause == "unplaced":
        unplaced(declared, SHIM)
    else:
        declared.opaque.append(OpaqueOp("aie.new", line(8), [shim]))
    assign_channels(declared)
    assert failure(need, declared.channels["rows"], USER) == ("needs-lowered-input", 99)


def test_static_ids_keep_clear_of_given_ones_and_follow_the_channel(declared):
    memtile = tile(declared, 0, 1)
    even, odd = program(declared, memtile, 0, None, 0, None), program(declared, memtile, 1, None)
    assign_static_ids(declared)
    assert sorted(memtile.tile.static_ids) == [0, 1, 2, 24]
    assert [bd.id for bd in even + odd] == [1, 0, 2, 24]


def test_a_program_is_read_only_if_its_tile_is_asked_about(declared):
    used, other, read = tile(declared, 0, 1), tile(declared, 0, 2), []
    for owner in (used, other):
        declared.programs.append(DmaProgram(line(4), owner, lambda o=owner: read.append(o) or []))
    run_design_passes(declared)
    declared.require_static_ids(USER, used.tile, True)
    assert read == [used]


def test_a_program_with_too_many_descriptors_fails_only_its_tile(declared):
    core, other = tile(declared, 0, 2), tile(declared, 0, 3)
    program(declared, core, 0, *[None] * 17)
    assign_static_ids(declared)
    assert failure(declared.require_static_ids, USER, core.tile, False) == ("pool-exhausted", 26)
    declared.require_static_ids(USER, other.tile, True)


def test_no_id_can_be_chosen_where_aiecc_may_yet_write_a_program(declared):
    fifo(declared, "rows", tile(declared, 0, 0), far=tile(declared, 0, 2))
    unplaced(declared, MEM, column=3)
    assign_static_ids(declared)
    assert {(t.column, t.row) for t in need(declared.unknown_ids)} == {(0, 2), (3, 1)}
    memtile = declared.design.tile(3, 1)
    assert failure(declared.require_static_ids, USER, memtile, True) == ("needs-lowered-input", 99)
    declared.require_static_ids(USER, memtile, False)


def test_a_trace_channel_is_fed_by_trace_ports_alone(declared):
    shim, core = tile(declared, 0, 0), unplaced(declared, CORE)
    for bundle, index in (("Trace", 0), ("Trace", 1), ("DMA", 1)):
        ports = [Port(core, MM2S, bundle, 0, line(9)), Port(shim, S2MM, "DMA", index, line(9))]
        declared.flows.append(FlowDecl(ports, line(9)))
    find_trace_channels(declared)
    assert [shim.tile.channel(S2MM, index).is_trace for index in (0, 1)] == [True, False]


def test_a_guessed_address_takes_the_lowest_gap(declared):
    core = tile(declared, 0, 2)
    large, small, given = (
        buffer(declared, core, 64),
        buffer(declared, core, 8),
        buffer(declared, core, 5, 16),
    )
    guess_addresses(declared)
    assert [b.address for b in (large, small, given)] == [24, 0, 16]
    assert [b.is_guessed for b in (large, small, given)] == [True, True, False]


def test_buffers_that_do_not_fit_their_tile_are_refused(declared):
    core = tile(declared, 0, 2)
    buffer(declared, core, 40_000), buffer(declared, core, 40_000)
    assert failure(guess_addresses, declared) == ("bad-buffer", 5)


def test_a_guessed_lock_id_is_the_lowest_free(declared):
    core = tile(declared, 0, 2)
    first, given, second = lock(declared, core), lock(declared, core, 1), lock(declared, core)
    guess_lock_ids(declared)
    assert [first.id, given.id, second.id] == [0, 1, 2]
    assert [k.is_guessed for k in (first, given, second)] == [True, False, True]


@pytest.mark.parametrize("ids", [[3, 3], [None] * 17])
def test_a_lock_id_serves_one_lock(declared, ids):
    core = tile(declared, 0, 2)
    for id in ids:
        lock(declared, core, id)
    assert failure(guess_lock_ids, declared) == ("bad-lock", 6)


@pytest.mark.parametrize(("for_model", "is_partial"), [(False, False), (True, True)])
def test_only_the_model_of_a_whole_design_guesses(declared, for_model, is_partial):
    core, declared.is_partial = tile(declared, 0, 2), is_partial
    memory, counter = buffer(declared, core, 8), lock(declared, core)
    run_design_passes(declared, for_model)
    assert (memory.address, counter.id) == (None, None)


def test_running_the_passes_again_changes_nothing(declared):
    shim, core = tile(declared, 0, 0), tile(declared, 0, 2)
    ends = FifoEnd(shim, 2), (FifoEnd(tile(declared, 0, 3), 2),)
    declared.fifos.append(FifoDecl("rows", line(3), MemRef((4,), "i32"), *ends).outline())
    (bd,), memory, counter = (
        program(declared, core, 0, None),
        buffer(declared, core, 8),
        lock(declared, core),
    )
    for _ in range(2):
        run_design_passes(declared, for_model=True)
        assert list(core.tile.static_ids) == [0]
        assert (indices(declared), bd.id, memory.address, counter.id) == ({"rows": 0}, 0, 0, 0)
        assert memory.is_guessed
        assert counter.is_guessed
        assert (len(declared.buffers), len(declared.programs), len(declared.flows)) == (3, 2, 1)

"""DMA behaviour at the level of registers, driven by streams that the generator has no part in."""

import numpy as np
import pytest

from tests.support.rig import (
    COUNT,
    at,
    bare,
    block,
    codes,
    failure,
    last_word,
    mask_write,
    notes,
    patch,
    peek,
    poll,
    push,
    quietly,
    shim_bd,
    stream_of,
    token,
    write,
)

SEND, RECEIVE, SEND_STATUS, RECEIVE_STATUS = 0x1D214, 0x1D204, 0x1D228, 0x1D220
SENT = token(0, 0, 1)


def sending(*ops, **options):
    """The words that the first shim channel sends, and the run."""
    model = bare(**options)
    sink = model.sink("0,0,MM2S0")
    run = quietly(model.run_stream, stream_of(*ops), COUNT)
    return sink.data().tolist(), run, model


def test_iteration_is_written_back_and_lasts_from_task_to_task():
    iteration = 2 << 20 | 9  # Three slices, ten words apart.
    pushes = write(SEND, push(0, repeat=1)), write(SEND, push(0, repeat=1, issue=True))
    words, run, model = sending(*shim_bd(0, 2, iteration=iteration), *pushes, SENT)
    assert words == [0, 1, 10, 11, 20, 21, 0, 1]
    assert peek(model, 0x1D018) == 1 << 26 | iteration
    assert run.channels["0,0,MM2S0"][:2] == (2, 32)


def test_a_repeat_runs_the_whole_chain_again_and_sends_one_token():
    chain = *shim_bd(3, 1, offset=40, next=7), *shim_bd(7, 2, offset=80)
    words, run, _ = sending(*chain, write(SEND, push(3, repeat=2, issue=True)), SENT)
    assert words == [10, 20, 21] * 3
    assert (codes(run), run.peak_descriptors) == ([], {(0, 0): 2})


@pytest.mark.parametrize(("schedule", "wanted"), [("eager", [0, 1]), ("lazy", [100])])
def test_a_descriptor_is_read_when_the_channel_reaches_it(schedule, wanted):
    ops = *shim_bd(0, 2), write(SEND, push(0, issue=True)), *shim_bd(0, 1, offset=400), SENT
    words, run, _ = sending(*ops, schedule=schedule)
    assert words == wanted
    use = {"eager": "is executing it", "lazy": "is yet to load it"}[schedule]
    assert run.warnings[0].code == "live-descriptor" and use in run.warnings[0].message


def test_a_full_queue_drops_a_push_and_remembers_it_until_a_one_is_written():
    model = bare(schedule="lazy")
    sink = model.sink("0,0,MM2S0")
    ops = *shim_bd(0, 1), *[write(SEND, push(0))] * 6
    run = quietly(model.run_stream, stream_of(*ops), COUNT)
    assert [(w.code, w.message[-6:]) for w in run.warnings] == [("queue-overflow", "(op 7)")]
    assert peek(model, SEND_STATUS) == 4 << 20 | 1 << 19 | 1 << 18 | 1
    model.run_stream(stream_of(poll(SEND_STATUS, 0, 0x78003C)), COUNT)
    assert (sink.data().size, peek(model, SEND_STATUS)) == (5, 1 << 18)
    model.run_stream(stream_of(write(SEND_STATUS, 1 << 18)))
    assert peek(model, SEND_STATUS) == 0


def test_a_ve2_shim_queues_sixteen_tasks_and_shows_them_in_five_bits():
    model = bare("xcve3858", schedule="lazy")
    ops = block(0x9030, [1, *[0] * 6, last_word(), 0]), patch(0x9034, 0), *[write(0x9314, 1)] * 17
    assert codes(model.run_stream(stream_of(*ops, device="xcve3858"), COUNT)) == []
    assert peek(model, 0x9328) == 1 << 25 | 16 << 20 | 1 << 19 | 1


def test_the_status_shows_what_a_channel_stalls_on():
    model = bare()
    model.source("0,0,S2MM0", COUNT[:3])
    ops = *shim_bd(5, 8, acquire=(2, -1)), write(RECEIVE, push(5))
    quietly(model.run_stream, stream_of(*ops), None)
    assert peek(model, RECEIVE_STATUS) == 5 << 24 | 1 << 19 | 1 << 2 | 2
    model.run_stream(stream_of(write(0x14020, 1)), np.zeros(8, np.int32))
    assert peek(model, RECEIVE_STATUS) == 5 << 24 | 1 << 19 | 1 << 4 | 2
    assert (peek(model, 0x1D230), peek(model, 0x14020)) == (3, 0)


@pytest.mark.parametrize(("acquire", "left"), [(-2, 1), (5, 5)])
def test_an_acquire_subtracts_or_else_only_compares(acquire, left):
    bd = shim_bd(0, 1, acquire=(1, acquire), release=(2, 3))
    _, _, model = sending(write(0x14010, 5), *bd, write(SEND, push(0, 1, True)), SENT)
    assert (peek(model, 0x14010), peek(model, 0x14020)) == (left, 6)


@pytest.mark.parametrize(
    ("start", "value", "end", "flags"), [(62, 2, 63, 0x14120), (1, -2, 0, 0x14128)]
)
def test_a_lock_that_passes_its_range_is_flagged(start, value, end, flags):
    ops = write(0x14030, start), *shim_bd(0, 1, release=(3, value)), write(SEND, push(0, 0, True))
    _, run, model = sending(*ops, SENT)
    assert (codes(run), peek(model, 0x14030), peek(model, flags)) == (["lock-range"], end, 8)
    model.run_stream(stream_of(write(flags, 8)))
    assert peek(model, flags) == 0


def test_nothing_may_depend_on_a_lock_that_has_passed_its_range_until_it_is_written():
    overflow = write(0x14030, 63), *shim_bd(0, 1, release=(3, 1)), write(SEND, push(0, 0, True))
    acquire = *shim_bd(1, 1, acquire=(3, -1)), write(SEND, push(1, 0, True)), SENT
    for use in (acquire, [poll(0x14030, 63, 63)]):
        assert "unknown" in failure("not-modelled", sending, *overflow, SENT, *use).message
    assert sending(*overflow, SENT, write(0x14030, 1), *acquire)[0] == [0, 0]


def test_an_idle_channel_shows_its_last_descriptor():
    chain = *shim_bd(3, 1, next=7), *shim_bd(7, 1)
    _, _, model = sending(*chain, write(SEND, push(3)), poll(SEND_STATUS, 7 << 24, 0xFFFFFFFF))
    assert peek(model, SEND_STATUS) == 7 << 24


def test_a_descriptor_of_length_0_only_uses_its_locks():
    empty = shim_bd(0, 0, acquire=(1, -1), release=(2, 5), next=1)[0]  # It needs no address.
    ops = write(0x14010, 1), empty, *shim_bd(1, 2), write(SEND, push(0, 0, True)), SENT
    words, run, model = sending(*ops)
    assert (words, codes(run), peek(model, 0x14010), peek(model, 0x14020)) == ([0, 1], [], 0, 5)
    failure("deadlock", sending, *shim_bd(0, 0, next=0), write(SEND, push(0, 0, True)), SENT)


@pytest.mark.parametrize("address", [at(9, 0, 0), at(0, 6, 0), at(0, 2, 2)])
def test_a_write_to_no_register_is_neither_dropped_nor_rounded(address):
    failure("odd-address", sending, write(address, 1))


@pytest.mark.parametrize(("address", "lock", "bit"), [(0, None, 9), (0x20000, 0, 8)])
def test_a_window_with_no_neighbour_is_an_error_except_on_npu1(address, lock, bit):
    bd = memtile_bd(0, address, 1, lock, column=0)
    ops = bd, write(at(0, 1, 0xA0634), push(0))
    model = bare()
    assert codes(quietly(model.run_stream, stream_of(*ops))) == ["channel-error"]
    assert peek(model, at(0, 1, 0xA0680)) & 0xF00 == 1 << bit
    old = quietly(bare("npu1").run_stream, stream_of(*ops, device="npu1"))
    assert codes(old) == ["not-modelled"]


@pytest.mark.parametrize(
    ("device", "row", "control", "other"),
    [("npu2", 2, 0x32000, 0x38000), ("xcve3858", 3, 0x38000, 0x32000)],
)
def test_core_control_is_where_the_device_has_it(device, row, control, other):
    parts = f"""%tile = aie.tile(0, {row}) %runs = aie.lock(%tile, 0)
        aie.core(%tile) {{ aie.use_lock(%runs, Release, 1) aie.end }}"""

    def restart(offset):
        pulse = write(at(0, row, offset), 2), write(at(0, row, offset), 1)
        stream = stream_of(*pulse, poll(at(0, row, 0x1F000), 2, 63), device=device)
        return bare(device, parts).run_stream(stream)

    assert codes(restart(control)) == []
    failure("not-modelled", restart, other)


def test_the_controller_takes_a_lock_by_reading():
    model = bare()
    acquire_two, release_three = (0x40000 + 0x400 + n for n in (0x200 + (126 << 2), 3 << 2))
    model.run_stream(stream_of(poll(release_three, 1, 1), poll(acquire_two, 1, 1)))
    assert (peek(model, 0x14010), peek(model, acquire_two)) == (1, 0)


def memtile_bd(id, address, length, acquire_id=None, column=1):
    locks = 0 if acquire_id is None else 1 << 15 | 127 << 8 | acquire_id
    return block(
        at(column, 1, 0xA0000 + 32 * id), [length, address, 0, 0, 0, 0, 0, 1 << 31 | locks]
    )


@pytest.mark.parametrize("window", [0, 1, 2])
def test_a_memtile_reaches_the_memory_and_locks_of_its_neighbours(window):
    model = bare()
    sink = model.sink("1,1,MM2S2")
    ops = [write(at(column, 1, 8), 70 + column) for column in range(3)]
    ops += write(at(window, 1, 0xC0050), 1), memtile_bd(4, window * 0x20000 + 2, 1, 64 * window + 5)
    model.run_stream(stream_of(*ops, write(at(1, 1, 0xA0644), push(4, 0, True)), token(1, 1, 1, 2)))
    assert (sink.data().tolist(), peek(model, at(window, 1, 0xC0050))) == ([70 + window], 0)


@pytest.mark.parametrize(
    ("index", "id", "bd", "bit"),
    [
        (4, 0, memtile_bd(0, 0, 1), 9),
        (4, 0, memtile_bd(0, 0x20000, 1, acquire_id=0), 8),
        (0, 0, memtile_bd(0, 0x60000, 1), 9),
        (1, 3, memtile_bd(3, 0x20000, 1), 10),
        (0, 63, memtile_bd(3, 0x20000, 1), 10),
        (0, 1, memtile_bd(0, 0x20000, 1), 11),
    ],
)
def test_a_faulty_descriptor_halts_its_channel_until_a_reset(index, id, bd, bit):
    model, control = bare(), at(1, 1, 0xA0630 + 8 * index)
    ops = bd, write(control + 4, push(id, 0, True)), token(1, 1, 1, index)
    hang = failure("deadlock", model.run_stream, stream_of(*ops))
    assert codes(model.last_run) == ["channel-error"] and "with an error" in notes(hang)[0]
    assert peek(model, at(1, 1, 0xA0680 + 4 * index)) & 0xF00 == 1 << bit
    model.run_stream(stream_of(mask_write(control, 2, 2), mask_write(control, 0, 2)))
    assert peek(model, at(1, 1, 0xA0680 + 4 * index)) == 0


def test_a_reset_empties_the_queue_and_a_pause_holds_a_shim():
    model, control = bare(), at(0, 2, 0x1DE10)
    bd = block(at(0, 2, 0x1D000), [4, 0, 0, 0, 0, last_word(acquire=(0, -1))])
    ops = bd, *[write(control + 4, push(0))] * 3, write(control, 2), write(control, 0)
    run = model.run_stream(stream_of(*ops, write(at(0, 2, 0x1F000), 3)))
    assert run.channels["0,2,MM2S0"].bytes == 0
    ops = write(0x1D210, 4), *shim_bd(0, 4), write(SEND, push(0, 0, True)), SENT
    assert "paused" in notes(failure("deadlock", model.run_stream, stream_of(*ops), COUNT))[0]
    assert model.run_stream(stream_of(write(0x1D210, 0), SENT), COUNT).channels["0,0,MM2S0"].tasks


def test_a_token_outlasts_its_dispatch():
    _, run, model = sending(*shim_bd(0, 1), write(SEND, push(0, issue=True)))
    assert codes(run) == ["leftover-token"]
    model.run_stream(stream_of(SENT))
    failure("deadlock", model.run_stream, stream_of(SENT))


@pytest.mark.parametrize(
    ("ops", "text"),
    [
        ([*shim_bd(0, 0), write(0x1D008, 1 << 30)], "a packet header and a length of 0"),
        (shim_bd(0, 1, iteration=2 << 26 | 1 << 20), "beyond its last"),
        ([[0x84, 16, 0x101, 0]], "opcode 0x84"),
        ([[13]], "opcode 0x0d"),
    ],
)
def test_what_no_source_gives_stops_the_run(ops, text):
    stream = stream_of(*ops, write(SEND, push(0, 0, True)), SENT)
    assert text in failure("not-modelled", bare().run_stream, stream, COUNT).message


@pytest.mark.parametrize(
    ("ops", "code"),
    [
        ([write(0x34000, 1), write(0x34004, 1), poll(0x34004, 1, 1)], "not-modelled"),
        (
            [
                *shim_bd(0, 1),
                *[write(SEND, 1 << 31), poll(SEND_STATUS, 0, 1 << 19)] * 9,
                *[SENT] * 9,
            ],
            "not-modelled",
        ),
        ([token(0, 0, 1, columns=0)], "not-modelled"),
    ],
)
def test_what_the_model_assumes_gets_one_warning(ops, code):
    assert codes(sending(*ops)[1]) == [code]


@pytest.mark.parametrize(
    ("bd", "text"),
    [
        (shim_bd(0, 4097), "byte 16,384 of buffer 0, which has 16,384"),
        (shim_bd(0, 1, offset=1 << 32), "byte 4,294,967,296 of buffer 0"),
        (shim_bd(0, 1)[:1], "in no host buffer"),
    ],
)
def test_an_access_outside_its_host_buffer_stops_the_run(bd, text):
    stream = stream_of(*bd, write(SEND, push(0, 0, True)), SENT)
    assert text in failure("out-of-bounds", bare().run_stream, stream, COUNT).message

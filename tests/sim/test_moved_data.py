"""The emitted C on the model: random programs move the data that the evaluator says."""

import numpy as np

import codegen
from tests.oracle.evaluator import evaluate
from tests.oracle.hardware import CHANNELS, SHIM
from tests.oracle.random_tasks import arguments
from tests.oracle.random_transfers import generate as random_transfer
from tests.oracle.sampling import assert_reached, sample
from tests.oracle.stream import PAD, Push
from tests.support.rig import codes, poll, quietly, stream_of
from tests.support.traffic import NOISE, coordinates, filled, senders_only


def check_pattern(rng, seen):
    transfer = random_transfer(rng, oversized=rng.random() < 0.2)
    size = transfer.runs * transfer.run_elements * transfer.bits // 8
    if not (transfer.channel.sends and transfer.is_inside and 0 < size <= 1 << 18):
        return
    channel = transfer.channel
    idle = f"aiex.npu.maskpoll {{address = {channel.status}, value = 0, mask = 0x78003C}}\n}}\n}}"
    text = transfer.text().removesuffix("}\n}\n") + idle
    model, origins = filled(text, schedule=rng.choice(["eager", "lazy", "random"]))
    sink = model.sink(coordinates(channel))
    try:
        quietly(model.run, NOISE.view(np.uint8))
    except codegen.CodegenError as error:
        if model.last_run:  # The oracle's host memory is larger than ours.
            assert transfer.byte_addresses(np.arange(size)).max() >= NOISE.nbytes, error
            assert error.diagnostics[0].code == "out-of-bounds"
        return
    addresses = transfer.byte_addresses(np.arange(size))
    wanted = np.where(
        addresses == PAD, 0, NOISE.view(np.uint8)[np.maximum(addresses - origins[channel.tile], 0)]
    )
    assert np.array_equal(sink.data(np.uint8), wanted)
    seen.update([transfer.kind.name, f"i{transfer.bits}", "padded" * (PAD in addresses)])
    seen["iterates"] += transfer.sizes[3] > 1 and transfer.runs > 1


def test_a_pattern_sends_the_bytes_that_numpy_striding_gives():
    seen = sample(check_pattern, 250)
    assert_reached(seen, ["shim", "memtile", "core", "i8", "i16", "i32", "padded", "iterates"])


def check_program(rng, seen):
    program = senders_only(rng)
    calls = [(args, evaluate(program, args)) for args in (arguments(rng) for _ in range(4))]
    for args, expected in calls:
        if expected.failures:
            continue
        for schedule in ("eager", "lazy", "random"):
            model, origins = filled(program.text(), schedule=schedule, seed=rng.getrandbits(32))
            sinks = {
                c: model.sink(coordinates(c), rate=rng.choice([None, 0.01]))
                for c in CHANNELS
                if c.sends
            }
            if sent_as_expected(model, args, expected, seen):
                for channel, sink in sinks.items():
                    pushes = (
                        e for e in expected.events if isinstance(e, Push) and e.channel == channel
                    )
                    starts = (
                        (w.base - origins[channel.tile] // 4, w.length)
                        for e in pushes
                        for w in e.walks
                    )
                    wanted = np.concatenate([NOISE[:0], *(NOISE[at : at + n] for at, n in starts)])
                    assert np.array_equal(sink.data(np.uint32), wanted)
                    seen["words from a shim" if channel.tile.kind is SHIM else "words"] += (
                        wanted.size
                    )


def sent_as_expected(model, args, expected, seen):
    """Whether the run has ended, and has drained, with no descriptor rewritten too early."""
    try:
        run = quietly(model.run, NOISE, *args)
    except codegen.CodegenError as error:
        code = error.diagnostics[0].code
        assert (code == "deadlock" and expected.starved) or expected.unproven_frees, error
        seen[code] += 1
        return False
    assert not expected.starved and "queue-overflow" not in codes(run)
    if "live-descriptor" in codes(run):
        assert expected.unproven_frees
        seen["live descriptor"] += 1
        return False
    quietly(model.run_stream, stream_of(*(poll(c.status, 0, 0x78003C) for c in CHANNELS)), NOISE)
    seen["full queue"] += any(use.peak_queue == 4 for use in run.channels.values())
    return True


def test_tasks_through_any_control_flow_send_their_data_under_every_schedule():
    seen = sample(check_program, 25)
    assert_reached(seen, ["words", "words from a shim", "full queue", "live descriptor"])

"""Random sequences move the same data as firmware and as a stream, whatever the timing."""

import codegen
from tests.oracle import program as p
from tests.oracle.evaluator import evaluate
from tests.oracle.hardware import CHANNELS, TILES
from tests.oracle.random_tasks import arguments, generate
from tests.oracle.sampling import assert_reached, sample
from tests.support.rig import codes, poll, quietly, stream_of
from tests.support.traffic import NOISE, coordinates, filled, is_plain, senders_only

IDLE = stream_of(*(poll(c.status, 0, 0x78003C) for c in CHANNELS))


def moved(program, args, rates, **options):
    """What was sent, what memory holds, and the warnings; or the code of the error."""
    model, _ = filled(program.text(), **options)
    host = NOISE.copy()
    sinks = [model.sink(coordinates(c), rate=rate) for c, rate in rates.items()]
    try:
        found = codes(quietly(model.run, host, *args))
        quietly(model.run_stream, IDLE, host)
    except codegen.CodegenError as error:
        return error.diagnostics[0].code
    memories = [host, *(model.buffer(p.buffer(tile)[0]) for tile in TILES[1:])]
    return [a.tobytes() for a in (*(sink.data() for sink in sinks), *memories)], found


def one_receiver(rng):
    """Its tasks run in order, so what memory ends up with does not depend on timing either."""
    while True:
        program = generate(rng)
        ops = list(p.walk(program.body))
        channels = {op.channel for op in ops if isinstance(op, p.Configure)}
        tiles = {c.tile for c in channels if not c.sends}
        if (
            tiles
            and all(map(is_plain, ops))
            and sum(c.tile in tiles for c in channels) == len(tiles)
        ):
            return program


def check(rng, seen):
    program = rng.choice([senders_only, one_receiver])(rng)
    for args in (arguments(rng) for _ in range(2)):
        expected = evaluate(program, args)
        rates = {c: rng.choice([None, 0.01]) for c in CHANNELS if c.sends}
        stream = moved(program, args, dict.fromkeys(rates))
        timings = [
            {"schedule": s, "seed": rng.getrandbits(32)} for s in ("eager", "lazy", "random")
        ]
        results = [moved(program, args, rates, backend="firmware", **t) for t in timings]
        if stream == "start-after-free":  # The compiler refuses it on a path that is not taken.
            assert results == [stream] * 3
            return
        if expected.failures or expected.starved:
            assert all(isinstance(result, str) for result in results)
            seen["fails"] += 1
            continue
        assert not any(isinstance(result, str) for result in results), results
        assert not any({"live-descriptor", "queue-overflow"} & {*r[1]} for r in results)
        assert results[0][0] == results[1][0] == results[2][0]
        if isinstance(stream, str) or "live-descriptor" in stream[1]:
            assert expected.unproven_frees
            continue
        assert results[0][0] == stream[0]
        seen["unproven frees"] += bool(expected.unproven_frees)
        seen["sent"] += any(stream[0][: len(rates)])
        seen["received"] += any(m != NOISE.tobytes()[: len(m)] for m in stream[0][len(rates) :])


def test_both_back_ends_move_the_same_data_under_every_schedule():
    assert_reached(sample(check, 30), ["sent", "received", "unproven frees", "fails"])

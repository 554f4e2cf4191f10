"""A pattern that is split at run time touches the words that its sizes and strides say."""

from math import prod

from codegen import CodegenError
from tests.oracle.hardware import CHANNELS, MOST_ITERATIONS, MOST_RUNS, SHIM, TILES
from tests.oracle.sampling import assert_reached, sample
from tests.oracle.transfers import OFFSETS, SIZES, STRIDES, Transfer
from tests.support.harness import Compiled
from tests.support.patterns import assert_right, constant_stream


def draw(rng, transfer, names):
    """Gives the transfer with new values for these sizes and strides, some beyond their fields."""
    kind, bits, operands = transfer.kind, transfer.bits, dict(transfer.operands)
    grain, wrap = max(32 // bits, 1), kind.most("wrap0")
    large = rng.sample(names, min(len(names), rng.choice([1, 1, 2])))
    for name in names:
        if name in SIZES:
            limit = rng.choice([wrap if name != "s3" else MOST_RUNS, MOST_ITERATIONS])
            beyond = [limit, limit + 1, 2 * limit, 2 * limit + 2, 1031, 67, 131, 257]
            value = rng.choice(beyond if name in large else [1, 1, 2, 3, 5])
            operands[name] = value * grain if name == "s0" else value
        elif name == "t0" and bits != 32:
            operands[name] = 1
        else:
            step = kind.most("step0") + 1
            words = rng.choice([0, 0, step, step + 1, step // 2] if name in large else [1, 2, 7])
            operands[name] = words * grain
    if not transfer.is_memcpy:
        times = rng.choice([257, 513, 1031, 4096, 4099]) if operands["s3"] == 1 else 1
        operands["length"] = min(prod(operands[name] for name in SIZES[:3]), 2**31 - 1)
        operands["repeat"] = operands["s3"] * rng.choice([1, 1, 1, 2, 3, times]) - 1
    return transfer._replace(operands=operands)


def modest(rng):
    tile = rng.choice([TILES[0], TILES[0], *TILES])
    channel = rng.choice([c for c in CHANNELS if c.tile == tile])
    is_memcpy = tile.kind is SHIM and rng.random() < 0.4
    bits = rng.choice([8, 16, 32, 32] if is_memcpy else [8, 16, 32, 32, 64])
    grain, rank = max(32 // bits, 1), rng.randint(1, 4)
    operands = dict.fromkeys(OFFSETS if is_memcpy else ["offset"], 0)
    for d in range(4):
        operands[SIZES[d]] = rng.choice([2, 3]) if d < rank else 1
        operands[STRIDES[d]] = rng.choice([1, 3, 4]) * grain if d < rank else 0
    operands |= {"s0": operands["s0"] * grain, "t0": rng.choice([1, 2]) if bits == 32 else 1}
    transfer = Transfer(channel, bits, is_memcpy, rng.random() < 0.5, operands)
    return transfer, [*SIZES[:rank], *STRIDES[:rank]]


def bounded(text, calls, names):
    """Asserts the range that each size and stride has in these calls."""
    lines = []
    for name in names:
        values = [call.operands[name] for call in calls]
        for test, end in (("sge", min(values)), ("sle", max(values))):
            lines += [
                f"%{name}_{test} = arith.constant {end} : i64",
                f"%is_{name}_{test} = arith.cmpi {test}, %{name}, %{name}_{test} : i64",
                f'cf.assert %is_{name}_{test}, "range"',
            ]
    head, brace, body = text.partition("aie.runtime_sequence")
    signature, _, body = body.partition("\n")
    return "\n".join([head + brace + signature, *lines, body])


def check_run_time(rng, seen):
    base, used = modest(rng)
    names = rng.sample(used, rng.randint(1, min(len(used), 4)))
    if rng.random() < 0.3:  # A constant may be too large as well.
        base = draw(rng, base, [rng.choice(used)])
    calls = [draw(rng, base, names) for _ in range(12)]
    calls = [call for call in calls if call.runs * prod(call.sizes[:3]) < 2**31]
    arguments = names + ([] if base.is_memcpy else ["length", "repeat"])
    if not calls:
        return
    text = calls[0].text({name: int(base.type_of(name)[1:]) for name in arguments})
    if rng.random() < 0.5:
        text = bounded(text, calls, names)
    try:
        built = Compiled(text, optimize="-O0", loose_types=True)
    except CodegenError as error:
        assert not any(call.plainly_fits for call in calls), error
        return
    for transfer in calls:
        args = [transfer.operands[name] for name in arguments]
        result = built(*args) if transfer is calls[0] else built.call(*args, capacity=1 << 15)
        if result.status != "NPU_OK":
            assert not transfer.plainly_fits, (transfer, result.check)
            seen["refused"] += 1
            if transfer.holds(transfer.run_elements, transfer.kind.most("length")):
                assert not constant_stream(transfer), (transfer, result.check)
            continue
        pushes = assert_right(rng, transfer, result.words, seen)
        if transfer.plainly_fits:
            assert [(push.ids, push.runs) for push in pushes] == [
                (pushes[0].ids[:1], transfer.runs)
            ]
            continue
        seen["one descriptor" if len(pushes[-1].ids) == 1 else "chain"] += 1
        seen["entered part of the way"] += pushes[0].ids != pushes[-1].ids
        seen["long repeat"] += pushes[0].runs == MOST_RUNS and len(pushes) > 1
        seen["stands still"] += any(transfer.sizes[d] > 1 > transfer.strides[d] for d in range(3))


def test_run_time_values_beyond_the_fields():
    seen = sample(check_run_time, 40)
    ways = ["one descriptor", "chain", "entered part of the way", "long repeat", "stands still"]
    assert_reached(seen, [*ways, "shim", "memtile", "core"])
    assert seen["right"] > 2 * seen["refused"]

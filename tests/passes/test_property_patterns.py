"""A transfer touches the words that its sizes and strides say, in order, or else is refused."""

import numpy as np
from numpy.lib.stride_tricks import as_strided

from codegen import CodegenError
from tests.oracle.hardware import CHANNELS, SHIM
from tests.oracle.random_transfers import generate, vary
from tests.oracle.sampling import assert_reached, sample
from tests.oracle.stream import Push, decode
from tests.oracle.transfers import SIZES, STRIDES, Transfer
from tests.support.harness import Compiled
from tests.support.patterns import LIMITS, REFUSALS, assert_right, constant_stream


def test_the_reference_is_numpy_striding():
    operands = {"offset": 6, "length": 24, "repeat": 1}
    operands |= dict(zip(SIZES + STRIDES, (4, 3, 2, 2, 1, 10, 2, 50), strict=True))
    transfer = Transfer(CHANNELS[0], 16, False, False, operands)
    memory = np.arange(200, dtype=np.uint8).view(np.uint16)
    moved = as_strided(memory[6:], (2, 2, 3, 4), (100, 4, 20, 2)).tobytes()
    assert list(transfer.byte_addresses(np.arange(96))) == list(moved)


def check_constant(rng, seen):
    transfer = generate(rng, oversized=rng.random() < 0.25)
    words = constant_stream(transfer)
    if words is None:
        seen["refused"] += 1
        return
    pushes = assert_right(rng, transfer, words, seen)
    seen["chain"] += len(pushes[0].ids) > 1
    seen["several memcpys" if transfer.is_memcpy else "long repeat"] += len(pushes) > 1
    seen["factored"] += len(pushes) == len(pushes[0].ids) == 1 and not is_as_written(
        transfer, words
    )


def is_as_written(transfer, words):
    """Whether the stream has one push of one descriptor, with the transfer's own wraps or none."""
    push, *others = (event for event in decode(words) if isinstance(event, Push))
    own = transfer.sizes[0] * transfer.bits // 32, transfer.sizes[1]
    length = transfer.run_elements * transfer.bits // 32
    walk = push.walks[0]
    return not others and walk.length == length and walk.wraps[:2] in (own, (0, 0))


KINDS = ["shim", "memtile", "core"]
VARIETY = [*KINDS, "i8", "i16", "i32", "i64", "padded", "above 4 GiB", "64 iterations"]


def test_constant_patterns():
    seen = sample(check_constant, 1000)
    assert_reached(seen, [*VARIETY, "chain", "several memcpys", "factored", "long repeat"])
    assert_reached(seen, [f"longest {kind} wrap" for kind in KINDS])
    # A memtile's longest step is as long as its memory, so it leaves any buffer.
    assert_reached(seen, ["longest shim step", "longest core step"])
    assert 2 * seen["right"] > seen["refused"] > 0


def fits(number, bits):
    return -(2 ** (bits - 1)) <= number < 2 ** (bits - 1)


def argument_width(rng, transfer, name):
    """Now and then a narrow one, since the compiler draws conclusions from its range."""
    bits = rng.choice([8, 16, 32])
    narrow = rng.random() < 0.25 and fits(transfer.operands[name], bits)
    return bits if narrow else int(transfer.type_of(name)[1:])


def check_run_time(rng, seen):
    base = generate(rng)
    while not base.plainly_fits and rng.random() < 0.9:
        base = generate(rng)
    share = rng.choice([0.15, 0.5, 0.9])
    names = [name for name in base.operands if rng.random() < share] or ["s0"]
    if "length" in base.operands and "length" not in names and rng.random() < 0.7:
        names.append("length")  # A constant length would pin the sizes.
    widths = {name: argument_width(rng, base, name) for name in names}
    calls = [
        call
        for call in (base, *(vary(rng, base, names) for _ in range(30)))
        if all(fits(call.operands[name], bits) for name, bits in widths.items())
    ]
    try:
        built = Compiled(base.text(widths), optimize="-O0")
    except CodegenError as error:
        assert {d.code for d in error.diagnostics} <= REFUSALS | {"long-repeat"}
        if all(base.in_range(name) for name in SIZES + STRIDES if name not in names):
            assert not any(call.plainly_fits for call in calls), error
        seen["compile error"] += 1
        return
    for transfer in calls:
        args = [transfer.operands[name] for name in names]
        # The first call is made in Python too.
        result = built(*args) if transfer is base else built.call(*args, capacity=4096)
        seen[result.status] += 1
        if result.status == "NPU_OK":
            assert_right(rng, transfer, result.words, seen)
            assert transfer.is_inside or transfer.kind is SHIM or names == ["repeat"]
            continue
        assert result.status.removeprefix("NPU_ERR_").lower().replace("_", "-") in REFUSALS
        assert not transfer.plainly_fits, (transfer, result.check)
        # Folding drops a negative or misaligned constant that has no bearing on any address.
        aligned = all(stride * transfer.bits % 32 == 0 for stride in transfer.strides[1:])
        if aligned and min(transfer.operands.values()) >= 0 and transfer.is_inside:
            words = constant_stream(transfer)
            assert not (words and is_as_written(transfer, words)), (transfer, result.check)


def test_run_time_patterns():
    seen = sample(check_run_time, 50)
    assert_reached(seen, [*VARIETY, *(f"NPU_ERR_{limit.upper()}_RANGE" for limit in LIMITS)])
    assert_reached(seen, ["NPU_ERR_MISALIGNED", "NPU_ERR_LENGTH_MISMATCH", "NPU_ERR_OUT_OF_BOUNDS"])

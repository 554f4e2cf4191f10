"""Holds a stream to the addresses that its transfer describes."""

from math import prod

import numpy as np

from codegen import CodegenError
from tests.oracle.stream import PAD, Push, addresses, decode
from tests.support.designs import stream

LIMITS = {"size", "stride", "length", "offset", "repeat"}
REFUSALS = {f"{limit}-range" for limit in LIMITS} | {
    "misaligned",
    "length-mismatch",
    "out-of-bounds",
    "bad-padding",
    "pool-exhausted",
}
COMPARED_WORDS = 20_000


def positions_to_compare(rng, walks):
    """All, or for a long transfer its ends, those of each walk, and a sample."""
    ends = np.cumsum([0, *(walk.length for walk in walks)])
    if ends[-1] <= COMPARED_WORDS:
        return np.arange(ends[-1])
    drawn = np.random.default_rng(rng.getrandbits(32)).integers(0, ends[-1], COMPARED_WORDS // 4)
    near = np.concatenate([ends, ends - 1, np.arange(-2100, 2100)])
    return np.unique(np.concatenate([drawn, near % ends[-1]]))


def assert_right(rng, transfer, words, seen):
    """Returns the pushes."""
    pushes = [event for event in decode(words) if isinstance(event, Push)]
    assert {push.channel for push in pushes} == {transfer.channel}
    assert [push.token for push in pushes] == [0] * (len(pushes) - 1) + [transfer.tokens]
    assert min(transfer.sizes) >= 1
    inner = prod(transfer.sizes[:3])
    assert transfer.run_elements in (prod(transfer.padded_sizes), inner * transfer.sizes[3])
    walks = [walk for push in pushes for walk in push.walks]
    total_bits = transfer.runs * transfer.run_elements * transfer.bits
    assert 32 * sum(walk.length for walk in walks) == total_bits
    positions = positions_to_compare(rng, walks)
    found = addresses(walks, positions)
    for byte in range(4):
        wanted = transfer.byte_addresses(4 * positions + byte)
        assert (np.where(found == PAD, PAD, 4 * found + byte) == wanted).all()

    kind = transfer.kind
    seen.update(["right", kind.name, f"i{transfer.bits}"])
    seen["padded"] += PAD in found
    seen["above 4 GiB"] += walks[0].base >= 2**30
    seen["64 iterations"] += transfer.sizes[3] == 64 and transfer.strides[3] > 0
    seen[f"longest {kind.name} wrap"] += kind.most("wrap0") in walks[0].wraps
    seen[f"longest {kind.name} step"] += kind.most("step0") + 1 in walks[0].steps
    return pushes


def constant_stream(transfer):
    """None if the transfer is refused."""
    try:
        return stream(transfer.text(), loose_types=True)
    except CodegenError as error:
        assert {d.code for d in error.diagnostics} <= REFUSALS | {"long-repeat"}
        assert not transfer.plainly_fits, error
        return None

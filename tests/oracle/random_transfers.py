"""Random transfers, most of them modest but for an operand or two at the limit of a field."""

from math import prod

from tests.oracle import program as p
from tests.oracle.hardware import CHANNELS, MEM, MOST_ITERATIONS, SHIM, TILES
from tests.oracle.transfers import OFFSETS, SIZES, STRIDES, Transfer


def generate(rng, oversized=False):
    """An `oversized` one has an inner size beyond its wrap, and so may have to be split."""
    tile = rng.choice([TILES[0], *TILES])
    padded = tile.kind is MEM and not oversized and rng.random() < 0.4
    channel = rng.choice([c for c in CHANNELS if c.tile == tile and c.sends >= padded])
    is_memcpy = tile.kind is SHIM and rng.random() < 0.5
    bits = rng.choice([8, 16, 32, 32] if is_memcpy else [8, 8, 16, 16, 32, 32, 32, 64])
    names = [*SIZES, *STRIDES, *(OFFSETS if is_memcpy else ["offset", "length", "repeat"])]
    transfer = Transfer(channel, bits, is_memcpy, rng.random() < 0.5, dict.fromkeys(names, 1))
    if padded:
        pads = [(_pad(rng, bits, d), _pad(rng, bits, d)) for d in range(rng.randint(1, 3))]
        transfer = transfer._replace(pads=tuple(pads))
    transfer = vary(rng, transfer, names, modest=oversized and rng.random() < 0.8)
    if oversized:
        operands, name, wrap = transfer.operands, rng.choice(SIZES[:2]), tile.kind.most("wrap0")
        count = rng.choice([wrap + 1, 1031, 2 * 1031, 4099, rng.randint(wrap, 17 * wrap)])
        operands[name] = count * _grain(bits) if name == "s0" else count
        operands |= dict.fromkeys(SIZES[rng.choice([1, 2, 2, 3]) + (name == "s1") :], 1)
        if not is_memcpy:
            operands["length"] = max(min(prod(transfer.sizes[:3]), 2**31 - 1), 0)
    return transfer


def vary(rng, transfer, names, modest=False):
    """The transfer with new values for these operands."""
    transfer = transfer._replace(operands=dict(transfer.operands))
    extreme = rng.sample(names, min(len(names), rng.choice([0, 1, 1, 1, 2, 2, 3])))
    if rng.random() < 0.3:
        extreme.append(rng.choice(SIZES))
    dense = rng.random() < 0.25
    for name in transfer.operands:
        if name in names:
            value = _extreme(rng, transfer, name) if name in extreme and not modest else None
            value = _modest(rng, transfer, name, dense) if value is None else value
            most = 2 ** (31 if transfer.type_of(name) == "i32" else 63)
            transfer.operands[name] = max(min(value, most - 1), -most)
    return transfer


def _grain(bits):
    return max(32 // bits, 1)


def _pad(rng, bits, dimension):
    most = MEM.most(f"before{dimension}")
    count = rng.choice([0, 1, 2] * 6 + [most] * 3 + [most + 1])
    return count if dimension else count * 32 // bits + (rng.random() < 0.02)


def _modest(rng, transfer, name, dense):
    grain, sizes = _grain(transfer.bits), transfer.sizes
    if name in SIZES:
        return rng.choice([1, 2, 3, 8]) * grain if name == "s0" else rng.choice([1, 1, 1, 2, 3])
    if name == "t0":
        return 1 if dense or transfer.bits != 32 else rng.choice([1, 1, 2, 5])
    if name in STRIDES:
        d = STRIDES.index(name)
        if (sizes[d] == 1 or d == 3) and rng.random() < 0.5:
            return 0
        return prod(sizes[:d]) if dense else rng.randint(1, 12) * grain
    if name == "length":
        if dense and rng.random() < 0.3:
            return prod(sizes)
        return prod(rng.choice([sizes[:3], transfer.padded_sizes]))
    if name == "repeat":
        return rng.choice([0, 2, min(max(sizes[3] - 1, 0), 300)])
    return rng.choice([0, 0, 1, 7]) * grain


def _extreme(rng, transfer, name):
    """None leaves the operand modest."""
    most, bits, sizes = transfer.kind.most, transfer.bits, transfer.sizes
    if rng.random() < 0.12:
        return rng.choice([0, -1, -4, 3, 2**31, 2**32, 2**32 + 4, 2**62, 2**63, -(2**63)])
    nudge = rng.choice([-1, 0, 0, 0, 1, 1])

    def elements(*words):
        return rng.choice(words) * 32 // bits + nudge * _grain(bits)

    wrap = most("wrap0")
    beyond = [wrap + 1, 2 * wrap, 1031, 1920, rng.randint(wrap, 5 * wrap)]
    if name == "s0":
        return elements(wrap, wrap, wrap, most("length"), *beyond)
    if name in ("s1", "s2"):
        room = most("length") * 32 // bits // max(prod(sizes[: int(name[1])]), 1)
        return rng.choice([wrap, wrap, wrap, room, *beyond]) + nudge
    if name == "s3":
        return rng.choice([MOST_ITERATIONS] * 3 + [128, 256, 300]) + nudge
    if name in STRIDES:
        return elements(most("step0") + 1)
    if name == "length":
        return prod(sizes[:3]) + nudge * _grain(bits) if rng.random() < 0.5 else None
    if name == "repeat":
        return rng.choice([255, 255, 511, 600, 1500]) + nudge
    if transfer.kind is SHIM:
        return elements(2**29, 2**30, 2**30 + 2**28, 2**38, 2**46)
    span = 1 + sum((n - 1) * t for n, t in zip(sizes, transfer.strides, strict=True))
    return elements(p.buffer_bytes(transfer.channel.tile) // 4) - span

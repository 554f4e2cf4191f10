"""What firmware and hosts do to the addresses in a stream."""

import struct

from tests.support.designs import ops
from tests.support.harness import ROOT

PINGPONG = (ROOT / "examples/pingpong.mlir").read_text()
APERTURE = 0x80000000
ADDRESSES = (0x7F03_7FFF_FC00, 0x1234_5678_9ABC)  # The first carries into the high word.


def at_pushes(words, addresses=None):
    """The descriptor registers at each push. Patch ops count only if there are `addresses`."""
    registers, seen = {}, []
    for op in ops(words):
        if op[0] == 1:
            registers.update((op[2] + 4 * k, word) for k, word in enumerate(op[4:]))
        elif op[0] == 3:
            registers[op[2]] = registers.get(op[2], 0) & ~op[5] | op[4] & op[5]
        elif op[0] == 0:
            registers[op[2]] = op[4]
            if op[2] & 0xFFFE7 == 0x1D204:
                seen.append(dict(registers))
        elif op[0] == 0x81 and addresses:
            high, registers[op[6]] = divmod(addresses[op[8]] + op[10] + APERTURE, 1 << 32)
            registers[op[6] + 4] = registers[op[6] + 4] & 0xFFFF0000 | high
    assert seen
    return seen


def added(words, table, addresses):
    """Patches as XRT and other hosts do: they add to the address that is there."""
    words = list(words)
    for position, buffer, offset in table:
        at = position // 4
        there = words[at + 1] | (words[at + 2] & 0xFFFF) << 32
        high, words[at + 1] = divmod(there + addresses[buffer] + offset + APERTURE, 1 << 32)
        words[at + 2] = words[at + 2] & 0xFFFF0000 | high
    return words


def packed(words):
    return struct.pack(f"<{len(words)}I", *words)

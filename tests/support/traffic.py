"""Random programs whose data is known, and models that are filled for them."""

import numpy as np

from tests.oracle import program as p
from tests.oracle.hardware import TILES
from tests.oracle.random_tasks import generate as random_program
from tests.support.rig import load

HOST_WORDS = 1 << 18

NOISE = np.frombuffer(np.random.default_rng(0).bytes(4 * HOST_WORDS), np.uint32)


def coordinates(channel):
    return f"{channel.tile.column},{channel.tile.row},{channel.direction}{channel.index}"


def filled(text, **options):
    """A model whose memories all hold noise, and where in that each DMA's addresses start."""
    model, origins = load(text, safe_reuse=False, **options), {TILES[0]: 0}
    for tile in TILES[1:]:
        memory = model.buffer(p.buffer(tile)[0]).view(np.uint8)
        memory[:] = NOISE.view(np.uint8)[: memory.size]
        origins[tile] = tile.kind.own_memory + p.BUFFER_ADDRESS
    return model, origins


def is_plain(op):
    """Raw ops and memcpys run whatever they find in a descriptor, so their data is open."""
    return not isinstance(op, p.RawPush | p.Memcpy)


def senders_only(rng):
    """A program whose memory never changes, so that what it sends does not depend on timing."""
    while True:
        program = random_program(rng)
        ops = list(p.walk(program.body))
        configures = [op for op in ops if isinstance(op, p.Configure)]
        if configures and all(map(is_plain, ops)) and all(op.channel.sends for op in configures):
            return program

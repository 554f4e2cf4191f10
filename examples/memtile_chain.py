"""Passes blocks through two buffers of a memtile. Its two chains take turns by way of locks."""

from codegen.lang import Buffer, Descriptor, Design, Scalar, i32, scope

EDGE = 16

design = Design("npu2")
shim, memtile = design.shim(0), design.memtile(0)
stage = memtile.buffer("stage", i32, 2, EDGE, EDGE, address=0)
empty, full = memtile.lock("empty", 0, init=2), memtile.lock("full", 1)
design.connect(shim.mm2s(0), memtile.s2mm(0))
design.connect(memtile.mm2s(1), shim.s2mm(0))


@design.sequence
def transpose_blocks(
    blocks: Buffer[i32, 512, EDGE, EDGE],
    result: Buffer[i32, 512, EDGE, EDGE],
    pairs: Scalar[i32, 1:256],
) -> None:
    fill = [Descriptor(half, acquire=empty, release=full) for half in stage]
    drain = [Descriptor(half.T, acquire=full, release=empty) for half in stage]
    with scope():
        memtile.s2mm(0).start(*fill, times=pairs, token=False)
        memtile.mm2s(1).start(*drain, times=pairs, token=False)
        shim.mm2s(0).start(blocks[: 2 * pairs], token=False)
        shim.s2mm(0).start(result[: 2 * pairs])

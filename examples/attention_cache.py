"""A key cache that grows: appends `count` rows to each head, and streams out all rows so far."""

from codegen.lang import Buffer, Design, Scalar, bf16, i32, scope

HEADS, CAPACITY, WIDTH = 4, 1024, 64
BLOCK = 48  # The attention kernel takes this many rows at a time.

design = Design("npu2")
fresh, append = design.shim(0).mm2s(0, "fresh"), design.shim(0).s2mm(0, "append")
keys = design.shim(1).mm2s(0, "keys")


@design.sequence
def step(
    new: Buffer[bf16, HEADS * CAPACITY * WIDTH],
    cache: Buffer[bf16, HEADS, CAPACITY, WIDTH],
    length: Scalar[i32, 0:CAPACITY],
    count: Scalar[i32, 1:512],
) -> None:
    total = length + count
    assert total <= CAPACITY
    with scope():
        append.start(cache[:, length:total])
        fresh.start(new[: HEADS * count * WIDTH])
    for row in range(0, total, BLOCK):
        with scope():
            for head in cache:
                keys.start(head[row : min(row + BLOCK, total)])

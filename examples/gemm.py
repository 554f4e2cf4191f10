"""C = A B on all 32 cores of npu2, for a shape that is chosen in each call.

Each column makes an eighth of the width of C, in tiles of 256 x 32. For each tile it reads the
tiles of 256 x 64 along a band of A, and those of 64 x 32 down a strip of B. Its memtile gives each
core 64 rows of A's tile and all of B's, and joins the rows of C again.
"""

import numpy as np
from numpy.typing import NDArray

from codegen.lang import Buffer, Design, Fifo, Lock, Scalar, View, i16, i32, scope

Array = NDArray[np.int16]

design = Design("npu2")


@design.kernel
def zero(c: Array) -> None:
    c[:] = 0


@design.kernel
def multiply_add(a: Array, b: Array, c: Array) -> None:
    c += a @ b


def multiply(a_rows: Fifo, b_tiles: Fifo, c_rows: Fifo, counts: View, go: Lock) -> None:
    while True:
        go.acquire()  # The sequence has written the counts of this call.
        tiles, steps = counts[0], counts[1]
        for _ in range(tiles):
            c = c_rows.acquire()
            zero(c)
            for _ in range(steps):
                multiply_add(a_rows.acquire(), b_tiles.acquire(), c)
                a_rows.release()
                b_tiles.release()
            c_rows.release()


columns, controls = [], []
for x in range(8):
    shim, memtile = design.shim(x), design.memtile(x)
    cores = [design.tile(x, y) for y in range(2, 6)]
    a_in = design.fifo(f"a{x}", i16, (256, 64), shim, memtile)
    b_in = design.fifo(f"b{x}", i16, (64, 32), shim, memtile)
    c_out = design.fifo(f"c{x}", i16, (256, 32), memtile, shim)
    columns.append((a_in, b_in, c_out))
    b_tiles = b_in.forward(f"b{x}_all", cores)
    for core, a_rows, c_rows in zip(cores, a_in.split(cores), c_out.join(cores), strict=True):
        counts, go = core.buffer(f"counts{x}_{core.row}", i32, 2), core.lock(f"go{x}_{core.row}")
        design.worker(core, a_rows, b_tiles, c_rows, counts, go)(multiply)
        controls.append((counts, go))


@design.sequence
def gemm(
    A: Buffer[i16, 4096 * 4096],
    B: Buffer[i16, 4096 * 4096],
    C: Buffer[i16, 4096 * 4096],
    M: Scalar[i32, 256:4096:256],
    K: Scalar[i32, 64:4096:64],
    N: Scalar[i32, 256:4096:256],
) -> None:
    a = A[: M * K].reshape(M, K).tiles(256, 64)
    b = B[: K * N].reshape(K, N).tiles(64, 32).transpose(1, 0, 2, 3)
    c = C[: M * N].reshape(M, N).tiles(256, 32)
    bands, strips = M // 256, N // 256  # Each column computes this many strips of C.
    for counts, go in controls:
        counts[:] = [bands * strips, K // 64]
        go.set(1)
    for band in range(bands):
        with scope():
            for x, (a_in, b_in, c_out) in enumerate(columns):
                own = slice(x * strips, (x + 1) * strips)
                c_out.start(c[band, own])
                # C arrives only after the inputs have been read, so they need no tokens.
                a_in.start(a[band], times=strips, token=False)
                b_in.start(b[own], token=False)

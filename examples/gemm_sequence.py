"""The transfers of gemm.py alone: C = A B on eight columns, whose cores are built elsewhere.

Each column makes an eighth of the width of C, in tiles of 256 x 32. For each tile it reads the
tiles of 256 x 64 along a band of A, and those of 64 x 32 down a strip of B.
"""

from codegen.lang import Buffer, Design, Scalar, i16, i32, scope

design = Design("npu2")
shims = [design.shim(column) for column in range(8)]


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
    strips = N // 256  # Each column computes this many strips of C.
    for band in range(M // 256):
        with scope():
            for shim in shims:
                own = slice(shim.column * strips, (shim.column + 1) * strips)
                shim.s2mm(0).start(c[band, own])
                # C arrives only after the inputs have been read, so they need no tokens.
                shim.mm2s(0).start(a[band], times=strips, token=False)
                shim.mm2s(1).start(b[own], token=False)

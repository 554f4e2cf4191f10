"""Transposes a matrix of any shape in tiles of 32 x 32. The array only passes the words on."""

from codegen.lang import Buffer, Design, Scalar, i32, scope

TILE = 32

design = Design("npu2")
send, receive = design.shim(0).mm2s(0, "send"), design.shim(0).s2mm(0, "receive")
design.connect(send, receive)


@design.sequence
def transpose(
    matrix: Buffer[i32, 1 << 20],
    result: Buffer[i32, 1 << 20],
    rows: Scalar[i32, TILE:1024:TILE],
    columns: Scalar[i32, TILE:1024:TILE],
) -> None:
    source = matrix[: rows * columns].reshape(rows, columns)
    target = result[: rows * columns].reshape(columns, rows)
    for band, place in zip(source.tiles(TILE, TILE), target.T.tiles(TILE, TILE), strict=True):
        with scope():
            receive.start(place)
            send.start(band)

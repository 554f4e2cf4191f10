"""Streams n blocks of 256 words into the array, two in flight."""

from codegen.lang import Buffer, Design, Scalar, i32, index

design = Design("npu2")
source = design.shim(0).mm2s(0, "source")


@design.sequence
def stream(data: Buffer[i32, 1 << 24], n: Scalar[index, 1:65536]) -> None:
    previous = source.start(data[0:256], token=True)
    for i in range(1, n):
        task = source.start(data[256 * i : 256 * (i + 1)], token=True)
        previous.wait()
        previous.free()
        previous = task
    previous.wait()
    previous.free()

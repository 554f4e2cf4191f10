"""One step of a decoder with two layers, for any of 4,096 context lengths.

Four columns multiply by the weights, and four others attend to one head each. All that is large
passes a memtile. The cores of the heads learn from a parameter how many blocks the cache has.
"""

from typing import Any

from numpy.typing import NDArray

from codegen.lang import Buffer, Design, Fifo, Scalar, View, bf16, i32, scope

Array = NDArray[Any]

LAYERS, HEADS, WIDTH, CAPACITY = 2, 4, 64, 4096
MODEL = HEADS * WIDTH
SLAB, BLOCK = 16, 64  # A core takes so many rows of weights, or of the cache, at a time.

design = Design("npu2")


@design.kernel
def accumulate(matrix: Array, vector: Array, result: Array) -> None:
    result += matrix.ravel()[:WIDTH] * vector[:WIDTH]


def multiply(matrices: Fifo, vectors: Fifo, results: Fifo) -> None:
    while True:
        vector, result = vectors.acquire(), results.acquire()
        for _ in range(WIDTH // SLAB):
            accumulate(matrices.acquire(), vector, result)
            matrices.release()
        vectors.release()
        results.release()


@design.kernel
def weigh(block: Array, query: Array, result: Array) -> None:
    result += block[0, 0] * query


def attend(blocks: Fifo, queries: Fifo, results: Fifo, count: View) -> None:
    while True:
        query, result = queries.acquire(), results.acquire()
        for _ in range(count[0]):
            weigh(blocks.acquire(), query, result)
            blocks.release()
        queries.release()
        results.release()


class Column:
    def __init__(self, x: int, large: tuple[int, ...], small: int) -> None:
        shim, self.core = design.shim(x), design.tile(x, 2)
        self.large = design.fifo(f"large{x}", bf16, large, shim, design.memtile(x))
        self.small = design.fifo(f"small{x}", bf16, (small,), shim, self.core)
        self.result = design.fifo(f"result{x}", bf16, (WIDTH,), self.core, shim)
        self.ends = self.large.forward(f"near{x}", [self.core]), self.small, self.result


multipliers = [Column(x, (SLAB, MODEL), MODEL) for x in range(HEADS)]
heads = [Column(HEADS + x, (2, BLOCK, WIDTH), WIDTH) for x in range(HEADS)]
counts = [head.core.buffer(f"count{k}", i32, 1) for k, head in enumerate(heads)]
for column in multipliers:
    design.worker(column.core, *column.ends)(multiply)
for head, count in zip(heads, counts, strict=True):
    design.worker(head.core, *head.ends, count)(attend)


def project(vector: View, matrix: View, results: View) -> None:
    for k, column in enumerate(multipliers):
        column.result.start(results[k])
        column.small.start(vector, token=False)
        column.large.start(matrix[k], token=False)


@design.sequence
def decode(
    hidden: Buffer[bf16, LAYERS + 1, MODEL],
    weights: Buffer[bf16, LAYERS, 4, HEADS, WIDTH, MODEL],
    cache: Buffer[bf16, LAYERS, HEADS, 2, CAPACITY, WIDTH],
    queries: Buffer[bf16, HEADS, WIDTH],
    mixed: Buffer[bf16, HEADS, WIDTH],
    length: Scalar[i32, 1:CAPACITY],
) -> None:
    blocks = (length - 1) // BLOCK + 1
    for count in counts:
        count[0] = blocks
    for layer in range(LAYERS):
        with scope():
            newest = cache[layer, :, :, length - 1]
            for k, results in enumerate([queries, newest[:, 0], newest[:, 1]]):
                project(hidden[layer], weights[layer, k], results)
        with scope():
            for k, head in enumerate(heads):
                rows = cache[layer, k, :, : blocks * BLOCK].reshape(2, blocks, BLOCK, WIDTH)
                head.result.start(mixed[k])
                head.small.start(queries[k], token=False)
                head.large.start(rows.transpose(1, 0, 2, 3), token=False)
        with scope():
            project(mixed.ravel(), weights[layer, 3], hidden[layer + 1].reshape(HEADS, WIDTH))

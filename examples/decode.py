"""One decoding step of a transformer's attention layer, for a context length chosen in each call.

Three cores in a row project the new token, attend over the cache, and project the result. The new
key and value become the last row of the context. Attention takes the cache in blocks of 64 rows,
with an online softmax, so a core's memory does not limit the length.
"""

import numpy as np
from numpy.typing import NDArray

from codegen.lang import Buffer, Design, Scalar, f32, i32, scope

Array = NDArray[np.float32]
WIDTH, BLOCK, CAPACITY = 32, 64, 2048

design = Design("npu2")
first, middle, last = (design.tile(0, row) for row in (2, 3, 4))
shims = [design.shim(column) for column in range(3)]

token = design.fifo("token", f32, WIDTH, shims[0], [first, last])
qkv_weights = design.fifo("qkv_weights", f32, (WIDTH, WIDTH), shims[0], first)
fresh = design.fifo("fresh", f32, WIDTH, first, shims[0])  # The new key, and then the new value.
query = design.fifo("query", f32, WIDTH, first, middle)
keys = design.fifo("keys", f32, (BLOCK, WIDTH), shims[1], middle)
values = design.fifo("values", f32, (BLOCK, WIDTH), shims[1], middle)
mixed = design.fifo("mixed", f32, WIDTH, middle, last)
out_weights = design.fifo("out_weights", f32, (WIDTH, WIDTH), shims[2], last)
result = design.fifo("result", f32, WIDTH, last, shims[2])

context, go = middle.buffer("context", i32, 1), middle.lock("go")
softmax = middle.buffer("softmax", f32, 2)  # The largest score so far, and the sum of the weights.


@design.kernel
def project(x: Array, weights: Array, y: Array) -> None:
    y[:] = x / np.sqrt(np.mean(x * x) + 1e-6) @ weights


@design.kernel
def begin(state: Array, total: Array) -> None:
    state[:] = -np.inf, 0
    total[:] = 0


@design.kernel
def attend(q: Array, k: Array, v: Array, rows: int, state: Array, total: Array) -> None:
    scores = k[:rows] @ q / np.sqrt(WIDTH)
    peak = max(state[0], scores.max())
    weights, fade = np.exp(scores - peak), np.exp(state[0] - peak)
    total[:] = total * fade + weights @ v[:rows]
    state[:] = peak, state[1] * fade + weights.sum()


@design.kernel
def finish(state: Array, total: Array) -> None:
    total /= state[1]


@design.kernel
def project_and_add(x: Array, weights: Array, residual: Array, y: Array) -> None:
    y[:] = x @ weights + residual


@design.worker(first)
def projections() -> None:
    while True:
        x = token.acquire()
        for fifo in (query, fresh, fresh):
            project(x, qkv_weights.acquire(), fifo.acquire())
            qkv_weights.release()
            fifo.release()
        token.release()


@design.worker(middle)
def attention() -> None:
    while True:
        go.acquire()  # The sequence has written this call's length.
        length = context[0]
        q, total = query.acquire(), mixed.acquire()
        begin(softmax, total)
        for row in range(0, length, BLOCK):
            attend(q, keys.acquire(), values.acquire(), min(length - row, BLOCK), softmax, total)
            keys.release()
            values.release()
        finish(softmax, total)
        query.release()
        mixed.release()


@design.worker(last)
def output() -> None:
    while True:
        project_and_add(mixed.acquire(), out_weights.acquire(), token.acquire(), result.acquire())
        for fifo in (mixed, out_weights, token, result):
            fifo.release()


@design.sequence
def step(
    x: Buffer[f32, WIDTH],
    weights: Buffer[f32, 4, WIDTH, WIDTH],
    cache: Buffer[f32, 2, CAPACITY, WIDTH],
    y: Buffer[f32, WIDTH],
    length: Scalar[i32, 1:CAPACITY],
) -> None:
    context[0] = length
    go.set(1)
    with scope():  # The cache is read only after the new row is in it.
        fresh.start(cache[:, length - 1])
        token.start(x)
        qkv_weights.start(weights[:3])
    rows = (length + BLOCK - 1) // BLOCK * BLOCK
    with scope():
        result.start(y)
        keys.start(cache[0, :rows])
        values.start(cache[1, :rows])
        out_weights.start(weights[3])

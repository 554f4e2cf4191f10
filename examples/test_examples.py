"""Unit tests as a user writes them. Try `pytest examples --npu-schedule all`."""

import numpy as np


def test_pingpong_sends_every_block(npu):
    model = npu("pingpong.mlir")
    model.loopback("feed", "drain")
    data = np.arange(8 * 256, dtype=np.int32)
    result = model.run(data, blocks=8)["output"]
    assert (result[: data.size] == data).all()


def test_one_gemm_serves_every_shape(npu):
    model = npu("gemm.mlir")
    model.bind("zero", lambda c: c.fill(0))
    model.bind("multiply_add", lambda a, b, c: np.add(c, a.astype(np.int32) @ b, out=c))
    random = np.random.default_rng(0)
    for m, k, n in [(32, 32, 32), (64, 128, 96), (160, 32, 256), (32, 512, 64)]:
        a = random.integers(-100, 100, (m, k), np.int16)
        b = random.integers(-100, 100, (k, n), np.int16)
        c = np.empty((m, n), np.int32)
        model.run(a, b, c, m, k, n)
        assert (c == a.astype(np.int32) @ b).all()

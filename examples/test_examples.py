"""Unit tests as a user writes them. Try `pytest examples --npu-schedule all`."""

from pathlib import Path

import numpy as np
import pytest
from ml_dtypes import bfloat16

import codegen

DESIGNS = sorted(
    path
    for path in Path(__file__).parent.iterdir()
    if path.suffix in (".py", ".mlir") and path.name not in ("test_examples.py", "gemm.py")
)
"""gemm.py is left out, because `codegen check` takes some twenty seconds for it."""


@pytest.mark.parametrize("path", DESIGNS, ids=lambda path: path.name)
def test_is_safe_for_all_arguments(path):
    verdict = codegen.check(path)
    assert verdict.ok, verdict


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


def test_pingpong_in_python(npu):
    model = npu("pingpong.py")
    sink = model.sink("source", rate=0.5)
    data = np.arange(5 * 256, dtype=np.int32)
    model.run(data, n=5)
    assert np.array_equal(sink.data(), data)


@pytest.mark.parametrize(("m", "k", "n"), [(256, 64, 256), (512, 128, 768)])
def test_gemm_on_all_cores(npu, m, k, n):
    model, rng = npu("gemm.py"), np.random.default_rng(0)
    for depth in (k, 192):  # The cores stay loaded, and learn the new shape from the sequence.
        a, b = rng.integers(-9, 9, (m, depth), np.int16), rng.integers(-9, 9, (depth, n), np.int16)
        c = np.zeros((m, n), np.int16)
        model.run(a, b, c, M=m, K=depth, N=n)
        assert np.array_equal(c, a.astype(np.float32) @ b)


def test_the_cores_make_the_gemm_safe_without_safe_reuse():
    two_bands = {"M": 512, "K": 64, "N": 256}
    alone, whole = (Path(__file__).with_name(name) for name in ("gemm_sequence.py", "gemm.py"))
    assert not codegen.check(alone, two_bands, safe_reuse=False).ok
    assert codegen.check(whole, two_bands, safe_reuse=False).ok


def test_decode(npu):
    model, rng = npu("decode.py"), np.random.default_rng(0)
    weights = rng.normal(0, 0.3, (4, 32, 32)).astype(np.float32)
    for length in (1, 63, 64, 65, 2048):
        x = rng.normal(size=32).astype(np.float32)
        cache = rng.normal(size=(2, 2048, 32)).astype(np.float32)
        cache[:, length - 1 :] = np.nan  # What lies beyond the context must not count.
        q, k, v = x / np.sqrt(np.mean(x * x) + 1e-6) @ weights[:3]
        keys, values = np.concatenate([cache[:, : length - 1], [[k], [v]]], axis=1)
        shares = np.exp(keys @ q / np.sqrt(32))
        y = model.run(x, weights, cache, length=length)["y"]
        assert np.allclose(y, x + shares / shares.sum() @ values @ weights[3], atol=1e-4)
        assert np.allclose(cache[:, :length], [keys, values], atol=1e-5)


@pytest.mark.parametrize(("m", "k", "n"), [(256, 64, 256), (512, 128, 768)])
def test_gemm_sequence_with_stand_ins(npu, m, k, n):
    def product(a_tiles, b_tiles):
        return np.einsum("tik,tkj->ij", a_tiles, b_tiles)

    model = npu("gemm_sequence.py")
    for column in range(8):
        shapes = {f"{column},0,MM2S0": (k // 64, 256, 64), f"{column},0,MM2S1": (k // 64, 64, 32)}
        inputs = {name: (np.int16, shape) for name, shape in shapes.items()}
        model.kernel(product, inputs, f"{column},0,S2MM0")
    rng = np.random.default_rng(0)
    a, b = rng.integers(-9, 9, (m, k), np.int16), rng.integers(-9, 9, (k, n), np.int16)
    c = np.zeros((m, n), np.int16)
    model.run(a, b, c, M=m, K=k, N=n)
    assert np.array_equal(c, a @ b)


@pytest.mark.parametrize("shape", [(32, 32), (96, 160), (1024, 64)])
def test_transpose(npu, shape):
    matrix = np.arange(np.prod(shape), dtype=np.int32).reshape(shape)
    result = np.zeros(shape[::-1], np.int32)
    npu("transpose.py").run(matrix, result, *shape)
    assert np.array_equal(result, matrix.T)


def test_attention_cache(npu):
    model, rng = npu("attention_cache.py"), np.random.default_rng(0)
    model.loopback("fresh", "append")
    sink, cache = model.sink("keys"), np.zeros((4, 1024, 64), bfloat16)
    so_far, sent = cache[:, :0], []
    for count in (100, 1, 1, 43):
        new = rng.normal(size=(4, count, 64)).astype(bfloat16)
        model.run(new, cache, length=so_far.shape[1], count=count)
        so_far = np.concatenate([so_far, new], axis=1)
        sent += [so_far[:, row : row + 48].ravel() for row in range(0, so_far.shape[1], 48)]
    assert np.array_equal(cache[:, :145], so_far)
    assert np.array_equal(sink.data(bfloat16), np.concatenate(sent))


@pytest.mark.parametrize("pairs", [1, 9])
def test_memtile_chain(npu, pairs):
    blocks = np.arange(2 * pairs * 256, dtype=np.int32).reshape(-1, 16, 16)
    run = npu("memtile_chain.py").run(blocks, pairs=pairs)
    assert np.array_equal(run["result"][: 2 * pairs], blocks.transpose(0, 2, 1))

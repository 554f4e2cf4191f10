"""The model, the lowering of fifos for it, and `codegen check`."""

from __future__ import annotations

import sys
import timeit
from pathlib import Path

import numpy as np
from measuring import HERE, Targets, timed, workload, yardstick

import codegen
from codegen.diag import Report
from codegen.driver.guesses import Guesses
from codegen.driver.inputs import read_file

WITHOUT_PROOFS = """
import sys, codegen
from codegen.checker import check
from codegen.prover.induction.proof import Proof
assert check.prove_safe
check.prove_safe = lambda *_: Proof("it is switched off")
sys.exit(not codegen.check(sys.argv[1]).ok)
"""

LOOPBACK = """aie.device(npu2) {
  %shim = aie.tile(0, 0)
  aie.runtime_sequence(%in: memref<WORDSxi32>, %out: memref<WORDSxi32>) {
    %send = aiex.dma_configure_task(%shim, MM2S, 0) { aie.dma_bd(%in : memref<WORDSxi32>) aie.end }
    %receive = aiex.dma_configure_task(%shim, S2MM, 0) {
      aie.dma_bd(%out : memref<WORDSxi32>) aie.end
    } {issue_token = true}
    aiex.dma_start_task(%receive)
    aiex.dma_start_task(%send)
    aiex.dma_await_task(%receive)
  }
}"""


def model(folder: Path, targets: Targets) -> None:
    print("The hardware model")
    words = 1 << 26
    source = folder / "loopback.mlir"
    source.write_text(LOOPBACK.replace("WORDS", str(words)))
    wire = codegen.Model(source)
    wire.loopback("0,0,MM2S0", "0,0,S2MM0")
    data, copy = np.arange(words, dtype=np.int32), np.zeros(words, np.int32)
    seconds = min(timeit.repeat(lambda: wire.run(data, copy), number=1, repeat=5))
    if not np.array_equal(data, copy):
        sys.exit("the loopback has changed the data")
    targets.demand("256 MiB through a loopback", data.nbytes / seconds / 1e9, 1, "GB/s")

    pingpong, blocks = codegen.Model(workload(folder, "pingpong")), 65_536
    ops = memoryview(codegen.compile_txn(workload(folder, "pingpong"))(blocks)).cast("I")[2]
    seconds = min(timeit.repeat(lambda: pingpong.run(data, blocks), number=1, repeat=5))
    targets.demand(f"pingpong, {ops} ops", ops / seconds / 1e6, 1, "million ops/s")

    examples = HERE.parent / "examples"
    command = ("-m", "codegen", "run", examples / "gemm.mlir", "--args", "64,128,64", "--kernel")
    runs = [timed(*command, examples / "gemm_kernels.c") for _ in range(6)]
    targets.judge("codegen run on examples/gemm.mlir, warm cache", min(runs[1:]).seconds, 1, "s")


def dataflow(folder: Path, targets: Targets) -> None:
    print("An unplaced GEMM with objectfifos")
    random = np.random.default_rng(0)
    a, b = (random.integers(-99, 99, shape, np.int16) for shape in ((64, 24), (24, 96)))
    np.save(folder / "a.npy", a)
    np.save(folder / "b.npy", b)
    files = [f"--in=A={folder}/a.npy", f"--in=B={folder}/b.npy", f"--out=C={folder}/c.npy"]
    source = workload(folder, "fifos", "4")
    runs = [timed("-m", "codegen", "run", source, *files) for _ in range(6)]
    if not np.array_equal(np.load(folder / "c.npy"), a.astype(np.int32) @ b):
        sys.exit("the product is wrong")
    targets.judge("16 cores, from file to output, warm cache", min(runs[1:]).seconds, 1, "s")

    seconds = {4 * n: lowering_time(workload(folder, "fifos", str(n))) for n in (1, 2, 4, 8)}
    for cores, time in seconds.items():
        print(f"  placing and lowering {cores} cores: {1e3 * time:.1f} ms")
    targets.judge("from 4 to 32 cores", seconds[32] / seconds[4], 12, "times the time")


def check(folder: Path, targets: Targets) -> None:
    print("codegen check, from start to finish, with a warm cache")
    command, layers = ("-m", "codegen", "check"), workload(folder, "layers", "36000")
    timed(*command, HERE / "decoder.py", "--args", "1")
    seconds = timed(*command, HERE / "decoder.py").seconds
    print(f"  decoder.py is safe for 4,096 lengths in {seconds:.1f} s")
    targets.judge("decoder.py", seconds / yardstick(folder), 75, "yardsticks")
    seconds = timed("-c", WITHOUT_PROOFS, HERE / "decoder.py").seconds
    print(f"  running each of those lengths, in place of a proof, takes {seconds:.1f} s")
    targets.judge("decoder.py, length by length", seconds / yardstick(folder), 75, "yardsticks")

    faulty = folder / "faulty.mlir"
    faulty.write_text(layers.read_text().replace("aiex.dma_await_task(%c_11999)", ""))
    run = timed(*command, faulty, "--no-safe-reuse", "--format", "json", status=1)
    print(f"  layers 36000 with early rewrites, and without its last wait: {run.seconds:.1f} s")
    targets.judge("layers 36000 with findings", run.mebibytes, 400, "MiB")


def lowering_time(source: Path) -> float:
    """The design passes, and the assembly of the cores and of the descriptors."""
    times = []
    for _ in range(15):
        module = read_file(source, Report())
        start = timeit.default_timer()
        Guesses(module, Report()).configuration(module.images[0])
        times.append(timeit.default_timer() - start)
    return min(times)

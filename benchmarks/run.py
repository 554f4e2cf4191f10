"""Measures each speed and memory target, and exits 1 if one is missed. See docs/performance.md.

run.py [PART]...: the builders, and only these other parts
"""

from __future__ import annotations

import os
import runpy
import shlex
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

import codegen
from codegen.diag import Report
from codegen.driver.guesses import Guesses
from codegen.driver.inputs import read_file

HERE = Path(__file__).parent
CC = shlex.split(os.environ.get("CC", "cc"))
TOKENISE = r"""
import re, sys
re.findall(r'"[^"]*"|[%@^#!]?[\w.$-]+|\S', open(sys.argv[1]).read())
"""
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


class Run(NamedTuple):
    seconds: float
    mebibytes: float


class Targets:
    def __init__(self) -> None:
        self.missed = 0

    def judge(self, what: str, value: float, limit: float, unit: str) -> None:
        self._say(f"{what}: {value:.4g} {unit} (at most {limit:g}", value <= limit)

    def demand(self, what: str, value: float, limit: float, unit: str) -> None:
        self._say(f"{what}: {value:.3g} {unit} (at least {limit:g}", value >= limit)

    def _say(self, text: str, is_met: bool) -> None:
        self.missed += not is_met
        print(f"  {text}: {'met' if is_met else 'MISSED'})", flush=True)


def output(*command: object) -> str:
    return subprocess.run(
        list(map(str, command)), stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def workload(folder: Path, *words: str) -> Path:
    path = folder / f"{''.join(words)}.mlir"
    with path.open("w") as file:
        subprocess.run([sys.executable, HERE / "workloads.py", *words], stdout=file, check=True)
    return path


def timed(*arguments: object, status: int = 0) -> Run:
    """One Python process, from start to finish. It must end with that status."""
    command = sys.executable, "-S", HERE / "time_process.py", sys.executable, *arguments
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True)
    seconds, mebibytes, ended_with = map(float, done.stdout.split())
    if ended_with != status:
        sys.exit(f"{done.stderr}{arguments} has ended with status {ended_with:g}, not {status}")
    return Run(seconds, mebibytes)


def best_times(programs: Sequence[Path]) -> list[dict[str, list[float]]]:
    """For each build of time_builders.c, its figures by workload. They take turns for many
    processes, since the place of the stack and the machine's load change the times."""
    best: list[dict[str, list[float]]] = [{} for _ in programs]
    for _ in range(12):
        for own, program in zip(best, programs, strict=True):
            for name, *texts in map(str.split, output(program).splitlines()):
                figures = list(map(float, texts))
                own[name] = list(map(min, own.get(name, figures), figures))
    return best


def timed_emit(source: Path) -> Run:
    return timed("-m", "codegen", "emit", source, "-o", source.parent / "timed")


def builders(folder: Path, targets: Targets) -> None:
    print(
        f"Builders, all checks on, mlir-aie's ids, {output(*CC, '--version').splitlines()[0]}, -O2"
    )
    limits = {"pingpong": 3, "gemm": 4}
    objects = [folder / f"{name}.o" for name in limits]
    for name, built in zip(limits, objects, strict=True):
        codegen.emit_c(workload(folder, name), folder, name=name, safe_reuse=False)
        output(*CC, "-std=c11", "-O2", "-c", folder / f"{name}.c", "-o", built)
    timer = HERE.glob("*_builders.c")
    output(*CC, "-std=c11", "-O2", f"-I{folder}", *timer, *objects, "-o", folder / "time")
    for name, (words, ours, copy, plain) in best_times([folder / "time"])[0].items():
        others = f"memcpy {copy:.2f} us; plain builder {plain:.1f} us"
        print(f"  {name}: {words:.0f} words in {ours:.2f} us; {others}")
        targets.judge(name, ours / copy, limits[name], "times memcpy")
    needed = [
        line.split()[-1] for line in output("nm", "-u", *objects).splitlines() if " U " in line
    ]
    targets.judge("allocators called", sum("alloc" in name for name in needed), 0, "functions")


def safe_builders(folder: Path, targets: Targets) -> None:
    print("The same with safe reuse, the default")
    safe = folder / "safe"
    for name in ("pingpong", "gemm"):
        codegen.emit_c(folder / f"{name}.mlir", safe, name=name)
    sources = [*HERE.glob("*_builders.c"), *safe.glob("*.c")]
    output(*CC, "-std=c11", "-O2", "-DOTHER_IDS", f"-I{safe}", *sources, "-o", safe / "time")
    for name, (words, ours, copy, _) in best_times([safe / "time"])[0].items():
        print(f"  {name}: {words:.0f} words in {ours:.2f} us, {ours / copy:.1f} times memcpy")


def python_builders(folder: Path, targets: Targets) -> None:
    print("The builders of examples/pingpong.py and examples/gemm_sequence.py")
    written = folder / "written"
    for name, file in {"pingpong": "pingpong.py", "gemm": "gemm_sequence.py"}.items():
        codegen.emit_c(HERE.parent / "examples" / file, written, name=name, safe_reuse=False)
    sources = [*HERE.glob("*_builders.c"), *written.glob("*.c")]
    output(*CC, "-std=c11", "-O2", f"-I{written}", *sources, "-o", written / "time")
    theirs, ours = best_times([folder / "time", written / "time"])
    for name in ("pingpong", "gemm"):
        targets.judge(
            name, ours[name][1] / theirs[name][1], 1.05, "times the time of the one from MLIR"
        )


def python_call(folder: Path, targets: Targets) -> None:
    build = codegen.compile_txn(folder / "pingpong.mlir")
    print(f"compile_txn, pingpong with n = 2 ({len(build(2)) // 4} words)")
    each = min(timeit.repeat(lambda: build(2), number=10_000, repeat=9)) / 10_000
    targets.judge("one call, the C included", each * 1e6, 5, "us")


def compiler(folder: Path, targets: Targets) -> None:
    print("codegen emit, from start to finish")
    targets.judge(
        "gemm", min(timed_emit(folder / "gemm.mlir") for _ in range(9)).seconds, 0.25, "s"
    )
    small, middle, large = (workload(folder, "layers", str(n)) for n in (3600, 36_000, 360_000))
    pairs = [(timed("-c", TOKENISE, middle), timed_emit(middle)) for _ in range(5)]
    yardstick, usual = (min(runs) for runs in zip(*pairs, strict=True))
    runs = {
        3600: min(timed_emit(small) for _ in range(5)),
        36_000: usual,
        360_000: timed_emit(large),
    }
    for tasks, run in runs.items():
        print(f"  layers {tasks}: {run.seconds:.2f} s, {run.mebibytes:.0f} MiB")
    print(f"  tokenising layers 36000 with one regular expression: {yardstick.seconds:.2f} s")
    targets.judge("layers 36000", usual.seconds / yardstick.seconds, 15, "times that")
    targets.judge("layers 36000", usual.mebibytes, 400, "MiB")
    for fewer, more in ((3600, 36_000), (36_000, 360_000)):
        growth = runs[more].seconds / runs[fewer].seconds
        targets.judge(f"from {fewer} to {more} tasks", growth, 15, "times the time")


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

    pingpong, blocks = codegen.Model(folder / "pingpong.mlir"), 65_536
    ops = memoryview(codegen.compile_txn(folder / "pingpong.mlir")(blocks)).cast("I")[2]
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
    yardstick = min(timed("-c", TOKENISE, layers) for _ in range(5)).seconds
    timed(*command, HERE / "decoder.py", "--args", "1")
    seconds = timed(*command, HERE / "decoder.py").seconds
    print(f"  decoder.py is safe for 4,096 lengths in {seconds:.1f} s")
    targets.judge("decoder.py", seconds / yardstick, 75, "times the tokenising of layers 36000")
    seconds = timed("-c", WITHOUT_PROOFS, HERE / "decoder.py").seconds
    print(f"  running each of those lengths, in place of a proof, takes {seconds:.1f} s")
    targets.judge("decoder.py, length by length", seconds / yardstick, 75, "times that tokenising")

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


def firmware(folder: Path, targets: Targets) -> None:
    print("Firmware on Cortex-R5, Thumb-2, -Os, runtime included")
    (folder / "layers.mlir").write_text(workload(folder, "layers", "3600").read_text())
    examples, out = HERE.parent / "examples/firmware", folder / "firmware"
    settings = [f"PYTHON={sys.executable}", f"OUT={out}", f"DESIGNS={folder}"]
    goals = [out / f"r5/{name}.alone" for name in ("pingpong", "layers")]
    output("make", "-sC", examples, *settings, "EXAMPLES=pingpong layers", *goals)
    measure = runpy.run_path(str(examples / "footprint.py"))["measure"]
    small, large = map(measure, goals)
    targets.judge("pingpong, code and constants", small.code, 1024, "bytes")
    targets.judge("pingpong, stack", small.stacks["pingpong_run"], 192, "bytes")
    targets.judge("pingpong, data and bss", small.data, 0, "bytes")
    stack = large.stacks["layers_run"]
    print(f"  layers 3600: {large.code / 3600:.1f} bytes a task, {stack} of stack")

    output(*CC, "-std=c11", f"-I{out / 'c'}", HERE / "count_accesses.c", "-o", folder / "count")
    writes, reads = output(folder / "count").split()
    print(f"  pingpong, for each transfer: {writes} writes and {reads} reads, if no wait is needed")
    print("  the least is 9 and 1 for a new descriptor, or 2 and 1 to change only its address")


def main() -> int:
    targets = Targets()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["CODEGEN_CACHE_DIR"] = str(Path(folder, "cache"))
        for part in (
            builders,
            safe_builders,
            python_builders,
            python_call,
            model,
            dataflow,
            check,
            firmware,
            compiler,
        ):
            if part.__name__ in sys.argv[1:] or part is builders or len(sys.argv) == 1:
                part(Path(folder), targets)
    return int(targets.missed > 0)


if __name__ == "__main__":
    sys.exit(main())

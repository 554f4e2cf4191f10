"""Measures each speed and memory target, and exits 1 if one is missed. See docs/performance.md."""

from __future__ import annotations

import os
import shlex
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path
from typing import NamedTuple

import codegen

HERE = Path(__file__).parent
CC = shlex.split(os.environ.get("CC", "cc"))
TOKENISE = r"""
import re, sys
re.findall(r'"[^"]*"|[%@^#!]?[\w.$-]+|\S', open(sys.argv[1]).read())
"""


class Run(NamedTuple):
    seconds: float
    mebibytes: float


class Targets:
    def __init__(self) -> None:
        self.missed = 0

    def judge(self, what: str, value: float, limit: float, unit: str) -> None:
        self.missed += value > limit
        verdict = "met" if value <= limit else "MISSED"
        print(f"  {what}: {value:.3g} {unit} (at most {limit:g}: {verdict})", flush=True)


def output(*command: object) -> str:
    return subprocess.run(
        list(map(str, command)), stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def workload(folder: Path, *words: str) -> Path:
    path = folder / f"{''.join(words)}.mlir"
    with path.open("w") as file:
        subprocess.run([sys.executable, HERE / "workloads.py", *words], stdout=file, check=True)
    return path


def timed(*arguments: object) -> Run:
    """One Python process, from start to finish."""
    start = time.perf_counter()
    pid = os.posix_spawn(sys.executable, [sys.executable, *map(str, arguments)], os.environ)
    _, status, usage = os.wait4(pid, 0)
    if status:
        sys.exit(f"failed: {arguments}")
    units_per_mebibyte = 1 << (20 if sys.platform == "darwin" else 10)
    return Run(time.perf_counter() - start, usage.ru_maxrss / units_per_mebibyte)


def timed_emit(source: Path) -> Run:
    return timed("-m", "codegen", "emit", source, "-o", source.parent / "timed")


def builders(folder: Path, targets: Targets) -> None:
    print(f"Builders, all checks on, {output(*CC, '--version').splitlines()[0]}, -O2")
    limits = {"pingpong": 3, "gemm": 4}
    objects = [folder / f"{name}.o" for name in limits]
    for name, built in zip(limits, objects, strict=True):
        codegen.emit_c(workload(folder, name), folder, name=name)
        output(*CC, "-std=c11", "-O2", "-c", folder / f"{name}.c", "-o", built)
    output(
        *CC, "-std=c11", "-O2", f"-I{folder}", *HERE.glob("*.c"), *objects, "-o", folder / "time"
    )
    for line in output(folder / "time").splitlines():
        name, words, *times = line.split()
        ours, copy, plain = map(float, times)
        others = f"memcpy {copy:.2f} us; plain builder {plain:.1f} us"
        print(f"  {name}: {words} words in {ours:.2f} us; {others}")
        targets.judge(name, ours / copy, limits[name], "times memcpy")
    needed = [
        line.split()[-1] for line in output("nm", "-u", *objects).splitlines() if " U " in line
    ]
    targets.judge("allocators called", sum("alloc" in name for name in needed), 0, "functions")


def python_call(folder: Path, targets: Targets) -> None:
    os.environ["CODEGEN_CACHE_DIR"] = str(folder / "cache")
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


def main() -> int:
    targets = Targets()
    with tempfile.TemporaryDirectory() as folder:
        for part in (builders, python_call, compiler):
            part(Path(folder), targets)
    return int(targets.missed > 0)


if __name__ == "__main__":
    sys.exit(main())

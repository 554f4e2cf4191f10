"""`codegen emit` as a process, and the C compiler on what it writes."""

from __future__ import annotations

import timeit
from functools import partial
from pathlib import Path

from measuring import CC, Run, Targets, output, timed, workload, yardstick

_FLOOR = "import argparse, pathlib, jinja2"
"""Any `emit` must start Python and import these."""


def _emit(source: Path) -> Run:
    return timed("-m", "codegen", "emit", source, "-o", source.with_suffix(""), "--name", "built")


def compiler(folder: Path, targets: Targets) -> None:
    print("codegen emit, from start to finish")
    gemm = workload(folder, "gemm")
    pairs = [(timed("-c", _FLOOR), _emit(gemm)) for _ in range(15)]
    floor, ours = (min(runs).seconds for runs in zip(*pairs, strict=True))
    print(f"  starting Python, with `{_FLOOR}`: {floor:.3f} s")
    targets.judge("gemm", ours, 0.12, "s")

    repeats = {3600: 5, 36_000: 5, 360_000: 1}
    runs = {
        tasks: min(_emit(workload(folder, "layers", str(tasks))) for _ in range(count))
        for tasks, count in repeats.items()
    }
    for tasks, run in runs.items():
        print(f"  layers {tasks}: {run.seconds:.2f} s, {run.mebibytes:.0f} MiB")
    print(f"  the yardstick: {yardstick(folder):.2f} s")
    targets.judge("layers 36000", runs[36_000].seconds / yardstick(folder), 6.5, "yardsticks")
    targets.judge("layers 36000", runs[36_000].mebibytes, 400, "MiB")
    for fewer, more in ((3600, 36_000), (36_000, 360_000)):
        growth = runs[more].seconds / runs[fewer].seconds
        targets.judge(f"from {fewer} to {more} tasks", growth, 15, "times the time")


def compiled(folder: Path, targets: Targets) -> None:
    print("codegen emit and cc -O2 together")
    limits = {"decode": 5, **{f"layers 3600 {branch}": 8 for branch in ("dry", "last", "first")}}
    for name, limit in limits.items():
        source = workload(folder, *name.split())
        emitting = min(_emit(source) for _ in range(3)).seconds
        code = source.with_suffix("") / "built.c"
        command = partial(output, *CC, "-std=c11", "-O2", "-c", code, "-o", code.with_suffix(".o"))
        compiling = min(timeit.repeat(command, number=1, repeat=3))
        lines = len(code.read_text().splitlines())
        print(f"  {name}: {lines:,} lines; emit {emitting:.2f} s, cc {compiling:.2f} s")
        targets.judge(name, (emitting + compiling) / yardstick(folder), limit, "yardsticks")

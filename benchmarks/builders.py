"""The emitted stream builders: their speed, their updates, and the length of their streams."""

from __future__ import annotations

import timeit
from pathlib import Path

from measuring import CC, HERE, Targets, best_times, output, workload

import codegen

_ARGUMENTS = {"pingpong": [1024], "gemm": [4096, 4096, 4096], "decode": [2048]}


def _timer(folder: Path, sources: dict[str, Path], safe_reuse: bool) -> Path:
    """Builds time_builders.c around the builders of these files."""
    for name, source in sources.items():
        codegen.emit_c(source, folder, name=name, safe_reuse=safe_reuse)
        output(*CC, "-std=c11", "-O2", "-c", folder / f"{name}.c", "-o", folder / f"{name}.o")
    flags = ["-DOTHER_IDS"] if safe_reuse else []
    parts = *HERE.glob("*_builders.c"), *folder.glob("*.o")
    output(*CC, "-std=c11", "-O2", *flags, f"-I{folder}", *parts, "-o", folder / "time")
    return folder / "time"


def builders(folder: Path, targets: Targets) -> None:
    print(f"Builders, all checks on, {output(*CC, '--version').splitlines()[0]}, -O2")
    limits = {"pingpong": 1.5, "gemm": 2.5, "decode": 1.5}
    sources = {name: workload(folder, name) for name in limits}
    examples = {"pingpong": "pingpong.py", "gemm": "gemm_sequence.py"}
    written = sources | {name: HERE.parent / "examples" / file for name, file in examples.items()}
    usual, unsafe, python = best_times([
        _timer(folder / "usual", sources, safe_reuse=True),
        _timer(folder / "unsafe", sources, safe_reuse=False),
        _timer(folder / "python", written, safe_reuse=False),
    ])  # fmt: skip
    for name, (words, ours, copy, plain) in usual.items():
        others = f"memcpy {copy:.2f} us" + (f"; plain builder {plain:.1f} us" if plain else "")
        print(f"  {name}: {words:.0f} words in {ours:.2f} us; {others}")
        print(f"  {name} with --no-safe-reuse: {unsafe[name][1]:.2f} us")
        targets.judge(name, ours / copy, limits[name], "times memcpy")
    for name, file in examples.items():
        ratio = python[name][1] / unsafe[name][1]
        targets.judge(f"examples/{file}", ratio, 1.05, "times the time of the one from MLIR")
    symbols = output("nm", "-u", *(folder / "usual").glob("*.o")).splitlines()
    allocators = sum(" U " in line and "alloc" in line for line in symbols)
    targets.judge("allocators called", allocators, 0, "functions")


def updates(folder: Path, targets: Targets) -> None:
    print("Updates: decode's context, pingpong's blocks and gemm's K each move by one step")
    own = folder / "updates"
    for name in ("decode", "pingpong", "gemm"):
        codegen.emit_c(workload(folder, name), own, name=name)
    sources = [HERE / "time_updates.c", *own.glob("*.c")]
    output(*CC, "-std=c11", "-O2", f"-I{own}", *sources, "-o", own / "time")
    for name, (words, lines, update, listing, build, copy) in best_times([own / "time"])[0].items():
        changes = (
            f"{lines:.0f} of {words / 16:.0f} lines in {update:.2f} us, listed in {listing:.2f}"
        )
        print(f"  {name}: {changes}; full build {build:.2f} us; memcpy {copy:.2f} us")
        if name == "decode":
            targets.judge("decode's update", update / copy, 0.1, "times memcpy")


def optimised(folder: Path, targets: Targets) -> None:
    print("The length of streams with --optimize")
    for name, limit in {"pingpong": 128, "gemm": 10_700, "decode": 70_000}.items():
        plain, short = (
            len(codegen.build_txn(workload(folder, name), _ARGUMENTS[name], optimize=flag)) // 4
            for flag in (False, True)
        )
        targets.judge(f"{name}, from {plain:,}", short, limit, "words")


def python_call(folder: Path, targets: Targets) -> None:
    build = codegen.compile_txn(workload(folder, "pingpong"))
    print(f"compile_txn, pingpong with n = 2 ({len(build(2)) // 4} words)")
    each = min(timeit.repeat(lambda: build(2), number=10_000, repeat=9)) / 10_000
    targets.judge("one call, the C included", each * 1e6, 5, "us")

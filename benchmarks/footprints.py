"""The size of firmware, and its accesses to registers."""

from __future__ import annotations

import runpy
import sys
from pathlib import Path

from measuring import CC, HERE, Targets, output, workload

import codegen


def firmware(folder: Path, targets: Targets) -> None:
    print("Firmware on Cortex-R5, Thumb-2, -Os, runtime included")
    text = workload(folder, "pingpong").read_text()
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

    source = folder / "scattered.mlir"  # Evenly spaced blocks would be folded into one transfer.
    scattered = "%square = arith.muli %k, %k : i32\n%at = arith.andi %square, %block"
    source.write_text(text.replace("%at = arith.muli %k, %block", scattered))
    for flag, limit in (False, 9), (True, 2):
        own = folder / f"counted_{flag}"
        codegen.emit_c(source, own, name="pingpong", backend="firmware", optimize=flag)
        output(*CC, "-std=c11", f"-I{own}", HERE / "count_accesses.c", "-o", own / "count")
        writes, reads = output(own / "count").split()
        what = f"pingpong{' with --optimize' if flag else ''}, with {reads} reads"
        targets.judge(what, float(writes), limit, "writes a transfer")

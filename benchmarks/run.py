"""Measures each speed and memory target, and exits 1 if one is missed. See docs/performance.md.

run.py [PART]...: only these parts
"""

from __future__ import annotations

import os
import sys
import tempfile
from pathlib import Path

from builders import builders, optimised, python_call, updates
from compiling import compiled, compiler
from footprints import firmware
from measuring import Targets
from simulating import check, dataflow, model

PARTS = (
    builders,
    updates,
    optimised,
    python_call,
    model,
    dataflow,
    check,
    firmware,
    compiled,
    compiler,
)


def main() -> int:
    targets, parts = Targets(), {part.__name__: part for part in PARTS}
    if unknown := set(sys.argv[1:]) - parts.keys():
        sys.exit(f"there is no part {min(unknown)}; the parts are {', '.join(parts)}")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["CODEGEN_CACHE_DIR"] = str(Path(folder, "cache"))
        for name in sys.argv[1:] or parts:
            parts[name](Path(folder), targets)
    return int(targets.missed > 0)


if __name__ == "__main__":
    sys.exit(main())

"""Runs and checks AMD AI Engine designs, and compiles their runtime sequences to heap-free C.

The names below, and those of `codegen.lang` and `codegen.ops`, are the public interface.
Everything else may change.
"""

from typing import TYPE_CHECKING

from codegen.api import (
    Builder,
    InPlace,
    build_txn,
    check,
    compile_txn,
    convert,
    diff,
    disassemble,
    emit_c,
    explain,
    inspect,
    patch_table,
    profile_ct,
    profile_report,
    read_stream,
    to_mlir,
)
from codegen.diag import CodegenError, CodegenWarning, Diagnostic
from codegen.version import __version__

if TYPE_CHECKING:
    from codegen.checker.verdict import Finding, Verdict
    from codegen.profile.report.profile import Profile
    from codegen.sim.model import Model
    from codegen.sim.result import Run

__all__ = [
    "Builder",
    "CodegenError",
    "CodegenWarning",
    "Diagnostic",
    "Finding",
    "InPlace",
    "Model",
    "Profile",
    "Run",
    "Verdict",
    "__version__",
    "build_txn",
    "check",
    "compile_txn",
    "convert",
    "diff",
    "disassemble",
    "emit_c",
    "explain",
    "inspect",
    "patch_table",
    "profile_ct",
    "profile_report",
    "read_stream",
    "to_mlir",
]

_IMPORTED_ON_USE = {
    "Model": "codegen.sim.model",
    "Run": "codegen.sim.result",
    "Profile": "codegen.profile.report.profile",
    "Finding": "codegen.checker.verdict",
    "Verdict": "codegen.checker.verdict",
}

if not TYPE_CHECKING:

    def __getattr__(name):
        from importlib import import_module

        if name not in _IMPORTED_ON_USE:
            raise AttributeError(f"module 'codegen' has no attribute {name!r}")
        return getattr(import_module(_IMPORTED_ON_USE[name]), name)

"""Compiles the runtime sequence of an AMD AI Engine design to small, heap-free C.

The names below are the public interface. Everything in the subpackages may change.
"""

from codegen.api import Builder, build_txn, compile_txn, disassemble, emit_c
from codegen.diagnostics import CodegenError, CodegenWarning, Diagnostic
from codegen.version import __version__

__all__ = [
    "Builder",
    "CodegenError",
    "CodegenWarning",
    "Diagnostic",
    "__version__",
    "build_txn",
    "compile_txn",
    "disassemble",
    "emit_c",
]

"""Reads mlir-aie's MLIR.

`scanner` and `attributes` know the notation; `syntax` and `generic` turn either form of an op
into one `Op` record; `module`, `device`, `body`, `tasks` and `raw` give those a meaning.
"""

from codegen.frontend.mlir.module import read_module

__all__ = ["read_module"]

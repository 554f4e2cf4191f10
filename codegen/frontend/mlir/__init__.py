"""Reads mlir-aie's MLIR.

`scanner` and `attributes` know the notation, and `syntax` and `generic` turn either form of an op
into one `Op` record. `declarations` builds a device's design IR from those, `body` a sequence's
IR, and `core` the code of a core.

An op of a sequence is one function under `@READERS.of(name, format)`, in `tasks`, `raw`, `ctl` or
`values`. `syntax` explains the formats.
"""

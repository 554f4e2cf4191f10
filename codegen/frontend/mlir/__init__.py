"""Reads mlir-aie's MLIR.

`scanner` and `attributes` know the notation, and `syntax` and `generic` turn either form of an op
into one `Op` record. `declarations` builds a device's design IR from those, `body` a sequence's
IR, and `core` the code of a core.
"""

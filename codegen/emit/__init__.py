"""The back ends write C, MLIR, make rules and the overview that `inspect` prints."""

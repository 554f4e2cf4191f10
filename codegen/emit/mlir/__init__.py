"""This back end writes a design and its sequences in mlir-aie's notation."""

"""Compiling C and driving it through cffi: emitted builders, and the hardware model."""

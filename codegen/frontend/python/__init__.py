"""Sequences written in Python. `codegen.lang` has the names that users see.

A function's syntax tree is interpreted. Python's own values are computed as Python does, and
operations on run-time values append to the IR.
"""

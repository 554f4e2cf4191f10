"""Turns a sequence whose descriptors are chosen into the control program.

Every limit of the hardware is checked here, once, for constants and run-time values alike.
"""

from codegen.passes.lower.program import lower

__all__ = ["lower"]

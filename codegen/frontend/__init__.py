"""The front ends turn text into IR. Each gives a `codegen.ir.module.Module`."""

from codegen.ir.module import DeviceDecl, Input, Module, SequenceDecl, place_of

__all__ = ["DeviceDecl", "Input", "Module", "SequenceDecl", "place_of"]

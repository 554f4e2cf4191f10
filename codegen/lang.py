"""All that is needed to write a design in Python. docs/python.md is the reference."""

from typing import TYPE_CHECKING

from codegen.frontend.python.controllers import (
    Barrier,
    broadcast,
    controller_id,
    uniform,
    vote_all,
    vote_any,
)
from codegen.frontend.python.descriptors import Descriptor, Lock
from codegen.frontend.python.design import Design, Sequence, layer_boundary
from codegen.frontend.python.fifos import Fifo, FifoEnd
from codegen.frontend.python.tasks import Channel, Task, scope
from codegen.frontend.python.tiles import Tile
from codegen.frontend.python.views import View
from codegen.frontend.python.workers import Kernel

if TYPE_CHECKING:
    # A checker takes `Buffer[i32, 64]` for its first item, so that must be a view; and likewise an
    # integer, for `Scalar[i32, 1:64]`.
    from typing import Annotated as Buffer
    from typing import Annotated as Scalar

    class _Integer(int, View): ...

    i8 = _Integer
    i16 = _Integer
    i32 = _Integer
    i64 = _Integer
    index = int
    u8 = View
    u16 = View
    u32 = View
    bf16 = View
    f16 = View
    f32 = View
else:
    from codegen.frontend.python.kinds import INDEX as index
    from codegen.frontend.python.kinds import Buffer, Element, Scalar

    i8, i16, i32, i64 = (Element(f"i{bits}", bits) for bits in (8, 16, 32, 64))
    u8, u16, u32 = (Element(f"ui{bits}", bits) for bits in (8, 16, 32))
    bf16, f16, f32 = Element("bf16", 16), Element("f16", 16), Element("f32", 32)

__all__ = [
    "Barrier",
    "Buffer",
    "Channel",
    "Descriptor",
    "Design",
    "Fifo",
    "FifoEnd",
    "Kernel",
    "Lock",
    "Scalar",
    "Sequence",
    "Task",
    "Tile",
    "View",
    "bf16",
    "broadcast",
    "controller_id",
    "f16",
    "f32",
    "i8",
    "i16",
    "i32",
    "i64",
    "index",
    "layer_boundary",
    "scope",
    "u8",
    "u16",
    "u32",
    "uniform",
    "vote_all",
    "vote_any",
]

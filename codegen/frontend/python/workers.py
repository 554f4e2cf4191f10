"""Workers and kernels. A worker's body is read by the interpreter that reads sequences."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

from codegen.diag import Code
from codegen.frontend.python import process
from codegen.frontend.python.builder import error, here, is_reading, wrong_type
from codegen.frontend.python.dce import dce
from codegen.frontend.python.declarations import DesignBuilder
from codegen.frontend.python.frames import SequenceFunction, real_function
from codegen.frontend.python.moments import Moment
from codegen.frontend.python.policy import Policy
from codegen.frontend.python.state import Journal
from codegen.frontend.python.statements import Interpreter
from codegen.frontend.python.tasks import Pending
from codegen.frontend.python.worker_builder import WorkerBuilder, current_worker
from codegen.ir import design as parts
from codegen.ir import sequence as ir
from codegen.ir import worker
from codegen.ir.configuration import Core, CorePorts, Memory
from codegen.ir.declarations import CoreDecl
from codegen.ir.resources import BufferDecl


class Kernel:
    """A function that workers call, and that does their arithmetic on whole buffers."""

    _title = "a kernel"

    def __init__(self, name: str, source: Callable[..., Any] | str) -> None:
        self._name = name
        self._source = source

    def __repr__(self) -> str:
        return f"<kernel {self._name}>"

    def __call__(self, *args: Any) -> None:
        """Outside the design, such as in a test or in another kernel, a Python kernel just runs."""
        if callable(self._source) and not is_reading():
            self._source(*args)
        else:
            current_worker("call a kernel").call(self._name, self._source, args)


def declare_kernel(design: DesignBuilder, function: object, file: object) -> Kernel:
    name = function if isinstance(function, str) else getattr(function, "__name__", "")
    if not (name.isidentifier() and name.isascii()):
        raise wrong_type("a kernel", "a function with a name, or the name of one in C", function)
    source: Callable[..., object] | str
    if callable(function) and file is None:
        source = function
    elif isinstance(function, str) and isinstance(file, str | os.PathLike):
        beside = os.path.join(os.path.dirname(here().source.name), file)
        source = beside if os.path.exists(beside) else os.fspath(file)
        design.files.append(source)
    else:
        message = "a kernel is either a Python function, or a name and the file that has it"
        raise error(Code.TYPE_MISMATCH, message, 'write design.kernel("scale", "kernels.c")')
    design.take_name(name)
    return Kernel(name, source)


def declare_worker(
    design: DesignBuilder, tile: parts.Tile, args: Sequence[object], function: Callable[..., None]
) -> None:
    """The body is read when it is needed, but all that it can reach is saved now, since a loop
    that declares workers goes on to change it."""
    if tile.design is not design.design:
        raise error(Code.BAD_TILE, f"this is {tile} of another design")
    if not tile.kind.is_core:
        message = f"{tile} is a {tile.kind.name}, which has no core to run a worker"
        raise error(Code.BAD_TILE, message)
    owner, cores = design.owner(tile), design.device.declarations.cores
    for other in cores:
        if isinstance(other, CoreDecl) and other.owner is owner:
            note = other.loc, "the first is here"
            raise error(Code.BAD_TILE, f"{tile} has a worker already", "", note)
    source = SequenceFunction(function, "a worker")
    if source._inner is not source._function:
        raise error(Code.UNSUPPORTED_OP, "a worker takes no other decorator")
    inner = real_function(source._function, source._file, source._node)
    try:
        inner.signature.bind(*args)
    except TypeError as failure:
        message = f"{function.__name__} cannot take the worker's arguments: {failure}"
        raise error(Code.TYPE_MISMATCH, message, "pass them after the tile") from None
    moment = Moment([function, *args], source._loc)

    @cache
    def body() -> ir.Block:
        builder = WorkerBuilder(design.device.declarations, tile, source._loc)
        interpreter = _Interpreter(builder, keeps_loops=True)
        interpreter.policy = _Policy(interpreter.journal, moment)
        turn, then = process.printing_to_stderr(), moment.restored()
        with turn, then, builder.active(), Pending().active(), interpreter.journal.trial():
            frame = interpreter.frame_for(inner, args, {})
            if interpreter.run_body(inner, frame) is not None:
                builder.loc = source._loc
                raise error(Code.TYPE_MISMATCH, "a worker returns nothing")
            return dce(ir.Block(tuple(builder.region.ops)))

    def read(tile: parts.Tile, memory_of: Callable[[BufferDecl], Memory], ports: CorePorts) -> Core:
        from codegen.ir.worker_code import assemble  # Only the model needs it.

        return assemble(body(), source._loc, tile, memory_of, ports)

    core = CoreDecl(owner, source._loc, read, lambda: worker.largest_acquires(body()), body=body)
    cores.append(core)


class _Policy(Policy):
    def __init__(self, journal: Journal, moment: Moment) -> None:
        super().__init__(journal)
        self._moment = moment

    def will_change(self, thing: object) -> None:
        if id(thing) in self._moment.iterators:
            message = "a worker cannot take items from an iterator that was made outside it"
            raise error(Code.UNSUPPORTED_OP, message, "take them first, and pass them to it")
        super().will_change(thing)


class _Interpreter(Interpreter):
    def call(self, target: Any, args: Sequence[Any], named: Mapping[str, Any]) -> Any:
        if not isinstance(target, Kernel):
            return super().call(target, args, named)
        if named:
            raise error(Code.TYPE_MISMATCH, "a kernel takes its arguments by position")
        return target(*args)

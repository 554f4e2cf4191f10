"""The IR of the sequence that is being read, and the place in the user's text where that stands."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from codegen.diag import Code, CodegenError, Iteration, Loc, Note, UnrolledLoc, error_at
from codegen.frontend.python.sources import caller
from codegen.ir import sequence as ir
from codegen.ir.design import ControllerGroup, Design, Tile

_current: ContextVar[Builder | None] = ContextVar("builder", default=None)


class Region:
    """The body of the sequence, of a run-time loop, or of one side of a run-time branch."""

    def __init__(self, loop: Region | None = None) -> None:
        self.ops: list[ir.Op] = []
        self.is_open = True
        self.loop = loop
        """It is the body of the innermost run-time loop around these ops."""


class Builder:
    def __init__(
        self,
        design: Design,
        group: ControllerGroup,
        loc: Loc,
        require_static_ids: Callable[[Tile, bool], None],
    ) -> None:
        self.design = design
        self.group = group
        self.require_static_ids = require_static_ids
        self.loc = loc
        """The place of the node that is being evaluated."""
        self.calls: list[Loc] = []
        """The calls of the helpers that are being inlined, outermost first."""
        self.iterations: tuple[Iteration, ...] = ()
        self.region = Region()
        self.has_lost_types = False
        """A NumPy scalar or an enum's member has become part of a run-time value."""
        self.has_narrowed = False
        """A check has narrowed the range of a run-time value."""
        self.decided = 0
        """So many comparisons of run-time values have been decided by their ranges since then."""
        self.hides_asserts = False
        self.shown: int | None = None
        """How many run-time values the text being printed names, or None if there is no text."""
        self._source = loc.source
        self._known: dict[object, tuple[Region, Any]] = {}

    @contextmanager
    def active(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            self.region.is_open = False
            _current.reset(token)

    @contextmanager
    def nested(self, again: Region | None = None) -> Iterator[Region]:
        outer, self.region = self.region, again or Region(self.region.loop)
        self.region.is_open = True
        try:
            yield self.region
        finally:
            self.region.is_open, self.region = False, outer

    @contextmanager
    def showing(self) -> Iterator[None]:
        outer, self.shown = self.shown, 0
        try:
            yield
        finally:
            self.shown = outer

    @property
    def place(self) -> Loc:
        """The place of a new op. A status has only a line, so this is in the sequence's file."""
        loc, calls = self.loc, tuple(self.calls)
        while loc.source is not self._source:
            loc, calls = calls[-1], calls[:-1]
        return UnrolledLoc(loc, self.iterations, calls) if self.iterations or calls else loc

    def add(self, op: ir.Op) -> None:
        self.region.ops.append(op)

    def read_element(self, view: Any) -> Any:
        """Gives what an index into each axis comes to. In a sequence that is still a view."""
        return view

    def write_elements(self, view: Any, value: object) -> bool:
        """Says whether it has carried out an assignment, as only a worker's builder does."""
        return False

    def recall(self, key: object) -> Any:
        """What has been remembered here or in a region around this one, or else None."""
        region, thing = self._known.get(key, (self.region, None))
        return thing if region.is_open else None

    def remember(self, key: object, thing: object) -> None:
        self._known[key] = self.region, thing


def current() -> Builder:
    builder = _current.get()
    if builder is None:
        help = "move it into a function under @design.sequence"
        raise error(Code.UNSUPPORTED_OP, "this can only be done inside a sequence", help)
    return builder


def is_reading() -> bool:
    return _current.get() is not None


def here() -> Loc:
    builder = _current.get()
    return builder.loc if builder else caller()


def error(code: Code, message: str, help: str = "", *notes: Note) -> CodegenError:
    """An error at the user's expression, with the calls that lead there."""
    builder = _current.get()
    calls = [(loc, "called here") for loc in reversed(builder.calls[-8:])] if builder else []
    return error_at(code, here(), message, help, [*notes, *calls])


def require_identity(is_chosen: bool) -> None:
    if is_chosen:
        message = "which object this is may depend on the path"
        raise error(Code.PATH_DEPENDENT, message, "keep an integer that says which")


def wrong_type(what: str, wanted: str, given: object, help: str = "") -> CodegenError:
    kind = getattr(type(given), "_title", None) or type(given).__name__
    return error(Code.TYPE_MISMATCH, f"{what} must be {wanted}, not {kind}", help)

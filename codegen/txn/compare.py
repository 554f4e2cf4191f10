"""Finds the first effect in which two streams differ, and puts it into words."""

from __future__ import annotations

from itertools import zip_longest

from codegen.devices.txn import Loader
from codegen.diag import Code, Report, printable, start_of
from codegen.ops import Difference
from codegen.txn.descriptors import facts_of
from codegen.txn.effects import Effect, Effects, Part, effects_of
from codegen.txn.stream import Stream


def first_difference(
    first: Stream, second: Stream, loaders: tuple[Loader, Loader], report: Report
) -> Difference | None:
    streams = first, second
    devices = [stream.header.device for stream in streams]
    effects = [effects_of(s, loader, report) for s, loader in zip(streams, loaders, strict=True)]
    if len({(device.generation, device.rows, device.memtile_rows) for device in devices}) > 1:
        lines = [f"{printable(s.name)} is for {s.header.device.name}" for s in streams]
        return Difference(None, None, "\n".join(lines))
    for a, b in zip_longest(effects[0].in_order, effects[1].in_order):
        details = _details(a, b) if a and b and a.action == b.action else ("", "")
        if details:
            lines = list(map(_line, streams, (a, b), details))
            return Difference(a and a.op, b and b.op, "\n".join(lines))
    _warn_of_rewrites(first, effects[0], effects[1], report)
    _warn_of_rewrites(second, effects[1], effects[0], report)
    return None


def _details(a: Effect, b: Effect) -> tuple[str, str] | None:
    """Equal actions have as many parts, unless their first parts differ."""
    for own, other in zip(a.parts, b.parts, strict=True):
        pairs = list(zip(own.facts, other.facts, strict=True))
        if own.bd and other.bd and not own.bd.has_same_words(other.bd):
            pairs += zip(facts_of(own.bd), facts_of(other.bd), strict=False)
        for ours, theirs in pairs:
            if ours != theirs:
                return _detail(own, *ours), _detail(other, *theirs)
    return None


def _detail(part: Part, name: str, value: str) -> str:
    text = f"; the {name} of {part.name} is {value}"
    if part.bd and part.written_at is not None:
        text += f" (BD {part.bd.id}, written up to op {part.written_at})"
    return text


def _line(stream: Stream, effect: Effect | None, detail: str) -> str:
    if effect is None:
        return f"{printable(stream.name)} does nothing more"
    return f"{printable(stream.name)}, op {effect.op}, {effect.action}{detail}"


def _warn_of_rewrites(stream: Stream, own: Effects, other: Effects, report: Report) -> None:
    for task, (push, rewrite) in own.early_rewrites.items():
        if task not in other.early_rewrites:
            message = (
                f"op {rewrite} rewrites a descriptor of the task of op {push}, and the other "
                "stream does not; only a wait for something else stands in between"
            )
            help = "`codegen check` with the design tells whether the task has ended by then"
            report.warn(Code.UNSAFE_REUSE, start_of(stream.name), message, help)
            return

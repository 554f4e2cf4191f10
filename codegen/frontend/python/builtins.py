"""Python's built-in functions, where an argument is known only at run time."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from codegen.codes import Code
from codegen.frontend.python.builder import wrong_type
from codegen.frontend.python.flow import Span
from codegen.frontend.python.integers import extreme, truth
from codegen.frontend.python.values import Int, Number, number, require, widened
from codegen.frontend.python.views import View

PURE = frozenset(
    (len, sum, min, max, any, all, zip, enumerate, reversed, sorted, list, tuple, dict, set, print)
)
"""They change none of their arguments."""


def _range(*args: object) -> Any:
    if not any(isinstance(arg, Int) for arg in args) or len(args) > 3:
        return NotImplemented
    numbers = [number(arg, "an argument of range") for arg in args]
    start, stop, step = (0, *numbers, 1) if len(numbers) == 1 else (*numbers, 1)[:3]
    if isinstance(step, Int) or step >= 0:
        return Span(start, stop, step, lambda counter: counter, is_range=True)
    return Span(0, (start - stop - step - 1) // -step, 1, lambda k: start + k * step)


def as_span(thing: object) -> Span | None:
    if isinstance(thing, View) and isinstance(thing.__len__(), Int):
        return Span(0, thing.shape[0], 1, thing.__getitem__)
    return thing if isinstance(thing, Span) else None


def _count(span: Span) -> Number:
    return extreme(max, (span.stop - span.start + (span.step - 1)) // span.step, 0)


def _nth(span: Span, k: Number) -> Any:
    return span.item(span.start + k * span.step)


def _enumerate(iterable: object, start: Number = 0) -> Any:
    if (span := as_span(iterable)) is None:
        return NotImplemented
    return Span(0, _count(span), 1, lambda k: (k + start, _nth(span, k)))


def _reversed(thing: object) -> Any:
    if (span := as_span(thing)) is None:
        return NotImplemented
    count = _count(span)
    return Span(0, count, 1, lambda k: _nth(span, count - 1 - k))


def _constant_span(thing: object) -> Span:
    if isinstance(thing, range):
        return Span(0, len(thing), 1, lambda k: thing.start + k * thing.step)
    if isinstance(thing, View):
        return Span(0, len(thing), 1, thing.__getitem__)
    raise wrong_type("what is zipped with a run-time count", "a range or a view", thing)


def _zip(*things: object, strict: bool = False) -> Any:
    if not any(map(as_span, things)):
        return NotImplemented
    spans = [as_span(thing) or _constant_span(thing) for thing in things]
    counts = [_count(span) for span in spans]
    for other in counts[1:] if strict else ():
        require(
            other == counts[0], other, Code.LENGTH_MISMATCH, "what is zipped", "be equally long"
        )
    count = reduce(partial(extreme, min), counts)
    return Span(0, count, 1, lambda k: tuple(_nth(span, k) for span in spans))


def _len(thing: object) -> Any:
    if isinstance(thing, Span):
        return _count(thing)
    return thing.__len__() if isinstance(thing, View) else NotImplemented


def _extreme(pick: Callable[..., Any], *args: Any, **options: Any) -> Any:
    items = list(args[0] if len(args) == 1 else args)
    if "key" in options or not any(isinstance(item, Int) for item in items):
        return pick(items, **options)
    return reduce(partial(extreme, pick), map(number, items))


def _isinstance(thing: object, kinds: Any) -> Any:
    return isinstance(True if thing.is_bool else 1, kinds) if type(thing) is Int else NotImplemented


def _type(*args: object) -> Any:
    if len(args) == 1 and type(thing := args[0]) is Int:
        return bool if thing.is_bool else int
    return NotImplemented


def _int(*args: object, **_: object) -> Any:
    return widened(args[0]) if args and isinstance(args[0], Int) else NotImplemented


REPLACEMENTS: dict[object, Callable[..., Any]] = {
    range: _range,
    enumerate: _enumerate,
    reversed: _reversed,
    zip: _zip,
    len: _len,
    min: partial(_extreme, min),
    max: partial(_extreme, max),
    isinstance: _isinstance,
    type: _type,
    int: _int,
    bool: lambda thing=False: truth(thing),
}
"""Each gives NotImplemented to leave the call to Python."""

"""Python's built-in functions, where an argument is known only at run time."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from codegen.diag import Code
from codegen.frontend.python.builder import current, error, wrong_type
from codegen.frontend.python.flow import Span
from codegen.frontend.python.frames import Closure
from codegen.frontend.python.values import (
    Int,
    Number,
    extreme,
    number,
    require,
    require_exact,
    require_plain_type,
    require_within,
    truth,
    widened,
)
from codegen.frontend.python.views import View
from codegen.ir.expr import INT64_MAX


def _range(*args: object) -> Any:
    if not any(isinstance(arg, Int) for arg in args) or len(args) > 3:
        return NotImplemented
    numbers = [number(arg, "an argument of range") for arg in args]
    start, stop, step = (0, *numbers, 1) if len(numbers) == 1 else (*numbers, 1)[:3]
    if isinstance(step, Int) or step >= 0:
        require_within(step, 1, INT64_MAX, Code.LOOP_STEP, "the loop's step")
        return Span(start, stop, step, lambda counter: counter, is_range=True)
    return Span(0, (start - stop - step - 1) // -step, 1, lambda k: start + k * step)


def as_span(thing: object) -> Span | None:
    if isinstance(thing, View) and isinstance(thing.__len__(), Int):
        return Span(0, thing.shape[0], 1, thing.__getitem__)
    if not isinstance(thing, Span):
        return None
    if thing.is_iterator:
        if thing.region is not current().region:
            message = "an iterator over a run-time count can be used just once, where it is made"
            raise error(Code.UNSUPPORTED_OP, message, "make it in the for statement")
        thing.region = None
    return thing


def _iterator(count: Number, item: Callable[[Number], Any]) -> Span:
    return Span(0, count, 1, item, is_iterator=True, region=current().region)


def _count(span: Span) -> Number:
    return extreme(max, (span.stop - span.start + (span.step - 1)) // span.step, 0)


def _nth(span: Span, k: Number) -> Any:
    return span.item(span.start + k * span.step)


def _enumerate(iterable: object, start: Number = 0) -> Any:
    if (span := as_span(iterable)) is None:
        return NotImplemented
    return _iterator(_count(span), lambda k: (k + number(start), _nth(span, k)))


def _reversed(thing: object) -> Any:
    if (span := as_span(thing)) is None:
        return NotImplemented
    count = _count(span)
    return _iterator(count, lambda k: _nth(span, count - 1 - k))


def constant_span(thing: object) -> Span:
    if isinstance(thing, range):
        return Span(0, len(thing), 1, lambda k: thing.start + k * thing.step)
    if isinstance(thing, View):
        return Span(0, len(thing), 1, thing.__getitem__)
    raise wrong_type("what is zipped with a run-time count", "a range or a view", thing)


def _zip(*things: object, strict: bool = False) -> Any:
    found = [as_span(thing) for thing in things]
    if all(span is None for span in found):
        return NotImplemented
    spans = [constant_span(t) if s is None else s for s, t in zip(found, things, strict=True)]
    counts = [_count(span) for span in spans]
    for other in counts[1:] if strict else ():
        require(
            other == counts[0], other, Code.LENGTH_MISMATCH, "what is zipped", "be equally long"
        )
    count = reduce(partial(extreme, min), counts)
    return _iterator(count, lambda k: tuple(_nth(span, k) for span in spans))


def _len(thing: object) -> Any:
    if isinstance(thing, Span) and not thing.is_iterator:
        return _count(thing)
    return thing.__len__() if isinstance(thing, View) else NotImplemented


def extreme_of(pick: Callable[..., Any], *args: Any, **options: Any) -> Any:
    """Computes `min` or `max` as Python calls them."""
    items = list(args[0] if len(args) == 1 else args)
    if options.get("key") or not any(isinstance(item, Int) for item in items):
        return pick(items, **options)
    numbers = [number(item) for item in items]
    for item in items:
        require_exact(item)
    return reduce(partial(extreme, pick), numbers)


def _isinstance(thing: object, kinds: Any) -> Any:
    """A run-time integer may be a truth value on some paths."""
    if isinstance(thing, Closure):
        return isinstance(lambda: None, kinds)
    if isinstance(thing, View):
        return isinstance(thing, kinds)
    if type(thing) is not Int or not (
        thing.is_bool or isinstance(1, kinds) == isinstance(True, kinds)
    ):
        return NotImplemented
    require_plain_type()
    return isinstance(True, kinds)


def _int(*args: object) -> Any:
    return widened(args[0]) if len(args) == 1 and isinstance(args[0], Int) else NotImplemented


REPLACEMENTS: dict[object, Callable[..., Any]] = {
    range: _range,
    enumerate: _enumerate,
    reversed: _reversed,
    zip: _zip,
    len: _len,
    isinstance: _isinstance,
    int: _int,
    bool: lambda thing=False: truth(thing),
}
"""Each of these gives NotImplemented to leave the call to Python."""

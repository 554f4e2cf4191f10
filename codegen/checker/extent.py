"""Says in words which arguments a sweep has covered, and how the user can close a gap."""

from __future__ import annotations

from itertools import product
from math import ceil

from codegen.checker.arguments import Space
from codegen.checker.attempts import Attempts
from codegen.diag import counted
from codegen.prover import boxes
from codegen.prover.boxes import Box, count, spelled_box, volume
from codegen.prover.budget import RAISE_IT, USUAL_WORK

_LARGEST_BUDGET = 100 * USUAL_WORK
"""A larger budget than this is no advice that anybody would follow."""


def words(space: Space, attempts: Attempts, is_covered: bool, proved: int | None) -> str:
    parts = space.admitted.parts
    if not is_covered:
        tried = f"tried {counted(len(attempts.taken), 'set')}"
        return f"{tried} of {_amount(space)}" if parts else tried
    hull = space.admitted.hull()
    sets = proved
    if sets is None:
        sets = sum(volume(part.box) for part in parts)
        for box, distinct in parts if attempts.refused else ():
            refused = sum(values in attempts.refused for values in product(*distinct))
            sets -= refused * volume(box) // volume(distinct)
    text = spelled_box(space.names, hull)
    if not (space.is_stated and sets == volume(space.box)):
        text = f"all that the sequence admits, which is {counted(sets, 'set')} within {text}"
    elif sets > 1:
        text = f"all {sets:,} sets of {text}"
    return text if proved is None else f"{text}, by induction over the loops"


def gap(name: str, space: Space, attempts: Attempts, work: float) -> tuple[str, str]:
    """Gives the message and the help for a sweep that would need about so much work."""
    covered = counted(len(attempts.taken), "set")
    message = f"only {covered} of arguments of @{name} could be tried, of {_amount(space)}"
    ways = []
    if box := _covered_box(space, attempts):
        ways.append(f"ask for fewer, such as --args={spelled_box(space.names, box)}")
    if not space.is_stated:
        ways.append("bound the scalars with assertions or declared ranges")
    if work <= _LARGEST_BUDGET:
        ways.append(f"{RAISE_IT} to about {ceil(work / USUAL_WORK)}")
    return message, "; or ".join(ways) or "ask for fewer and smaller arguments with --args"


def _amount(space: Space) -> str:
    sets = sum(volume(part.box) for part in space.admitted.parts)
    amount = f"{sets:,}" if sets < 10**10 else f"2^{(sets - 1).bit_length()}"
    is_exact = space.is_stated and sets == volume(space.box) < 10**10
    where = spelled_box(space.names, space.admitted.hull())
    return f"the {amount} in {where}" if is_exact else f"at most {amount} within {where}"


def _covered_box(space: Space, attempts: Attempts) -> Box | None:
    """Grows a box of judged sets, from the smallest that has no value below 1."""
    if not attempts.taken:
        return None
    base = min(attempts.taken, key=lambda v: (sum(n < 1 for n in v), boxes.size_of(v)))
    around = [part.box for part in space.admitted.parts if boxes.contains(part.box, base)]
    box = tuple(map(boxes.only, base))
    axes = [boxes.cut(axis, n)[1] for axis, n in zip((around or [box])[0], base, strict=True)]
    growing = list(range(len(box)))
    while growing:
        k = growing.pop(0)
        further = axes[k][count(box[k]) :][:1]
        if further and all(v in attempts.taken for v in product(*boxes.replaced(box, k, further))):
            box = boxes.replaced(box, k, axes[k][: count(box[k]) + 1])
            growing.append(k)
    return box

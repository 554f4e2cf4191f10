"""Finds the releases that no computation can separate from a release just before them."""

from __future__ import annotations

from enum import IntEnum

from codegen.passes.cores.graph import WAITS, Block, Program, Step

_WORK = frozenset(("CALL", "TOUCH", "UNKNOWN"))


class _Gap(IntEnum):
    """The worst that may lie between a point and a release before it, with no wait between."""

    NO_RELEASE = 0
    BOOKKEEPING = 1
    WORK = 2


def mark_prompt_releases(program: Program) -> None:
    """Sets `c` of each such release. It needs the whole program, since a reduction drops work."""
    gaps = dict.fromkeys(program.blocks, _Gap.NO_RELEASE)
    computing, pending = _heads_of_computing_loops(program), program.blocks[::-1]
    while pending:
        block = pending.pop()
        gap = _Gap.WORK if gaps[block] and block in computing else gaps[block]
        for k, step in enumerate(block.steps):
            if step.name == "RELEASE":
                block.steps[k] = step._replace(c=int(gap is _Gap.BOOKKEEPING))
            gap = _gap_after(step, gap)
        for target in block.exits:
            if gap > gaps[target]:
                gaps[target] = gap
                pending.append(target)


def _gap_after(step: Step, gap: _Gap) -> _Gap:
    if step.name == "RELEASE":
        return _Gap.BOOKKEEPING
    if step.name in _WORK and gap:
        return _Gap.WORK
    return _Gap.NO_RELEASE if step.name in WAITS else gap


def _heads_of_computing_loops(program: Program) -> set[Block]:
    """The other loops stay in a reduced program, where the model sees how long they take."""
    entries, places = program.entries(), {block: k for k, block in enumerate(program.blocks)}
    waiting = {b for b in program.blocks if any(s.name in WAITS - _WORK for s in b.steps)}
    heads = set[Block]()
    for head in set(program.blocks) - waiting:
        pending = [tail for tail in entries[head] if places[tail] >= places[head]]
        is_loop, body = bool(pending), {head}
        while pending and pending[-1] not in waiting:
            if (block := pending.pop()) not in body:
                body.add(block)
                pending += entries[block]
        if is_loop and not pending:
            heads.add(head)
    return heads

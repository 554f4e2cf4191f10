"""Flattens contiguous transfers, and splits those that are too large for one descriptor."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from functools import cached_property, lru_cache
from itertools import accumulate
from math import prod

from codegen.analysis import patterns
from codegen.analysis.completion import NEVER
from codegen.analysis.patterns import Piece
from codegen.analysis.spans import Spans
from codegen.analysis.tasks import Tasks
from codegen.devices import tiles as hw
from codegen.devices.limits import pattern_limits
from codegen.diag import Code, Report
from codegen.ir import sequence as ir
from codegen.ir import traverse
from codegen.ir.design import Channel
from codegen.passes.sequence.late_split import mark_late_splits

_Dims = tuple[ir.Operand, ...]


def split(sequence: ir.Sequence, report: Report, loose_types: bool = False) -> ir.Sequence:
    """Keeps the order of addresses and the number of tokens.

    What this cannot split is left to lowering, which splits it in another way or refuses it.
    """
    ids = _MemcpyIds(sequence)
    memcpys: dict[int, list[ir.Op]] = {}
    # The last op claims its ids first, as in mlir-aie.
    for op in reversed([op for op in traverse.walk(sequence.body) if type(op) is ir.Memcpy]):
        if pieces := _pieces(op.channel, op.bd, rank=4):
            memcpys[id(op)] = _split_memcpy(op, pieces, ids, report)

    def changed(whole: set[ir.Operand]) -> ir.Sequence:
        def change(op: ir.Op) -> list[ir.Op] | None:
            if type(op) is ir.Configure:
                return None if whole and op.result in whole else _split_task(op)
            return memcpys.get(id(op))

        return sequence.with_ops(traverse.rewrite(sequence.body, change).ops)

    result = changed(set())
    if not ir.is_straight(result) and (unequal := _unequal_chains(result)):
        result = changed(unequal)
    return mark_late_splits(result, loose_types)


def _unequal_chains(sequence: ir.Sequence) -> set[ir.Operand]:
    """Finds the tasks that meet others of another length in a value, as a pool does not allow."""
    tasks, found = Tasks(sequence), set[ir.Operand]()
    for _, _, *sides in tasks.phis:
        if len({len(tasks[side].origin.bds) for side in sides if side in tasks}) > 1:
            found.update(sides)
    return tasks.with_aliases(found) if found else found


def _pieces(channel: Channel, bd: ir.Bd, rank: int) -> tuple[Piece, ...] | None:
    if not bd.sizes or bd.pads or bd.growth or (rank == 3 and bd.sizes[3] != 1):
        return None
    return _search(channel.tile.kind, bd.view.element_bits, bd.sizes, bd.strides, rank)


@lru_cache(4096)
def _search(
    kind: hw.TileKind, element_bits: int, sizes: _Dims, strides: _Dims, rank: int
) -> tuple[Piece, ...] | None:
    """Gives None if the pattern needs no splitting, or allows none."""
    constants = tuple(n for n in sizes + strides if type(n) is int)
    if len(constants) < 8:
        return None
    whole, limits = Piece(0, constants[:4], constants[4:]), pattern_limits(kind, element_bits)
    if not patterns.is_well_formed(whole, limits) or patterns.fits(whole, limits):
        return None
    is_one_row = sizes[1:3] == (1, 1) and strides[1:3] == (0, 0)
    if ir.is_contiguous(sizes[:3], strides[:3]) and (kind.is_shim or is_one_row):
        limits = limits._replace(row=limits.length, wrap=limits.length)  # It needs no wraps.
        if patterns.fits(whole, limits) or prod(whole.sizes[:3]) > limits.length:
            return None
    most = len(kind.partitions[0])
    return patterns.split(whole, limits, rank, most) or patterns.peel(whole, limits, rank, most)


def _part(bd: ir.Bd, piece: Piece) -> ir.Bd:
    offsets = (*bd.offsets, (piece.offset, 1)) if piece.offset else bd.offsets
    return bd._replace(offsets=offsets, length=None, sizes=piece.sizes, strides=piece.strides)


def _flattened(bd: ir.Bd) -> ir.Bd:
    if bd.sizes and not bd.pads and ir.is_contiguous(bd.sizes, bd.strides):
        sizes = [size for size in bd.sizes if type(size) is int]
        if min(sizes) >= 1 and bd.length == prod(sizes):
            return bd._replace(sizes=(), strides=())
    return bd


def _split_task(op: ir.Configure) -> list[ir.Op] | None:
    """The only descriptor of a task becomes a chain. Its fourth dimension steps from run to run,
    so the pieces cannot use it."""
    bd = op.bds[0]
    pieces = _pieces(op.channel, bd, rank=3) if len(op.bds) == 1 else None
    if not pieces or (len(pieces) > 1 and bd.computed_id):
        if not op.channel.tile.kind.is_shim:
            return None
        bds = tuple(map(_flattened, op.bds))
        return None if bds == op.bds else [op._replace(bds=bds)]

    chain = []
    for position, piece in enumerate(pieces):
        part = _part(bd, piece)
        if position > 0:
            locking = part.locking and part.locking._replace(acquire=None)
            part = part._replace(id=None, locking=locking)
        if position < len(pieces) - 1:
            locking = part.locking and part.locking._replace(release=None)
            part = part._replace(successor=position + 1, next_id=None, locking=locking)
        chain.append(part)
    total = sum(prod(piece.sizes) for piece in pieces)
    what = f"{op.result}: the length, which the sizes fix,"
    check = ir.Require(
        total if bd.length is None else bd.length, total, total, Code.LENGTH_MISMATCH, what, bd.loc
    )
    return [check, op._replace(bds=tuple(chain))]


def _split_memcpy(
    op: ir.Memcpy, pieces: tuple[Piece, ...], ids: _MemcpyIds, report: Report
) -> list[ir.Op]:
    chosen = [op.bd.id] if len(pieces) == 1 else ids.claim(op, len(pieces))
    if len(chosen) < len(pieces):
        message = f"the transfer needs {len(pieces)} descriptors, and {len(chosen)} are free"
        report.error(Code.POOL_EXHAUSTED, op.loc, message, "wait for earlier transfers first")
        return []
    return [
        ir.Memcpy(
            op.channel, _part(op.bd, piece)._replace(id=id), op.token and id == chosen[-1], op.loc
        )
        for piece, id in zip(pieces, chosen, strict=True)
    ]


class _MemcpyIds:
    """Ids for the pieces of a memcpy: mlir-aie's, unless one of those is in use at the time."""

    def __init__(self, sequence: ir.Sequence) -> None:
        self._sequence = sequence
        self._next_claim: dict[tuple[int, int], int] = {}
        """It maps each id that later memcpys have been given to the time of the first of them."""

    @cached_property
    def _on_channel(self) -> Counter[tuple[int, object]]:
        ops = traverse.walk(self._sequence.body)
        return Counter((op.channel.control, op.bd.id) for op in ops if type(op) is ir.Memcpy)

    @cached_property
    def _times(self) -> dict[int, int]:
        return {id(op): now for now, op in enumerate(traverse.walk(self._sequence.body))}

    @cached_property
    def _spans(self) -> Spans:
        return Spans(self._sequence)

    @cached_property
    def _uses(self) -> dict[tuple[int, int], tuple[list[int], list[int]]]:
        """Says when each use of a user's id begins, and when all uses up to it have ended."""
        spans = self._spans.of_descriptors()
        return {
            key: ([begin for begin, _ in ordered], list(accumulate((e for _, e in ordered), max)))
            for key, ordered in ((key, sorted(found)) for key, found in spans.items())
        }

    def claim(self, op: ir.Memcpy, count: int) -> list[ir.Operand | None]:
        own, channel = op.bd.id, op.channel
        assert type(own) is int
        now, end = self._spans.of_push(self._times[id(op)])

        def is_free(bd: int) -> bool:
            key = channel.tile.address, bd
            begins, ends = self._uses.get(key, ([], []))
            earlier = bisect_left(begins, now)
            return bd == own or not (
                bd in self._sequence.group.static_ids(channel.tile)
                or (earlier > 0 and ends[earlier - 1] > now)
                or (earlier < len(begins) and begins[earlier] < end)
                or self._next_claim.get(key, NEVER) < end
            )

        self._on_channel[channel.control, own] -= 1
        free = [bd for bd in channel.pool.ids if is_free(bd)]
        usual = [bd for bd in free if bd >= own and not self._on_channel[channel.control, bd]]
        if not self._spans.is_straight:  # Each further id is lost to the pool for good.
            taken = {bd for bd in free if (channel.tile.address, bd) in self._next_claim}
            usual = sorted({own, *usual, *taken}, key=lambda bd: (bd != own, bd not in taken, bd))
        chosen = (usual if len(usual) >= count else sorted(free, key=lambda bd: bd != own))[:count]
        for bd in chosen:
            self._on_channel[channel.control, bd] += 1
            self._next_claim[channel.tile.address, bd] = now
        return list(chosen) if own in channel.pool.ids else [own] * count

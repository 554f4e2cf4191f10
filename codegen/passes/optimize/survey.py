"""What folding must know of a sequence as a whole: where it may work, and what may need order."""

from __future__ import annotations

from collections import Counter
from functools import cached_property

from codegen.analysis.events import Event, queue_events
from codegen.analysis.overwrites import overlap, overwritten_by_op
from codegen.analysis.tasks import Tasks
from codegen.devices import ROW_SHIFT
from codegen.diag import Loc
from codegen.ir import sequence as ir
from codegen.ir import traverse
from codegen.ir.design import Channel, Pool, Tile
from codegen.ir.sequence import Operand, QueueEvent
from codegen.passes.optimize.affine import Polynomials
from codegen.passes.optimize.shared_memory import shared_buffer

SCALAR = frozenset((ir.Arith, ir.Require, ir.Assert))
SILENT = SCALAR | {ir.Configure, ir.Free}
"""The array sees nothing of these ops until a push."""

Tokens = Counter[int]
"""It counts the tokens that no wait has taken, by the channel's control register."""


class Survey:
    def __init__(self, sequence: ir.Sequence, loose_types: bool) -> None:
        self.sequence = sequence
        self.tasks = Tasks(sequence)
        self.tokens: dict[int, tuple[Tokens, Tokens]] = {}
        """It has the tokens before and after each loop and branch, by the op's `id`."""
        self.polled: set[int] = set()
        """The queue guard may poll these channels."""
        self.pinned: set[Channel] = set()
        """The user chooses the ids of some transfers on these channels."""
        self.starts = Counter[Operand]()
        self._loose_types = loose_types
        self._channels: dict[Channel, Loc] = {}
        self._pushes = Counter[int]()
        self._uncounted: set[int] = set()
        self._split: set[Channel] = set()
        """A transfer on these may take several descriptors or pushes."""
        self._follows_rounds = False
        self._raw: set[range] = set()
        """Raw ops and links may refer to these addresses."""
        self._has_barrier_after_push = self._loads = False
        self._count(sequence.body, Tokens(), is_repeated=False)

        designs = {channel.tile.design for channel in self._channels}
        self._routes = {design: design.routes() for design in designs}
        self.closed: dict[Pool, tuple[str, Loc]] = {}
        """The transfers of these pools are left alone, for these reasons."""
        for channel, loc in self._channels.items():
            if why := self._objection(channel):
                self.closed.setdefault(channel.pool, (why, loc))
        self.open_pools = {channel.pool for channel in self._channels} - self.closed.keys()

    def event(self, op: ir.Op, task: ir.Configure | None = None) -> Event | None:
        """`task` is the configure that the op names, if folding may have changed that."""
        if type(op) is ir.Start or type(op) is ir.Await:
            if (known := self.tasks.get(op.task)) is None:
                return None
            if isinstance(op, ir.Await):
                return Event(known.origin.channel, QueueEvent.WAIT)
            token = 0 if op.no_token else int(task.token) if task else known.token
            return Event(known.origin.channel, QueueEvent.PUSH, op.task if token is None else token)
        if type(op) is ir.Memcpy or type(op) is ir.Wait or type(op) is ir.TakeTokens:
            return next(iter(queue_events(op, self.sequence.design)), None)
        return None

    def _count(self, block: ir.Block, tokens: Tokens, is_repeated: bool) -> Tokens:
        for op in block.ops:
            if type(op) is ir.For or type(op) is ir.If:
                repeats = is_repeated or type(op) is ir.For
                ends = [self._count(each, tokens.copy(), repeats) for each in traverse.blocks(op)]
                first, second = [*ends, tokens][:2]
                self._uncounted.update(key for key in first | second if first[key] != second[key])
                self.tokens[id(op)], tokens = (tokens, first), first.copy()
            elif type(op) is ir.Configure:
                self._note_transfer(op.channel, op.bds, op.loc)
            elif type(op) not in SILENT:
                self._follow(op, tokens, is_repeated)
        return tokens

    def _follow(self, op: ir.Op, tokens: Tokens, is_repeated: bool) -> None:
        if type(op) is ir.Start:
            self.starts[op.task] += 1
        elif type(op) is ir.Memcpy:
            self._note_transfer(op.channel, op.bds, op.loc)
        is_split, self._follows_rounds = self._follows_rounds, type(op) is ir.Rounds
        if (event := self.event(op)) is None:
            self._note_raw_op(op, tokens)
            self._has_barrier_after_push |= is_repeated or bool(self._pushes)
            return
        key = event.channel.control
        self._channels.setdefault(event.channel, op.loc)
        if is_split:
            self._split.add(event.channel)
        if event.kind is QueueEvent.PUSH:
            self._pushes[key] += 1
            if is_repeated or self._pushes[key] > event.channel.depth:
                self.polled.add(key)
        change = -1 if event.kind is QueueEvent.WAIT else event.token
        if isinstance(change, int) and tokens[key] + change >= 0:
            tokens[key] += change
        else:
            self._uncounted.add(key)

    def _note_transfer(self, channel: Channel, bds: tuple[ir.Bd, ...], loc: Loc) -> None:
        self._channels.setdefault(channel, loc)
        for bd in bds:
            is_odd = bd.computed_id or (bd.id is not None and bd.id not in channel.pool.ids)
            if is_odd or bd.next_id is not None:
                self._raw.add(_dma_registers(channel.tile))
            if bd.split:
                self._split.add(channel)
            if bd.id is not None:
                self.pinned.add(channel)
            self._has_barrier_after_push |= bool(bd.packet or bd.locking)

    def _note_raw_op(self, op: ir.Op, tokens: Tokens) -> None:
        design = self.sequence.design
        match op:
            case ir.LoadPdi() | ir.Preempt():
                self._uncounted.update(+tokens)
                self._loads = True
            case ir.TryAwait() if op.task in self.tasks:
                self._uncounted.add(self.tasks[op.task].origin.channel.control)
            case ir.TakeTokens():  # It is wide, or computes its channel.
                self._raw.add(range(1 << 32))
            case ir.Push():
                self._raw.add(_dma_registers(op.channel.tile))
            case ir.PoolPop() | ir.PoolPush():
                self._raw.add(_dma_registers(op.tile))
            case ir.Register(access=ir.Access.POLL):
                self._raw.add(overwritten_by_op(op._replace(access=ir.Access.WRITE), design))
            case _:
                self._raw.add(overwritten_by_op(op, design))

    def _objection(self, channel: Channel) -> str:
        routes, registers = self._routes[channel.tile.design], _dma_registers(channel.tile)
        if routes is None:
            return "a flow or a fifo of the design cannot be read"
        if channel.tile.design.has_control_flows is not False:
            return "control packets may refer to them"
        if channel in routes.packet_channels or channel.is_trace:
            return "a channel of their tile takes a trace or is packet-switched"
        if any(overlap(registers, touched) for touched in self._raw_dma):
            return "a raw op or a link may refer to the DMA of their tile"
        if channel in self._split:
            return "a transfer on their tile is split when the stream is built"
        if channel.control in self._uncounted:
            return "it is not certain which token each wait on their tile takes"
        if channel in self.pinned and self.sequence.has_siblings:
            return "the device's other sequences may rely on their ids"
        return ""

    @cached_property
    def _raw_dma(self) -> list[range]:
        """Leaves out what stays in one tile and clear of its DMA, such as a parameter."""
        locate = self.sequence.design.locate
        return [
            touched
            for touched in filter(None, self._raw)
            if touched[0] >> ROW_SHIFT != touched[-1] >> ROW_SHIFT
            or overlap(touched, _dma_registers(locate(touched[0])[0]))
        ]

    @cached_property
    def sharing(self) -> str:
        """It says how channels may share memory, and is empty if they do not."""
        if buffer := shared_buffer(self.sequence):
            return f"one channel may write a part of {buffer.name} that another uses"
        return "raw ops may move data too" if self._raw_dma else ""

    @cached_property
    def why_waits_order(self) -> str:
        """It says why a wait may order a push on another channel, and is empty if none does."""
        routes = self._routes.get(self.sequence.design)
        is_alone = len(self._routes) == 1 and self.sequence.group.controllers == 1
        if routes and routes.has_fifos_only and is_alone and not self._loads:
            return self.sharing
        return "the file does not show that the parts of the array meet only in fifos"

    @property
    def polls_order(self) -> bool:
        """Whether anything but a queue or a descriptor may rely on a poll."""
        return self._has_barrier_after_push or bool(self.sharing)

    @cached_property
    def polynomials(self) -> Polynomials:
        return Polynomials(self.sequence)

    def elements(self, view: ir.View) -> int | None:
        """Gives the size of the buffer behind a view, if transfers are held to it."""
        size = None if self._loose_types else view.buffer.size_bytes
        return None if size is None else size * 8 // view.element_bits

    def is_started_once(self, task: Operand) -> bool:
        return self.starts[task] == 1 and task not in self._restartable

    @cached_property
    def _restartable(self) -> set[Operand]:
        """A loop or a branch may give these tasks to a start under another name."""
        carriers = (value for phi in self.tasks.phis for value in phi.values)
        return self.tasks.with_aliases({value for value in carriers if value in self.starts})


def _dma_registers(tile: Tile) -> range:
    return range(tile.bd_address(0), max(channel.status for channel in tile.channels()) + 4)

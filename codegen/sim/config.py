"""How one run of the model goes. The argument parser imports this, so it must stay light."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from codegen.ir.design import Channel

Schedule = Literal["eager", "lazy", "random"]
SCHEDULES: tuple[Schedule, ...] = ("eager", "lazy", "random")

Order = Literal["ignored", "races", "proven"]
"""How much the model tracks of what must happen before what. These are C's `npu_order`."""

Buffering = Literal["least", "usual", "most"]
"""How many words a route holds, within what the sources allow."""
BUFFERINGS: tuple[Buffering, ...] = ("least", "usual", "most")

WAIT_LIMIT = 5_000_000_000
"""One wait may last this many cycles by default. The driver gives up after about as many."""

SLOWEST_RATE = 1e-6
"""A stand-in moves at least this many words a cycle."""

SLOWEST_COLUMN = 1000
"""The model slows a column by at most this factor."""


class Delay(NamedTuple):
    """The channel pauses after so many words, until nothing else can go on."""

    channel: Channel
    words: int


class RunConfig(NamedTuple):
    schedule: Schedule = "eager"
    seed: int = 0
    wait_limit: int = WAIT_LIMIT
    backend: Literal["txn", "firmware"] | None = None
    """None chooses a stream, unless the sequence needs firmware."""
    skips_kernels: bool = False
    """A kernel that is not bound does nothing, where otherwise it is an error."""
    order: Order = "ignored"
    """The first run after a load or a reset fixes this for the runs that follow."""
    kept: tuple[int, ...] = ()
    """A check expects a dispatch to inherit only these descriptors' and parameters' addresses."""
    needs_data: bool = False
    """A check moves data from the first dispatch on."""
    delay: Delay | None = None
    keeps_delays: bool = False
    """Another dispatch follows, and the channels that are delayed stay so until then."""
    buffering: Buffering = "usual"
    choices: tuple[int, ...] = ()
    """Where the order of events is open, these say who goes first."""
    finds_races: bool = False
    """An ordinary run reports races too, as it does with a delay."""
    on_heartbeat: Callable[[], None] | None = None
    """The model calls this now and then. What it raises ends the run."""

    @property
    def follows_order(self) -> bool:
        return self.finds_races or self.delay is not None

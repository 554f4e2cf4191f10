"""Values that steer the sequence and change from trip to trip, such as `i % 2` or `i + 1 < n`.

The induction does not know a loop's counter. It can still count the first few trips, and the rest
modulo a period, and it can ask whether a trip is the last. If that tells the value in every trip of
every set, which `Sweep.by_trip` shows, then a table of those cases takes the counter's place.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from math import lcm
from typing import NamedTuple

from codegen.prover.induction.values import Unproved

_LONGEST = 16

Trips = Mapping[tuple[int, bool], int]
"""Has the value for a trip's number, and for whether it is the last."""


class Cycle(NamedTuple):
    start: int
    period: int

    def fold(self, trip: int) -> int:
        return trip if trip < self.start else self.start + (trip - self.start) % self.period


class Table(NamedTuple):
    cycle: Cycle
    needs_last: bool
    values: Trips

    def at(self, trip: int, is_last: bool) -> int:
        if (key := (self.cycle.fold(trip), is_last)) not in self.values:
            raise Unproved("no set of arguments comes to this trip")
        return self.values[key]


def common_cycle(tables: Iterable[Table]) -> Cycle:
    cycles = [Cycle(0, 1), *(table.cycle for table in tables)]
    return Cycle(max(k.start for k in cycles), lcm(*(k.period for k in cycles)))


def tabulate(trips: Trips) -> Table:
    for needs_last in False, True:
        for period in range(1, _LONGEST + 1):
            if _folded(trips, Cycle(_LONGEST, period), needs_last):
                tables = (_folded(trips, Cycle(k, period), needs_last) for k in range(_LONGEST + 1))
                return next(filter(None, tables))
    raise Unproved("what the sequence does in a loop has no short period")


def _folded(trips: Trips, cycle: Cycle, needs_last: bool) -> Table | None:
    values: dict[tuple[int, bool], int] = {}
    for (trip, is_last), value in trips.items():
        if values.setdefault((cycle.fold(trip), is_last and needs_last), value) != value:
            return None
    return Table(cycle, needs_last, values)

"""Says how far the check of one sequence went: what was tried, proved and assumed."""

from __future__ import annotations

from collections.abc import Iterator

from codegen.checker.arguments import Space
from codegen.checker.explorer import OPEN_ORDERS, OTHER_SCHEDULES, ScheduleExplorer
from codegen.checker.proofs import Proofs
from codegen.checker.search import Search
from codegen.diag import counted
from codegen.sim.fifo_words import spelled

_ASSUMPTIONS = {
    "FOREIGN": "the locks, registers and descriptors that this input does not set up are set up "
    "elsewhere, and never hold it up",
    "BUFFERED": "hardware buffers as much as the model, so a short send can finish before its "
    "receiver starts",
    "GAVE_UP": "an assertion that fails after a wait has timed out is meant to end the sequence",
    "TOO_MUCH": "no transfers race beyond the first 64 million words that are touched",
}


class Coverage:
    def __init__(self, name: str, explorer: ScheduleExplorer) -> None:
        sim = explorer.sim
        self.title = f"{name} on {sim.device.name}"
        self.errors = 0
        self.dispatches = explorer.dispatches
        self.arguments = ""
        self.tried: list[dict[str, int]] = []
        self.proved: list[str] = []
        self.timings = "all"
        if reasons := [text for key, text in OPEN_ORDERS.items() if key in explorer.nondeterminism]:
            self.timings = (
                f"those that order events as one of {1 + len(OTHER_SCHEDULES)} runs did; "
                f"other orders may exist, since {' and '.join(reasons)}"
            )
        pools = sim.loaded.configuration.pools
        unordered = (fifo for pool in pools if pool.is_unordered for fifo in pool.fifos)
        if unlocked := spelled(dict.fromkeys(unordered)):
            covered = "all" if self.timings == "all" else f"only {self.timings}"
            self.timings = (
                f"not covered for the data of {unlocked}, which no locks order; otherwise {covered}"
            )
        self.assumed = []
        if sim.loaded.configuration.is_open:
            self.assumed.append(
                "the file has no dataflow, so each channel without a stand-in finishes its tasks "
                "in the end, whatever the others do"
            )
        if placed := spelled(sim.loaded.configuration.placed_fifos):
            self.assumed.append(
                f"aiecc places the tiles as the model has, which decides whether {placed} share "
                "memory, and so how many buffers they get"
            )
        shared = "fifos and locks" if pools else "locks"
        if unbound := ", ".join(sorted(sim.unbound_kernels())):
            self.assumed.append(
                f"the unbound kernels {unbound} do not affect how {shared} are used"
            )
        if sim.loaded.cores:
            self.assumed.append(f"cores use their {shared} the same way for any data")
            self.assumed.append(
                "no load or store of a core races with a transfer, another core, or the sequence's "
                "write of a parameter"
            )
        self.assumed += [t for key, t in _ASSUMPTIONS.items() if key in explorer.nondeterminism]

    def add_arguments(self, space: Space, search: Search, proofs: Proofs) -> None:
        self.tried = [dict(zip(space.names, v, strict=True)) for v in sorted(search.results)]
        self.arguments = _tried(space, search)
        claims = {
            "each wait has its token, and none is left": proofs.tokens,
            "no pool runs dry": proofs.pools,
            "no queue overflows": proofs.queues,
        }
        self.proved = [text for text, holds in claims.items() if holds]

    def lines(self) -> Iterator[str]:
        yield f"{self.title}: {counted(self.errors, 'finding') if self.errors else 'no findings'}"
        yield f"  timings: {self.timings}"
        if self.dispatches > 1:
            yield f"  dispatches: {self.dispatches:,}, with the same arguments"
        if self.arguments:
            yield f"  arguments: {self.arguments}"
            yield f"  proved for all arguments: {'; '.join(self.proved) or 'nothing'}"
        yield from (f"  assumed: {text}" for text in self.assumed)


def _tried(space: Space, search: Search) -> str:
    spans = []
    for k, (name, domain) in enumerate(zip(space.names, space.domains, strict=True)):
        least, most = (pick(values[k] for values in search.results) for pick in (min, max))
        first, last, origin = domain.values[0], domain.values[-1], str(domain.origin)
        if domain.is_stated and (first, last) != (least, most):
            origin += f" {first}..{last}"
        span = f"{least}..{most}" if most > least else least
        spans.append(f"{name}={span} ({origin})")
    done = len(search.results) + len(search.refusals)
    share = f"all {done:,}" if done == space.size else counted(len(search.results), "set")
    if space.is_stated and done < space.size:
        share += f" of {space.size:,}"
    text = f"tried {share}, in {', '.join(spans)}"
    if search.refusals:
        text += f"; refused with a status: {len(search.refusals)}"
    if search.too_long:
        text += f"; too long to check: {search.too_long}"
    return text

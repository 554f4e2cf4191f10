"""Says how far the check of one sequence went: what was tried, proved and assumed."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

from codegen.checker.outcome import Outcome
from codegen.diag import counted
from codegen.sim.fifo_words import spelled
from codegen.sim.simulator import Simulator

Answer = Literal["safe", "fault", "undecided"]

_ASSUMPTIONS = {
    "FOREIGN": "the locks, registers and descriptors that this input does not set up are set up "
    "elsewhere, and never hold it up",
    "GAVE_UP": "an assertion that fails after a wait has timed out is meant to end the sequence",
}


class Coverage:
    def __init__(
        self, name: str, sim: Simulator, outcome: Outcome, faulty: list[int], dispatches: int | None
    ) -> None:
        """`faulty` has the number of the dispatch that shows each finding."""
        configuration = sim.loaded.configuration
        self.title = f"{name} on {sim.device.name}"
        self._faulty = faulty
        self.doubts = list(outcome.doubts.values())
        self.answer: Answer = "fault" if faulty else "undecided" if self.doubts else "safe"
        self.is_open = configuration.is_open
        self.timings = "all" if self.answer == "safe" else "not all"
        self.dispatches = outcome.served or dispatches
        """This many dispatches in a row are covered. None stands for any number."""
        self.arguments = ""
        """This says in words which arguments were covered."""
        self.tried: list[dict[str, int]] = []
        self.proved: list[str] = []
        self.least_bytes: dict[int, int] = {}
        """A finished stream needs so many bytes of each host buffer, by the buffer's number."""
        self.assumed = []
        if self.is_open:
            self.assumed.append(
                "the file has no dataflow, so each channel without a stand-in finishes its tasks "
                "in the end, whatever the others do"
            )
        if placed := spelled(configuration.placed_fifos):
            self.assumed.append(
                f"aiecc places the tiles as the model has, which decides whether {placed} share "
                "memory, and so how many buffers they get"
            )
        self.assumed += outcome.assumed
        self.assumed += [t for key, t in _ASSUMPTIONS.items() if key in outcome.nondeterminism]

    def lines(self) -> Iterator[str]:
        yield f"{self.title}: {self.answer}"
        if self.answer == "safe":
            yield f"  timings: {self.timings}"
            count = self.dispatches
            yield f"  dispatches: {f'up to {count:,}' if count else 'any number'}"
        elif self._faulty:
            faults = counted(len(self._faulty), "fault")
            yield f"  found: {faults}; the check has stopped there, so there may be others"
            if (fewer := min(self._faulty) - 1) > 0:
                yield f"  dispatches: if the host needs at most {fewer}, pass --dispatches {fewer}"
        if self.arguments:
            yield f"  arguments: {self.arguments}"
        if self.least_bytes:
            sizes = (f"{size:,} in buffer {number}" for number, size in self.least_bytes.items())
            yield f"  least bytes: {', '.join(sizes)}"
        if self.proved and self.answer != "safe":
            yield f"  proved for all arguments: {'; '.join(self.proved)}"
        yield from (f"  assumed: {text}" for text in self.assumed)

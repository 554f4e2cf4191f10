"""Reads off the model what a dispatch has left to the next."""

from __future__ import annotations

from codegen.checker.outcome import Outcome, State
from codegen.diag import Code
from codegen.sim.config import RunConfig
from codegen.sim.simulator import Simulator
from codegen.support.words import words_of


def state_of(sim: Simulator, config: RunConfig) -> State:
    """A token that is left is a fault, or no wait can take it. So tokens need not count."""
    lib = sim.handle.lib
    found = sim.handle.fingerprint(lib.NPU_OMIT_TOKENS | lib.NPU_OMIT_LEFT_BEHIND)
    return State(config.buffering, sim.moves_data, found.high << 64 | found.low)


def note_end(sim: Simulator, config: RunConfig, outcome: Outcome, is_last: bool) -> None:
    """A race may be only with a write that has stored the same value again."""
    outcome.inherited.update(words_of(sim.handle.copy_of("inherited")))
    findings = (*(fault.diagnostic for fault in outcome.faults.values()), *outcome.doubts.values())
    if any(found.code == Code.DATA_RACE for found in findings):
        outcome.inherited.update(words_of(sim.handle.copy_of("rewritten")))
    if is_last:
        outcome.ends.add(state_of(sim, config))

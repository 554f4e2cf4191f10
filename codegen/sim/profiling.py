"""Takes the samples of a dispatch: from the C's own probes, or by carrying out a CT script."""

from __future__ import annotations

import re
from collections import Counter
from typing import Any

from codegen.diag import Code, Loc, Report, error_at, start_of
from codegen.ir.control import Probes
from codegen.ir.design import ControllerGroup
from codegen.ir.expr import WORD_MAX
from codegen.profile.ct.reader import Action, Script
from codegen.profile.plan.counters import read_layout
from codegen.profile.report import dumps, samples
from codegen.profile.report.reading import layout_of
from codegen.profile.report.samples import Recording
from codegen.sim.context import RunContext
from codegen.sim.handle import ModelHandle


class OwnProbes:
    def __init__(self, probes: Probes, loc: Loc) -> None:
        self.dump: dict[str, dict[str, int]] = {}
        self._layout = read_layout(probes.description, loc)
        self._loc = loc
        self._times: list[int] = []

    def begin(self, handle: ModelHandle) -> None:
        pass

    def at_boundary(self, handle: ModelHandle, controller: int) -> None:
        self._times.append(handle.time() & WORD_MAX)

    def end(self, context: RunContext, report: Report) -> Recording:
        layout = self._layout
        if data := b"".join(context.sample_buffers):
            return Recording(layout, samples.from_firmware(data, layout, self._loc, report))
        words = memoryview(context.handle.copy_of("debug_words")).cast("I").tolist()
        size = len(layout.counters[0])
        rows = (
            samples.Sample(time, words[k * size : (k + 1) * size])
            for k, time in enumerate(self._times)
        )
        return Recording(layout, [samples.Series(0, 0, list(rows))])


class ScriptRun:
    """A controller's k-th layer boundary stands for the k-th line of the probes in its columns."""

    def __init__(self, script: Script, group: ControllerGroup) -> None:
        self.dump: dict[str, dict[str, int]] = {}
        """This has the form that XRT writes as JSON."""
        self._script = script
        self._group = group
        self._boundaries = script.boundaries()
        self._passed = Counter[int]()

    def begin(self, handle: ModelHandle) -> None:
        self.dump["begin"] = _carry_out(self._script.begin, handle)

    def at_boundary(self, handle: ModelHandle, controller: int) -> None:
        layer, width = self._passed[controller], self._group.columns
        self._passed[controller] += 1
        for column, own in self._boundaries.items():
            if (not width or column // width == controller) and layer < len(own):
                probe, line = own[layer]
                self.dump[probe.key(line)] = _carry_out(probe.actions, handle)

    def end(self, context: RunContext, report: Report) -> Recording:
        script, passed = self._script, max(self._passed.values(), default=0)
        keys = ["begin", *(probe.key(line) for probe in script.probes for line in probe.lines)]
        self.dump = {key: self.dump[key] for key in keys if key in self.dump}
        self.dump["end"] = _carry_out(script.end, context.handle)
        if passed > (most := max(map(len, self._boundaries.values()), default=0)):
            message = f"the sequence has passed {passed} boundaries, and the script has only {most}"
            report.warn(Code.MISSING_SAMPLES, script.loc, message)
        for loc, actions in script.others:
            message = "the model fires only probes that name a line"
            if any("write" in action.name for action in actions):
                help = "remove this one, whose writes may change what is counted"
                raise error_at(Code.NOT_MODELLED, loc, message, help)
            report.warn(Code.NOT_MODELLED, loc, message)
        layout, place = layout_of(script), start_of(script.loc.source.name)
        return Recording(layout, dumps.from_json(self.dump, layout, script, place, report))


def _carry_out(actions: list[Action], handle: ModelHandle) -> dict[str, int]:
    results: dict[str, Any] = {}
    for result, name, texts, loc in actions:
        are_numbers = all(re.fullmatch(r"0[xX][0-9a-fA-F]{1,16}", text) for text in texts)
        match name, [int(text, 16) & WORD_MAX for text in texts] if are_numbers else None:
            case "timestamp32", []:
                results[result] = handle.time() & WORD_MAX
            case "read_reg", [address]:
                results[result] = handle.peek(address)
            case "write_reg", [address, value]:
                handle.poke(address, value)
            case "mask_write_reg", [address, mask, value]:
                handle.poke(address, handle.peek(address) & ~mask | value & mask)
            case _:
                help = "it has timestamp32, read_reg, write_reg and mask_write_reg, on hex numbers"
                message = "the model cannot carry out this action"
                raise error_at(Code.NOT_MODELLED, loc, message, help)
    return results


Recorder = OwnProbes | ScriptRun

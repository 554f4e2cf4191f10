"""Layer boundaries: they go, or they become samples of the performance counters."""

from __future__ import annotations

from functools import cache

from codegen.diag import Code, Report
from codegen.ir import control as c
from codegen.ir import sequence as ir
from codegen.ir import traverse

_MAY_HOLD_ONE = {ir.Boundary, ir.Call, ir.For, ir.If}


def without_boundaries(sequence: ir.Sequence) -> ir.Sequence:
    """Runs first, so that boundaries change nothing in the C, not even which loops stay."""

    def change(op: ir.Op) -> list[ir.Op] | None:
        if type(op) is ir.Call:
            return [op._replace(callee=stripped(op.callee))]
        return [] if type(op) is ir.Boundary else None

    @cache
    def stripped(own: ir.Sequence) -> ir.Sequence:
        if _MAY_HOLD_ONE.isdisjoint(map(type, own.body.ops)):
            return own
        return own.with_ops(traverse.rewrite(own.body, change).ops)

    return stripped(sequence)


def start_of_work(body: c.Body) -> int:
    """The counters start here, after the entry checks and any first `load_pdi`."""
    rest = (k for k, s in enumerate(body) if not isinstance(s, c.Let | c.Check | ir.LoadPdi))
    return next(rest, len(body))


def with_probes(program: c.Program, probes: c.Probes | None, report: Report) -> c.Program:
    """A sequence without a boundary gets one at its end."""

    def sampled(body: c.Body) -> c.Body:
        return tuple(
            c.Sample(probes, s.loc)
            if probes and type(s) is ir.Boundary
            else c.map_bodies(s, sampled)
            for s in body
            if probes or type(s) is not ir.Boundary
        )

    body = sampled(program.body)
    if probes is None:
        return program._replace(body=body)
    if not any(type(s) is c.Sample for s in c.walk(body)):
        body += (c.Sample(probes, program.loc),)
    start = start_of_work(body)
    for load in (s for s in c.walk(body[start:]) if type(s) is ir.LoadPdi):
        message = "loading a configuration may clear the counters, so later samples mean nothing"
        report.warn(Code.MISSING_SAMPLES, load.loc, message)
    body = (*body[:start], c.StartCounters(probes, program.loc), *body[start:])
    return program._replace(body=body, probes=probes)

"""Sets each channel's controller id once, and again only where something may have changed it."""

from __future__ import annotations

from codegen.analysis.overwrites import overlap, overwritten_by_statement
from codegen.diag import Report
from codegen.ir import control as c
from codegen.ir import expr as x
from codegen.ir.design import Channel

_SAVED = "settings of a controller id that is already set"


def set_controller_ids_once(program: c.Program, report: Report) -> c.Program:
    """Keeps the id under which each token is sent. It assumes nothing of an earlier dispatch."""
    if program.design.has_control_flows is not False:
        why = "controller ids and descriptors are written each time, since control packets may"
        report.savings.obstacle(f"{why} change them", program.loc)
        return program
    return program._replace(body=_Routes(program, report).body(program.body, set()))


class _Routes:
    def __init__(self, program: c.Program, report: Report) -> None:
        self._design = program.design
        self._savings = report.savings

    def body(self, body: c.Body, routed: set[Channel]) -> c.Body:
        """`routed` has the channels whose id is set on every path. It is brought up to date."""
        out: list[c.Statement] = []
        for s in body:
            if type(s) is c.RouteToken:
                if s.channel in routed:
                    self._savings.saved(_SAVED, s.loc)
                    continue
                routed.add(s.channel)
            elif type(s) is c.Loop:
                out += self._loop(s, routed)
                continue
            elif type(s) is c.Branch:
                otherwise = set(routed)
                then = self.body(s.then, routed)
                s = s._replace(then=then, otherwise=self.body(s.otherwise, otherwise))
                routed &= otherwise
            elif lost := self._lost(s, routed):
                why = "a controller id is forgotten after an op that may change it"
                self._savings.obstacle(why, s.loc)
                routed -= lost
            out.append(s)
        return tuple(out)

    def _loop(self, loop: c.Loop, routed: set[Channel]) -> list[c.Statement]:
        """The ids that nothing in the loop changes are set before it, if it runs."""
        inner = list(c.walk(loop.body))
        wanted = {s.channel: s for s in reversed(inner) if type(s) is c.RouteToken}
        lasting = routed | wanted.keys()
        for s in inner:
            lasting -= self._lost(s, lasting)
        routed &= lasting
        early = tuple(s for k, s in reversed(wanted.items()) if k in lasting and k not in routed)
        runs = loop.carried[-1].first if loop.is_while else x.compare("<", loop.lower, loop.upper)
        loop = loop._replace(body=self.body(loop.body, set(lasting)))
        if runs == 1:
            routed |= lasting
            return [*early, loop]
        return [c.Branch(runs, early, (), (), loop.loc), loop] if early and runs != 0 else [loop]

    def _lost(self, s: c.Statement, channels: set[Channel]) -> set[Channel]:
        """A raw push counts too, so that no setting moves in front of one."""
        if not (changed := overwritten_by_statement(s, self._design)):
            return set()
        return {k for k in channels if overlap(changed, range(k.control, k.queue + 4))}

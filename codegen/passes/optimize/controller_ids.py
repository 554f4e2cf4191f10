"""Sets each channel's controller id once, and again only where something may have changed it."""

from __future__ import annotations

from typing import NamedTuple

from codegen.analysis.events import channel_at
from codegen.analysis.overwrites import overlap, overwritten_by_statement
from codegen.devices.registers import ChannelRegister, Role, decode
from codegen.devices.tiles import CONTROLLER_ID
from codegen.diag import Report
from codegen.ir import control as c
from codegen.ir import expr as x
from codegen.ir.design import Channel
from codegen.ir.sequence import Access

_SAVED = "settings of a controller id that is already set"


def set_controller_ids_once(program: c.Program, report: Report) -> c.Program:
    """Keeps the id under which each token is sent. It assumes nothing of an earlier dispatch."""
    if program.design.has_control_flows is not False:
        why = "controller ids and descriptors are written each time, since control packets may"
        report.savings.obstacle(f"{why} change them", program.loc)
        return program
    return program._replace(body=_Settings(program, report).body(program.body, set()))


class _Setting(NamedTuple):
    """Some bits of a channel's controller id have a value."""

    channel: Channel
    value: int
    mask: int


class _Settings:
    def __init__(self, program: c.Program, report: Report) -> None:
        self._design = program.design
        self._savings = report.savings
        self._raw = {overwritten_by_statement(s, self._design) for s in c.walk(program.body)}

    def body(self, body: c.Body, made: set[_Setting]) -> c.Body:
        """`made` has the settings that hold on every path. It is brought up to date."""
        out: list[c.Statement] = []
        for s in body:
            if type(s) is c.Loop:
                out += self._loop(s, made)
                continue
            if type(s) is c.Branch:
                otherwise = set(made)
                then = self.body(s.then, made)
                s = s._replace(then=then, otherwise=self.body(s.otherwise, otherwise))
                made &= otherwise
            elif (setting := self._setting(s)) in made:
                self._savings.saved(_SAVED, s.loc)
                continue
            elif lost := self._lost(s, made):
                why = "a controller id is forgotten after an op that may change it"
                self._savings.obstacle(why, s.loc)
                made -= lost
            if setting := self._setting(s):
                made.add(setting)
            out.append(s)
        return tuple(out)

    def _loop(self, loop: c.Loop, made: set[_Setting]) -> list[c.Statement]:
        """The ids that nothing in the loop changes are set before it, if it runs.

        A raw push may want the id that it finds, so no setting of its channel moves.
        """
        inner = list(c.walk(loop.body))
        wanted: dict[_Setting, c.Statement] = {}
        for s in inner:
            if type(s) is c.RouteToken and not any(s.channel.queue in own for own in self._raw):
                wanted.setdefault(_routing(s), s)
        lasting = made | wanted.keys()
        for s in inner:
            lasting -= self._lost(s, lasting)
        early = {setting: s for setting, s in wanted.items() if setting in lasting - made}
        runs = loop.carried[-1].first if loop.is_while else x.compare("<", loop.lower, loop.upper)
        loop = loop._replace(body=self.body(loop.body, set(lasting)))
        made &= lasting
        if runs == 1:
            made |= lasting
            return [*early.values(), loop]
        if early and runs != 0:
            return [c.Branch(runs, tuple(early.values()), (), (), loop.loc), loop]
        return [loop]

    def _setting(self, s: c.Statement) -> _Setting | None:
        """A file that mlir-aie has lowered spells a setting as a masked write."""
        match s:
            case c.RouteToken():
                return _routing(s)
            case c.Register(Access.MASKWRITE, int(address), int(value), int(mask)):
                register = decode(self._design.device, address)
                is_id = not (mask & ~CONTROLLER_ID.mask or value & ~mask)
                if (
                    is_id
                    and isinstance(register, ChannelRegister)
                    and register.role is Role.CONTROL
                ):
                    return _Setting(channel_at(self._design, address, register), value, mask)
        return None

    def _lost(self, s: c.Statement, made: set[_Setting]) -> set[_Setting]:
        if setting := self._setting(s):
            return {other for other in made if other.channel is setting.channel} - {setting}
        changed = overwritten_by_statement(s, self._design)
        return {
            other
            for other in (made if changed else ())
            if overlap(changed, range(other.channel.control, other.channel.queue))
        }


def _routing(s: c.RouteToken) -> _Setting:
    return _Setting(s.channel, s.controller_id << CONTROLLER_ID.shift, CONTROLLER_ID.mask)

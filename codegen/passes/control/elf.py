"""For `--loader elf`: refuses the patches that ELF packaging refuses, or gets wrong.

Packaging turns each patch into a relocation in the data of the last block write of that shim
descriptor, and XRT adds the buffer's address there before the stream runs. So a descriptor needs
one block write for each patch, and a relocation holds an offset of 32 bits.
"""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from codegen.devices import split_address
from codegen.devices.registers import BdWord, decode, register_name
from codegen.diag import Code, CodegenError, Report
from codegen.ir import control as c
from codegen.ir import expr as x
from codegen.ir.checks import Checker
from codegen.ir.expr import WORD_MAX, Expr, Int, Var
from codegen.ir.sequence import Access


class _Address(NamedTuple):
    """A sum, modulo 2**32."""

    terms: frozenset[tuple[Expr, int]]
    """Each computed term comes with its factor."""
    constant: int


_RELOCATION_BYTES = 32
"""Packaging notes where every so many bytes of a block write's data go."""

_OTHER_LOADER = "or use --loader xclbin"


def check_patches(program: c.Program, report: Report) -> c.Program:
    """Keeps the stream. Adds a check for each offset that may not fit."""
    return program._replace(body=_Patches(program, report).body(program.body, set()))


class _Patches:
    def __init__(self, program: c.Program, report: Report) -> None:
        self._device = program.design.device
        self._report = report
        self._check = Checker(program.loc)
        self._sums: dict[Var, _Address] = {}
        self._address_offset = 4 * self._device.shim.bd_fields["address"].word

    def body(self, body: c.Body, unpatched: set[_Address]) -> c.Body:
        """`unpatched` has the address registers that a block write has filled, on every path,
        and that nothing has patched or written since. It is brought up to date."""
        with self._check.nested() as out:
            for statement in body:
                self._check.loc = statement.loc
                try:
                    statement = self._statement(statement, unpatched)
                except CodegenError as error:
                    self._report.add(error.diagnostics)
                out.append(statement)
        return tuple(out)

    def _statement(self, s: c.Statement, unpatched: set[_Address]) -> c.Statement:
        match s:
            case c.Let():
                self._sums[s.result] = self._sum(s.value)
            case c.WriteBd() if s.tile.kind.is_shim:
                register = self._sum(s.tile.bd_address(s.id) + self._address_offset)
                if s.host:
                    unpatched.discard(register)
                    self._offset(s.host)
                else:
                    unpatched.add(register)
            case c.BlockWrite():
                # The address takes two words, and both must be among the data.
                starts = range(0, 4 * len(s.words) - self._address_offset - 4, _RELOCATION_BYTES)
                unpatched.update(self._sum(s.address + k + self._address_offset) for k in starts)
            case c.Register() if s.access is not Access.POLL:
                unpatched.discard(self._sum(s.address))
            case c.Patch():
                self._patch(s, unpatched)
            case c.Loop():
                inside: set[_Address] = set()
                s = s._replace(body=self.body(s.body, inside))
                unpatched -= self._overwritten(s.body) - inside
            case c.Branch():
                otherwise = set(unpatched)
                then = self.body(s.then, unpatched)
                s = s._replace(then=then, otherwise=self.body(s.otherwise, otherwise))
                unpatched &= otherwise
        return s

    def _overwritten(self, body: c.Body) -> set[_Address]:
        found = set()
        for s in c.walk(body):
            if type(s) is c.Patch or (type(s) is c.Register and s.access is not Access.POLL):
                found.add(self._sum(s.address))
            elif type(s) is c.WriteBd:
                found.add(self._sum(s.tile.bd_address(s.id) + self._address_offset))
        return found

    def _patch(self, patch: c.Patch, unpatched: set[_Address]) -> None:
        self._offset(patch.host)
        register = self._sum(patch.address)
        if not register.terms:
            found = decode(self._device, register.constant)
            is_shim = self._device.kind(split_address(register.constant)[1]).is_shim
            if not (is_shim and isinstance(found, BdWord) and "address" in found.fields):
                name = register_name(self._device, register.constant)
                message = f"an ELF can patch only the address of a shim's descriptor, not {name}"
                raise self._check.error(Code.BAD_PATCH, message, f"correct it, {_OTHER_LOADER}")
        if register not in unpatched:
            message = (
                "in an ELF, each patch needs an earlier block write of its descriptor to itself; "
                "without one packaging fails, and with a shared one XRT adds both addresses"
            )
            help = f"write the whole descriptor just before this patch, {_OTHER_LOADER}"
            raise self._check.error(Code.BAD_PATCH, message, help)
        unpatched.remove(register)

    def _offset(self, host: c.HostAddress) -> None:
        what, help = "in an ELF, the byte offset of a patch", f"pass a view of it, {_OTHER_LOADER}"
        self._check.within(host.offset_bytes, 0, WORD_MAX, Code.OFFSET_RANGE, what, help)

    def _sum(self, value: Int) -> _Address:
        """Two values get the same sum only if their low 32 bits are always equal."""
        value = x.bare(value)
        if isinstance(value, int):
            return _Address(frozenset(), value & WORD_MAX)
        if isinstance(value, Var):
            return self._sums.get(value) or _Address(frozenset([(value, 1)]), 0)
        assert isinstance(value, x.Node)
        parts: list[tuple[Int, int]]
        match value.op, value.args:
            case (("+" | "-"), (a, b)):
                parts = [(a, 1), (b, 1 if value.op == "+" else -1)]
            case "*", (a, int(factor)):
                parts = [(a, factor)]
            case "<<", (a, int(count)):
                parts = [(a, 1 << count)]
            case (("signed" | "unsigned"), (a, int(bits))) if bits >= 32:
                parts = [(a, 1)]
            case "|", (int(base), a) if x.low(a) >= 0 and x.high(a) < base & -base:
                parts = [(base, 1), (a, 1)]
            case "&", (a, int(mask)) if x.low(a) >= 0 and x.high(a) <= mask & ~(mask + 1):
                parts = [(a, 1)]
            case _:
                return _Address(frozenset([(value, 1)]), 0)
        terms: Counter[Expr] = Counter()
        constant = 0
        for part, factor in parts:
            inner, number = self._sum(part)
            terms.update({term: weight * factor for term, weight in inner})
            constant += number * factor
        kept = ((term, weight & WORD_MAX) for term, weight in terms.items() if weight & WORD_MAX)
        return _Address(frozenset(kept), constant & WORD_MAX)

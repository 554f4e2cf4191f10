"""For the loaders elf and table: refuses the patches that ELF packaging refuses, or gets wrong.

Packaging turns each patch into a relocation in the data of the last block write of that shim
descriptor, and XRT adds the buffer's address there before the stream runs. So a descriptor needs
one block write for each patch, and a relocation holds an offset of 32 bits. A patch table holds
the same as the relocations do.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from codegen.analysis.address_sums import AddressSums, Sum
from codegen.devices import split_address
from codegen.devices.registers import BdWord, decode, register_name
from codegen.diag import Code, CodegenError, Report, error_at
from codegen.ir import control as c
from codegen.ir.checks import Checker
from codegen.ir.expr import WORD_MAX, Int
from codegen.ir.sequence import Access

_RELOCATION_BYTES = 32
"""Packaging notes where every so many bytes of a block write's data go."""

_OTHER_LOADER = "or use --loader xclbin"


def check_patches(program: c.Program, report: Report, is_table: bool) -> c.Program:
    """Adds a check for each offset that may not fit. For a table, it also clears the addresses."""
    device = program.design.device
    if is_table and not device.aperture:
        message = f"a patch table is for an NPU, not for {device.name}"
        raise error_at(Code.USAGE, program.loc, message, "use --loader xclbin or direct")
    return program._replace(body=_Patches(program, report, is_table).body(program.body, set()))


class _Write(NamedTuple):
    """A block write of a shim's descriptor, which starts at word `first` of `body[position]`."""

    body: list[c.Statement]
    position: int
    first: int
    is_clear: bool


class _Patches:
    def __init__(self, program: c.Program, report: Report, is_table: bool) -> None:
        self._is_table = is_table
        self._holder = "a patch table" if is_table else "an ELF"
        self._device = program.design.device
        self._report = report
        self._check = Checker(program.loc)
        self._sums = AddressSums()
        self._writes: dict[Sum, _Write] = {}
        """Each address register has been filled by this write last, in the order of the text."""
        self._uncleared: set[Sum] = set()
        """Some write before that one has left an address for these."""
        self._address_offset = 4 * self._device.shim.bd_fields["address"].word

    def body(self, body: c.Body, unpatched: set[Sum]) -> c.Body:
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

    def _statement(self, s: c.Statement, unpatched: set[Sum]) -> c.Statement:
        match s:
            case c.Let():
                self._sums.define(s)
            case c.WriteBd() if s.tile.kind.is_shim:
                register = self._sums.of(s.tile.bd_address(s.id) + self._address_offset)
                if s.host:
                    unpatched.discard(register)
                    self._offset(s.host)
                    if self._is_table:
                        s = s._replace(words=self._cleared(s.words, 0))
                else:
                    self._note(register, s.words, 0, unpatched)
            case c.BlockWrite():
                unpatched.difference_update(self._spoiled(s))
                # The address takes two words, and both must be among the data.
                starts = range(0, 4 * len(s.words) - self._address_offset - 4, _RELOCATION_BYTES)
                for k in starts:
                    register = self._sums.of(s.address + k + self._address_offset)
                    self._note(register, s.words, k // 4, unpatched)
            case c.Register():
                unpatched.difference_update(self._spoiled(s))
            case c.Patch():
                self._patch(s, unpatched)
            case c.Loop():
                inside: set[Sum] = set()
                s = s._replace(body=self.body(s.body, inside))
                unpatched -= self._overwritten(s.body) - inside
            case c.Branch():
                otherwise = set(unpatched)
                then = self.body(s.then, unpatched)
                s = s._replace(then=then, otherwise=self.body(s.otherwise, otherwise))
                unpatched &= otherwise
        return s

    def _overwritten(self, body: c.Body) -> set[Sum]:
        found = set()
        for s in c.walk(body):
            if type(s) is c.Patch:
                found.add(self._sums.of(s.address))
            elif isinstance(s, c.Register | c.BlockWrite):
                found.update(self._spoiled(s))
            elif type(s) is c.WriteBd:
                found.add(self._sums.of(s.tile.bd_address(s.id) + self._address_offset))
        return found

    def _spoiled(self, s: c.Register | c.BlockWrite) -> Iterator[Sum]:
        """Gives the address registers for which an earlier block write will no longer do.

        An address reaches into the next word, and packaging takes the latest block write that has
        a descriptor's first word.
        """
        if isinstance(s, c.BlockWrite):
            ends_at_first_word = 4 * len(s.words) % _RELOCATION_BYTES == self._address_offset
            words = range(-1, len(s.words) + ends_at_first_word)
        elif s.access is Access.POLL:
            return
        else:
            high = self._device.shim.bd_fields["address_high"].mask
            spares_high = s.access is Access.MASKWRITE and type(s.mask) is int and not s.mask & high
            words = range(0 if spares_high else -1, 1)
        terms, start = self._sums.of(s.address)
        yield from (Sum(terms, start + 4 * word & WORD_MAX) for word in words)

    def _patch(self, patch: c.Patch, unpatched: set[Sum]) -> None:
        self._offset(patch.host)
        register = self._sums.of(patch.address)
        if not register.terms:
            found = decode(self._device, register.constant)
            is_shim = self._device.kind(split_address(register.constant)[1]).is_shim
            if not (is_shim and isinstance(found, BdWord) and "address" in found.fields):
                name = register_name(self._device, register.constant)
                message = (
                    f"{self._holder} can patch only the address of a shim's descriptor, not {name}"
                )
                raise self._check.error(Code.BAD_PATCH, message, f"correct it, {_OTHER_LOADER}")
        if register not in unpatched:
            message = (
                f"in {self._holder}, each patch needs an earlier block write of its descriptor to "
                "itself; without one it has no place, and a shared one gets both addresses added"
            )
            help = f"write the whole descriptor just before this patch, {_OTHER_LOADER}"
            raise self._check.error(Code.BAD_PATCH, message, help)
        unpatched.remove(register)
        if self._is_table:
            self._clear(register)

    def _note(self, register: Sum, words: tuple[Int, ...], first: int, unpatched: set[Sum]) -> None:
        unpatched.add(register)
        if self._is_table:
            if register in self._writes and not self._writes[register].is_clear:
                self._uncleared.add(register)
            body, is_clear = self._check.body, words == self._cleared(words, first)
            self._writes[register] = _Write(body, len(body), first, is_clear)

    def _clear(self, register: Sum) -> None:
        """A write in another body may also run without the patch, and then needs its address."""
        write = self._writes[register]
        if write.body is self._check.body:
            block = write.body[write.position]
            assert isinstance(block, c.WriteBd | c.BlockWrite)
            write.body[write.position] = block._replace(
                words=self._cleared(block.words, write.first)
            )
            self._writes[register] = write._replace(is_clear=True)
        elif register in self._uncleared or not write.is_clear:
            message = "a patch table adds to a descriptor's address, and this one may not be 0"
            help = "write it with the address 0, or in the same block as the patch"
            raise self._check.error(Code.BAD_PATCH, message, help)

    def _cleared(self, words: tuple[Int, ...], first: int) -> tuple[Int, ...]:
        cleared, fields = list(words), self._device.shim.bd_fields
        for field in (fields["address"], fields["address_high"]):
            cleared[first + field.word] &= WORD_MAX ^ field.mask
        return tuple(cleared)

    def _offset(self, host: c.HostAddress) -> None:
        what = f"in {self._holder}, the byte offset of a patch"
        help = f"pass a view of it, {_OTHER_LOADER}"
        self._check.within(host.offset_bytes, 0, WORD_MAX, Code.OFFSET_RANGE, what, help)

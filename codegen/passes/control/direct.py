"""For `--loader direct`: writes final addresses to the descriptors, and leaves no patch.

This is the last step before a stream is built, since the analyses need to know each descriptor's
buffer.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from codegen.analysis.address_sums import AddressSums
from codegen.devices.registers import register_name
from codegen.diag import Code, CodegenError, counted, error_at
from codegen.ir import control as c
from codegen.ir import expr as x
from codegen.ir.checks import Checker
from codegen.ir.expr import WORD_MAX, Int
from codegen.ir.sequence import Access
from codegen.passes.control.addresses import BufferAddresses, address_scalar, with_scalars_in_front
from codegen.txn.patches import is_host_address

GivenAddresses = Sequence[tuple[str, int]]
"""Each address comes after its buffer's position or name."""

_MOST_BUFFERS = 128
"""A raw patch may name a buffer beyond the sequence's own, but none beyond so many."""
_ADDRESS_FIELDS = ("address", "address_high", "address_top")
"""A shim's descriptor holds its address in those of these fields that it has, lowest bits first."""


def taking_addresses(program: c.Program) -> c.Program:
    """The program takes the address of each buffer as a scalar, in front of its own."""
    scalars = list(map(address_scalar, _buffer_names(program)))
    return with_scalars_in_front(_written_out(program, scalars), scalars)


def at_addresses(program: c.Program, address_of: Callable[[int], int]) -> c.Program:
    """The addresses are constants, which `address_of` gives for the buffers' positions."""
    return _written_out(program, list(map(address_of, range(len(_buffer_names(program))))))


def at_given_addresses(program: c.Program, given: GivenAddresses) -> c.Program:
    """A buffer that no descriptor points to needs no address."""
    names, addresses = _buffer_names(program), dict[int, int]()
    positions = {name: k for k, name in enumerate(names)} | {str(k): k for k in range(len(names))}

    def error(message: str) -> CodegenError:
        takes = f"@{program.name} has {counted(len(names), 'buffer')}: {', '.join(names)}"
        help = f"give each as --address K=VALUE; {takes.removesuffix(': ')}"
        return error_at(Code.USAGE, program.loc, message, help)

    for key, address in given:
        position = positions.get(key.removeprefix("%"))
        if position is None:
            raise error(f"{key!r} is not the name or the position of a buffer")
        if position in addresses:
            raise error(f"the address of {names[position]} is given twice")
        if not 0 <= address < 1 << 64:
            raise error(f"the address of {names[position]} is no unsigned 64-bit number")
        addresses[position] = address
    used = _used_buffers(program)
    if missing := [name for k, name in enumerate(names) if k in used and k not in addresses]:
        raise error(f"--loader direct needs the address of {', '.join(missing)}")
    return at_addresses(program, lambda position: addresses.get(position, 0))


def _used_buffers(program: c.Program) -> set[int]:
    uses = (s for s in c.walk(program.body) if isinstance(s, c.WriteBd | c.Patch))
    return {s.host.buffer for s in uses if s.host}


def _buffer_names(program: c.Program) -> list[str]:
    names = [buffer.name.removeprefix("%") for buffer in program.buffers]
    count = max((k + 1 for k in _used_buffers(program) if k < _MOST_BUFFERS), default=0)
    return names + [f"buffer_{k}" for k in range(len(names), count)]


def _written_out(program: c.Program, bases: Sequence[Int]) -> c.Program:
    named = list(zip(_buffer_names(program), bases, strict=True))
    addresses = BufferAddresses(program, named, program.design.device.aperture)
    body = _Writer(program, addresses).body(program.body)
    return program._replace(body=(*addresses.entry_checks(), *body))


class _Writer:
    def __init__(self, program: c.Program, addresses: BufferAddresses) -> None:
        self._device = program.design.device
        self._addresses = addresses
        self._check = Checker(program.loc)
        self._sums = AddressSums()
        fields = self._device.shim.bd_fields
        self._fields = [fields[name] for name in _ADDRESS_FIELDS if name in fields]

    def body(self, body: c.Body) -> c.Body:
        check = self._check
        with check.nested() as out:
            for s in body:
                check.loc = s.loc
                if type(s) is c.Let:
                    self._sums.define(s)
                if type(s) is c.Patch:
                    self._patch(s, out)
                elif type(s) is c.WriteBd and s.host:
                    words = self._with_address(s.words, 0, self._addresses.of(s.host, check))
                    out.append(s._replace(words=words, host=None))
                else:
                    out.append(c.map_bodies(s, self.body))
        return tuple(out)

    def _parts(self, address: Int) -> Iterator[tuple[int, Int, int]]:
        """Gives each part of the address, between its word in the descriptor and its mask."""
        for field in self._fields:
            yield field.word, x.unsigned(address, field.width), field.mask
            address >>= field.width

    def _with_address(self, words: tuple[Int, ...], first: int, address: Int) -> tuple[Int, ...]:
        """The descriptor starts at word `first`."""
        changed = list(words)
        for word, part, mask in self._parts(address):
            changed[first + word] = changed[first + word] & (WORD_MAX ^ mask) | part
        return tuple(changed)

    def _patch(self, patch: c.Patch, out: list[c.Statement]) -> None:
        """The address joins a block write that stands just before, or else is written by itself."""
        if type(patch.address) is int and not is_host_address(self._device, patch.address):
            name = register_name(self._device, patch.address)
            message = f"a final address can go only to that of a shim's descriptor, not to {name}"
            raise self._check.error(Code.BAD_PATCH, message, "correct it, or use --loader xclbin")
        address, at = self._addresses.of(patch.host, self._check), len(out) - 1
        while at > 0 and isinstance(out[at], c.Let | c.Check):
            at -= 1
        block = out[at] if out else None
        if isinstance(block, c.WriteBd | c.BlockWrite):
            first = self._first_word(block, patch)
            if first is not None:
                del out[at]
                out.append(block._replace(words=self._with_address(block.words, first, address)))
                return
        for word, part, mask in self._parts(address):
            register = x.unsigned(patch.address + 4 * (word - self._fields[0].word), 32)
            access = Access.WRITE if mask == WORD_MAX else Access.MASKWRITE
            out.append(c.Register(access, register, part, mask, patch.loc))

    def _first_word(self, block: c.WriteBd | c.BlockWrite, patch: c.Patch) -> int | None:
        """Finds the patched descriptor in the block, if all of its address is sure to be there."""
        start = block.tile.bd_address(block.id) if isinstance(block, c.WriteBd) else block.address
        written, patched = self._sums.of(start), self._sums.of(patch.address)
        word, odd = divmod(patched.constant - written.constant, 4)
        first = word - self._fields[0].word
        is_inside = 0 <= first < len(block.words) - self._fields[-1].word
        return first if written.terms == patched.terms and is_inside and not odd else None

"""The rules for host addresses that a program writes to descriptors itself."""

from __future__ import annotations

from collections.abc import Sequence

from codegen.diag import Code
from codegen.ir import control as c
from codegen.ir import expr as x
from codegen.ir.checks import Checker
from codegen.ir.expr import Int, Var


def address_scalar(name: str) -> Var:
    return Var(name, 0, (1 << 64) - 1)


def with_scalars_in_front(program: c.Program, scalars: Sequence[Var]) -> c.Program:
    return program._replace(
        scalars=(*scalars, *program.scalars),
        index_scalars=(*(False for _ in scalars), *program.index_scalars),
        declared=(*(None for _ in scalars), *program.declared),
        is_constant=False,
    )


class BufferAddresses:
    """One check on entry covers most uses of a buffer. A use that may lie beyond gets its own."""

    def __init__(
        self, program: c.Program, bases: Sequence[tuple[str, Int]], aperture: int = 0
    ) -> None:
        """`bases` has each buffer's name and address. The array sees it `aperture` higher."""
        self._program = program
        self._bases = bases
        self._aperture = aperture
        self._end = (1 << program.design.device.address_bits) - aperture
        self._reach: dict[int, int] = {}
        """The entry check covers this many bytes of each buffer in use."""

    def of(self, host: c.HostAddress, check: Checker) -> Int:
        """Gives the address as the array sees it."""
        buffers, offset, last = self._program.buffers, host.offset_bytes, self._end - 4
        if host.buffer >= len(self._bases):
            message = f"the patch names buffer {host.buffer}, and the sequence has {len(buffers)}"
            raise check.error(Code.BAD_BUFFER, message)
        check.multiple(offset, 4, Code.MISALIGNED, "the patch's offset")
        size = buffers[host.buffer].size_bytes if host.buffer < len(buffers) else None
        reach = max(self._reach.get(host.buffer, 4), min(size or 0, self._end))
        base = x.known(self._bases[host.buffer][1], 0, last)
        if type(offset) is int:
            reach = max(reach, offset + 4)
        elif x.high(offset) >= reach:
            _require_reachable(check, base + offset, last)
        self._reach[host.buffer] = reach
        return x.known(base + (offset + self._aperture), 0, last + self._aperture)

    def entry_checks(self) -> list[c.Statement]:
        check = Checker(self._program.loc)
        for position, reach in sorted(self._reach.items()):
            check.subject, address = self._bases[position]
            check.multiple(address, 4, Code.MISALIGNED, "the address")
            _require_reachable(check, address, self._end - reach)
        return check.body


def _require_reachable(check: Checker, address: Int, most: int) -> None:
    fits = x.compare("<=", address, most)
    check.require(fits, address, Code.OFFSET_RANGE, "the address", "fit a descriptor")

"""The scratchpad parameters of a file, as far as the file settles their words.

Releases of mlir-aie number parameters differently. They agree where the file gives the indices,
and where one sequence uses all the parameters, which are then numbered in order. A parameter
that a core reads also needs a buffer and a lock, whose places only aiecc knows. The model
chooses its own, and then numbers the parameters in order.
"""

from __future__ import annotations

import re
from functools import cached_property
from typing import NamedTuple

from codegen.devices.txn import SCRATCHPAD_WORDS
from codegen.diag import Code
from codegen.frontend.mlir.record import Op, only_region
from codegen.frontend.mlir.scanner import SUFFIX, Scanner
from codegen.ir.deferred import left_open
from codegen.ir.memref import MemRef
from codegen.ir.resources import BufferDecl, LockDecl, TileDecl

_TRANSFER_USE = re.compile(rf"\b(?:offset|length|repeat)_parameter\s*+=\s*+@({SUFFIX})?", re.ASCII)
_CORE_USE = "aiex.read_scratchpad_parameter"
_CORE_WAIT = "aiex.wait_scratchpad_parameters"
_READ = re.compile(rf"(?:{_CORE_USE}|\bparameter\s*+=)\s*+@({SUFFIX})", re.ASCII)
_SYNC = "aiex.sync_scratchpad_parameters_from_host"
_CORE_KIND = 0


class ParameterWord(NamedTuple):
    word: int
    is_shifted: bool
    """The word holds 4 times the value, as it does for a parameter that a core reads."""


class CoreCopies(NamedTuple):
    """The sequence copies parameters into these buffers of a core, and then sets the lock to 1."""

    buffers: dict[str, BufferDecl]
    lock: LockDecl | None
    has_waits: bool
    """The core takes the lock at ops of its own. Otherwise it waits for it once, at its start."""


class Parameters:
    def __init__(self, s: Scanner) -> None:
        self.sequences: list[int] = []
        """The bodies of all the file's sequences open at these offsets."""
        self.copies: dict[Op, CoreCopies] = {}
        """The keys are the cores that read parameters."""
        self._scanner = s
        self._declared: dict[str, Op] = {}
        self._counts_runs: dict[str, bool] = {}
        self._users: dict[int, bool] = {}

    def declare(self, op: Op) -> None:
        name = op.get("sym_name", str)
        if self._declared.setdefault(name, op) is not op:
            raise op.error(Code.REDEFINED_NAME, f"@{name} is defined twice")

    def add_copies(self, core: Op, owner: TileDecl) -> CoreCopies | None:
        """Declares what a core needs to get its parameters, if it uses any."""
        s, region = self._scanner, only_region(core)
        has_waits = self._mentions(region, _CORE_WAIT)
        if not has_waits and not self._mentions(region, _CORE_USE):
            return None
        buffers = {
            name: BufferDecl(f"the copy of @{name}", core.loc, MemRef((2,), "i32"), owner)
            for name in _READ.findall(s.text, region, s.closers[region])
        }
        lock = None
        if core.fields.get("emit_parameter_sync_preamble", True):
            lock = LockDecl("for the scratchpad parameters", core.loc, owner, None)
        self.copies[core] = CoreCopies(buffers, lock, has_waits)
        return self.copies[core]

    def copies_within(self, region: int) -> list[CoreCopies]:
        end = self._scanner.closers[region]
        return [copies for core, copies in self.copies.items() if region < core.loc.offset < end]

    def declaration(self, user: Op, name: str) -> Op:
        if name not in self._declared:
            help = f"declare it in the module: aiex.scratchpad_parameter @{name} : i32"
            raise user.error(Code.UNDEFINED_NAME, f"there is no parameter named @{name}", help)
        return self._declared[name]

    def word(self, user: Op, name: str) -> int:
        self.declaration(user, name)
        return self._words(user)[name]

    def _copied(self) -> dict[str, BufferDecl]:
        return {name: copy for core in self.copies.values() for name, copy in core.buffers.items()}

    def _mentions(self, region: int, text: str) -> bool:
        return self._scanner.text.find(text, region, self._scanner.closers[region]) >= 0

    def _used_in(self, region: int) -> set[str]:
        s = self._scanner
        if not self._mentions(region, "_parameter"):
            return set()
        return set(_TRANSFER_USE.findall(s.text, region, s.closers[region]))

    def is_staged_unasked(self, device: int, sequence: int) -> bool:
        """Says whether aiecc would create the scratchpad first. The arguments are regions."""
        if device not in self._users:
            is_read = self._mentions(device, _CORE_USE) or self._mentions(device, _CORE_WAIT)
            self._users[device] = is_read or bool(self._used_in(device))
        return self._users[device] and not self._mentions(sequence, _SYNC)

    @cached_property
    def _is_settled(self) -> bool:
        if _CORE_USE in self._scanner.text:
            return False
        indexed = ["state_table_idx" in op.fields for op in self._declared.values()]
        if any(indexed):
            return all(indexed)
        names = self._declared.keys()
        return any(names <= self._used_in(region) for region in self.sequences)

    @cached_property
    def _indices(self) -> dict[str, int]:
        if len(self._declared) > SCRATCHPAD_WORDS:
            last = list(self._declared.values())[-1]
            if "state_table_idx" not in last.fields:
                message = f"a sequence can use at most {SCRATCHPAD_WORDS} parameters"
                raise last.error(Code.FIELD_RANGE, message)
        return {
            name: op.integer("state_table_idx", 0, SCRATCHPAD_WORDS - 1, position)
            for position, (name, op) in enumerate(self._declared.items())
        }

    def _words(self, user: Op) -> dict[str, int]:
        if not self._is_settled and not any(copy.is_guessed for copy in self._copied().values()):
            raise left_open("the lowering of scratchpad parameters", user.loc)
        return self._indices

    def size_bytes(self, user: Op) -> int:
        return 4 * (max(self._words(user).values(), default=-1) + 1)

    def entry(self, op: Op, role: str) -> ParameterWord | None:
        """Gives the word that an op's offset, length or repeat count comes from, if any does."""
        named, lowered = f"{role}_parameter", f"{role}_state_table_idx"
        if lowered in op.fields:
            if named in op.fields:
                raise op.error(Code.BAD_ATTRIBUTE, f"give '{named}' or '{lowered}', not both")
            is_shifted = op.get(f"{role}_core_encoded", bool, False)
            return ParameterWord(op.integer(lowered, 0, SCRATCHPAD_WORDS - 1), is_shifted)
        if named not in op.fields:
            return None
        name = op.get(named, str)
        declared, counts_runs = self.declaration(op, name), role == "repeat"
        if declared.need("type") != "i32":
            raise op.error(Code.TYPE_MISMATCH, f"@{name} must be an i32", declared=declared.loc)
        is_shifted = declared.fields.get("kind") == _CORE_KIND or name in self._copied()
        if self._counts_runs.setdefault(name, counts_runs) != counts_runs or (
            is_shifted and role != "length"
        ):
            message = f"@{name} has another use, for which the host encodes it differently"
            raise op.error(Code.TYPE_MISMATCH, message, "declare a second parameter", declared.loc)
        return ParameterWord(self._words(op)[name], is_shifted)

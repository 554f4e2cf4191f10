"""Builds the streams of a check's calls: in Python at first, and by the emitted C once that pays.

Both give the same words and the same errors, so a check never depends on which is used.
"""

from __future__ import annotations

from collections import Counter
from contextlib import suppress

from codegen.checker.outcome import Call
from codegen.diag import CodegenError, Report
from codegen.ir.control import Program, walk
from codegen.ir.interpreter import TooLong
from codegen.jit.builder import CompiledBuilder
from codegen.prover.budget import Budget
from codegen.sim.programs import Programs
from codegen.support import limits
from codegen.support.words import words_of
from codegen.txn.build import build_stream
from codegen.txn.origins import Origins
from codegen.txn.stream import Stream

_OPS_PER_COMPILATION, _OPS_PER_STATEMENT = 10_000, 30
"""Python builds about so many ops in the time that the C takes to compile."""
_OPS_PER_CALL = 50
"""Each call counts as so many more ops, since one that is refused has none to count."""
_WORK_PER_BUILD, _WORDS_PER_WORK = 20, 100
_MOST_KEPT = 4


class Streams:
    def __init__(self, programs: Programs, budget: Budget) -> None:
        self._programs = programs
        self._budget = budget
        self._recent: dict[Call, Stream] = {}
        self._builders: dict[str, CompiledBuilder] = {}
        self._allowances: dict[str, int] = {}
        """Compiling each sequence is worth so many ops."""
        self._built_ops = Counter[str]()

    def of(self, call: Call, locates: bool = True) -> Stream:
        """Raises the C's refusal of the arguments. Unless it `locates`, only the code is sure."""
        stream = self._recent.pop(call, None) or self._build(call, locates)
        self._recent[call] = stream
        if len(self._recent) > _MOST_KEPT:
            del self._recent[next(iter(self._recent))]
        self._budget.spend(_WORK_PER_BUILD + len(stream.words) // _WORDS_PER_WORK)
        return stream

    def compile(self, program: Program) -> None:
        """From now on, the C builds this sequence's streams."""
        if not (program.name in self._builders or program.is_constant or program.needs_firmware):
            program = self._programs.for_stream(program.name, Report())
            loader = self._programs.options.loader
            self._builders[program.name] = CompiledBuilder(program, loader, limits.LOOP_TRIPS)

    def _build(self, call: Call, locates: bool) -> Stream:
        program = self._programs.for_stream(call.sequence, Report())
        name, loader = program.name, self._programs.options.loader
        if program.is_constant:
            return build_stream(program, call.values, loader, Report())
        if name not in self._allowances:
            statements = sum(1 for _ in walk(program.body))
            self._allowances[name] = _OPS_PER_COMPILATION + _OPS_PER_STATEMENT * statements
        allowance = self._allowances[name]
        if name not in self._builders:
            with suppress(TooLong):
                left = allowance - self._built_ops[name]
                self._built_ops[name] += _OPS_PER_CALL
                stream = build_stream(program, call.values, loader, Report(), left)
                self._built_ops[name] += stream.header.ops
                return stream
            self.compile(program)
        try:
            return self._built_by_c(program, call)
        except CodegenError:
            if locates:
                with suppress(TooLong):  # Python places the same error more exactly.
                    build_stream(program, call.values, loader, Report(), allowance)
            raise

    def _built_by_c(self, program: Program, call: Call) -> Stream:
        words = words_of(self._builders[program.name](*call.values))
        return Stream("<stream>", words, origins=Origins(program, call.values))

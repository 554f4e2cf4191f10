"""`codegen txn`, and the compiled builder that gives the same streams."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from codegen.analysis.backends import for_stream
from codegen.analysis.late_polls import warn_of_late_polls
from codegen.commands import Output
from codegen.diag import Report
from codegen.driver.inputs import read_file, select
from codegen.driver.options import Options, Selection
from codegen.driver.pipeline import compile_entries
from codegen.ir.control import Program
from codegen.ir.module import Input, Module
from codegen.support.gc import gc_disabled
from codegen.support.words import bytes_of
from codegen.txn.arguments import Arguments, bind_either
from codegen.txn.build import build_stream

if TYPE_CHECKING:
    from codegen.jit.in_place import UpdatingBuilder


@gc_disabled()
def txn(
    file: Input,
    arguments: Arguments,
    selection: Selection,
    options: Options,
    report: Report,
    format: Literal["bin", "hex"] = "bin",
) -> Output:
    module = read_file(file, report)
    program = _program(module, selection, options, report)
    report.activity = "building", None
    values = bind_either(program, arguments)
    words = build_stream(program, values, options.loader, report).words
    if options.optimize:
        from codegen.commands.savings import report_savings

        report_savings(module, selection, values, len(words), options, report)
    content = b"".join(b"%08X\n" % word for word in words) if format == "hex" else bytes_of(words)
    return Output(content, [*module.files, *options.files])


@gc_disabled()
def builder(file: Input, selection: Selection, options: Options, report: Report) -> UpdatingBuilder:
    from codegen.jit.in_place import UpdatingBuilder

    program = _program(read_file(file, report), selection, options, report)
    return UpdatingBuilder(program, options.loader)


def _program(module: Module, selection: Selection, options: Options, report: Report) -> Program:
    entries = select(module.entries, selection._replace(single=True))
    (program,) = compile_entries(module, entries, options, report)
    warn_of_late_polls(for_stream(program), report)
    return program

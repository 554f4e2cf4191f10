"""`codegen txn`, and the compiled builder that gives the same streams."""

from __future__ import annotations

from typing import TYPE_CHECKING

from codegen.analysis.backends import for_stream
from codegen.analysis.late_polls import warn_of_late_polls
from codegen.commands import Output
from codegen.diag import Code, Report, error_at
from codegen.driver.inputs import read_file, select
from codegen.driver.options import Options, Selection
from codegen.driver.pipeline import compile_entries
from codegen.ir.control import Program
from codegen.ir.module import Input, Module
from codegen.support.formats import Format
from codegen.support.gc import gc_disabled
from codegen.txn.arguments import Arguments, bind_either
from codegen.txn.build import build_stream
from codegen.txn.formats import file_content

if TYPE_CHECKING:
    from codegen.jit.in_place import UpdatingBuilder


@gc_disabled()
def txn(
    file: Input,
    arguments: Arguments,
    selection: Selection,
    options: Options,
    report: Report,
    format: Format = "bin",
) -> Output:
    module = read_file(file, report)
    if format == "elf" and options.loader == "xclbin":
        if options.loader_is_stated:
            message = "--format elf does not go with --loader xclbin"
            raise error_at(Code.USAGE, module.entries[0].loc, message, "leave out --loader")
        options = options._replace(loader="elf")
    program = _program(module, selection, options, report)
    report.activity = "building", None
    values = bind_either(program, arguments)
    stream = build_stream(program, values, options.loader, report)
    stream.name = program.loc.source.name
    if options.optimize:
        from codegen.commands.savings import report_savings

        report_savings(module, selection, values, len(stream.words), options, report)
    return Output(file_content(stream, format, report), [*module.files, *options.files])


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

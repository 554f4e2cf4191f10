"""`codegen txn`, and the compiled builder that gives the same streams."""

from __future__ import annotations

from typing import TYPE_CHECKING

from codegen.analysis.backends import for_stream
from codegen.analysis.late_polls import warn_of_late_polls
from codegen.commands import Output
from codegen.diag import Code, Report, error_at
from codegen.driver.inputs import read_file, select
from codegen.driver.options import Options, Selection
from codegen.driver.pipeline import compile_entries, for_builder
from codegen.ir.control import Program
from codegen.ir.module import Input, Module
from codegen.support.files import StrPath
from codegen.support.formats import Format
from codegen.support.gc import gc_disabled
from codegen.txn.arguments import Arguments, bind_either
from codegen.txn.build import build_stream
from codegen.txn.formats import file_content, words_content

if TYPE_CHECKING:
    from codegen.jit.in_place import UpdatingBuilder
    from codegen.passes.control.direct import GivenAddresses
    from codegen.txn.stream import Stream
    from codegen.txn.table import TableEntry


@gc_disabled()
def txn(
    file: Input,
    arguments: Arguments,
    selection: Selection,
    options: Options,
    report: Report,
    format: Format = "bin",
    addresses: GivenAddresses = (),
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

    def build(program: Program, report: Report) -> Stream:
        if options.loader == "direct":
            from codegen.passes.control.direct import at_given_addresses

            program = at_given_addresses(program, addresses)
        return build_stream(program, values, options.loader, report)

    if addresses and options.loader != "direct":
        message = f"--loader {options.loader} leaves the addresses to the host"
        raise error_at(Code.USAGE, program.loc, message, "--address needs --loader direct")
    stream = build(program, report)
    stream.name = program.loc.source.name
    if options.optimize:
        from codegen.commands.savings import report_savings

        report_savings(module, selection, build, len(stream.words), options, report)
    return Output(file_content(stream, format, report), [*module.files, *options.files])


def patch_table(stream: bytes | bytearray | memoryview | StrPath) -> list[TableEntry]:
    from codegen.txn.reader import read_stream
    from codegen.txn.table import table_of

    return table_of(read_stream(stream))


def table_file(stream: Output, format: Format) -> Output:
    """Gives the table of a stream that `txn` has made, as three words for each entry."""
    words = [word for entry in patch_table(stream.content) for word in entry]
    return stream._replace(content=words_content(words, format))


@gc_disabled()
def builder(file: Input, selection: Selection, options: Options, report: Report) -> UpdatingBuilder:
    from codegen.jit.in_place import UpdatingBuilder

    program = _program(read_file(file, report), selection, options, report)
    return UpdatingBuilder(for_builder(program, options.loader), options.loader)


def _program(module: Module, selection: Selection, options: Options, report: Report) -> Program:
    entries = select(module.entries, selection._replace(single=True))
    (program,) = compile_entries(module, entries, options, report)
    warn_of_late_polls(for_stream(program), report)
    return program

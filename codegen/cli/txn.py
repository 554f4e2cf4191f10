"""`codegen txn`."""

from argparse import Namespace

from codegen.cli.output import write_outputs
from codegen.cli.parser import options_of, selection_of
from codegen.commands.txn import table_file, txn
from codegen.diag import Code, Report, error_at, start_of


def run(arguments: Namespace, report: Report) -> None:
    selection, options = selection_of(arguments), options_of(arguments)
    format, table = arguments.format, arguments.table
    if table is not None and (options.loader != "table" or format == "elf"):
        help = "use --loader table, and the format bin or hex"
        raise error_at(Code.USAGE, start_of(table), "this stream has no patch table", help)
    stream = txn(
        arguments.file, arguments.args, selection, options, report, format, arguments.address
    )
    outputs = [(arguments.output, stream)]
    if table is not None:
        outputs.append((table, table_file(stream, format)))
    write_outputs(outputs)

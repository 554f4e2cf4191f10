"""`codegen txn`."""

from argparse import Namespace

from codegen.cli.output import write_outputs
from codegen.cli.parser import options_of, selection_of
from codegen.commands.txn import txn
from codegen.diag import Report


def run(arguments: Namespace, report: Report) -> None:
    selection, options = selection_of(arguments), options_of(arguments)
    stream = txn(arguments.file, arguments.args, selection, options, report, arguments.format)
    write_outputs([(arguments.output, stream)])

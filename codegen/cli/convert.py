"""`codegen convert`."""

from argparse import Namespace

from codegen.cli.output import write_outputs
from codegen.cli.parser import selection_of
from codegen.commands.convert import convert
from codegen.diag import Report


def run(flags: Namespace, report: Report) -> None:
    selection = selection_of(flags)
    output = convert(flags.file, flags.format, flags.txn_version, selection, flags.loader, report)
    write_outputs([(flags.output, output)])

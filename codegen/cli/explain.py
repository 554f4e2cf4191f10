"""`codegen explain`."""

from argparse import Namespace

from codegen.cli.output import print_lines
from codegen.cli.parser import options_of, selection_of
from codegen.commands.check import explain
from codegen.diag.diagnostics import Report


def run(flags: Namespace, report: Report) -> None:
    choices = selection_of(flags), options_of(flags)
    print_lines([explain(flags.file, flags.stream, flags.args, flags.op, *choices, report)])

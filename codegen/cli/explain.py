"""`codegen explain`."""

from argparse import Namespace

from codegen.cli.output import print_lines
from codegen.cli.run import request_of
from codegen.commands.check import explain
from codegen.diag import Report


def run(flags: Namespace, report: Report) -> None:
    print_lines([explain(request_of(flags), flags.op, report)])

"""`codegen mlir`."""

from argparse import Namespace

from codegen.cli.output import write_outputs
from codegen.cli.parser import selection_of
from codegen.commands.mlir import mlir
from codegen.diag import Report


def run(arguments: Namespace, report: Report) -> None:
    write_outputs([(arguments.output, mlir(arguments.file, selection_of(arguments), report))])

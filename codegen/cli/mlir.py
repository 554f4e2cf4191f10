"""`codegen mlir`."""

from __future__ import annotations

import sys
from argparse import Namespace

from codegen.cli.parser import selection_of
from codegen.commands import compile as commands
from codegen.diag.diagnostics import Report
from codegen.support.files import STANDARD_STREAM


def run(arguments: Namespace, report: Report) -> None:
    path = None if arguments.output == STANDARD_STREAM else arguments.output
    text = commands.mlir(arguments.file, selection_of(arguments), report, path)
    if path is None:
        sys.stdout.buffer.write(text.encode())

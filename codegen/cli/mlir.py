"""`codegen mlir`."""

from __future__ import annotations

import sys
from argparse import Namespace

from codegen import commands
from codegen.cli.parser import selection_of
from codegen.diagnostics import Report
from codegen.files import STANDARD_STREAM


def run(arguments: Namespace, report: Report) -> None:
    path = None if arguments.output == STANDARD_STREAM else arguments.output
    text = commands.mlir(arguments.file, selection_of(arguments), report, path)
    if path is None:
        sys.stdout.buffer.write(text.encode())

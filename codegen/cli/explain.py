"""`codegen explain`."""

from __future__ import annotations

from argparse import Namespace

from codegen.checker.explain import explain
from codegen.cli.output import print_lines
from codegen.cli.parser import options_of, selection_of
from codegen.diag.diagnostics import Report
from codegen.driver.inputs import design_and_stream


def run(arguments: Namespace, report: Report) -> None:
    design, stream = design_and_stream(arguments.file, arguments.stream)
    choices = selection_of(arguments), options_of(arguments)
    print_lines([explain(design, stream, arguments.args, arguments.op, *choices, report)])

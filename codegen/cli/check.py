"""`codegen check`."""

from __future__ import annotations

from argparse import Namespace
from functools import partial

from codegen.checker.check import Request, check
from codegen.checker.verdict import summary
from codegen.cli import sim_options
from codegen.cli.output import print_lines
from codegen.cli.parser import options_of, selection_of
from codegen.diag.diagnostics import Report


def run(arguments: Namespace, report: Report) -> None:
    request = Request(
        selection_of(arguments),
        options_of(arguments),
        arguments.args,
        arguments.stream,
        partial(sim_options.equip, arguments=arguments),
        partial(sim_options.inputs, files=arguments.inputs),
        sim_options.flags(arguments),
    )
    verdict = check(arguments.file, request, report)
    report.errors = [item for item in verdict.diagnostics if item.severity == "error"]
    report.warnings = [item for item in verdict.diagnostics if item.severity != "error"]
    print_lines([verdict.to_json()] if arguments.format == "json" else summary(verdict))

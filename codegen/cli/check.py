"""`codegen check`."""

from argparse import Namespace

from codegen.checker.verdict import summary
from codegen.cli.output import print_lines
from codegen.cli.parser import options_of, selection_of
from codegen.cli.run import sim_options_of
from codegen.commands.check import CheckRequest, check
from codegen.diag.diagnostics import Report


def run(flags: Namespace, report: Report) -> None:
    choices = selection_of(flags), options_of(flags), sim_options_of(flags)
    verdict = check(CheckRequest(flags.file, flags.stream, flags.args, *choices), report)
    report.errors = [item for item in verdict.diagnostics if item.severity == "error"]
    report.warnings = [item for item in verdict.diagnostics if item.severity != "error"]
    print_lines([verdict.to_json()] if flags.format == "json" else summary(verdict))

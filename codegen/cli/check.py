"""`codegen check`."""

from argparse import Namespace

from codegen.checker.verdict import summary
from codegen.cli.output import print_lines
from codegen.cli.run import request_of
from codegen.commands.check import check
from codegen.diag import Code, Report

_UNDECIDED = 3


def run(flags: Namespace, report: Report) -> int | None:
    """Returns the exit status, unless errors decide that."""
    verdict = check(request_of(flags), report, flags.dispatches, flags.budget)
    report.errors = [item for item in verdict.diagnostics if item.severity == "error"]
    report.warnings = [item for item in verdict.diagnostics if item.severity != "error"]
    if flags.format == "json":
        print_lines([verdict.to_json()])
    elif not any(error.code == Code.USAGE for error in report.errors):  # That is no verdict.
        print_lines(summary(verdict))
    return _UNDECIDED if verdict.verdict == "undecided" else None

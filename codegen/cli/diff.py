"""`codegen diff`."""

from argparse import Namespace

from codegen.cli.output import print_lines
from codegen.cli.parser import selection_of
from codegen.commands.diff import diff
from codegen.diag import Report


def run(flags: Namespace, report: Report) -> int:
    """Returns the exit status."""
    found = diff(flags.file, flags.other, selection_of(flags), flags.loader, report)
    if found is None:
        print_lines(["the streams have the same effects"])
        return 0
    print_lines(["the streams differ:", *(f"  {line}" for line in found.text.split("\n"))])
    return 1

"""The `codegen` command. Each subcommand's module is imported only when it runs."""

from __future__ import annotations

import gc
import os
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import redirect_stdout, suppress
from importlib import import_module
from io import StringIO

from codegen.cli.output import print_message, standard_streams
from codegen.cli.parser import parse_arguments
from codegen.cli.progress import showing_progress
from codegen.diag import Code, CodegenError, Diagnostic, Report, start_of
from codegen.support.files import display_name

_SHOWN_PER_CODE = 100


def entry() -> int:
    """Runs `main` in a process of its own, which ends too soon for collecting cycles to pay."""
    gc.disable()
    with standard_streams():
        status = main()
    gc.freeze()
    return status


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit status: 0 done, 1 the input is at fault, 2 wrong usage, 3 undecided."""
    try:  # argparse would ignore a failure to print --help or --version, so we print them.
        with redirect_stdout(StringIO()) as text:
            arguments = parse_arguments(sys.argv[1:] if argv is None else argv)
    except SystemExit as exit:
        if exit.code:
            raise
        arguments = Namespace(command=None, file=None)
    report, printer, status = Report(), _Printer(), None
    if arguments.command == "run":  # It may take long, so its warnings come as they happen.
        report.on_warning = printer.show
    if arguments.command in ("run", "check"):
        gc.enable()
    try:
        # A reader such as `head` may have had enough.
        with suppress(BrokenPipeError), showing_progress(report):
            if arguments.command is None:
                sys.stdout.write(text.getvalue())
            else:
                status = import_module(f"codegen.cli.{arguments.command}").run(arguments, report)
            sys.stdout.flush()
    except CodegenError as error:
        report.add(error.diagnostics)
    except KeyboardInterrupt:
        return 130
    except OSError as error:
        message = f"cannot write it: {error.strerror or error}"
        report.error(Code.UNWRITABLE_OUTPUT, start_of("<stdout>"), message)
    except Exception as error:
        if os.environ.get("CODEGEN_TRACEBACK"):
            raise
        help = (
            "this is a fault of codegen; please report it, with the output of CODEGEN_TRACEBACK=1"
        )
        report.error(Code.INTERNAL, start_of(display_name(arguments.file or "")), repr(error), help)
    for remark in () if report.errors else dict.fromkeys(report.remarks):
        print_message(remark)
    printer.finish([*report.errors, *([] if report.on_warning else report.warnings)])
    statuses = (2 if error.code == Code.USAGE else 1 for error in report.errors)
    return max(statuses, default=status or 0)


class _Printer:
    """Prints the first diagnostics of each code, and counts the rest."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[str, str]] = Counter()

    def show(self, diagnostic: Diagnostic) -> None:
        self._counts[diagnostic.severity, diagnostic.code] += 1
        if self._counts[diagnostic.severity, diagnostic.code] <= _SHOWN_PER_CODE:
            print_message(diagnostic)

    def finish(self, diagnostics: Iterable[Diagnostic]) -> None:
        for diagnostic in diagnostics:
            self.show(diagnostic)
        for (severity, code), count in self._counts.items():
            if (more := count - _SHOWN_PER_CODE) > 0:
                print_message(f"... and {more} more of {severity}[{code}]")

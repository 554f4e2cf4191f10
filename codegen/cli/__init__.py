"""The `codegen` command. Each subcommand's module is imported only when it runs."""

from __future__ import annotations

import gc
import os
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from importlib import import_module

from codegen.cli.parser import parse_arguments
from codegen.cli.progress import showing_progress
from codegen.codes import Code
from codegen.diagnostics import CodegenError, Diagnostic, Report
from codegen.files import display_name
from codegen.source import start_of

_SHOWN_PER_CODE = 100


def entry() -> int:
    """`main` in a process of its own, which ends too soon for collecting cycles to pay."""
    gc.disable()
    status = main()
    gc.freeze()
    return status


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit status: 0 done, 1 the input is at fault, 2 wrong usage."""
    arguments = parse_arguments(sys.argv[1:] if argv is None else argv)
    report = Report()
    try:
        with showing_progress(report):
            import_module(f"codegen.cli.{arguments.command}").run(arguments, report)
        sys.stdout.flush()
    except CodegenError as error:
        report.add(error.diagnostics)
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # The reader, such as `head`, has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        report.error(Code.UNWRITABLE_OUTPUT, start_of("<stdout>"), f"cannot write it: {error}")
    except Exception as error:
        if os.environ.get("CODEGEN_TRACEBACK"):
            raise
        help = (
            "this is a fault of codegen; please report it, with the output of CODEGEN_TRACEBACK=1"
        )
        report.error(Code.INTERNAL, start_of(display_name(arguments.file)), repr(error), help)
    _show([*report.errors, *report.warnings])
    return max((2 if error.code == Code.USAGE else 1 for error in report.errors), default=0)


def _show(diagnostics: Iterable[Diagnostic]) -> None:
    counts: Counter[tuple[str, str]] = Counter()
    for diagnostic in diagnostics:
        counts[diagnostic.severity, diagnostic.code] += 1
        if counts[diagnostic.severity, diagnostic.code] <= _SHOWN_PER_CODE:
            print(diagnostic, file=sys.stderr)
    for (severity, code), count in counts.items():
        if count > _SHOWN_PER_CODE:
            print(f"... and {count - _SHOWN_PER_CODE} more of {severity}[{code}]", file=sys.stderr)

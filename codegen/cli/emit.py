"""`codegen emit`."""

from __future__ import annotations

from argparse import Namespace

from codegen.cli.parser import options_of, selection_of
from codegen.commands.emit import EmitOptions, emit
from codegen.diag import Report
from codegen.ir.control import Program
from codegen.ir.sequence import Sequence


def run(arguments: Namespace, report: Report) -> None:
    def print_ir(stage: str, unit: Sequence | Program) -> None:
        if arguments.print_ir in (stage, "all"):
            from codegen.ir.printer import format_ir

            print(f"// after {stage}\n{format_ir(unit)}")

    selection, options = selection_of(arguments), options_of(arguments)
    wanted = EmitOptions(*(getattr(arguments, field) for field in EmitOptions._fields))
    emit(arguments.file, arguments.output, selection, options, report, wanted, print_ir)

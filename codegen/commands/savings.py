"""The report of `--optimize`, for a stream with given arguments."""

from __future__ import annotations

from collections.abc import Callable

from codegen.diag import CodegenError, Report, printable
from codegen.driver.inputs import select
from codegen.driver.options import Options, Selection
from codegen.driver.pipeline import compile_entries
from codegen.ir.control import Program
from codegen.ir.module import Module
from codegen.txn.stream import Stream


def report_savings(
    module: Module,
    selection: Selection,
    build: Callable[[Program, Report], Stream],
    words: int,
    options: Options,
    report: Report,
) -> None:
    """Builds the plain stream too, to compare its length. It may be one that cannot be built."""
    (entry,) = select(module.entries, selection._replace(single=True))
    line = f"@{entry.name}: the optimised stream has {words:,} words"
    try:
        (plain,) = compile_entries(module, [entry], options._replace(optimize=False), Report())
        line += f", in place of {len(build(plain, Report()).words):,}"
    except CodegenError:
        line += ", and there is no plain one"
    report.remarks.append(printable(line))
    report.add_savings()

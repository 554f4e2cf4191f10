"""`codegen mlir`."""

from __future__ import annotations

from codegen.commands import Output
from codegen.diag.codes import Code
from codegen.diag.diagnostics import Report, error_at
from codegen.driver.inputs import read_file, select
from codegen.driver.options import Options, Selection
from codegen.driver.pipeline import compile_entries
from codegen.frontend import Input, place_of


def mlir(file: Input, selection: Selection, report: Report) -> Output:
    module = read_file(file, report)
    entries, texts = select(module.entries, selection), []
    compile_entries(module, entries, Options(), report)  # What we would refuse is not printed.
    for image in module.images:
        if image.to_mlir is None:
            raise error_at(Code.USAGE, place_of(file), "this is MLIR already", "pass a .py file")
        if sequences := [entry.read() for entry in entries if entry.device == image.name]:
            texts.append(image.to_mlir(sequences))
    return Output("\n".join(texts).encode(), [*module.files])

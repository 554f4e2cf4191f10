"""`codegen mlir`."""

from __future__ import annotations

from codegen.commands import Output
from codegen.diag import Code, Report, error_at
from codegen.driver.guesses import Guesses
from codegen.driver.inputs import read_file, select
from codegen.driver.options import Options, Selection
from codegen.driver.pipeline import compile_entries
from codegen.emit.mlir.sequence import to_mlir
from codegen.ir.module import Input, place_of


def mlir(file: Input, selection: Selection, report: Report) -> Output:
    module = read_file(file, report)
    entries, texts = select(module.entries, selection), []
    compile_entries(module, entries, Options(), report)  # What we would refuse is not printed.
    if module.is_mlir:
        raise error_at(Code.USAGE, place_of(file), "this is MLIR already", "pass a .py file")
    for image in module.images:
        if sequences := [entry.read() for entry in entries if entry.device == image.name]:
            if image.declarations.fifos and not image.loaded:
                Guesses(module, report).configuration(image)  # The fifos must fit their tiles.
            texts.append(to_mlir(image, sequences))
    return Output("\n".join(texts).encode(), [*module.files])

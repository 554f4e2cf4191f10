"""`codegen mlir`."""

from __future__ import annotations

from contextlib import nullcontext

from codegen.commands import Output
from codegen.diag import Code, Report, error_at
from codegen.driver.guesses import Guesses
from codegen.driver.inputs import read_file, select
from codegen.driver.options import Options, Selection
from codegen.driver.pipeline import compile_entries
from codegen.emit.mlir.sequence import to_mlir
from codegen.ir.module import Input, place_of


def mlir(file: Input, selection: Selection, report: Report) -> Output:
    """What we would refuse is not printed."""
    module = read_file(file, report)
    if any(
        image.declarations.registers is not None for image in module.images if not module.is_mlir
    ):
        message = "a design that is loaded from a container cannot be printed as MLIR"
        raise error_at(Code.USAGE, place_of(file), message, "load the design's .mlir file instead")
    entries, guesses = select(module.entries, selection), None
    if not module.is_mlir and not any(image.loaded for image in module.images):
        # The fifos must fit their tiles. The print has no ids, so aiecc may lower them otherwise.
        for image in (image for image in module.images if image.declarations.fifos):
            guesses = guesses or Guesses(module, report)
            guesses.configuration(image)
    with guesses.applied() if guesses else nullcontext():
        compile_entries(module, entries, Options(), report)
        if module.is_mlir:
            raise error_at(Code.USAGE, place_of(file), "this is MLIR already", "pass a .py file")
        sequences = [(entry.device, entry.read()) for entry in entries]
    texts = []
    for image in module.images:
        if own := [sequence for device, sequence in sequences if device == image.name]:
            texts.append(to_mlir(image, own))
    return Output("\n".join(texts).encode(), [*module.files])

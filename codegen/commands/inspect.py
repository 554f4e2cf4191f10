"""`codegen inspect`."""

from __future__ import annotations

from pathlib import Path

from codegen.diag import Code, Report, error_at
from codegen.driver.guesses import Guesses
from codegen.driver.inputs import choose_image, read_file
from codegen.emit.overview.facts import (
    Facts,
    array_facts,
    container_facts,
    design_facts,
    written_facts,
)
from codegen.emit.overview.text import title
from codegen.ir.module import NPUS, DeviceDecl, Input, Module
from codegen.support.files import StrPath, write_files
from codegen.support.plots import picture_format


def inspect(file: Input, device: str | None, picture: StrPath | None, report: Report) -> Facts:
    """Gives one device of a design, or all the PDIs of a container unless one is named."""
    format = "" if picture is None else picture_format(picture, "a picture")
    module = read_file(file, report, needs_sequence=False, device=device)
    container, guesses = module.container, Guesses(module, report)
    shows_all = container is not None and (device is None or device in NPUS)
    images = module.images if shows_all else [choose_image(module, device)]
    arrays = {image: _array(module, image, guesses) for image in images}
    if container is None:
        names = [entry.name for entry in module.entries if entry.device == images[0].name]
        with guesses.applied():
            facts = design_facts(images[0].declarations, names) | arrays[images[0]]
    elif shows_all and container.format == "full ELF":
        facts = container_facts(container) | {"pdis": {f".pdi.{i.id}": arrays[i] for i in images}}
    elif len(images) > 1:
        facts = container_facts(container) | {"pdis": {i.name: arrays[i] for i in images}}
    else:
        facts = container_facts(container) | arrays[images[0]]
    if picture is not None:
        from codegen.emit.overview.picture import draw

        if len(images) > 1:
            help = "choose one: " + "; ".join(f"--device {image.name}" for image in images[:10])
            raise error_at(Code.USAGE, images[0].loc, "a picture shows only one PDI", help)
        heading = f"{Path(images[0].loc.source.name).name}: {title(facts)}"
        content = draw(arrays[images[0]], heading, images[0].declarations.design.device, format)
        write_files({Path(picture): content}, module.files)
    return facts


def _array(module: Module, image: DeviceDecl, guesses: Guesses) -> Facts:
    configuration = guesses.configuration(image)
    with guesses.applied():
        facts = array_facts(image.declarations, configuration)
    return facts | (written_facts(module.container.written[image.name]) if module.container else {})

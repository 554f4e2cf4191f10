"""Keeps what the model chooses for a design apart from what the design's file says.

The passes for the model fill in places, addresses and ids, and the model's own sequences are
compiled against those. But a Python design outlives its models, and a stream that is written out
must not rest on their choices. So each model has its own copy of the attributes of every part,
and the parts show that copy only while the model reads them.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from itertools import product
from typing import Any

from codegen.diag import CodegenError, Loc, OpenChoices, Report
from codegen.driver.inputs import exclusive_use
from codegen.ir.configuration import Configuration, Depths
from codegen.ir.declarations import Declarations
from codegen.ir.deferred import defer, need
from codegen.ir.module import DeviceDecl, Module
from codegen.passes.design import run_design_passes
from codegen.passes.design.configure import configure
from codegen.passes.design.place_tiles import fifos_decided_by_placement


class Guesses:
    """One model's choices for the devices of a module."""

    def __init__(
        self, module: Module, report: Report, depths: Mapping[DeviceDecl, Depths] = {}
    ) -> None:
        self._module = module
        self._report = report
        self._configurations: dict[DeviceDecl, Configuration] = {}
        self._named: dict[DeviceDecl, list[int]] = {}
        self._is_applied = False
        with exclusive_use(module):
            sound = [i.contents for i in module.images if isinstance(i.contents, Declarations)]
            self._hidden = {part: _attributes(part) for each in sound for part in _parts(each)}
            with self.applied():  # A sequence of one device may run those of any other.
                for image, chosen in depths.items():
                    image.declarations.depths = chosen
                self._outcomes = {each: defer(run_design_passes, each, True) for each in sound}

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Inside it, the designs have this model's choices, and no other thread reads them."""
        with exclusive_use(self._module):
            if self._is_applied:
                yield
                return
            self._named.clear()
            self._exchange()
            try:
                yield
            finally:
                self._exchange()

    def _exchange(self) -> None:
        self._is_applied = not self._is_applied
        for part, attributes in self._hidden.items():
            self._hidden[part], part.__dict__ = part.__dict__, attributes

    def configuration(self, image: DeviceDecl) -> Configuration:
        """Gives what the model loads for a device."""
        if image not in self._configurations:
            need(self._outcomes[image.declarations])
            with self.applied():
                configuration = configure(image.declarations, self._report)
                configuration.placed_fifos = fifos_decided_by_placement(image.declarations)
            self._configurations[image] = configuration
        return self._configurations[image]

    def configuration_with(self, image: DeviceDecl, depths: Depths) -> Configuration:
        """Gives what the model would load if some fifos had other depths."""
        assert not self._is_applied
        return Guesses(self._module, Report(), {image: depths}).configuration(image)

    def require_places(self, image: DeviceDecl, stream: Loc) -> None:
        """A foreign stream names tiles by their positions, which need not be the model's."""
        with self.applied():
            guessed = [tile for tile in image.declarations.tiles if tile.is_guessed]
        if guessed:
            choices = [f"the place of {tile.name}" for tile in guessed]
            raise CodegenError([OpenChoices(stream, choices, [(guessed[0].loc, "declared here")])])

    def named_addresses(self, image: DeviceDecl) -> list[int]:
        """Lists the guessed buffers and locks that the sequences have named, by array address."""
        if image not in self._named:
            with self.applied():
                self._named[image] = list(_named_addresses(image.declarations))
        return self._named[image]


def _named_addresses(declarations: Declarations) -> Iterator[int]:
    for buffer in declarations.buffers:
        if buffer.is_guessed and buffer.is_named:
            local = buffer.local(buffer.loc)
            yield local.tile.address + local.address
    for lock in declarations.locks:
        if lock.is_guessed and lock.is_named:
            yield lock.lock(lock.loc).address


def _parts(declarations: Declarations) -> Iterator[object]:
    """Yields each object that a pass for the model may change."""
    design = declarations.design
    yield from (
        declarations,
        design,
        *declarations.tiles,
        *declarations.buffers,
        *declarations.locks,
    )
    for column, row in product(range(design.device.columns), range(design.device.rows)):
        yield design.tile(column, row)


def _attributes(part: object) -> dict[str, Any]:
    """Private containers stay shared, since they give each tile and channel its identity."""
    return {
        name: copy(value) if isinstance(value, list | dict | set) and name[0] != "_" else value
        for name, value in vars(part).items()
    }

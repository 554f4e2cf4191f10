"""Chooses the programs that are loaded into the cores: whole for a run, or reduced for a check."""

from __future__ import annotations

from typing import Literal
from weakref import WeakKeyDictionary

from codegen.diag import Loc
from codegen.ir.configuration import Configuration, Core, Instruction, KernelCall
from codegen.ir.design import Tile
from codegen.passes.cores.directions import with_directions
from codegen.passes.cores.reduce import Knowledge, reduce_cores
from codegen.passes.cores.speculation import mark_speculative_loads
from codegen.sim.core_rates import core_with_rates
from codegen.sim.kernels import Kernel, kernel_for

Detail = Literal["all", "data", "steering"]
"""A check first computes only what steers. If that depends on data, it computes all that it can."""

Place = tuple[int, int]


class CorePrograms:
    def __init__(self, kernels: dict[str, Kernel]) -> None:
        self.has_data = False
        """The user has given inputs, which may decide a core's addresses."""
        self.prolongs = False
        """A check has the last loop of each core go on for ever."""
        self.rates: dict[Place, str] = {}
        self._kernels = kernels
        self._made = WeakKeyDictionary[Configuration, dict[object, list[Core]]]()

    def of(self, configuration: Configuration, detail: Detail) -> list[Core]:
        """The cores of the file come first, in their order."""
        made = self._made.setdefault(configuration, {})
        key = detail, tuple(self.rates.items()), self.prolongs and detail != "all"
        if key not in made and detail == "all":
            made[key] = self._whole(configuration)
        elif key not in made:
            knowledge = Knowledge(detail == "data", self.has_data, self._is_bound, self._takes_core)
            knowledge = knowledge._replace(prolongs=self.prolongs)
            made[key] = reduce_cores(configuration, self.of(configuration, "all"), knowledge)
        return made[key]

    def needs_skipping(self, configuration: Configuration) -> bool:
        """Tells whether some core has code that the model can only skip, or lacks its code."""
        return any(core.refusals or core.is_opaque for core in self.of(configuration, "all"))

    def _whole(self, configuration: Configuration) -> list[Core]:
        cores = {core.tile: mark_speculative_loads(core) for core in with_directions(configuration)}
        if len(cores) < len(configuration.cores):
            return configuration.cores  # The loader reports the tile that has two.
        for tile, loc in _abandoned_tiles(configuration).items():
            code = [Instruction(name, 64, 0, 0, 0, 0, loc) for name in ("OPAQUE", "END")]
            cores[tile] = Core(tile, code, [0], [], loc, {}, {})
        for tile, core in cores.items():
            if core.is_opaque and (rates := self.rates.get((tile.column, tile.row))) is not None:
                cores[tile] = core_with_rates(configuration, tile, rates, core.loc)
        return [*cores.values()]

    def _is_bound(self, call: KernelCall) -> bool:
        return call.name in self._kernels or call.source is not None

    def _takes_core(self, call: KernelCall) -> bool:
        is_python = call.name in self._kernels or callable(call.source)
        kernel = kernel_for(call, self._kernels) if is_python else None
        return kernel is not None and kernel.takes_core


def _abandoned_tiles(configuration: Configuration) -> dict[Tile, Loc]:
    """A file without any core may still have tiles whose locks only a core could hand back.

    A container leaves no core out, so those that it does not enable do not run.
    """
    if configuration.cores or configuration.is_open or configuration.registers is not None:
        return {}
    bds = [bd for bd in configuration.bds if bd.tile.kind.is_core]
    released = {
        (bd.tile, bd.fields["lock_release_id"]) for bd in bds if bd.fields.get("lock_release_value")
    }
    found: dict[Tile, Loc] = {}
    for bd in bds:
        wanted = bd.tile, bd.fields.get("lock_acquire_id")
        if bd.fields.get("lock_acquire") and wanted not in released:
            found.setdefault(bd.tile, bd.loc)
    for flow in configuration.flows:
        for tile in filter(None, (flow.source_core, flow.destination_core)):
            found.pop(tile, None)
    return found

"""The sequences of one device, each compiled when it is first wanted."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from codegen.analysis.backends import for_stream
from codegen.devices import Device
from codegen.diag import Code, Report, error_at, start_of
from codegen.driver.guesses import Guesses
from codegen.driver.inputs import select
from codegen.driver.options import Options, Selection
from codegen.driver.pipeline import compile_entries, for_firmware
from codegen.ir.configuration import Configuration
from codegen.ir.control import Program
from codegen.ir.deferred import undecidable
from codegen.ir.design import HostBuffer
from codegen.ir.module import DeviceDecl, Module, SequenceDecl
from codegen.jit.builder import CompiledBuilder
from codegen.passes.control.direct import at_addresses
from codegen.sim.firmware import CompiledFirmware, CompiledGroup
from codegen.sim.replicas import misplaced_buffers
from codegen.support.files import StrPath
from codegen.txn.stream import Stream
from codegen.txn.table import table_of

if TYPE_CHECKING:
    from codegen.profile.ct.reader import Script
    from codegen.sim.profiling import Recorder


class Programs:
    """They rest on the model's guesses, so their streams are fit for that model alone."""

    def __init__(
        self,
        module: Module,
        image: DeviceDecl,
        options: Options,
        guesses: Guesses,
        host_address: Callable[[int], int],
    ) -> None:
        """`host_address` says where the array of the model sees each buffer."""
        self.options = options
        self.entries = [entry for entry in module.entries if entry.device == image.name]
        self._module = module
        self._guesses = guesses
        self._host_address = host_address
        self._loc = image.loc
        self._script: Script | None = None
        self._programs: dict[SequenceDecl, Program] = {}
        self._direct: dict[SequenceDecl, Program] = {}
        self._builders: dict[SequenceDecl, CompiledBuilder] = {}
        self._firmware: dict[SequenceDecl, CompiledFirmware] = {}

    def entry(self, sequence: str | None) -> SequenceDecl:
        if not self.entries:
            help = "pass a design with an aie.runtime_sequence, or give a stream to run"
            raise error_at(Code.NO_SEQUENCE, self._loc, "the device has no sequence", help)
        return select(self.entries, Selection(None, sequence, single=True))[0]

    def buffers(self, sequence: str | None) -> tuple[HostBuffer, ...]:
        with self._guesses.applied():
            return self.entry(sequence).read().buffers

    def program(self, sequence: str | None, report: Report) -> Program:
        entry = self.entry(sequence)
        if entry not in self._programs:
            with self._guesses.applied():
                (program,) = compile_entries(
                    self._module, [entry], self.options, report, guesses=self._guesses
                )
            self._programs[entry] = program
        return self._programs[entry]

    def for_stream(self, sequence: str | None, report: Report) -> Program:
        """Streams are built from this. For the loader direct, it has the model's addresses."""
        program = for_stream(self.program(sequence, report))
        if self.options.loader != "direct":
            return program
        entry, aperture = self.entry(sequence), program.design.device.aperture
        if entry not in self._direct:
            self._direct[entry] = at_addresses(program, lambda k: self._host_address(k) - aperture)
        return self._direct[entry]

    def require_loadable(self, stream: Stream) -> None:
        """Takes a stream that was built elsewhere."""
        if self.options.loader == "table":
            table_of(stream)
        elif self.options.loader == "direct":
            message = "a stream with final addresses does not say where its buffers are"
            help = "pass only the design, or a stream that is built for another loader"
            raise undecidable(Code.NOT_MODELLED, start_of(stream.name), message, help)

    def named(self, sequence: str | None, values: Sequence[int]) -> dict[str, int]:
        """Gives a call's values under the names of their scalars. A finished stream has none."""
        scalars = self.program(sequence, Report()).scalars if values else ()
        return {scalar.name: value for scalar, value in zip(scalars, values, strict=True)}

    def builder(self, sequence: str | None, report: Report) -> CompiledBuilder:
        entry, program = self.entry(sequence), self.for_stream(sequence, report)
        if entry not in self._builders:
            report.activity = "compiling the C", None
            self._builders[entry] = CompiledBuilder(program, self.options.loader)
        return self._builders[entry]

    def firmware(
        self, sequence: str | None, loaded: Configuration, report: Report
    ) -> CompiledFirmware:
        entry, program = self.entry(sequence), self.program(sequence, report)
        if entry not in self._firmware:
            report.activity = "compiling the C", None
            kind = CompiledGroup if program.needs_firmware else CompiledFirmware
            with self._guesses.applied():
                if program.group.controllers > 1:
                    report.add(misplaced_buffers(entry.read(), loaded))
                self._firmware[entry] = kind(for_firmware(program, report))
        return self._firmware[entry]

    def load_script(self, path: StrPath, device: Device) -> None:
        """Has each run carry out a CT script. Call this before any sequence is compiled."""
        from codegen.profile.ct.reader import read_script
        from codegen.profile.texts import read_source

        if self.options.profile is not None:
            message = "a CT script and a profile would program the same counters"
            raise error_at(Code.USAGE, self._loc, message)
        script = self._script = read_script(read_source(path, Code.BAD_SAMPLES))
        if script.device and script.device.is_ve2 != device.is_ve2:
            message = f"the script is for {script.device.name}, not {device.name}"
            raise error_at(Code.USAGE, script.loc, message)
        self.options = self.options._replace(marks_layers=True)

    def recorder_for(self, program: Program) -> Recorder | None:
        if program.probes is None:
            return None
        from codegen.sim.profiling import OwnProbes, ScriptRun

        if self._script:
            return ScriptRun(self._script, program.group)
        return OwnProbes(program.probes, program.loc)

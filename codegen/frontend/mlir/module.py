"""A whole file: its devices and their sequences, each read only when it is asked for."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from codegen.diag.codes import Code
from codegen.diag.diagnostics import Report, error_at
from codegen.diag.source import Loc, Source, start_of
from codegen.frontend import DeviceDecl, Module, SequenceDecl
from codegen.frontend.mlir import ops
from codegen.frontend.mlir.body import SequenceReader
from codegen.frontend.mlir.device import DeviceReader
from codegen.frontend.mlir.parameters import Parameters
from codegen.frontend.mlir.record import Op
from codegen.frontend.mlir.scanner import Scanner
from codegen.support.files import decode_text

if TYPE_CHECKING:
    from codegen.ir.configuration import Configuration, Flow

_OTHER_FORMATS = (
    (b"ML\xefR", "MLIR bytecode", "print it as text first: aie-opt FILE -o design.mlir"),
    (b"xclbin", "an xclbin", "pass the .mlir file that it was built from"),
    (b"\x7fELF", "an ELF file", "pass the .mlir file that it was built from"),
    (b"\x1f\x8b", "compressed with gzip", "unpack it first"),
    (b"PK\x03\x04", "a zip archive", "unpack it first"),
)


def read_devices(name: str, data: bytes, report: Report) -> dict[str, DeviceReader]:
    scanner = Scanner(_source(name, data))
    scanner.source.origin_of = partial(ops.origin, scanner)
    devices: dict[str, DeviceReader] = {}
    parameters = Parameters(scanner)
    for op in _outer_ops(scanner):
        if op.name == "aie.device":
            device = DeviceReader(scanner, op, len(devices) + 1, devices, parameters, report)
            if device.name in devices:
                raise error_at(
                    Code.REDEFINED_NAME,
                    op.loc,
                    f"there are two devices named @{device.name}",
                    "name one: aie.device(...) @other { ... }",
                    [(devices[device.name].loc, "the first is here")],
                )
            devices[device.name] = device
        elif op.name == "aiex.scratchpad_parameter":
            parameters.declare(op)
        elif op.name == "aie.runtime_sequence":
            raise op.error(Code.SYNTAX, "a runtime sequence must stand inside an aie.device")
    return devices


def read_module(name: str, data: bytes, report: Report, needs_sequence: bool = True) -> Module:
    """A file with at least one device, and at least one sequence if that is needed."""
    devices, reader = read_devices(name, data, report), SequenceReader(report)
    entries = [
        SequenceDecl(device.name, name, op.loc, partial(reader.read, device, name))
        for device in devices.values()
        for name, op in device.sequences.items()
    ]
    if not (entries if needs_sequence else devices):
        for device in devices.values():
            device.design  # noqa: B018  (A device that we cannot serve is the deeper cause.)
        raise error_at(
            Code.NO_SEQUENCE,
            next((device.loc for device in devices.values()), start_of(name)),
            f"the file has no {'aie.runtime_sequence' if devices else 'aie.device'}",
            "pass a design with an aie.runtime_sequence inside an aie.device",
        )
    return Module(entries, list(map(_image, devices.values())), [name])


def _image(d: DeviceReader) -> DeviceDecl:
    return DeviceDecl(
        d.name, d.loc, lambda: d.device, partial(_configuration, d), partial(_flows, d)
    )


def _configuration(device: DeviceReader) -> Configuration:
    from codegen.frontend.mlir.configuration import read_configuration

    return read_configuration(device)


def _flows(device: DeviceReader) -> list[Flow]:
    from codegen.frontend.mlir.configuration import read_flows

    return read_flows(device)


def _source(name: str, data: bytes) -> Source:
    for magic, what, way_out in _OTHER_FORMATS:
        if data.startswith(magic):
            raise error_at(Code.NOT_MLIR, start_of(name), f"this is {what}, not MLIR text", way_out)
    text = decode_text(data)
    if "\0" in text:
        help = "if it is an instruction stream, `codegen disasm` prints it"
        place = Loc(Source(name, text), text.index("\0"))
        raise error_at(Code.NOT_MLIR, place, "a NUL byte: this is binary data, not MLIR text", help)
    if not text or text.isspace():
        raise error_at(Code.NO_SEQUENCE, start_of(name), "the file is empty")
    return Source(name, text)


def _outer_ops(s: Scanner) -> Iterator[Op]:
    """The ops outside devices, in order, through any modules."""
    wanted = ("module", "aie.device", "aiex.scratchpad_parameter")

    def flattened(op: Op) -> Iterator[Op]:
        if op.name != "module":
            yield op
            return
        for region in op.fields["$regions"]:
            for inner in ops.ops_in(s, region, wanted):
                yield from flattened(inner)

    while s.pos < len(s.text):
        if s.sees("{-#"):  # File metadata, such as resources.
            s.region()
        elif not ops.read_alias(s):
            op = ops.read_op(s, wanted)
            pos = s.pos
            yield from flattened(op)
            s.pos = pos

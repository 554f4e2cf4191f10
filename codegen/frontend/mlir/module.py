"""Reads a whole file: the declarations of its devices at once, and its sequences on demand."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial

from codegen.diag import Code, CodegenError, Report, Source, error_at, start_of
from codegen.frontend.mlir import ops
from codegen.frontend.mlir.body import SequenceReader
from codegen.frontend.mlir.declarations import read_declarations
from codegen.frontend.mlir.device import DeviceReader, name_of
from codegen.frontend.mlir.parameters import Parameters
from codegen.frontend.mlir.record import Op
from codegen.frontend.mlir.scanner import Scanner
from codegen.ir.deferred import defer, need, undecidable
from codegen.ir.module import DeviceDecl, LoadedText, Module, SequenceDecl
from codegen.support.formats import CONTAINERS, Kind, text_source

_ADVICE = {
    Kind.MLIR_BYTECODE: "print it as text first: aie-opt FILE -o design.mlir",
    **dict.fromkeys(CONTAINERS, "pass the .mlir file that it was built from"),
    Kind.BINARY: "if it is an instruction stream, `codegen disasm` prints it",
}
_FIRST_OP = re.compile(r'^[ \t]*+(?:"?(?:builtin\.)?module|"?aie\.device)\b', re.MULTILINE).search


def read_module(name: str, data: bytes, report: Report, needs_sequence: bool = True) -> Module:
    """The file must have at least one device, and at least one sequence if that is needed."""
    devices, reader = _read_devices(name, data), SequenceReader(report)
    entries = [
        SequenceDecl(device.name, name, op.loc, partial(reader.read, device, name))
        for device in devices
        for name, op in device.sequences.items()
    ]
    if not devices:
        help = "pass a design with an aie.runtime_sequence inside an aie.device"
        raise error_at(Code.NO_SEQUENCE, start_of(name), "the file has no aie.device", help)
    if needs_sequence and not entries:
        for device in devices:
            need(device.contents)  # A device that we cannot serve is the deeper cause.
        message = "the file has no aie.runtime_sequence"
        help = "add one; or give run and check the design's finished stream, with --stream"
        raise undecidable(Code.NO_SEQUENCE, devices[0].loc, message, help)
    images = [DeviceDecl(device.name, device.loc, device.contents) for device in devices]
    return Module(entries, images, [name], is_mlir=True)


def load_devices(name: str, data: bytes) -> list[DeviceDecl]:
    """Gives each device with the text around it, for a Python design that adds sequences."""
    return [DeviceDecl(d.name, d.loc, d.contents, _text_of(d)) for d in _read_devices(name, data)]


def _text_of(device: DeviceReader) -> LoadedText:
    values = {f"%{value}": f"%{value}" for value in device.values}
    values |= {name_of(op): f"%{op.results[0]}" for op in device.values.values()}
    return LoadedText(
        text=device.scanner.text,
        end=device.end,
        sequences={n: range(op.loc.offset, device.ends[op]) for n, op in device.sequences.items()},
        has_other_devices=len(device.siblings) > 1,
        values=values,
        barriers=[name_of(op) for op in device.declared("ctl.barrier")],
    )


def _read_devices(name: str, data: bytes) -> list[DeviceReader]:
    source = text_source(name, data, Code.NOT_MLIR, "MLIR text", _ADVICE)
    if not source.text or source.text.isspace():
        raise error_at(Code.NO_SEQUENCE, start_of(name), "the file is empty")
    try:
        return _devices_in(source)
    except CodegenError as error:
        raise _log_lines(source, error) or error from None


def _log_lines(source: Source, error: CodegenError) -> CodegenError | None:
    """A script that prints its design may have printed other things first."""
    first, loc = _FIRST_OP(source.text), error.diagnostics[0]._loc
    line = source.start_of_line(loc.line)
    if not first or loc.offset >= first.start() or source.text[line.offset] in "#!":
        return None
    start = source.line(first.start())
    message = f"this looks like a line of a log, above the MLIR that starts in line {start}"
    help = "delete such lines, and have the script that wrote the file print them to stderr"
    return error_at(Code.NOT_MLIR, line, message, help)


def _devices_in(source: Source) -> list[DeviceReader]:
    scanner = Scanner(source)
    source.origin_of = partial(ops.origin, scanner)
    devices: dict[str, DeviceReader] = {}
    parameters = Parameters(scanner)
    for op in _outer_ops(scanner):
        if op.name == "aie.device":
            device = DeviceReader(scanner, op, devices, parameters)
            if device.name in devices:
                raise error_at(
                    Code.REDEFINED_NAME,
                    op.loc,
                    f"there are two devices named @{device.name}",
                    "name one: aie.device(...) @other { ... }",
                    [(devices[device.name].loc, "the first is here")],
                )
            devices[device.name] = device
            device.contents = defer(read_declarations, device)
        elif op.name == "aiex.scratchpad_parameter":
            parameters.declare(op)
        elif op.name == "AIE.device":
            message = "the spellings of 2023, such as AIE.device, are not supported"
            raise op.error(Code.UNSUPPORTED_OP, message, "generate it with a later mlir-aie")
        elif op.name == "aie.runtime_sequence":
            raise op.error(Code.SYNTAX, "a runtime sequence must stand inside an aie.device")
    return list(devices.values())


def _outer_ops(s: Scanner) -> Iterator[Op]:
    """Yields the ops outside devices, in order, through any modules."""
    wanted = ("module", "aie.device", "aiex.scratchpad_parameter")

    def flattened(op: Op) -> Iterator[Op]:
        if op.name != "module":
            yield op
            return
        for region in op.fields["$regions"]:
            for inner in ops.ops_in(s, region, wanted):
                yield from flattened(inner)

    while s.pos < len(s.text):
        if s.sees("{-#"):  # This is metadata of the file, such as resources.
            s.region()
        elif not ops.read_alias(s):
            op = ops.read_op(s, wanted)
            pos = s.pos
            yield from flattened(op)
            s.pos = pos

"""`codegen convert`."""

from __future__ import annotations

from codegen.commands import Output
from codegen.devices.txn import Loader
from codegen.diag import Code, Report, error_at, start_of
from codegen.driver.options import Selection
from codegen.support.formats import Format, Version
from codegen.support.gc import gc_disabled
from codegen.txn.compare import first_difference
from codegen.txn.formats import file_content
from codegen.txn.ops import Opcode
from codegen.txn.patches import aperture_in, loader_of, patches
from codegen.txn.reader import StreamInput, read_stream
from codegen.txn.rewrite import for_loader, in_version
from codegen.txn.stream import Stream

_POINTEES: dict[int, str] = {Opcode.LOADPDI: "PDI", Opcode.CREATE_SCRATCHPAD: "scratchpad"}


@gc_disabled()
def convert(
    file: StreamInput,
    format: Format,
    version: Version | None,
    selection: Selection,
    loader: Loader | None,
    report: Report,
) -> Output:
    """`loader` is that of the bare stream, if exactly one side is an ELF."""
    source = stream = read_stream(file, selection.device, selection.sequence)
    source.verify(report)
    is_reloaded = source.is_elf or format == "elf"
    if is_reloaded:
        old = loader_of(source, loader, report)
        new: Loader = "elf" if format == "elf" else loader or "xclbin"
        stream = for_loader(source, old, new)
    if version not in (None, stream.header.version):
        stream = in_version(stream, version)
    content = file_content(stream, format, report)
    if is_reloaded:
        _check_effects(source, content, (old, new))
        _tell_of_aperture(source, old, new, report)
    if source.is_elf and format != "elf":
        _warn_of_pointers(source, report)
    return Output(content, [] if isinstance(file, bytes | bytearray | memoryview) else [file])


def _check_effects(source: Stream, content: bytes, loaders: tuple[Loader, Loader]) -> None:
    """A relocation acts with its block write, and a patch op where it stands."""
    result = read_stream(content)
    result.name = "the result"
    if found := first_difference(source, result, loaders, Report()):
        loc = start_of(source.name)
        message = "the converted stream would do something else"
        help = "let each patch follow the block write of its descriptor at once"
        raise error_at(
            Code.BAD_PATCH, loc, message, help, [(loc, t) for t in found.text.split("\n")]
        )


def _tell_of_aperture(source: Stream, old: Loader, new: Loader, report: Report) -> None:
    device = source.header.device
    if old != new and any(aperture_in("xclbin", device, p.buffer) for p in patches(source)):
        change = "now hold" if new == "xclbin" else "no longer hold"
        report.remarks.append(f"offsets from buffer 5 on {change} the aperture of --loader xclbin")


def _warn_of_pointers(source: Stream, report: Report) -> None:
    for op in source.ops(Report()):
        if what := _POINTEES.get(op.opcode):
            message = f"{op.form.name} gets the address of its {what} only in an ELF"
            help = "the bare stream must be packaged again before it can run"
            report.warn(Code.XRT_DIFFERS, start_of(source.name), message, help)

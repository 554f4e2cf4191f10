"""Reads a container as a module, which has a device for each PDI and no sequences."""

from __future__ import annotations

from codegen.devices import DEVICES, Device, split_address
from codegen.diag import Code, Loc, Source, error_at, start_of
from codegen.frontend.xclbin.array_state import ArrayState
from codegen.frontend.xclbin.cdo import Allowance, Write, cdo_writes, pdi_writes
from codegen.frontend.xclbin.containers import Contents, read_full_elf, read_xclbin
from codegen.frontend.xclbin.declarations import read_declarations
from codegen.frontend.xclbin.span import Span
from codegen.ir.module import NPUS, Container, DeviceDecl, Module, pdi_name
from codegen.ir.switches import Tracer
from codegen.support.formats import Kind, kind_of

_WIDEST_NPU1 = 5
"""npu1 has a fifth column without a shim DMA, which old partitions include."""
_FORMATS = {Kind.XCLBIN: "xclbin", Kind.ELF: "full ELF", Kind.PDI: "PDI", Kind.CDO: "CDO"}


def read_container(
    name: str, data: bytes, npu: str | None = None, generation: int | None = None
) -> Module:
    """`npu` is the user's word, and `generation` that of a stream that is given beside the file.

    If nothing says which NPU it is for, `container.npu` is None and the devices are npu2's. The
    two have the same registers, so such a module can be shown, but it must not be run.
    """
    kind, file = kind_of(data), Span.of(name, data, Code.BAD_CONTAINER)
    writes_of = cdo_writes if kind is Kind.CDO else pdi_writes
    if kind is Kind.XCLBIN:
        contents = read_xclbin(file)
    elif kind is Kind.ELF:
        contents = read_full_elf(file)
    else:
        contents = Contents({1: file}, [])
    _require_room(contents, file)
    allowance = Allowance()
    writes = {id: list(writes_of(pdi, allowance)) for id, pdi in contents.pdis.items()}
    npu, reason = _npu_of(name, contents, contents.columns or _width(writes[1]), npu, generation)
    device, source = _partition(npu or "npu2", contents.columns), Source(name, "")
    container = Container(
        _FORMATS[kind], npu, reason, contents.columns, contents.start_columns, contents.kernels, {}
    )
    tracer, images, words = Tracer(device), [], 0
    for id in contents.pdis:
        state = ArrayState(source, device, words)
        for write in writes[id]:
            state.apply(write)
        words, title = state.words, pdi_name(id)
        image = DeviceDecl(title, Loc(source, 0), read_declarations(title, state, tracer), id=id)
        images.append(image)
        container.written[title] = state.summary()
    return Module([], images, [name], container=container)


def _require_room(contents: Contents, file: Span) -> None:
    """PDIs that shared their bytes could make a small file take long."""
    place, most = start_of(file.file), DEVICES["npu2"].columns
    if not contents.pdis:
        raise error_at(Code.BAD_CONTAINER, place, "the file holds no PDI, so it configures nothing")
    if sum(pdi.size for pdi in contents.pdis.values()) > file.size:
        raise error_at(Code.BAD_CONTAINER, place, "the file's PDIs overlap one another")
    if contents.columns is not None and not 1 <= contents.columns <= most:
        message = f"the partition is {contents.columns} columns wide; an NPU's has 1 to {most}"
        raise error_at(Code.UNSUPPORTED_DEVICE, place, message)


def _width(writes: list[Write]) -> int:
    """A bare PDI or CDO does not give its width, but it is at least that of what it writes."""
    return 1 + max((split_address(write.address)[0] for write in writes), default=0)


def _npu_of(
    name: str, contents: Contents, width: int, given: str | None, generation: int | None
) -> tuple[str | None, str]:
    """Gives the NPU and the reason. All that says something must agree."""
    names = {DEVICES[npu].generation: npu for npu in NPUS}
    claims = {given: "--device"} if given else {}
    for number in sorted(contents.generations | ({generation} if generation else set())):
        if number not in names:
            message = f"the stream is for generation {number}, which is neither npu1 nor npu2"
            raise error_at(Code.UNSUPPORTED_DEVICE, start_of(name), message)
        claims.setdefault(names[number], "a stream's header")
    if width > _WIDEST_NPU1:
        claims.setdefault("npu2", f"the width of {width} columns")
    if len(claims) > 1:
        message = ", but ".join(f"{reason} says {npu}" for npu, reason in claims.items())
        raise error_at(Code.UNSUPPORTED_DEVICE, start_of(name), message)
    return next(iter(claims.items()), (None, ""))


def _partition(npu: str, columns: int | None) -> Device:
    whole = DEVICES[npu]
    return DEVICES.get(f"{npu}_{columns}col") or whole._replace(columns=columns or whole.columns)

"""The loaders' rules for the patches of a stream whose buffers have no known size."""

from __future__ import annotations

from collections.abc import Sequence

from codegen.devices import Device, txn
from codegen.devices.txn import Loader, Opcode
from codegen.diag.codes import Code
from codegen.diag.diagnostics import Report
from codegen.diag.source import start_of
from codegen.ir.design import HostBuffer
from codegen.sim import arrays
from codegen.support import limits
from codegen.txn.reader import Stream

_ROOM = 1 << 31
"""Beyond the furthest patch, for the transfer that starts there."""


def room_for_buffers(
    stream: Stream,
    buffers: Sequence[HostBuffer],
    given: list[object],
    device: Device,
    loader: Loader,
    report: Report,
) -> None:
    """Fills in the buffers that have no size. Refuses offsets that are for the other loader."""
    loc, furthest = start_of(stream.name), [0] * len(buffers)
    for count, (_, op) in enumerate(stream.ops(Report())):
        if op[0] & 0xFF == Opcode.DDR_PATCH and op[8] < len(buffers):
            number, offset = op[8], op[10] | op[11] << 32
            is_beyond = device.aperture and number >= txn.FIRMWARE_PATCHED_BUFFERS
            has_aperture = offset >= device.aperture
            if (
                is_beyond
                and has_aperture != (loader == "xclbin")
                and not _holds(buffers[number], offset, loader)
            ):
                fault = (
                    "has the aperture offset, which XRT adds again"
                    if has_aperture
                    else "lacks the aperture offset"
                )
                message = (
                    f"with --loader {loader}, the patch of buffer {number} {fault} (op {count})"
                )
                report.error(Code.BAD_PATCH, loc, message, "the stream is for the other loader")
                report.raise_errors()
            furthest[number] = max(furthest[number], offset)
    given += [None] * (len(buffers) - len(given))
    for k, buffer in enumerate(buffers):
        if buffer.size_bytes is None and given[k] is None:
            given[k] = arrays.zeros(
                min(furthest[k] + _ROOM, limits.HOST_BUFFER_BYTES), loc, buffer.name
            )


def _holds(buffer: HostBuffer, offset: int, loader: Loader) -> bool:
    return loader == "elf" and offset < (buffer.size_bytes or 0)

"""The loaders' rules for the patches of a stream whose buffers have no known size."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy

from codegen.devices import Device, txn
from codegen.devices.txn import Loader
from codegen.diag import Code, error_at, start_of
from codegen.driver.options import Options
from codegen.ir.deferred import undecidable
from codegen.ir.design import HostBuffer
from codegen.support import limits
from codegen.txn.patches import patches
from codegen.txn.stream import Stream

_ROOM = 1 << 31
"""A buffer gets so many bytes beyond its furthest patch, for the transfer that starts there."""


def with_sizes(
    stream: Stream, buffers: Sequence[HostBuffer], device: Device, options: Options
) -> list[HostBuffer]:
    """Gives room to the buffers that have no size. Refuses offsets for the other loader."""
    loc, furthest, loader = start_of(stream.name), [0] * len(buffers), options.loader
    if stream.is_elf:
        loader = "elf"
    for patch in patches(stream):
        number, offset = patch.buffer, patch.offset
        if number >= len(buffers):
            continue
        if fault := _aperture_fault(number, buffers[number], offset, device, loader):
            message = (
                f"with --loader {loader}, the patch of buffer {number} {fault} (op {patch.op})"
            )
            if options.loader_is_stated or stream.is_elf:
                raise error_at(Code.BAD_PATCH, loc, message, "the stream is for the other loader")
            help = "it suits --loader elf; say with --loader how the host loads it"
            raise undecidable(Code.BAD_PATCH, loc, message, help)
        furthest[number] = max(furthest[number], offset)
    sized = list(map(copy, buffers))
    for buffer, offset in zip(sized, furthest, strict=True):
        if buffer.size_bytes is None:
            buffer.size_bytes = min(offset + _ROOM, limits.HOST_BUFFER_BYTES)
    return sized


def _aperture_fault(
    number: int, buffer: HostBuffer, offset: int, device: Device, loader: Loader
) -> str | None:
    if not device.aperture or number < txn.FIRMWARE_PATCHED_BUFFERS:
        return None
    if loader == "xclbin":
        return "lacks the aperture offset" if offset < device.aperture else None
    is_too_far = offset >= max(device.aperture, buffer.size_bytes or 0)
    return "has the aperture offset, which XRT adds again" if is_too_far else None

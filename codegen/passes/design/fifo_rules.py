"""Refuses the fifos and links that no lowering could serve, or that mlir-aie lowers wrongly."""

from __future__ import annotations

from collections.abc import Mapping

from codegen.devices import tiles as hw
from codegen.diag import Code, CodegenError, error_at
from codegen.ir.fifos import FifoDecl, FifoEnd, LinkDecl


def fault(code: Code, fifo: FifoDecl, problem: str, help: str = "") -> CodegenError:
    return error_at(code, fifo.loc, f"@{fifo.name} {problem}", help)


def check_fifo(fifo: FifoDecl) -> None:
    if fifo.is_plio:
        raise fault(Code.NOT_MODELLED, fifo, "ends in programmable logic, which the model lacks")
    _check_types(fifo)
    for end in fifo.ends:
        _check_end(fifo, end)
    producer = fifo.producer
    has_buffers = not producer.owner.kind.is_shim and producer.stream_port is None
    if not has_buffers and (fifo.initial or fifo.repeat not in (None, 1)):
        wish = "start with initial values" if fifo.initial else "repeat its objects"
        raise fault(Code.BAD_ATTRIBUTE, fifo, f"cannot {wish}, since its producer has no buffers")
    if fifo.repeat is not None and fifo.repeat < 1:
        raise fault(Code.REPEAT_RANGE, fifo, f"has a repeat_count of {fifo.repeat}; the least is 1")
    if fifo.iterations is not None:
        if not 1 <= fifo.iterations <= hw.MAX_REPEAT + 1:
            problem = f"has an iter_count of {fifo.iterations}, outside 1..{hw.MAX_REPEAT + 1}"
            raise fault(Code.REPEAT_RANGE, fifo, problem)
        if fifo.follows_older_rules and not any(end.owner.kind.is_memtile for end in fifo.ends):
            raise fault(Code.BAD_ATTRIBUTE, fifo, "has an iter_count, but no end on a memtile")
    if fifo.is_padded and len(fifo.pads) != len(producer.dimensions):
        problem = f"pads {len(fifo.pads)} dimensions, but sends {len(producer.dimensions)}"
        raise fault(Code.BAD_PADDING, fifo, problem)


def _check_types(fifo: FifoDecl) -> None:
    sent, received = fifo.type, fifo.type_at(1)
    for kind in (sent, received):
        if not kind.elements or kind.size_bytes is None:
            problem = f"needs objects of a fixed, dense size above 0, not {kind}"
            raise fault(Code.BAD_BUFFER, fifo, problem)
    if sent.element != received.element or (sent.elements or 0) % (received.elements or 1):
        problem = f"sends {sent}, which does not divide into its consumer's {received}"
        raise fault(Code.TYPE_MISMATCH, fifo, problem)


def _check_end(fifo: FifoDecl, end: FifoEnd) -> None:
    kind = end.owner.kind
    if end.depth < 0:
        raise fault(Code.BAD_ATTRIBUTE, fifo, f"has a depth of {end.depth}")
    if end.stream_port is not None:
        if not kind.is_core or len(fifo.consumers) > 1 or end.dimensions:
            problem = "has a stream end, which needs a core tile, one consumer and no dimensions"
            raise fault(Code.BAD_ATTRIBUTE, fifo, problem)
        if end is fifo.producer and fifo.is_packet_switched:
            raise fault(Code.NOT_MODELLED, fifo, "sends packets from a core's stream port")
    if end.dimensions and kind.is_shim:
        help = "give the sizes and strides to the sequence's transfer instead"
        raise fault(Code.SIZE_RANGE, fifo, "has dimensions at a shim", help)
    most = 4 if kind.is_memtile else 3
    if len(end.dimensions) > most or any(size < 1 for size, _ in end.dimensions):
        problem = f"has an end on a {kind.name}, which takes up to {most} sizes of 1 or more"
        raise fault(Code.SIZE_RANGE, fifo, problem)


def check_links(links: list[LinkDecl], fifos: Mapping[str, FifoDecl]) -> None:
    seen: dict[str, LinkDecl] = {}
    for link in links:
        if min(len(link.inputs), len(link.outputs)) != 1:
            message = "a link has one input and several outputs, or the reverse, or one of each"
            raise error_at(Code.BAD_ATTRIBUTE, link.loc, message)
        for name in (*link.inputs, *link.outputs):
            if name in seen:
                notes = [(seen[name].loc, "it is linked here")]
                message = f"@{name} is linked twice, and a fifo can be in one link only"
                raise error_at(Code.BAD_ATTRIBUTE, link.loc, message, notes=notes)
            seen[name] = link
            if fifos[name].pool_owner:
                problem = "is both linked and allocated, which the model does not lower"
                raise fault(Code.NOT_MODELLED, fifos[name], problem, "remove the allocation")
        _check_link(link, [fifos[name] for name in link.inputs], [fifos[n] for n in link.outputs])


def _check_link(link: LinkDecl, inputs: list[FifoDecl], outputs: list[FifoDecl]) -> None:
    output = outputs[0]
    if len({fifo.repeat or 1 for fifo in outputs}) > 1:
        raise error_at(Code.BAD_ATTRIBUTE, link.loc, "the outputs differ in their repeat_count")
    if len(inputs) == len(outputs):
        return
    if link.is_in_time:
        _check_time_link(link, inputs, outputs)
    elif len(inputs) > 1 and output.repeat not in (None, 1):
        problem = "repeats the output of a join, on which mlir-aie crashes"
        raise fault(Code.NOT_MODELLED, output, problem, "repeat it at a later tile")
    elif len(inputs) > 1 and output.is_padded:
        problem = "pads the output of a join, which the model does not lower"
        raise fault(Code.NOT_MODELLED, output, problem)


def _check_time_link(link: LinkDecl, inputs: list[FifoDecl], outputs: list[FifoDecl]) -> None:
    if any(link.input_offsets) or any(link.output_offsets):
        message = "a time link passes whole objects, so it takes no offsets"
        raise error_at(Code.BAD_ATTRIBUTE, link.loc, message)
    sizes = {fifo.type_at(1).size_bytes for fifo in inputs} | {f.type.size_bytes for f in outputs}
    if len(sizes) > 1:
        message = "a time link passes whole objects, so all its fifos need objects of one size"
        raise error_at(Code.TYPE_MISMATCH, link.loc, message)
    for fifo in (*inputs, *outputs):
        has_stream = any(end.stream_port is not None for end in fifo.ends)
        if fifo.repeat not in (None, 1) or fifo.iterations or fifo.is_padded or has_stream:
            problem = "is in a time link, where the model lowers no repeat, padding or stream end"
            raise fault(Code.NOT_MODELLED, fifo, problem)

"""Prints the fifos and links that a Python design can declare, in mlir-aie's newest spelling."""

from __future__ import annotations

from collections.abc import Callable

from codegen.ir.fifos import FifoDecl, FifoEnd, LinkDecl, Transport
from codegen.ir.resources import TileDecl


def fifo_text(fifo: FifoDecl, symbol: str, tile: Callable[[TileDecl], str]) -> str:
    """The depths are a list, since mlir-aie would take a single depth only as a hint."""
    producer = tile(fifo.producer.owner) + _dimensions("dimensionsToStream", fifo.producer)
    consumers = ", ".join(
        tile(end.owner) + _dimensions("dimensionsFromStream", end) for end in fifo.consumers
    )
    depths = ", ".join(f"{end.depth} : i32" for end in fifo.ends)
    text = f"aie.objectfifo {symbol}({producer}, {{{consumers}}}, [{depths}])"
    if attributes := _attributes(fifo):
        text += f" {{{', '.join(sorted(attributes))}}}"
    text += f" : !aie.objectfifo<{fifo.type}>"
    if fifo.consumer_type:
        text += f" -> !aie.objectfifo<{fifo.consumer_type}>"
    if fifo.initial:
        values = (f'dense<"0x{read().hex().upper()}"> : {fifo.type}' for read in fifo.initial)
        text += f" = [{', '.join(values)}]"
    return text


def link_text(link: LinkDecl, symbol: Callable[[str], str]) -> str:
    inputs, outputs = (", ".join(map(symbol, names)) for names in (link.inputs, link.outputs))
    offsets = f"{list(link.input_offsets)} {list(link.output_offsets)}"
    return f"aie.objectfifo.link [{inputs}] -> [{outputs}]({offsets})"


def _dimensions(keyword: str, end: FifoEnd) -> str:
    pairs = ", ".join(f"<size = {size}, stride = {stride}>" for size, stride in end.dimensions)
    return f" {keyword} [{pairs}]" if pairs else ""


def _attributes(fifo: FifoDecl) -> list[str]:
    found = []
    if fifo.transport is not Transport.AUTO:
        packet = f", packet = #aie.packet_info<pkt_id = {fifo.packet.id}>" if fifo.packet else ""
        found.append(f"transport = #aie.transport<{fifo.transport.value}{packet}>")
    if fifo.producer.channel is not None:
        found.append(f"prod_port = {_port(fifo.producer)}")
    if any(end.channel is not None for end in fifo.consumers):
        found.append(f"cons_ports = [{', '.join(map(_port, fifo.consumers))}]")
    if fifo.repeat:
        found.append(f"repeat_count = {fifo.repeat} : i32")
    if fifo.pads:
        pads = (f"<const_pad_before = {a}, const_pad_after = {b}>" for a, b in fifo.pads)
        found.append(f"padDimensions = #aie<bd_pad_layout_array[{', '.join(pads)}]>")
    if fifo.pad_value:
        found.append(f"padValue = {fifo.pad_value - (fifo.pad_value >> 31 << 32)} : i32")
    return found


def _port(end: FifoEnd) -> str:
    return f"#aie.end_port<DMA{'' if end.channel is None else f' : {end.channel}'}>"

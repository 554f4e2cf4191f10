"""Small MLIR designs made of fifos, in the older spelling of an acquire unless they say so."""

from codegen.diag import Report
from codegen.driver.guesses import Guesses
from codegen.driver.inputs import read_file
from tests.support.harness import saved

TILES = {
    "shim": (0, 0), "shim1": (1, 0), "mem": (0, 1), "mem1": (1, 1), "mem3": (3, 1),
    "a": (0, 2), "north": (0, 3), "east": (1, 2), "b": (0, 5), "c": (3, 3),
}  # fmt: skip
NEWER = "transport = #aie.transport<auto>"
"""This attribute changes nothing, but shows that a later mlir-aie is meant."""


def kind(size):
    return f"!aie.objectfifo<memref<{size}xi32>>"


def fifo(name, producer, consumers, size=8, depth=2, attributes="", more=""):
    ends = ", ".join(f"%{end}" for end in consumers.split(";"))
    head = f"aie.objectfifo @{name}(%{producer}, {{{ends}}}, {depth})"
    return f"{head} {{{attributes}}} : {kind(size)} {more}\n"


def dimensions(*pairs):
    return f"[{', '.join(f'<size = {size}, stride = {stride}>' for size, stride in pairs)}]"


def to_stream(tile, *pairs):
    return f"{tile} dimensionsToStream {dimensions(*pairs)}"


def from_stream(tile, *pairs):
    return f"{tile} dimensionsFromStream {dimensions(*pairs)}"


def pads(*pairs):
    entries = ", ".join(f"<const_pad_before = {a}, const_pad_after = {b}>" for a, b in pairs)
    return f"padDimensions = #aie<bd_pad_layout_array[{entries}]>"


def initial(*values, size=8):
    return f"= [{', '.join(f'dense<{value}> : memref<{size}xi32>' for value in values)}]"


def link(inputs, outputs, joined=(), split=(), in_time=False):
    ins, outs = (", ".join(f"@{name}" for name in names.split()) for names in (inputs, outputs))
    mode = "{mode = #aie.link_mode<time>}" if in_time else ""
    return f"aie.objectfifo.link [{ins}] -> [{outs}]({list(joined)} {list(split)}) {mode}\n"


def acquire(value, name, port, count=1, size=8):
    view = f"!aie.objectfifosubview<memref<{size}xi32>>"
    return f"""%{value}s = aie.objectfifo.acquire @{name}({port}, {count}) : {view}
        %{value} = aie.objectfifo.subview.access %{value}s[0] : {view} -> memref<{size}xi32>\n"""


def core(tile, body, attributes=""):
    return f"aie.core(%{tile}) {{ {body} aie.end }} {{{attributes}}}\n"


def adder(tile, source, target, amount, size=8):
    """The core adds `amount` to each element, for ever."""
    memref = f"memref<{size}xi32>"
    body = f"""%c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %size = arith.constant {size} : index
        %ever = arith.constant 9223372036854775807 : index
        %amount = arith.constant {amount} : i32
        scf.for %round = %c0 to %ever step %c1 {{
          {acquire("x", source, "Consume", 1, size)} {acquire("y", target, "Produce", 1, size)}
          scf.for %i = %c0 to %size step %c1 {{
            %old = memref.load %x[%i] : {memref}
            %new = arith.addi %old, %amount : i32
            memref.store %new, %y[%i] : {memref}
          }}
          aie.objectfifo.release @{source}(Consume, 1)
          aie.objectfifo.release @{target}(Produce, 1)
        }}"""
    return core(tile, body)


def design(*parts, send=None, receive=None):
    """The sequence sends `%x` to the fifos of `send`, and fills `%y` from those of `receive`."""
    tiles = "".join(f"%{name} = aie.tile{place}\n" for name, place in TILES.items())
    body, offset = "", 0

    def transfer(name, buffer, offset, length, attributes=""):
        return f"""%to_{name} = aiex.dma_configure_task_for @{name} {{
            aie.dma_bd(%{buffer} : memref<4096xi32> offset = {offset} len = {length}) aie.end
            }} {attributes}
            aiex.dma_start_task(%to_{name})\n"""

    for name, length in (send or {}).items():
        body += transfer(name, "x", 0, length)
    for name, length in (receive or {}).items():
        body += transfer(name, "y", offset, length, "{issue_token = true}")
        offset += length
    body += "".join(f"aiex.dma_await_task(%to_{name})\n" for name in receive or ())
    sequence = f"aie.runtime_sequence(%x: memref<4096xi32>, %y: memref<4096xi32>) {{ {body} }}"
    return f"aie.device(npu2) {{\n{tiles}{''.join(parts)}{sequence}\n}}"


def configuration_of(text, folder, report=None):
    report = report or Report()
    module = read_file(saved(text, folder), report)
    return Guesses(module, report).configuration(module.images[0])

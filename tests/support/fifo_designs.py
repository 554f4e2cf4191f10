"""Small designs with objectfifos, as MLIR, whose cores only acquire and release."""

TILES = {"shim": (0, 0), "mem": (0, 1), "a": (0, 2), "near": (0, 3), "far": (2, 4)}
OBJECT = "memref<64xi32>"
FOR_EVER = 9223372036854775807


def fifo(name, producer, consumers, depth=2, attributes=""):
    depth = f"{depth} : i32" if isinstance(depth, int) else str(depth)
    ends = ", ".join(f"%{tile}" for tile in consumers.split())
    kind = f"!aie.objectfifo<{OBJECT}>"
    return f"aie.objectfifo @{name}(%{producer}, {{{ends}}}, {depth}) {attributes} : {kind}"


def acquire(name, port, count=1):
    return (
        f"%$ = aie.objectfifo.acquire @{name}({port}, {count}) : !aie.objectfifosubview<{OBJECT}>"
    )


def release(name, port, count=1):
    return f"aie.objectfifo.release @{name}({port}, {count})"


def take(name, count=1):
    return f"{acquire(name, 'Consume', count)}\n{release(name, 'Consume', count)}"


def give(name):
    return f"{acquire(name, 'Produce')}\n{release(name, 'Produce')}"


def core(tile, *steps, times=FOR_EVER):
    first, *rest = "\n".join(steps).split("%$")
    body = first + "".join(f"%window{k}{text}" for k, text in enumerate(rest))
    return f"""aie.core(%{tile}) {{
%c0 = arith.constant 0 : index
%c1 = arith.constant 1 : index
%times = arith.constant {times} : index
scf.for %i = %c0 to %times step %c1 {{
{body}
}}
aie.end
}}"""


def design(*parts, sent=0, received=64, tiles=TILES):
    """The sequence sends so many words into `@in`, and waits for so many from `@out`."""

    def transfer(name, id, words):
        return (
            f"aiex.npu.dma_memcpy_nd(%{name}[0,0,0,0][1,1,1,{words}][0,0,0,1]) "
            f"{{id = {id}, metadata = @{name}}} : memref<4096xi32>"
        )

    lines = [
        f"%{name} = aie.tile{place}" if place else f"%{name} = aie.logical_tile<CoreTile>(?, ?)"
        for name, place in tiles.items()
    ]
    lines += [*parts, "aie.runtime_sequence(%in: memref<4096xi32>, %out: memref<4096xi32>) {"]
    if sent:
        lines.append(transfer("in", 0, sent))
    lines += [transfer("out", 1, received), "aiex.npu.dma_wait {symbol = @out}", "}"]
    return "\n".join(["aie.device(npu2) {", *lines, "}"])

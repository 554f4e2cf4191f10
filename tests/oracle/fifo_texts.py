"""Writes a graph of `random_fifos` as MLIR, in the spelling of August 2026, and as Python."""

from itertools import accumulate, count


def _name(tile):
    return "t{}_{}".format(*tile)


def _tiles(graph):
    return sorted({tile for fifo in graph.fifos for tile in (fifo.producer, *fifo.consumers)})


def _size(use):
    return use.fifo.size if use.is_output else use.fifo.received_size


def as_python(graph):
    lines = ["from codegen.lang import Buffer, Design, i32", 'design = Design("npu2")']
    lines += [f"{_name(tile)} = design.tile{tile}" for tile in _tiles(graph)]
    for fifo in graph.fifos:
        options = {
            "depth": fifo.depths[0] if len(set(fifo.depths)) == 1 else fifo.depths,
            "consumer_shape": fifo.consumer_size,
            "packet": fifo.packet,
        }
        for key in ("via_dma", "repeat", "initial", "to_stream", "from_stream", "pad"):
            options[key] = getattr(fifo, key)
        words = [f"{fifo.name!r}, i32, {fifo.size}", _name(fifo.producer)]
        words.append(f"[{', '.join(map(_name, fifo.consumers))}]")
        words += [f"{key}={value}" for key, value in options.items() if value]
        lines.append(f"{fifo.name} = design.fifo({', '.join(words)})")
    for sides in graph.links:
        inputs, outputs = (", ".join(fifo.name for fifo in side) for side in sides)
        lines.append(f"design.link([{inputs}], [{outputs}])")
    for tile, phases in graph.workers.items():
        lines += [f"@design.worker({_name(tile)})", "def work():"]
        for rounds, uses in phases:
            lines += [
                f"    for _ in range({rounds}):",
                *(f"        {s}" for s in _python_round(uses)),
            ]
    first, last = graph.fifos[0].name, graph.fifos[-1].name
    lines += [
        "@design.sequence",
        f"def run(x: Buffer[i32, {graph.words_in}], y: Buffer[i32, {graph.words_out}]):",
        f"    {first}.start(x)",
        f"    {last}.start(y, token=True).wait()",
    ]
    return "\n".join(lines) + "\n"


def _python_round(uses):
    terms = ["i"]
    for use in uses:
        yield f"of_{use.fifo.name} = {use.fifo.name}.acquire({use.holds})"
        for k in range(0 if use.is_output else use.holds):
            terms.append(f"{len(terms) + 1} * of_{use.fifo.name}[{k}][i % {_size(use)}]")
    for use in uses:
        if use.is_output:
            yield f"for i in range({_size(use)}):"
            yield f"    of_{use.fifo.name}[0][i] = ({' + '.join(terms)}) & 0xFFFF"
    for use in uses:
        yield f"{use.fifo.name}.release({use.releases})"


def as_mlir(graph):
    lines = [f"%{_name(tile)} = aie.tile{tile}" for tile in _tiles(graph)]
    lines += map(_mlir_fifo, graph.fifos)
    for inputs, outputs in graph.links:
        names = (", ".join(f"@{fifo.name}" for fifo in side) for side in (inputs, outputs))
        offsets = (
            [0, *accumulate(fifo.size for fifo in side[:-1])] if side[1:] else []
            for side in (inputs, outputs)
        )
        lines.append("aie.objectfifo.link [{}] -> [{}]({} {})".format(*names, *offsets))
    for tile, phases in graph.workers.items():
        lines += [f"aie.core(%{_name(tile)}) {{", *_Core(phases).lines, "aie.end", "}"]
    x, y = (f"memref<{words}xi32>" for words in (graph.words_in, graph.words_out))
    lines += [
        f"aie.runtime_sequence @run(%x: {x}, %y: {y}) {{",
        f"%send = aiex.dma_configure_task_for @{graph.fifos[0].name} {{",
        f"aie.dma_bd(%x : {x}, 0, {graph.words_in})\naie.end\n}}",
        f"%receive = aiex.dma_configure_task_for @{graph.fifos[-1].name} {{",
        f"aie.dma_bd(%y : {y}, 0, {graph.words_out})\naie.end\n}} {{issue_token = true}}",
        "aiex.dma_start_task(%send)\naiex.dma_start_task(%receive)",
        "aiex.dma_await_task(%receive)\n}",
    ]
    return "\n".join(["aie.device(npu2) {", *lines, "}\n"])


def _mlir_fifo(fifo):
    def end(tile, keyword, dimensions):
        pairs = ", ".join(f"<size = {size}, stride = {stride}>" for size, stride in dimensions)
        return f"%{_name(tile)} {keyword} [{pairs}]" if pairs else f"%{_name(tile)}"

    producer = end(fifo.producer, "dimensionsToStream", fifo.to_stream)
    consumers = ", ".join(end(t, "dimensionsFromStream", fifo.from_stream) for t in fifo.consumers)
    depth = f"{fifo.single_depth} : i32" if fifo.single_depth else fifo.depths
    pads = ", ".join(f"<const_pad_before = {a}, const_pad_after = {b}>" for a, b in fifo.pad)
    attributes = {
        "via_DMA = true": fifo.via_dma,
        f"packet, packet_id = {fifo.packet} : i8": fifo.packet,
        f"repeat_count = {fifo.repeat} : i32": fifo.repeat > 1,
        f"padDimensions = #aie<bd_pad_layout_array[{pads}]>": pads,
    }
    kind = f"memref<{fifo.size}xi32>"
    text = f"aie.objectfifo @{fifo.name}({producer}, {{{consumers}}}, {depth})"
    text += f" {{{', '.join(filter(attributes.get, attributes))}}} : !aie.objectfifo<{kind}>"
    if fifo.consumer_size:
        text += f" -> !aie.objectfifo<memref<{fifo.consumer_size}xi32>>"
    if fifo.initial:
        text += f" = [{', '.join(f'dense<{words}> : {kind}' for words in fifo.initial)}]"
    return text


class _Core:
    def __init__(self, phases):
        self.lines, self.numbers = [], count()
        for rounds, uses in phases:
            self.loop(rounds)
            self.round(uses)
            self.lines.append("}")

    def value(self, text):
        name = f"%v{next(self.numbers)}"
        self.lines.append(f"{name} = {text}")
        return name

    def constant(self, number, kind="index"):
        return self.value(f"arith.constant {number} : {kind}")

    def loop(self, end):
        counter, bounds = f"%v{next(self.numbers)}", [self.constant(n) for n in (0, end, 1)]
        self.lines.append("scf.for {} = {} to {} step {} {{".format(counter, *bounds))
        return counter

    def round(self, uses):
        inputs, outputs, releases = [], [], []
        for use in uses:
            port = f"@{use.fifo.name}({'Produce' if use.is_output else 'Consume'}"
            kind = f"memref<{_size(use)}xi32>"
            window = f"!aie.objectfifosubview<{kind}>"
            held = self.value(f"aie.objectfifo.acquire {port}, {use.holds}) : {window}")
            for k in range(use.holds):
                item = self.value(f"aie.objectfifo.subview.access {held}[{k}] : {window} -> {kind}")
                (outputs if use.is_output else inputs).append((item, kind, _size(use)))
            releases.append(f"aie.objectfifo.release {port}, {use.releases})")
        for output, output_kind, output_size in outputs:
            i = self.loop(output_size)
            total = self.value(f"arith.index_cast {i} : index to i32")
            for weight, (item, kind, size) in enumerate(inputs, 2):
                at = self.value(f"arith.remui {i}, {self.constant(size)} : index")
                word = self.value(f"memref.load {item}[{at}] : {kind}")
                term = self.value(f"arith.muli {word}, {self.constant(weight, 'i32')} : i32")
                total = self.value(f"arith.addi {total}, {term} : i32")
            total = self.value(f"arith.andi {total}, {self.constant(0xFFFF, 'i32')} : i32")
            self.lines += [f"memref.store {total}, {output}[{i}] : {output_kind}", "}"]
        self.lines += releases

"""Random graphs of fifos and workers, as plain data. Nothing here comes from `codegen`."""

import random
from dataclasses import dataclass, field

CHUNK = 32
"""Every object has a multiple of this many words. No route buffers as many, so routes never decide
whether a graph hangs."""


@dataclass(eq=False)
class Fifo:
    name: str
    size: int
    producer: tuple
    consumers: list = field(default_factory=list)
    depths: list = field(default_factory=list)
    """Each end really has this many buffers, and the producer comes first."""
    single_depth: int = 0
    """MLIR may give this one number in place of the list."""
    via_dma: bool = False
    repeat: int = 1
    initial: list = field(default_factory=list)
    to_stream: tuple = ()
    from_stream: tuple = ()
    pad: tuple = ()
    consumer_size: int = 0
    packet: int = 0

    @property
    def received_size(self):
        return self.consumer_size or self.size


@dataclass
class Use:
    """In each round, a worker holds this many objects of a fifo, and then releases some."""

    fifo: Fifo
    is_output: bool = False
    holds: int = 1
    releases: int = 1


@dataclass
class Graph:
    fifos: list = field(default_factory=list)
    links: list = field(default_factory=list)
    """Each is a list of inputs and a list of outputs."""
    workers: dict = field(default_factory=dict)
    """A tile has a list of phases, and each phase is a count of rounds and a list of uses."""
    words_in: int = 0
    words_out: int = 0

    def is_linked(self, fifo):
        return any(fifo in inputs + outputs for inputs, outputs in self.links)

    def shares_memory(self, fifo):
        (column, row), (to_column, to_row) = fifo.producer, fifo.consumers[0]
        is_near = min(row, to_row) > 1 and abs(column - to_column) + abs(row - to_row) <= 1
        is_special = fifo.via_dma or fifo.repeat > 1 or fifo.consumer_size or self.is_linked(fifo)
        has_dimensions = fifo.to_stream or fifo.from_stream
        return is_near and len(fifo.consumers) == 1 and not (is_special or has_dimensions)


def random_graph(seed):
    """The first fifo comes from a shim, and the last goes to one."""
    return _Grower(random.Random(seed)).grow()


class _Grower:
    """Each stage takes a fifo that lacks a consumer, with its count of objects, and gives such."""

    def __init__(self, rng):
        self.rng, self.graph = rng, Graph()
        self.cores = [(column, row) for column in range(8) for row in range(2, 6)]
        self.memtiles = [(column, 1) for column in rng.sample(range(8), 8)]

    def grow(self):
        rng, graph = self.rng, self.graph
        fifo, count = self.fifo((rng.randrange(8), 0)), rng.randint(6, 10)
        graph.words_in = fifo.size * count
        stages = [self.window, self.forward, self.diamond, self.scatter, self.loop, self.burst]
        for stage in rng.choices(stages, [1, 3, 3, 1, 1, 2], k=rng.randint(1, 3)):
            fifo, count = stage(fifo, count)
        fifo.consumers.append((rng.randrange(8), 0))
        graph.words_out = fifo.size * count
        for fifo in graph.fifos:
            self.choose_depths(fifo)
        for inputs, outputs in graph.links:
            depth = rng.randint(1, 3)
            for fifo in inputs:
                fifo.depths[1 + fifo.consumers.index(outputs[0].producer)] = depth
            for fifo in outputs:
                fifo.depths[0] = depth
        return graph

    def chance(self, one_in):
        return self.rng.randrange(one_in) == 0

    def fifo(self, producer, size=0):
        size = size or CHUNK * self.rng.choice([1, 1, 2])
        fifo = Fifo(f"f{len(self.graph.fifos)}", size, producer)
        if producer[1] > 1:
            fifo.via_dma = self.chance(6)
            fifo.to_stream = self.transposition(size) if self.chance(8) else ()
        elif self.chance(6):
            fifo.packet = len(self.graph.fifos) + 1
        self.graph.fifos.append(fifo)
        return fifo

    def transposition(self, size):
        columns = self.rng.choice([2, 4, 8])
        return ((columns, 1), (size // columns, columns))

    def core(self, *inputs):
        """Half of the workers stand next to their producer, where a tile is free."""
        column, row = inputs[0].producer
        near = [(c, r) for c, r in self.cores if abs(c - column) + abs(r - row) == 1]
        tile = self.rng.choice(near if near and self.chance(2) else self.cores)
        self.cores.remove(tile)
        for fifo in inputs:
            fifo.consumers.append(tile)
        return tile

    def phase(self, tile, rounds, *uses):
        uses = self.rng.sample(uses, len(uses))
        self.graph.workers.setdefault(tile, []).append((rounds, uses))

    def choose_depths(self, fifo):
        rng, ends = self.rng, [fifo.producer, *fifo.consumers]
        held = [self.most_held(fifo, tile) for tile in ends]
        fifo.depths = [max(most, rng.choice([1, 1, 2, 2, 3, 4])) for most in held]
        fifo.depths[0] = len(fifo.initial) or fifo.depths[0]
        if self.graph.shares_memory(fifo):
            fifo.depths = [len(fifo.initial) or max(fifo.depths)] * 2
            fifo.single_depth = rng.choice([0, fifo.depths[0]])
        elif not (fifo.initial or self.graph.is_linked(fifo)) and self.chance(3):
            single = fifo.single_depth = max(fifo.depths)
            fifo.depths = [single if not most or single == 1 else most + 1 for most in held]
        elif fifo.from_stream:  # Versions of mlir-aie agree only on this depth.
            fifo.depths[1] = held[1] + 1

    def most_held(self, fifo, tile):
        phases = self.graph.workers.get(tile, [])
        return max((use.holds for _, uses in phases for use in uses if use.fifo is fifo), default=0)

    # Stages.

    def window(self, source, count, size=0, width=0):
        """One worker slides a window over its input."""
        tile = self.core(source)
        width = min(width or self.rng.choice([1, 1, 2, 3]), count)
        result = self.fifo(tile, size)
        self.phase(tile, count - width + 1, Use(source, holds=width), Use(result, True))
        if width > 1:
            self.phase(tile, 1, Use(source, holds=width - 1, releases=width - 1))
        return result, count - width + 1

    def forward(self, source, count):
        """A memtile passes objects on, perhaps in some other form."""
        if self.graph.is_linked(source):
            source, count = self.window(source, count)
        tile, kind = self.memtiles.pop(), self.rng.randrange(8)
        source.consumers.append(tile)
        result = self.fifo(tile, source.size)
        self.graph.links.append(([source], [result]))
        if kind == 0:
            result.repeat = self.rng.randint(2, 3)
            count *= result.repeat
        elif kind == 1:
            result.to_stream = self.transposition(result.size)
        elif kind == 2:
            result.from_stream = self.transposition(result.size)
        elif kind == 3:
            result.to_stream, result.pad = ((source.size // 8, 8), (8, 1)), ((1, 3), (0, 0))
            result.size += CHUNK
        elif kind == 4:
            result.consumer_size, count = CHUNK, count * source.size // CHUNK
        elif kind == 5:
            result.size, count = CHUNK, count * source.size // CHUNK
        elif kind == 6 and count % 2 == 0:
            result.size, count = 2 * source.size, count // 2
        needs_core = result.from_stream or result.consumer_size
        return self.window(result, count) if needs_core else (result, count)

    def diamond(self, source, count):
        """A broadcast reaches a worker both directly and through others, which lag behind."""
        if self.chance(3) and not self.graph.is_linked(source):
            source.consumers.append(memtile := self.memtiles.pop())
            branch, left = self.fifo(memtile, source.size), count
            self.graph.links.append(([source], [branch]))
        else:
            branch, left = self.window(source, count)
        if self.chance(2):
            branch, left = self.window(branch, left)
        tile = self.core(branch, source)
        result = self.fifo(tile)
        self.phase(tile, left, Use(source), Use(branch), Use(result, True))
        self.phase(tile, count - left, Use(source))
        return result, left

    def scatter(self, source, count):
        """A memtile splits each object among workers, and another joins their results."""
        ways = self.rng.randint(2, 3)
        sizes = [CHUNK * self.rng.randint(1, 2) for _ in range(ways)]
        whole, count = self.window(source, count, sum(sizes))
        whole.to_stream = ()
        first, second = self.memtiles.pop(), self.memtiles.pop()
        whole.consumers.append(first)
        parts = [self.fifo(first, size) for size in sizes]
        width = self.rng.choice([1, 1, 2])
        results, counts = zip(*(self.window(part, count, 0, width) for part in parts), strict=True)
        for result in results:
            result.consumers.append(second)
        joined = self.fifo(second, sum(result.size for result in results))
        self.graph.links += [([whole], parts), (list(results), [joined])]
        return joined, counts[0]

    def loop(self, source, count):
        """A worker's results come back to it through another, and may start with initial values."""
        first = self.core(source)
        ahead = self.fifo(first)
        second = self.core(ahead)
        back, result = self.fifo(second), self.fifo(second)
        back.consumers.append(first)
        for _ in range(self.rng.choice([0, 1, 2, 2, 3, 3])):
            back.initial.append([self.rng.randrange(1000) for _ in range(back.size)])
        self.phase(first, count, Use(source), Use(back), Use(ahead, True))
        self.phase(second, count, Use(ahead), Use(back, True), Use(result, True))
        return result, count

    def burst(self, source, count):
        """A worker sends some objects and then a flag, for which the next one waits first."""
        first, early = self.core(source), min(self.rng.randint(1, 5), count)
        data, flag = self.fifo(first), self.fifo(first)
        second = self.core(data, flag)
        result = self.fifo(second)
        self.phase(first, early, Use(source), Use(data, True))
        self.phase(first, 1, Use(flag, True))
        self.phase(first, count - early, Use(source), Use(data, True))
        self.phase(second, 1, Use(flag))
        self.phase(second, count, Use(data), Use(result, True))
        return result, count

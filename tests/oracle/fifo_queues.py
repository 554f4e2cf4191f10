"""What a graph of `random_fifos` computes, as processes and bounded queues.

A process is a generator, which yields the condition that it waits for.
"""

from collections import deque
from itertools import cycle, product

from tests.oracle.random_fifos import CHUNK


class Queue:
    """An object takes up room from when it is begun until it is released."""

    def __init__(self, depth, size, objects=()):
        self.size, self.objects, self.room = size, deque(objects), depth - len(objects)


def mixed(objects, size):
    """A worker writes this, given the objects that it holds of its inputs."""
    terms = list(enumerate(objects, 2))
    return [(i + sum(k * item[i % len(item)] for k, item in terms)) & 0xFFFF for i in range(size)]


def outcome(graph, words):
    """Gives the words that leave the graph, or None if it hangs."""
    first, last = graph.fifos[0], graph.fifos[-1]
    queues = {
        (first, first.producer): [Queue(1, len(words), [words])],
        (last, last.consumers[0]): [result := Queue(1, graph.words_out)],
    }
    for inputs, outputs in graph.links:
        tile, depth = outputs[0].producer, outputs[0].depths[0]
        many = outputs if len(outputs) > 1 else inputs
        sizes = [fifo.size for fifo in many]
        if len(many) == 1 and not outputs[0].pad:
            sizes = [max(inputs[0].size, outputs[0].size)]
        segments = [Queue(depth, size) for size in sizes]
        queues |= {(fifo, tile): segments for fifo in inputs + outputs}
        queues |= {(fifo, tile): [segment] for fifo, segment in zip(many, segments, strict=True)}
    processes = []
    for fifo in graph.fifos:
        own = Queue(fifo.depths[0], fifo.size, fifo.initial)
        source, is_shared = (
            queues.setdefault((fifo, fifo.producer), [own]),
            graph.shares_memory(fifo),
        )
        targets = [
            queues.setdefault((fifo, tile), source if is_shared else [Queue(n, fifo.received_size)])
            for tile, n in zip(fifo.consumers, fifo.depths[1:], strict=True)
        ]
        if not is_shared:
            wires = [deque() for _ in targets]
            processes += [_send(fifo, source, wires), *map(_receive, cycle([fifo]), targets, wires)]
    processes += [_work(phases, tile, queues) for tile, phases in graph.workers.items()]

    waiting = {process: lambda: True for process in processes}
    while ready := [process for process, condition in waiting.items() if condition()]:
        waiting[ready[0]] = next(ready[0], lambda: False)
    return result.objects[0] if result.objects else None


def _order(dimensions, size):
    steps = [range(0, length * stride, stride) for length, stride in dimensions or [(size, 1)]]
    return [sum(offsets) for offsets in product(*steps)]


def _send(fifo, queues, wires):
    """A receiver puts its unfinished object on its wire when it can take a chunk."""
    for queue in cycle(queues):
        yield lambda queue=queue: queue.objects
        words = [queue.objects[0][k] for k in _order(fifo.to_stream, queue.size)]
        if fifo.pad:
            before, after = ([0] * rows * fifo.to_stream[1][0] for rows in fifo.pad[0])
            words = before + words + after
        words *= fifo.repeat
        for start in range(0, len(words), CHUNK):
            yield lambda: all(wires)
            for wire in wires:
                wire.pop().extend(words[start : start + CHUNK])
        queue.objects.popleft()
        queue.room += 1


def _receive(fifo, queues, wire):
    for queue in cycle(queues):
        yield lambda queue=queue: queue.room
        queue.room -= 1
        words = []
        while len(words) < queue.size:
            wire.append(words)
            yield lambda: not wire
        placed = sorted(zip(_order(fifo.from_stream, queue.size), words, strict=True))
        queue.objects.append([word for _, word in placed])


def _work(phases, tile, queues):
    for uses in (uses for rounds, uses in phases for _ in range(rounds)):
        ends, held = [(use, queues[use.fifo, tile][0]) for use in uses], []
        for use, queue in ends:
            yield lambda u=use, q=queue: (q.room if u.is_output else len(q.objects)) >= u.holds
            held += [] if use.is_output else list(queue.objects)[: use.holds]
        for use, queue in ends:
            if use.is_output:
                queue.objects.append(mixed(held, queue.size))
                queue.room -= 1
            for _ in range(0 if use.is_output else use.releases):
                queue.objects.popleft()
                queue.room += 1

"""Random designs whose sequences invite optimisation, and often forbid it.

Each phase sends blocks through one or two columns, in a loop or unrolled. A phase may read what an
earlier one, or its own last trip, has written. Many such sequences are not safe.
"""

from typing import NamedTuple

from tests.support.pipelines import WORDS, adder, through_memtile, transfer, whole, wire

MOST_TRIPS = 7


class Lane(NamedTuple):
    """A channel's transfers in one phase. The offset moves by `step` from trip to trip."""

    on: str
    buffer: int
    first: int
    step: int
    length: int
    pattern: str
    is_awaited: bool


class _Writer:
    def __init__(self, rng, stages, size):
        self.rng, self.stages, self.size = rng, stages, size
        self.ids = iter(range(10_000))

    def lanes(self):
        rng, lanes = self.rng, []
        for k in rng.sample(range(len(self.stages)), rng.randint(1, len(self.stages))):
            length = self.size * rng.randint(1, 2)
            inputs = [f"{k}MM2S0", *[f"{k}MM2S1"] * (self.stages[k] is adder)]
            for on in rng.sample([f"{k}S2MM0", *inputs], len(inputs) + 1):
                is_output = on not in inputs
                buffer = rng.choice([k + 1, k + 1, 2] if is_output else [0, 0, 0, k, 1])
                first = rng.choice([0, 0, length, 2048, 4096]) + 2048 * k * is_output
                step = length * rng.choice([1, 1, 1, 2, 3, 0])
                pattern = f" sizes = [2, {length // 2}] strides = [{length}, 1]"
                is_strided = step != length and rng.random() < 0.4
                is_awaited = is_output or rng.random() < 0.4
                lanes.append(
                    Lane(on, buffer, first, step, length, pattern * is_strided, is_awaited)
                )
        return lanes

    def starts(self, lanes, trip, as_memcpy=False):
        """`trip` is a number, or the name of an i32. Gives the text and the tasks' names."""
        text, names = "", []
        for lane in lanes:
            names.append(name := f"t{next(self.ids)}")
            if isinstance(trip, int):
                offset = lane.first + lane.step * trip
            else:
                offset = f"%{name}_at"
                text += f"""%{name}_step = arith.constant {lane.step} : i32
                    %{name}_first = arith.constant {lane.first} : i32
                    %{name}_far = arith.muli {trip}, %{name}_step : i32
                    {offset} = arith.addi %{name}_far, %{name}_first : i32\n"""
            if as_memcpy:
                text += _memcpy(lane, offset, trip)
            else:
                fields = lane.on, lane.buffer, offset, lane.length, lane.is_awaited, lane.pattern
                text += transfer(name, *fields) + f"aiex.dma_start_task(%{name})\n"
        return text, names

    def waits(self, lanes, names, as_memcpy=False):
        awaited = [(lane, n) for lane, n in zip(lanes, names, strict=True) if lane.is_awaited]
        if as_memcpy:
            return "".join(f"aiex.npu.dma_wait {{symbol = @c{lane.on}}}\n" for lane, _ in awaited)
        text = "".join(f"aiex.dma_await_task({name})\n" for name in _values(n for _, n in awaited))
        return text + "".join(f"aiex.dma_free_task({name})\n" for name in _values(names))

    def unrolled(self, lanes):
        rng, text, flying = self.rng, "", []
        ahead, as_memcpy = rng.randint(0, 2), rng.random() < 0.3
        for trip in range(rng.randint(1, MOST_TRIPS)):
            own, names = self.starts(lanes, trip + (rng.random() < 0.1), as_memcpy)
            text += own
            flying.append(names)
            if len(flying) > ahead:
                text += self.waits(lanes, flying.pop(0), as_memcpy)
        return text + "".join(self.waits(lanes, names, as_memcpy) for names in flying)

    def loop(self, lanes, end):
        i = f"%i{next(self.ids)}"
        body, names = self.starts(lanes, f"{i}_narrow")
        body = f"{i}_narrow = arith.index_cast {i} : index to i32\n{body}"
        if self.rng.random() < 0.5:
            return f"scf.for {i} = %c0 to {end} step %c1 {{\n{body}{self.waits(lanes, names)}}}\n"
        head, firsts = self.starts(lanes, 0)
        olds = [f"old{name}" for name in names]
        carried = ", ".join(f"%{old} = %{first}" for old, first in zip(olds, firsts, strict=True))
        types, lasts = ", ".join(["index"] * len(names)), [f"last{name}" for name in names]
        return f"""{head}{", ".join(_values(lasts))} = scf.for {i} = %c1 to {end} step %c1
            iter_args({carried}) -> ({types}) {{
            {body}{self.waits(lanes, olds)}scf.yield {", ".join(_values(names))} : {types} }}
            {self.waits(lanes, lasts)}"""


def _values(names):
    return [f"%{name}" for name in names]


def _memcpy(lane, offset, trip):
    id = 4 * ["S2MM0", "MM2S0", "MM2S1"].index(lane.on[1:]) + trip % 4
    rows, row = (2, lane.length // 2) if lane.pattern else (1, lane.length)
    pattern = f"[0, 0, 0, {offset}][1, 1, {rows}, {row}][0, 0, {lane.length}, 1]"
    token = str(lane.is_awaited).lower()
    return f"""aiex.npu.dma_memcpy_nd(%h{lane.buffer}{pattern})
        {{id = {id}, metadata = @c{lane.on}, issue_token = {token}}} : memref<{WORDS}xi32>\n"""


def fifos(k, size, depth):
    """With nothing but these, a wait need not order a push."""
    kind = f"{depth} : i32) : !aie.objectfifo<memref<{size}xi32>>"
    return f"""%mem{k} = aie.tile({k}, 1)
    aie.objectfifo @c{k}MM2S0(%shim{k}, {{%mem{k}}}, {kind}
    aie.objectfifo @c{k}S2MM0(%mem{k}, {{%shim{k}}}, {kind}
    aie.objectfifo.link [@c{k}MM2S0] -> [@c{k}S2MM0]([] [])\n"""


def generate(rng):
    """The sequence takes `%n`, from 0 to `MOST_TRIPS`, even if it does not use it."""
    kinds = [fifos] if rng.random() < 0.3 else [wire, through_memtile, adder]
    stages = [rng.choice(kinds) for _ in range(rng.randint(1, 2))]
    size = rng.choice([4, 32, 64])
    declarations = "".join(stage(k, size, rng.randint(1, 3)) for k, stage in enumerate(stages))
    for k in () if fifos in stages else range(len(stages)):
        for way, index in ("S2MM", 0), ("MM2S", 0), ("MM2S", 1):
            declarations += f"aie.shim_dma_allocation @c{k}{way}{index}(%shim{k}, {way}, {index})\n"
    writer, is_constant = _Writer(rng, stages, size), rng.random() < 0.5
    body = f"""%most = arith.constant {MOST_TRIPS} : index %five = arith.constant 5 : index
        %fits = arith.cmpi ule, %n, %most : index cf.assert %fits, "too many trips"\n"""
    phases = [writer.lanes() for _ in range(rng.randint(1, 3))]
    for lanes in phases + phases[: rng.randint(0, 1)]:
        end = "%five" if is_constant else rng.choice(["%n", "%n", "%five"])
        body += writer.unrolled(lanes) if rng.random() < 0.4 else writer.loop(lanes, end)
    return whole(declarations, body, ", %n: index")

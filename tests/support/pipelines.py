"""Random designs with their dataflow, correct by construction, and mutations of their sequences."""

from typing import NamedTuple

from tests.support.designs import task

WORDS = 8192


def program(channel, buffers, size, take, give):
    blocks = (
        f"""{{ aie.use_lock({take}, AcquireGreaterEqual, 1)
        aie.dma_bd({buffer} : memref<{size}xi32>) aie.use_lock({give}, Release, 1) }}"""
        for buffer in buffers
    )
    return f"aie.dma({channel}) [{', '.join(blocks)}]\n"


def fifo(name, tile, size, depth):
    """Its declarations, and a function from a channel to the program that fills or empties it."""
    buffers = [f"%{name}{k}" for k in range(depth)]
    lines = [f"{buffer} = aie.buffer({tile}) : memref<{size}xi32>\n" for buffer in buffers]
    lines += [f"%{name}free = aie.lock({tile}) {{init = {depth}}} %{name}full = aie.lock({tile})\n"]

    def dma(channel):
        locks = f"%{name}free", f"%{name}full"
        return program(channel, buffers, size, *(locks if "S2MM" in channel else locks[::-1]))

    return "".join(lines), dma


def wire(k, size, depth):
    return f"aie.flow(%shim{k}, DMA : 0, %shim{k}, DMA : 0)\n"


def through_memtile(k, size, depth):
    declared, dma = fifo(f"m{k}_", f"%mem{k}", size, depth)
    return f"""%mem{k} = aie.tile({k}, 1) {declared}
    aie.flow(%shim{k}, DMA : 0, %mem{k}, DMA : 0) aie.flow(%mem{k}, DMA : 1, %shim{k}, DMA : 0)
    aie.memtile_dma(%mem{k}) {{ {dma("S2MM, 0")} {dma("MM2S, 1")} aie.end }}\n"""


def adder(k, size, depth, body=None):
    """A core that needs one object of each of two inputs for one of its output."""
    (a, fill_a), (b, fill_b), (c, drain) = (fifo(f"{n}{k}_", f"%core{k}", size, 1) for n in "abc")
    kind = f"memref<{size}xi32>"
    body = (
        body
        or f"""%zero = arith.constant 0 : index %step = arith.constant 1 : index
        %size = arith.constant {size} : index
        scf.for %e = %zero to %size step %step {{
          %p = memref.load %a{k}_0[%e] : {kind} %q = memref.load %b{k}_0[%e] : {kind}
          %sum = arith.addi %p, %q : i32 memref.store %sum, %c{k}_0[%e] : {kind} }}"""
    )
    return f"""%core{k} = aie.tile({k}, 2) {a}{b}{c}
    aie.flow(%shim{k}, DMA : 0, %core{k}, DMA : 0) aie.flow(%shim{k}, DMA : 1, %core{k}, DMA : 1)
    aie.flow(%core{k}, DMA : 0, %shim{k}, DMA : 0)
    aie.mem(%core{k}) {{ {fill_a("S2MM, 0")} {fill_b("S2MM, 1")} {drain("MM2S, 0")} aie.end }}
    aie.core(%core{k}) {{ cf.br ^again ^again:
      aie.use_lock(%a{k}_full, AcquireGreaterEqual, 1)
      aie.use_lock(%b{k}_full, AcquireGreaterEqual, 1)
      aie.use_lock(%c{k}_free, AcquireGreaterEqual, 1)
      {body}
      aie.use_lock(%a{k}_free, Release, 1) aie.use_lock(%b{k}_free, Release, 1)
      aie.use_lock(%c{k}_full, Release, 1) cf.br ^again }}\n"""


def whole(declarations, body, scalars=""):
    kind = f"memref<{WORDS}xi32>"
    return f"""aie.device(npu2) {{
%shim0 = aie.tile(0, 0) %shim1 = aie.tile(1, 0)
{declarations}
aie.runtime_sequence(%h0: {kind}, %h1: {kind}, %h2: {kind}{scalars}) {{
%c0 = arith.constant 0 : index %c1 = arith.constant 1 : index
{body} }} }}"""


def transfer(name, on, buffer, offset, length, token=False, bd=""):
    place, memory = f"%shim{on[0]}, {on[1:5]}, {on[5]}", f"%h{buffer} : memref<{WORDS}xi32>"
    return task(name, f"offset = {offset} len = {length}{bd}", place, memory, issue_token=token)


class Op(NamedTuple):
    kind: str
    name: str
    fields: tuple = ()

    def text(self):
        if self.kind == "configure":
            return transfer(self.name, *self.fields)
        return f"aiex.dma_{self.kind}_task(%{self.name})\n"


class Design(NamedTuple):
    declarations: str
    ops: list[Op]

    def text(self):
        return whole(self.declarations, "".join(op.text() for op in self.ops))


def generate(rng):
    """One or two stages in a row. The second reads the first's output, once that is awaited."""
    stages = [rng.choice([wire, through_memtile, adder]) for _ in range(rng.randint(1, 2))]
    size = rng.choice([4, 24, 64])
    declarations = "".join(stage(k, size, rng.randint(1, 3)) for k, stage in enumerate(stages))
    rounds, ahead, length = rng.randint(2, 9), rng.randint(0, 2), size * rng.randint(1, 4)
    in_place, awaits_inputs = rng.random() < 0.25, rng.random() < 0.3
    ops = []

    def tasks(k, r):
        ends = [f"{k}S2MM0", f"{k}MM2S0", *[f"{k}MM2S1"] * (stages[k] is adder)]
        buffers = [0, 0, 0] if in_place else [k + 1, k, k]
        return [
            (f"t{r}_{on}", (on, buffer, r * length, length, "S2MM" in on or awaits_inputs))
            for on, buffer in zip(ends, buffers, strict=False)
        ]

    for now in range(rounds + len(stages) * (ahead + 1)):
        for k in range(len(stages)):
            r = now - k * (ahead + 1)
            for name, fields in (
                rng.sample(tasks(k, r), len(tasks(k, r))) if 0 <= r < rounds else ()
            ):
                ops += [Op("configure", name, fields), Op("start", name)]
            if 0 <= r - ahead < rounds:
                ops += [Op("await", name) for name, fields in tasks(k, r - ahead) if fields[4]]
                ops += [Op("free", name) for name, _ in tasks(k, r - ahead)]
    return Design(declarations, ops)


def drop_a_wait(rng, ops):
    """With its token or without."""
    dropped = ops.pop(rng.choice([k for k, op in enumerate(ops) if op.kind == "await"]))
    for k, op in enumerate(ops):
        if op[:2] == ("configure", dropped.name) and rng.random() < 0.6:
            ops[k] = op._replace(fields=(*op.fields[:4], False))


def move_a_free_up(rng, ops):
    awaited = {op.name for op in ops if op.kind == "await"}
    frees = [k for k, op in enumerate(ops) if op.kind == "free"]
    at = rng.choice([k for k in frees if ops[k].name not in awaited] or frees)
    free = ops.pop(at)
    ops.insert(rng.randint(ops.index(Op("start", free.name)) + 1, at), free)


def swap_two_starts(rng, ops):
    starts = [k for k, op in enumerate(ops) if op.kind == "start"]
    first = rng.randrange(len(starts) - 1)
    a, b = starts[first], rng.choice(starts[first + 1 : first + 6])
    ops[a - 1 : b + 1] = [*ops[b - 1 : b + 1], ops[a - 1], *ops[a + 1 : b - 1], ops[a]]


def change_a_length(rng, ops):
    at = rng.choice([k for k, op in enumerate(ops) if op.kind == "configure"])
    on, buffer, offset, length, token = ops[at].fields
    length = rng.choice([length - 1, length + 1, length // 2, length * 2])
    ops[at] = ops[at]._replace(fields=(on, buffer, offset, length, token))


MUTATIONS = [drop_a_wait, move_a_free_up, swap_two_starts, change_a_length]

"""Random designs of two cores and four fifos, correct by construction, and their mutations.

The first core passes a batch of objects on, and then a flag. The second waits for the flag before
it takes the batch, so the fifo between them must hold it all. A parameter gives the batch's size.
"""

from typing import NamedTuple

from tests.support.fifo_text import acquire, core, fifo
from tests.support.pipelines import WORDS

SIZE = 64
OBJECT, HOST = f"memref<{SIZE}xi32>", f"memref<{WORDS}xi32>"
PORTS = {
    "a": {"in": "Consume", "data": "Produce", "flag": "Produce"},
    "b": {"flag": "Consume", "data": "Consume", "out": "Produce"},
}
ENDS = {"in": ("shim", "a"), "data": ("a", "b"), "flag": ("a", "b"), "out": ("b", "shim")}


class TwoCores(NamedTuple):
    depths: dict[str, int]
    cores: dict[str, list[str]]
    ops: list[tuple]

    def text(self):
        tiles = "%shim = aie.tile(0, 0) %a = aie.tile(0, 2) %b = aie.tile(0, 3)\n"
        fifos = (fifo(name, *ENDS[name], SIZE, depth) for name, depth in self.depths.items())
        cores = (_core_text(tile, steps) for tile, steps in self.cores.items())
        ops = "".join(_op_text(k, *op) for k, op in enumerate(self.ops))
        sequence = f"aie.runtime_sequence(%h0: {HOST}, %h1: {HOST}, %h2: {HOST}) {{\n{ops}}}"
        return f"aie.device(npu2) {{\n{tiles}{''.join(fifos)}{''.join(cores)}{sequence} }}"


def _core_text(tile, steps):
    first = 4096 if tile == "a" else 8192
    declarations = f"""%go_{tile} = aie.lock(%{tile}, 15) {{init = 0 : i32}}
        %batch_{tile} = aie.buffer(%{tile}) {{sym_name = "batch_{tile}", address = {first} : i32}}
            : memref<1xi32> = dense<0>\n"""
    lines = ["%zero = arith.constant 0 : index %one = arith.constant 1 : index cf.br ^top ^top:"]
    for step in steps:
        match step.split():
            case ["wait"]:
                lines.append(f"aie.use_lock(%go_{tile}, AcquireGreaterEqual, 1)")
            case ["load"]:
                lines.append(f"""%loaded = memref.load %batch_{tile}[%zero] : memref<1xi32>
                    %count = arith.index_cast %loaded : i32 to index""")
            case ["for"]:
                lines.append("scf.for %trip = %zero to %count step %one {")
            case ["end"]:
                lines.append("}")
            case ["acquire", name]:
                lines.append(acquire(f"{name}_", name, PORTS[tile][name], 1, SIZE))
            case ["release", name]:
                lines.append(f"aie.objectfifo.release @{name}({PORTS[tile][name]}, 1)")
            case ["copy", source, target]:  # The idle loop lets others act before the copy.
                lines.append("%long = arith.constant 2500 : index")
                lines.append("scf.for %idle = %zero to %long step %one {}")
                lines.append(f"memref.copy %{source}_, %{target}_ : {OBJECT} to {OBJECT}")
    return declarations + core(tile, "\n".join([*lines, "cf.br ^top ^never:"]))


def _op_text(k, kind, name, amount=0):
    if kind == "parameter":
        return f"aiex.npu.rtp_write(@batch_{name}, 0, {amount})\n"
    if kind == "go":
        return f"aiex.set_lock(%go_{name}, 1)\n"
    if kind == "wait":
        return f"aiex.npu.dma_wait {{symbol = @{name}}}\n"
    pattern = f"[0, 0, 0, {4 * k * SIZE}][1, 1, 1, {amount * SIZE}][0, 0, 0, 1]"
    return f"""aiex.npu.dma_memcpy_nd(%h{int(name == "out")}{pattern})
        {{id = {int(name == "out")}, metadata = @{name}}} : {HOST}\n"""


def _batch(source, target):
    inside = [f"acquire {source}", f"acquire {target}", f"copy {source} {target}"]
    return ["for", *inside, f"release {source}", f"release {target}", "end"]


def generate(rng):
    batches = [rng.randint(1, 4) for _ in range(rng.randint(1, 3))]
    depths = {name: rng.randint(1, 2) for name in ENDS} | {"data": max(batches) + rng.randint(0, 1)}
    flag = ["acquire flag", "release flag"]
    cores = {
        "a": ["wait", "load", *_batch("in", "data"), *flag],
        "b": ["wait", "load", *flag, *_batch("data", "out")],
    }
    ops = []
    for count in batches:
        ops += [op for tile in "ab" for op in (("parameter", tile, count), ("go", tile))]
        ops += [("push", "in", count), ("push", "out", count), ("wait", "out")]
    return TwoCores(depths, cores, ops)


def _edit_a_core(rng, design, edit):
    tile = rng.choice("ab")
    steps = list(design.cores[tile])
    edit(steps)
    return design._replace(cores=design.cores | {tile: steps})


def _any(rng, steps, word):
    return rng.choice([k for k, step in enumerate(steps) if step.startswith(word)])


def release_before_the_copy(rng, design):
    def edit(steps):
        copy = _any(rng, steps, "copy")
        steps.insert(copy, steps.pop(copy + rng.randint(1, 2)))

    return _edit_a_core(rng, design, edit)


def drop_a_release(rng, design):
    return _edit_a_core(rng, design, lambda steps: steps.pop(_any(rng, steps, "release")))


def load_before_the_wait(rng, design):
    return _edit_a_core(rng, design, lambda steps: steps.insert(0, steps.pop(1)))


def lessen_a_depth(rng, design):
    name = rng.choice([*design.depths, "data", "data"])
    return design._replace(depths=design.depths | {name: max(design.depths[name] - 1, 1)})


def _a_parameter(rng, design):
    return rng.choice([k for k, op in enumerate(design.ops) if op[0] == "parameter"])


def change_a_parameter(rng, design):
    ops, k = list(design.ops), _a_parameter(rng, design)
    ops[k] = (*ops[k][:2], ops[k][2] + rng.choice([-1, 1]))
    return design._replace(ops=ops)


def write_a_parameter_late(rng, design):
    ops, k = list(design.ops), _a_parameter(rng, design)
    ops.insert(k + 1, ops.pop(k))
    return design._replace(ops=ops)


MUTATIONS = [
    release_before_the_copy, drop_a_release, load_before_the_wait,
    lessen_a_depth, change_a_parameter, write_a_parameter_late,
]  # fmt: skip

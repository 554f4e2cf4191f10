"""Folded loops and runs visit the addresses of the plain ones, or fail as they do."""

import numpy as np

import codegen
from tests.oracle.sampling import assert_reached, sample
from tests.oracle.stream import Push, Wait, addresses, decode
from tests.support.designs import design, free, start, stream, task, wait

PLACES = [("%shim, MM2S, 0", 1 << 24)] * 3 + [("%mem, S2MM, 0", 1 << 16), ("%core, MM2S, 0", 4096)]


def pattern(rng, grain):
    """Gives the text, the runs, and steps that continue one of its dimensions."""
    row = grain * rng.choice([1, 2, 5, 64, 1024, 1031, 2046])
    if rng.random() < 0.4:
        return f"len = {row}", rng.choice([1, 1, 3]), [row]
    dims = [(min(row, 200 * grain), rng.choice([1, 1, 3]) if grain == 1 else 1)]
    for _ in range(3):
        size, stride = dims[-1]
        dims.append((rng.choice([1, 1, 2, 3]), size * stride + grain * rng.choice([0, 1, 7])))
    sizes, strides = zip(*reversed(dims), strict=True)
    text = f"len = {np.prod(sizes[1:])} sizes = {list(sizes)} strides = {list(strides)}"
    return text, sizes[0] * rng.choice([1, 1, 2]) + (rng.random() < 0.1), [n * t for n, t in dims]


def generate(rng):
    (on, words), bits = rng.choice(PLACES), rng.choice([8, 16, 32, 32])
    grain, kind = 32 // bits, f"memref<{words * 32 // bits}xi{bits}>"
    bd, runs, steps = pattern(rng, grain)
    step = rng.choice([*steps, *steps, 0, 3, 8 * grain, -grain, 9000 * grain, 1 << 21, 1 << 30])
    tile, extra = on.split(",")[0], ""
    if tile != "%shim":
        extra = f"%own = aie.buffer({tile}) {{address = 40960 : i32}} : {kind}"
    buffer = f"{'%own' if extra else '%host'} : {kind}"

    def transfer(name, index):
        text = f"""%{name}_far = arith.muli {index}, %step : i32
            %{name}_at = arith.addi %{name}_far, %base : i32\n"""
        given = {"issue_token": True, "repeat_count": runs - 1}
        text += task(name, f"offset = %{name}_at {bd}", on, buffer, **given)
        return text + start(name) + wait(name) + free(name)

    def value(name, constant):
        return f"%{name} = arith.constant {constant} : i32\n"

    body = value("step", step) if rng.random() < 0.8 else "%step = arith.addi %x, %zero : i32\n"
    body += value("base", 8) if rng.random() < 0.5 else "%base = arith.trunci %y : i64 to i32\n"
    if rng.random() < 0.6:
        body += f"""%low = arith.constant {rng.choice([0, 0, 1, -1])} : index
            %by = arith.constant {rng.choice([1, 1, 3])} : index
            scf.for %i = %low to %n step %by {{ %k = arith.index_cast %i : index to i32
            {transfer("t", "%k")} }}"""
    else:
        for k in range(rng.randint(2, 9)):
            body += value(f"k{k}", k + (rng.random() < 0.1)) + transfer(f"t{k}", f"%k{k}")
    return design(body, f"%host: {kind}, %n: index, %x: i32, %y: i64", extra), step


def outcome(text, arguments, optimize):
    """Gives the length and some addresses, or the error; and the number of pushes."""
    try:
        events = decode(stream(text, *arguments, optimize=optimize))
    except codegen.CodegenError as error:
        return error.diagnostics[0].code, 0
    pushes = [event for event in events if isinstance(event, Push)]
    assert sum(push.token for push in pushes) == sum(isinstance(e, Wait) for e in events)
    if not pushes:
        return None, 0
    assert pushes[-1].token
    walks = [walk for push in pushes for walk in push.walks]
    length = sum(walk.length for walk in walks)
    return (length, list(addresses(walks, np.arange(0, length, length // 3000 | 1)))), len(pushes)


def compare(rng, seen):
    text, step = generate(rng)
    for _ in range(3):
        arguments = rng.choice([0, 1, 2, 7, 7, 64, 65, 300]), step, rng.choice([0, 4, 4, 1, -4])
        wanted, before = outcome(text, arguments, optimize=False)
        found, after = outcome(text, arguments, optimize=True)
        assert found == wanted, (text, arguments)
        seen["folded" if after < before else "kept" if before else "refused"] += 1


def test_the_same_addresses_or_the_same_error():
    assert_reached(sample(compare, 40), ["folded", "kept", "refused"])

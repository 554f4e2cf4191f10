"""Small random designs whose actors contend for locks, for `interleavings`, and their MLIR."""

from tests.oracle.interleavings import Actor, Design, Op, Step

WORDS = 2048
OBJECT, HOST = f"memref<{WORDS}xi32>", f"memref<{64 * WORDS}xi32>"
CORE_TILES = "%home", "%north", "%east"
SHIMS = {"a": ("%shim", 0), "b": ("%shim", 1), "x": ("%shim", 0), "y": ("%shim", 1)}


def take(lock, amount=1):
    return Step("take", lock, amount)


def give(lock, amount=1):
    return Step("give", lock, amount)


def ring(route, buffers, first, last):
    kind = "receive" if route.startswith("in") else "send"
    return Actor(tuple(s for name in buffers for s in (first, Step(kind, name), last)), route)


def _fill(depth=1, amount=1):
    return ring("in0", ["p", "q"][:depth], take("free", amount), give("full", amount))


def _drain(route="out0"):
    return ring(route, ["r"], take("done"), give("room"))


def _copy(buffer="p"):
    inside = Step("read", buffer), Step("write", "r")
    return take("full"), take("room"), *inside, give("free"), give("done")


def _round(objects, rng):
    pushes = [Op("push", "x", objects, True), Op("push", "a", objects)]
    return (*rng.sample(pushes, 2), Op("wait", "x"))


def _locks(**more):
    return {"free": 1, "full": 0, "room": 1, "done": 0} | more


def rival_cores(rng):
    """Whichever core comes first takes the next object."""
    cores = [Actor(_copy()) for _ in range(rng.randint(1, 3))]
    ops = (op for _ in range(rng.randint(1, 2)) for op in _round(rng.randint(1, 2), rng))
    return Design(_locks(), (_fill(), _drain(), *cores), {"a": "in0", "x": "out0"}, tuple(ops))


def two_buffers(rng):
    core = Actor((*_copy("p"), *_copy("q")))
    actors, shims = (_fill(2), _drain(), core), {"a": "in0", "x": "out0"}
    return Design(_locks(free=2), actors, shims, _round(rng.randint(1, 3), rng))


def rival_senders(rng):
    """Two channels send each object. With one lock for both, one can take the other's turn."""
    own = rng.random() < 0.6
    senders = [
        ring(route, ["p"], take(lock if own else "left"), give("free"))
        for route, lock in (("out0", "left"), ("out1", "right"))
    ]
    core = Actor((take("full", 2), give("left"), give("right" if own else "left")))
    count = rng.randint(1, 2)
    pushes = [Op("push", "a", count), Op("push", "x", count, True), Op("push", "y", count, True)]
    ops = (*rng.sample(pushes, 3), Op("wait", "x"), Op("wait", "y"))
    locks, shims = {"free": 2, "full": 0, "left": 0, "right": 0}, {"a": "in0", "x": "out0"}
    return Design(locks, (_fill(1, 2), *senders, core), shims | {"y": "out1"}, ops)


def merging_packets(rng):
    """Each of two senders sends one packet, to one receiver."""
    pushes = [Op("push", "a"), Op("push", "b", 1, rng.random() < 0.5), Op("push", "x", 2, True)]
    waits = [Op("wait", op.name) for op in pushes if op.token]
    ops = (*rng.sample(pushes, 3), *rng.sample(waits, len(waits)))
    shims = {"a": "in0", "b": "in0", "x": "out0"}
    return Design(_locks(), (_fill(), _drain(), Actor(_copy())), shims, ops)


def mutex(rng):
    """Two cores share a scratch buffer, and take their turns by a lock."""
    guarded = take("turn"), Step("write", "s"), give("turn")
    first = Actor((take("full"), *guarded, Step("read", "p"), give("free"), give("passed")))
    second = Actor((take("passed"), take("room"), *guarded, Step("write", "r"), give("done")))
    actors, shims = (_fill(), _drain(), first, second), {"a": "in0", "x": "out0"}
    return Design(_locks(turn=1, passed=0), actors, shims, _round(rng.randint(1, 2), rng))


def barrier(rng):
    """The sequence writes a trip count, and lets the core go on by a lock."""
    gate = rng.choice([(take("go"),), (Step("expect", "go"),), (Step("expect", "go"), take("go"))])
    core = Actor((*gate, Step("count"), *_copy(), Step("again", amount=len(_copy()))))
    ops = []
    for _ in range(rng.randint(1, 2)):
        count = rng.randint(1, 2)
        ops += [Op("parameter", amount=count), Op("set", "go"), *_round(count, rng)]
        if rng.random() < 0.3:
            ops.append(Op("set", "go", 0))
    shims = {"a": "in0", "x": "out0"}
    return Design(_locks(go=0), (_fill(), _drain(), core), shims, tuple(ops), rng.randint(1, 2))


def released_barrier(rng):
    """As in IRON, the core tests the lock, and releases it after its last output."""
    loop = Step("count"), *_copy(), Step("again", amount=len(_copy()))
    between = rng.choice([(), (), (), (Step("write", "s"),), (take("turn"), give("turn"))])
    core = Actor((Step("expect", "go"), *loop, *between, give("go")))
    ops = []
    for _ in range(rng.choice([1, 1, 1, 2])):
        count = rng.randint(1, 2)
        ops += [Op("parameter", amount=count), Op("set", "go"), *_round(count, rng)]
    actors, shims = (_fill(), _drain(), core), {"a": "in0", "x": "out0"}
    return Design(_locks(go=0, turn=1), actors, shims, tuple(ops), rng.randint(1, 2))


def _swapped(items, k):
    return (*items[:k], items[k + 1], items[k], *items[k + 2 :])


def _disturb_an_actor(rng, design):
    k = rng.randrange(len(design.actors))
    steps, route = design.actors[k]
    at = rng.choice([n for n, step in enumerate(steps) if step.name])
    step, following = steps[at], steps[at + 1 : at + 2]
    if not route and following and following[0].name and rng.random() < 0.7:
        steps = _swapped(steps, at)
    elif step.name in design.locks:
        other = step._replace(name=rng.choice(list(design.locks)))
        steps = (*steps[:at], rng.choice([other, step._replace(amount=2)]), *steps[at + 1 :])
    else:
        steps = (*steps[:at], step._replace(name=rng.choice("pqr")), *steps[at + 1 :])
    return design._replace(
        actors=(*design.actors[:k], Actor(steps, route), *design.actors[k + 1 :])
    )


def _disturb_the_sequence(rng, design):
    ops, at = design.ops, rng.randrange(len(design.ops) - 1)
    is_packet = "b" in design.shims and ops[at].name != "x"
    if ops[at].kind != "wait" and not is_packet and rng.random() < 0.3:
        other = ops[at]._replace(amount=ops[at].amount % 3 + 1)
        return design._replace(ops=(*ops[:at], other, *ops[at + 1 :]))
    return design._replace(ops=_swapped(ops, at))


def _disturb_a_lock(rng, design):
    return design._replace(locks=design.locks | {rng.choice(list(design.locks)): rng.randint(0, 2)})


def generate(rng):
    kinds = [rival_cores, two_buffers, rival_senders, merging_packets, mutex, barrier, barrier]
    design = rng.choice([*kinds, released_barrier, released_barrier])(rng)
    for _ in range(rng.choice([0, 1, 1, 1, 2])):
        disturb = rng.choice([*[_disturb_an_actor] * 2, _disturb_the_sequence, _disturb_a_lock])
        design = disturb(rng, design)
    return design


def _lock_text(step):
    action = {"take": "AcquireGreaterEqual", "give": "Release", "expect": "Acquire"}[step.kind]
    return f"aie.use_lock(%{step.name}, {action}, {step.amount})"


def _channel_text(actor):
    way = "S2MM" if actor.route.startswith("in") else "MM2S"
    blocks = [
        f"{{ {_lock_text(first)} aie.dma_bd(%{move.name} : {OBJECT}) {_lock_text(last)} }}"
        for first, move, last in zip(*[iter(actor.steps)] * 3, strict=True)
    ]
    return f"aie.dma({way}, {actor.route[-1]}) [{', '.join(blocks)}]"


def _core_text(tile, steps, mark):
    """Each write stores a value that the buffer has not held before."""
    lines = [
        f"aie.core({tile}) {{",
        "%zero = arith.constant 0 : index %one = arith.constant 1 : index",
        f"%own = memref.alloca() : {OBJECT} %serial = memref.alloca() : memref<1xi32>",
        f"%mark = arith.constant {mark} : i32 %stride = arith.constant 4 : i32",
        "memref.store %mark, %serial[%zero] : memref<1xi32>",
        "cf.br ^top ^top:",
    ]
    for k, step in enumerate(steps):
        if step.kind == "read":
            lines.append(f"memref.copy %{step.name}, %own : {OBJECT} to {OBJECT}")
        elif step.kind == "write":
            lines.append(f"""%old{k} = memref.load %serial[%zero] : memref<1xi32>
                %new{k} = arith.addi %old{k}, %stride : i32
                memref.store %new{k}, %serial[%zero] : memref<1xi32>
                linalg.fill ins(%new{k} : i32) outs(%{step.name} : {OBJECT})""")
        elif step.kind == "count":
            lines.append("""%loaded = memref.load %trips[%zero] : memref<1xi32>
                %count = arith.index_cast %loaded : i32 to index
                scf.for %trip = %zero to %count step %one {""")
        else:
            lines.append("}" if step.kind == "again" else _lock_text(step))
    return "\n".join([*lines, "cf.br ^top }"])


def _op_text(design, k, op):
    if op.kind == "parameter":
        return f"aiex.npu.rtp_write(@trips, 0, {op.amount})"
    if op.kind == "set":
        return f"aiex.set_lock(%{op.name}, {op.amount})"
    if op.kind == "wait":
        return f"aiex.npu.dma_wait {{symbol = @{op.name}}}"
    host = "%result" if design.shims[op.name].startswith("out") else "%input"
    packet = ""
    if "b" in design.shims and op.name != "x":
        packet = f", packet = <pkt_type = 0, pkt_id = {'ab'.index(op.name)}>"
    pattern = f"[0, 0, 0, {4 * k * WORDS}][1, 1, 1, {op.amount * WORDS}][0, 0, 0, 1]"
    token = f"issue_token = {str(op.token).lower()}"
    return f"""aiex.npu.dma_memcpy_nd({host}{pattern}{packet})
        {{id = {k}, metadata = @{op.name}, {token}}} : {HOST}"""


def text_of(design):
    lines = [
        "aie.device(npu2) {",
        "%shim = aie.tile(0, 0) %home = aie.tile(0, 2)",
        "%north = aie.tile(0, 3) %east = aie.tile(1, 2)",
        f"""%trips = aie.buffer(%home) {{sym_name = "trips", address = 2048 : i32}}
            : memref<1xi32> = dense<{design.parameter}>""",
    ]
    for k, name in enumerate("pqrs", 1):
        place = f'{{sym_name = "{name}", address = {4 * WORDS * k} : i32}}'
        lines.append(f"%{name} = aie.buffer(%home) {place} : {OBJECT} = dense<-1>")
    for k, (name, value) in enumerate(design.locks.items()):
        lines.append(f"%{name} = aie.lock(%home, {k}) {{init = {value} : i32}}")
    for name, route in design.shims.items():
        tile, index = SHIMS[name]
        is_input = route.startswith("in")
        way = "MM2S" if is_input else "S2MM"
        lines.append(f"aie.shim_dma_allocation @{name}({tile}, {way}, {index})")
        if is_input and "b" in design.shims:
            lines.append(f"""aie.packet_flow({index}) {{
                aie.packet_source<{tile}, DMA : {index}> aie.packet_dest<%home, DMA : 0> }}""")
        else:
            ends = [f"{tile}, DMA : {index}", f"%home, DMA : {route[-1]}"]
            lines.append(f"aie.flow({', '.join(ends if is_input else ends[::-1])})")
    channels = (_channel_text(actor) for actor in design.actors if actor.route)
    lines += ["aie.mem(%home) {", *channels, "aie.end }"]
    cores = (actor.steps for actor in design.actors if not actor.route)
    lines += [_core_text(CORE_TILES[k], steps, k) for k, steps in enumerate(cores)]
    lines.append(f"aie.runtime_sequence(%input: {HOST}, %result: {HOST}) {{")
    lines += [_op_text(design, k, op) for k, op in enumerate(design.ops)]
    return "\n".join([*lines, "} }"])

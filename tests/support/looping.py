"""Random designs whose loops depend on their scalars. A flaw hides at one value, or one residue."""

HEAD = """from codegen.lang import Buffer, Design, Scalar, i32, scope
design = Design("npu2")
"""
SIGNATURE = """
@design.sequence
def run(x: Buffer[i32, 1 << 16], y: Buffer[i32, 1 << 16], n: Scalar[i32, 1:{most}], k: Scalar[i32, 1:3]):
"""  # noqa: E501


def _rarely(rng, most, in_loop):
    """Gives a condition that holds for few arguments, or in few trips."""
    name, value = rng.choice("ni" if in_loop else "n"), rng.randint(2, most - 1)
    return rng.choice(
        [f"{name} == {value}", f"{name} % 5 == {value % 5}", f"{name} * k == {value * 3}"]
    )


def _sequence(most, lines):
    return SIGNATURE.format(most=most) + "".join(f"    {line}\n" for line in lines)


def bare_sequence(rng, most, is_flawed):
    """The file has no dataflow. Two channels write interleaved blocks, and a third reads."""
    flaw = rng.choice(["token", "wait", "overlap", "leak", "read", "last"]) if is_flawed else None
    rare, ever = _rarely(rng, most, True), _rarely(rng, most, False)
    trips = rng.choice(["n", "n * k", "n - 1", "(n + 2) // 3"])
    size = rng.choice(["16", "16 * k"])
    shift = f" - 4 * ({rare})" if flaw == "overlap" else ""
    source = "y" if flaw == "read" else "x"
    lines = [f"size = {size}", "previous = feed.start(x[:8], token=True)"]
    body = [
        f"task = feed.start({source}[i * 8 : i * 8 + 8 * k], token=True)",
        "with scope():",
        "    left.start(y[2 * i * size : (2 * i + 1) * size])",
        f"    at = (2 * i + 1) * size{shift}",
        "    right.start(y[at : at + size])",
        "previous.wait()",
        "previous.free()",
        "previous = task",
    ]
    sometimes = rng.choice([None, "i % 2 == 0", "i > 1", f"i + 1 < {trips}", "k == 2"])
    if sometimes:
        body += [f"if {sometimes}:", "    with scope():", "        spare.start(x[:4])"]
    if flaw == "token":
        body += [f"if {rare}:", "    feed.start(x[:4], token=True).free()"]
    if flaw == "leak":
        body += [f"if {rare}:", "    spare.start(x[:4], token=False)"]
    lines += [f"for i in range({trips}):", *(f"    {line}" for line in body)]
    if flaw == "last":
        lines += [f"if {ever}:", "    left.start(y[:4], token=False).free()"]
    if flaw == "wait":
        lines += [f"if {ever}:", "    previous.wait()"]
    lines += ["previous.wait()", "previous.free()"]
    channels = """
feed, spare = design.shim(0).mm2s(0), design.shim(0).mm2s(1)
left, right = design.shim(0).s2mm(0), design.shim(1).s2mm(0)
"""
    return HEAD + channels + _sequence(most, lines)


def whole_design(rng, most, is_flawed):
    """A core sums `k` objects into one, `n` times, and learns both numbers from the sequence."""
    flaws = ["short", "long", "tiles", "steps", "early", "held", "in_place", "unawaited"]
    flaw = rng.choice(flaws) if is_flawed else None
    rare, ever = _rarely(rng, most, True), _rarely(rng, most, False)

    def off(name, condition=ever):
        return f" + ({condition})" if flaw == name else ""

    depth, through_memtile = rng.randint(1, 3), rng.random() < 0.5
    feed = f'design.fifo("a", i32, 16, shim, {"design.memtile(0)" if through_memtile else "core"}'
    late = "            c = out.acquire()\n"
    array = f"""
shim, core = design.shim(0), design.tile(0, 2)
feed = {feed}, depth={depth})
inner = {'feed.forward("b", core)' if through_memtile else "feed"}
out = design.fifo("c", i32, 8, core, shim, depth={rng.randint(1, 2)})
counts, go = core.buffer("counts", i32, 2), core.lock("go")

@design.kernel
def add(a, c):
    c += a[:8]

@design.worker(core)
def work():
    while True:
        {"pass" if flaw == "early" else "go.acquire()"}
        tiles, steps = counts[0], counts[1]
        {"go.acquire()" if flaw == "early" else "pass"}
        for tile in range(tiles):
{late}            for step in range(steps):
                a = inner.acquire()
                {"inner.release()" if flaw == "held" else "add(a, c)"}
                {"add(a, c)" if flaw == "held" else "inner.release()"}
            out.release()
"""
    lines = [f"counts[:] = [n{off('tiles')}, k{off('steps')}]", "go.set(1)"]
    target = "x[4:]" if flaw == "in_place" else "y"
    token = ", token=False" if flaw == "unawaited" else ""
    if rng.random() < 0.5:
        lines += [
            "with scope():",
            f"    out.start({target}[: 8 * n]{token})",
            f"    feed.start(x[: 16 * (n * k{off('long')}) - (0{off('short')})], token=False)",
        ]
    else:
        words = f"16 * (k{off('long', rare)}) - (0{off('short', rare)})"
        lines += [
            "for i in range(n):",
            "    with scope():",
            f"        out.start({target}[8 * i : 8 * i + 8]{token})",
            f"        feed.start(x[48 * i : 48 * i + {words}], token={rng.random() < 0.5})",
        ]
    return HEAD + array + _sequence(most, lines)

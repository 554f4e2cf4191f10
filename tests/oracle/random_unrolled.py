"""Long sequences, as a front end that unrolls its loops writes them."""

from tests.support.designs import design, free, loop, start, task, token_task, wait

ARGUMENTS = "%host: memref<1048576xi32>, %n: index, %flag: i1, %x: i32, %y: i32"
HOST = "%host : memref<1048576xi32>"
CHANNELS = ["%shim, MM2S, 0", "%shim, MM2S, 1", "%shim1, MM2S, 0", "%shim1, S2MM, 0"]
VALUES = ["constant"] * 4 + ["shifted", "scaled", "subtracted", "divided", "mixed", "chained"]


class _Text:
    def __init__(self, rng):
        self.rng, self.count, self.chain = rng, 0, "%x"

    def name(self):
        self.count += 1
        return f"v{self.count}"

    def value(self, kind, number):
        """Gives the lines that compute an operand, and the operand."""
        if kind == "constant":
            return "", str(number)
        a, b, c = self.name(), self.name(), self.name()
        text = f"%{a} = arith.constant {number} : i32\n"
        op, left, right = {
            "shifted": ("addi", "%x", f"%{a}"),
            "scaled": ("muli", "%y", f"%{a}"),
            "subtracted": ("subi", f"%{a}", "%y"),
            "divided": ("divsi", f"%{a}", "%y"),
            "mixed": ("addi", "%x", f"%{a}"),
            "chained": ("addi", self.chain, "%y"),
        }[kind]
        text += f"%{b} = arith.{op} {left}, {right} : i32\n"
        if kind == "chained":
            self.chain = f"%{b}"
        if kind == "mixed":
            return text + f"%{c} = arith.xori %{b}, %y : i32\n", f"%{c}"
        return text, f"%{b}"

    def transfer(self, on, kinds, offset, length):
        name = self.name()
        (first, offset), (second, length) = map(self.value, kinds, (offset, length))
        configure = token_task(name, f"offset = {offset} len = {length}", on, HOST)
        return first + second + configure + start(name) + wait(name) + free(name)

    def layers(self, times, values, guarded, lengths=None):
        """Like layers, of which a few break the pattern. A share of transfers is `guarded`."""
        rng, text = self.rng, ""
        plan = [
            (
                rng.choice(CHANNELS),
                (rng.choice(values), rng.choice(lengths or ["constant"] * 3 + values)),
                rng.randrange(20_000, 60_000),
                rng.choice([0, 0, 64, 100, -16, None]),
                rng.random() < guarded,
            )
            for _ in range(rng.randint(1, 5))
        ]
        for k in range(-(-times // len(plan))):
            for on, kinds, base, step, is_guarded in plan:
                offset = rng.randrange(9000) if step is None else base + k * step
                chain = self.chain
                one = self.transfer(on, kinds, offset, 64 if rng.random() < 0.99 else 48)
                if is_guarded:
                    self.chain, (limit, test) = chain, (self.name(), self.name())
                    one = (
                        f"%{limit} = arith.constant {k % 7} : index\n"
                        f"%{test} = arith.cmpi sgt, %n, %{limit} : index\n"
                        + (f"scf.if %{test} {{\n{one}}}\n" if base % 3 else loop(one))
                    )
                text += one
            if rng.random() < 0.01:
                text += self.transfer(rng.choice(CHANNELS), ("constant",) * 2, 0, 8)
        return text

    def pooled(self, times):
        """A task that only some calls free gives the pool tags, so it stays until the C runs."""
        rng, (kept, other) = self.rng, (self.name(), self.name())
        text = token_task(kept, buffer=HOST) + start(kept) + wait(kept)
        text += f"scf.if %flag {{\n{free(kept)}}}\n"
        held = []
        for k in range(times):
            name, issues = self.name(), k % 3 == 0
            bd = f"offset = {k * 64} len = {rng.choice([16, 32])}"
            text += task(name, bd, CHANNELS[k % 2], HOST, issue_token=issues) + start(name)
            text += wait(name) if issues else ""
            held.append(name)
            if len(held) > 3:
                text += free(held.pop(rng.randrange(2)))
        text += f"%{other} = arith.cmpi sgt, %x, %one : i32\nscf.if %{other} {{\n{free(kept)}}}\n"
        return text + free(*held)

    def carrying(self, times):
        """The loop's next value is one of many that are computed alike, from its current one."""
        body, total = "", "%sum"
        for k in range(times):
            a, b = self.name(), self.name()
            body += f"%{a} = arith.constant {k + 1} : i32\n%{b} = arith.addi %sum, %{a} : i32\n"
            body += f"aiex.npu.write32(%zero, %{b}) : i32, i32\n"
            total = f"%{b}"
        return (
            "%r:2 = scf.for %j = %c0 to %n step %c1 iter_args(%sum = %x, %last = %y)"
            " -> (i32, i32) {\n"
            f"{body}aiex.npu.write32(%zero, %last) : i32, i32\n"
            f"scf.yield %last, {total} : i32, i32\n}}\n"
        )


def generate(rng, style):
    text = _Text(rng)
    if style == "constant":
        return design(text.layers(400, ["constant"], 0), ARGUMENTS)
    if style == "ranged":
        body = text.layers(60, ["shifted", "scaled", "subtracted"], 0, ["constant"])
    elif style == "straight":
        body = text.layers(rng.choice([30, 200]), VALUES, 0)
    elif style == "guarded":
        body = text.layers(240, VALUES, 0.8)
    elif style == "chained":
        body = text.layers(330, ["chained"], 0)
    else:
        body = text.pooled(130)
    if rng.random() < 0.3:
        text.chain = "%x"
        body = loop(body.replace("%i ", "%inner "))
    body += text.carrying(50) + text.layers(rng.choice([3, 40]), VALUES, 0)
    return design(body, ARGUMENTS)


def arguments(rng):
    """Most are in range, and the others fail at some check along the way."""
    x = rng.choice([0, 1, 64, 1000, -30_000, rng.randrange(970_000, 1_040_000), 2**31 - 1])
    return [rng.randrange(4), rng.random() < 0.5, x, rng.choice([1, 1, 1, 2, 3, 20, 0, -1, 2**30])]

"""Random nestings of loops and branches around tasks and raw DMA ops."""

from dataclasses import dataclass, replace

from tests.oracle import program as p
from tests.oracle.builder import Builder
from tests.oracle.hardware import CHANNELS, IDLE_MASK, ROOM_MASK, SHIM, TILES, Channel

OWN_ROOM_MASK = ROOM_MASK | 0x40000
"""A program's own poll for room tests the overflow bit too, so that it differs from the guard's."""
_MEMCPY_IDS = (2, 15)


@dataclass(eq=False)
class _Name:
    """A value that stands for a task."""

    value: p.Value
    shape: tuple[Channel, int]
    """Tasks can meet only if they agree in this: the channel, and the length of the chain."""
    token: bool
    """It is sure to issue a token."""
    may_have_token: bool = False
    """Of a value in which tasks meet."""


def arguments(rng):
    counts = [rng.choice([0, 1, 2, 3, 5, 6, 18, -1]), rng.randrange(4)]
    return [*counts, rng.randrange(2), rng.randrange(2), rng.randint(-300, 300)]


def generate(rng, constant=False, careless=False, frees=True):
    """Arguments decide some control flow, unless `constant`, in which case they decide none.

    Only a `careless` program frees a task that it has passed on, or awaits one that may have
    no token. Without `frees`, tasks are awaited instead, where they can be.
    """
    names = {"n": "index", "m": "index", "f": "i1", "g": "i1", "x": "i32"}
    scalars = [p.Value(*pair) for pair in names.items()]
    generator = _Generator(rng, scalars, constant, careless, frees)
    owned = []
    generator.statements(rng.randint(4, 10), owned, [], depth=0)
    generator.release(owned)
    generator.free_anyway(generator.passed_on)
    if not constant:
        with generator.nested() as then:
            generator.write()
        generator.add(p.If([], scalars[2], then, p.Block()))
    return p.Program(scalars, generator.block)


class _Generator(Builder):
    """`owned` are the tasks that a block may free or pass on, `borrowed` those it may only use."""

    def __init__(self, rng, scalars, constant, careless, frees):
        super().__init__(rng, scalars[4:] if constant else scalars)
        self.counts, self.flags = ([], []) if constant else (scalars[:2], scalars[2:4])
        self.counters = []
        self.outermost = self.block
        self.passed_on = []
        """Tasks of the outermost block that have flowed into another value."""
        self.careless, self.frees = careless, frees
        tiles = [rng.choice(TILES), rng.choice(TILES)]
        self.channels = [
            rng.choice([c for c in CHANNELS if c.tile == tiles[k // 2]])
            for k in range(rng.randint(1, 3))
        ]
        self.token_rate = rng.choice([0.3, 0.7, 1]) if frees else 1
        shims = [channel for channel in self.channels if channel.tile.kind is SHIM]
        self.memcpy_channels = shims if self.chance(0.6) else []
        for id in _MEMCPY_IDS * bool(self.memcpy_channels):  # Folding cannot remove these.
            self.memcpy(id)

    def statements(self, count, owned, borrowed, depth):
        for _ in range(count):
            roll, usable = self.rng.random(), owned + borrowed
            if roll < 0.22 and depth < 3:
                self.rng.choice([self.loop, self.loop, self.branch])(owned, borrowed, depth + 1)
            elif roll < 0.42 or not usable:
                owned.append(self.configure())
            elif roll < 0.68 and not self.frees:  # Each token is taken, so that awaits prove much.
                self.start(name := self.rng.choice(usable))
                self.wait(name)
            elif roll < 0.6:
                self.start(self.rng.choice(usable))
            elif roll < 0.68:
                self.wait(self.rng.choice(usable))
            elif roll < 0.76:
                self.release(self.take(owned, 1))
            elif roll < 0.82:
                self.select(owned)
            else:
                self.raw(self.rng.choice(self.channels))

    def take(self, owned, most):
        return [owned.pop(self.rng.randrange(len(owned))) for _ in range(min(most, len(owned)))]

    def number(self, least):
        """A constant or a computed i32, at most 63 above `least`."""
        if self.chance(0.6):
            return least + self.rng.randrange(64)
        source = self.cast(self.rng.choice(self.integers), "i32")
        return self.apply("addi", self.apply("andi", source, 63), least)

    def condition(self):
        if self.flags and self.chance(0.5):
            return self.rng.choice(self.flags)
        if self.counters and self.chance(0.8):
            name = self.rng.choice(["cmpi eq", "cmpi ult", "cmpi ne"])
            return self.apply(name, self.rng.choice(self.counters), self.rng.randrange(3))
        return self.constant(self.rng.randrange(2), "i1")

    def configure(self, shape=None, token=False):
        channel, chain = shape or (self.rng.choice(self.channels), self.rng.choice([1, 1, 1, 2, 3]))
        token = token or self.chance(0.4 if shape and self.careless else self.token_rate)
        spans = [(self.number(0), self.number(1)) for _ in range(chain)]
        repeat = self.number(0) if self.chance(0.15) else self.rng.choice([0, 0, 1, 2])
        name = _Name(self.fresh("index"), (channel, chain), token)
        self.add(p.Configure(name.value, channel, spans, token, repeat))
        if self.chance(0.7) or not self.frees:
            self.start(name)
        return name

    def start(self, name):
        repeat = self.rng.randrange(4) if self.chance(0.15) else None
        self.add(p.Start(name.value, repeat, no_token=self.frees and self.chance(0.1)))

    def wait(self, name):
        if name.token or (self.careless and name.may_have_token):
            if not self.counts and self.frees:  # Or else too many are refused for want of a token.
                self.add(p.Start(name.value))
            self.add(p.Await(name.value))

    def release(self, names):
        for name in names:
            if self.chance(0.5) or not self.frees:
                self.wait(name)
            if self.frees and self.chance(0.9):
                self.add(p.Free(name.value))

    def free_anyway(self, names):
        if names and self.careless and self.chance(0.8):
            condition = self.condition()
            with self.nested() as then:
                self.add(p.Free(self.rng.choice(names).value))
            self.add(p.If([], condition, then, p.Block()))

    def obtain(self, like, owned):
        """A task that can stand where `like` does."""
        fitting = [n for n in owned if n.shape == like.shape and n.token >= like.token]
        if fitting and self.chance(0.6):
            owned.remove(name := self.rng.choice(fitting))
            return name
        return self.configure(like.shape, like.token)

    def merged(self, name):
        token = name.token and self.chance(0.3 if self.careless else self.token_rate)
        return _Name(self.fresh("index"), name.shape, token, name.token or name.may_have_token)

    def select(self, owned):
        for first in self.take(owned, 1):
            result = self.merged(first)
            second, condition = self.obtain(result, owned), self.condition()
            self.add(p.Arith([result.value], "select", [condition, first.value, second.value]))
            owned.append(result)
            self.passed_on += [first] * (self.block is self.outermost)

    def body(self, results, owned, borrowed, depth, *integers):
        with self.nested(*integers) as block:
            self.statements(self.rng.randint(1, 4), owned, borrowed, depth)
            block.yields = [self.obtain(result, owned).value for result in results]
            self.release(owned)
            if self.chance(0.1):
                self.free_anyway(owned + borrowed)
        return block

    def loop(self, owned, borrowed, depth):
        inits = self.take(owned, self.rng.choice([0, 1, 1, 2, 3]))
        params = list(map(self.merged, inits))
        results = [replace(param, value=self.fresh("index")) for param in params]
        upper = self.constant(self.rng.choice([0, 1, 2, 3, 6, 7][: 8 - 2 * depth]), "index")
        if self.counts and self.chance(0.7):
            upper = self.rng.choice(self.counts[depth > 1 :])
        elif self.counters and self.chance(0.2):
            upper = self.apply("andi", self.counters[-1], 3)
        lower, step = (self.constant(self.rng.choice([0, 0, 0, 1]) + k, "index") for k in (0, 1))
        self.counters.append(counter := self.fresh("index"))
        body = self.body(params, list(params), owned + borrowed, depth, counter)
        self.counters.pop()
        outputs, inputs, firsts = ([n.value for n in names] for names in (results, params, inits))
        self.add(p.For(outputs, counter, [lower, upper, step], False, inputs, firsts, body))
        owned += results
        self.passed_on += inits * (depth == 1)

    def branch(self, owned, borrowed, depth):
        given, condition = self.take(owned, self.rng.randrange(3)), self.condition()
        results = [self.merged(name) for name in given if self.chance(0.8)]
        sides = [self.body(results, list(given), owned + borrowed, depth) for _ in range(2)]
        self.add(p.If([result.value for result in results], condition, *sides))
        owned += results
        self.passed_on += given * (depth == 1)

    def write(self):
        self.add(p.Write32(self.constant(0x100), self.cast(self.rng.choice(self.integers), "i32")))

    def memcpy(self, id):
        channel, offset = self.rng.choice(self.memcpy_channels), self.rng.randrange(64)
        self.add(p.Memcpy(channel, id, offset, self.rng.randint(1, 64), self.chance(0.5)))

    def raw(self, channel):
        roll = self.rng.random()
        if roll < 0.3 and self.memcpy_channels:
            self.memcpy(self.rng.choice(_MEMCPY_IDS))
        elif roll < 0.55:
            id, repeat = self.constant(channel.reach[-1]), self.constant(self.rng.randrange(3))
            self.add(p.RawPush(channel, id, repeat, self.chance(0.5)))
        elif roll < 0.7:
            place = (*channel.tile, channel.sends, channel.index, 1, 1)
            self.add(p.RawWait(list(map(self.constant, place))))
        elif roll < 0.9:
            mask = self.rng.choice([IDLE_MASK, OWN_ROOM_MASK])
            self.add(p.RawPoll(list(map(self.constant, (channel.status, 0, mask)))))
        else:
            self.write()

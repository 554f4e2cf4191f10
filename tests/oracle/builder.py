"""What the generators of random programs share."""

from contextlib import contextmanager
from itertools import count

from tests.oracle import program as p
from tests.oracle.integers import width


class Builder:
    def __init__(self, rng, scalars):
        self.rng = rng
        self.block = p.Block()
        self.integers = list(scalars)
        """Those in scope."""
        self._numbers = count()

    def chance(self, probability):
        return self.rng.random() < probability

    def fresh(self, type):
        return p.Value(f"v{next(self._numbers)}", type)

    def add(self, op):
        self.block.ops.append(op)

    def constant(self, number, type="i32"):
        self.add(op := p.Constant(self.fresh(type), number % 2 ** width(type)))
        return op.result

    def apply(self, name, *args, to=None):
        """An op with one result. Numbers after the first operand become constants of its type."""
        args = [self.constant(arg, args[0].type) if isinstance(arg, int) else arg for arg in args]
        result = self.fresh(to or ("i1" if name.startswith("cmpi") else args[-1].type))
        self.add(p.Arith([result], name, args))
        return result

    def cast(self, value, type):
        if value.type == type:
            return value
        if "index" in (value.type, type):
            return self.apply(self.rng.choice(["index_cast", "index_castui"]), value, to=type)
        grows = width(type) > width(value.type)
        return self.apply(
            self.rng.choice(["extsi", "extui"]) if grows else "trunci", value, to=type
        )

    @contextmanager
    def nested(self, *integers):
        outer, known = self.block, self.integers
        self.block, self.integers = p.Block(), [*known, *integers]
        yield self.block
        self.block, self.integers = outer, known

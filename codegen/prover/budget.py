"""The work that a check may do. It is counted, and not timed, so that verdicts repeat."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

USUAL_WORK = 80_000_000
"""`--budget` multiplies this. A unit is about two steps of the model, or up to a microsecond."""
RAISE_IT = "raise --budget"


class OutOfBudget(Exception):
    pass


class Budget:
    def __init__(self, limit: float = float("inf")) -> None:
        self.limit = limit
        self.spent = 0

    @property
    def left(self) -> float:
        return self.limit - self.spent

    def spend(self, work: int) -> None:
        self.spent += work
        if self.spent > self.limit:
            raise OutOfBudget

    @contextmanager
    def allowing(self, work: float) -> Iterator[None]:
        """The block may do so much work, which can be more or less than is left."""
        limit, self.limit = self.limit, self.spent + work
        try:
            yield
        finally:
            self.limit = limit

"""What a stream has put into a descriptor, told in a way that leaves out how it was spelled."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from codegen.devices.tiles import MAX_LOCK_VALUE, TileKind
from codegen.ir.expr import WORD_MAX

Facts = tuple[tuple[str, str], ...]
"""Each pair is a property's name and its value."""

_READ_ONLY_WITH = {
    "next_bd": "use_next_bd",
    "lock_acquire_id": "lock_acquire",
    "lock_acquire_value": "lock_acquire",
    "lock_release_id": "lock_release_value",
    "packet_id": "packet",
    "packet_type": "packet",
    "out_of_order_id": "packet",
}
"""Each field has no effect while the other is 0."""
_STORED_LESS_ONE = ("_step", "iteration_wrap")


class Word(NamedTuple):
    value: int = 0
    written: int = 0
    """The stream has written these bits. The others hold what was there before."""
    computed: int = 0
    """These bits come from the host, and `origin` says how."""
    origin: str = ""


class Descriptor(NamedTuple):
    kind: TileKind
    id: int
    words: tuple[Word, ...]

    @staticmethod
    def unwritten(kind: TileKind, id: int) -> Descriptor:
        return Descriptor(kind, id, (Word(),) * kind.bd_words)

    def with_bits(self, index: int, value: int, mask: int) -> Descriptor:
        old = self.words[index]
        computed = old.computed & ~mask
        origin = old.origin if computed else ""
        value = old.value & ~mask | value & mask
        return self._with(index, Word(value, old.written | mask, computed, origin))

    def with_computed(self, index: int, mask: int, origin: str) -> Descriptor:
        old = self.words[index]
        return self._with(index, Word(old.value & ~mask, old.written | mask, mask, origin))

    def after(self, runs: int) -> Descriptor:
        """The channel steps the descriptor's iteration with each run."""
        wrap, current = self.number("iteration_wrap"), self.number("iteration_current")
        if not wrap or current is None:
            return self
        field = self.kind.bd_fields["iteration_current"]
        return self.with_bits(field.word, (current + runs) % (wrap + 1) << field.shift, field.mask)

    def number(self, name: str) -> int | None:
        """Gives a field's value, if the stream alone decides it."""
        field = self.kind.bd_fields[name]
        word = self.words[field.word]
        return None if field.mask & (word.computed | ~word.written) else field.of(word.value)

    @property
    def successor(self) -> int | None:
        following = self.number("next_bd") if self.number("use_next_bd") else None
        return following if following is not None and following < self.kind.bd_count else None

    def has_same_words(self, other: Descriptor) -> bool:
        """Bits that the stream has not written are the same only in the same descriptor."""
        is_whole = self.id == other.id or all(word.written == WORD_MAX for word in self.words)
        return self.words == other.words and is_whole

    def _with(self, index: int, word: Word) -> Descriptor:
        return self._replace(words=(*self.words[:index], word, *self.words[index + 1 :]))


@lru_cache(1 << 12)
def facts_of(bd: Descriptor) -> Facts:
    """The id shows only where the descriptor keeps bits from before the stream."""
    if not any(word.written for word in bd.words):
        return (("content", f"what BD {bd.id} held before"),)
    facts = {name: _text(bd, name) for name in bd.kind.bd_fields}
    for name, switch in _READ_ONLY_WITH.items():
        if bd.number(switch) == 0:
            facts[name] = "unused"
    if bd.number("iteration_wrap") == bd.number("iteration_current") == 0:
        facts["iteration_step"] = "unused"
    if bd.successor is not None:
        facts["next_bd"] = "the next of the chain"
    first = {"length": facts.pop("length"), "address": facts.pop("address")}
    pattern = _pattern(bd)
    first["pattern"] = pattern or "padded, or not all written"
    if pattern:
        facts = {name: text for name, text in facts.items() if not _is_dimension(name)}
    return (*first.items(), *facts.items())


def _text(bd: Descriptor, name: str) -> str:
    field, number = bd.kind.bd_fields[name], bd.number(name)
    if number is None:
        word = bd.words[field.word]
        kept = field.mask & ~word.written
        if field.mask in (kept, field.mask & word.computed):
            return f"what BD {bd.id} held before" if kept else word.origin
        parts = f"{field.of(word.value):#x}", f"bits {field.of(kept):#x} of BD {bd.id}", word.origin
        return f"{' with '.join(filter(None, parts))} in bits {field.of(word.computed):#x}"
    if name == "length":
        return f"{number} words"
    if name.startswith("address"):
        return f"{number if bd.kind.is_shim else 4 * number:#x}"
    if name.startswith("lock_") and name.endswith("_value") and number > MAX_LOCK_VALUE:
        return str(number - field.max - 1)
    return str(number + 1 if name.endswith(_STORED_LESS_ONE) else number)


def _is_dimension(name: str) -> bool:
    return name[0] == "d" and name[2:] in ("_wrap", "_step")


def _pattern(bd: Descriptor) -> str | None:
    """Spells the order of the addresses with the fewest dimensions. Padding depends on them all."""
    fields, length = bd.kind.bd_fields, bd.number("length")
    modifiers = (name for name in fields if "_zero_" in name or name == "d3_stands_still")
    if length is None or any(bd.number(name) != 0 for name in modifiers):
        return None
    dimensions: list[tuple[int, int]] = []
    for wrap, step in _stored_dimensions(bd):
        if length <= 1:
            break
        if wrap is None or step is None:
            return None
        count = min(wrap or WORD_MAX, length)
        length = -(-length // count)
        if dimensions and dimensions[-1][0] * dimensions[-1][1] == step + 1:
            dimensions[-1] = dimensions[-1][0] * count, dimensions[-1][1]
        elif count > 1:
            dimensions.append((count, step + 1))
    inner = [f"{count} steps of {step}" for count, step in dimensions[:-1]]
    return ", within ".join([*inner, f"steps of {dimensions[-1][1] if dimensions else 1}"])


def _stored_dimensions(bd: Descriptor) -> Iterator[tuple[int | None, int | None]]:
    """Gives each wrap and step, innermost first. A wrap of 0 never ends."""
    fields = bd.kind.bd_fields
    for name in sorted(name[:2] for name in fields if _is_dimension(name) and "step" in name):
        wrap = f"{name}_wrap"
        yield bd.number(wrap) if wrap in fields else 0, bd.number(f"{name}_step")

"""Makes the user's names and text safe for C and C++."""

from __future__ import annotations

import re

_RESERVED = frozenset(
    """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await
    co_return co_yield compl concept const const_cast consteval constexpr constinit continue
    decltype default delete do double dynamic_cast else enum explicit export extern false float
    for friend goto if inline int long mutable namespace new noexcept not not_eq nullptr operator
    or or_eq private protected public register reinterpret_cast requires restrict return short
    signed sizeof static static_assert static_cast struct switch template this thread_local throw
    true try typedef typeid typename typeof typeof_unqual union unsigned using virtual void
    volatile while xor xor_eq
    I NULL EOF assert complex errno i386 imaginary linux noreturn offsetof std stderr stdin
    stdout unix unreachable
    buffers channels controller in_flight out state txn update w words
    """.split()
)
_LIBRARY_NAME = re.compile(
    r"npu_.*|NPU_.*|.*_(t|state|TXN_WORDS|TXN_MAX_WORDS|SHARED_WORDS|CONTROLLERS)"
    r"|[A-Z].*_(MAX|MIN|C|WIDTH|H|HPP|WORDS)"
).fullmatch
_IDENTIFIER = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,199}").fullmatch
COMMON_HEADERS = ("npu_status.h", "npu_control.h", "npu_registers.h", "npu_queue.h")
TXN_HEADERS = ("npu_txn.h", "npu_update.h", "npu_stream.h", "npu_rolled.h")
TABLE_HEADERS = ("npu_patches.h",)
ELF_HEADERS = (*TABLE_HEADERS, "npu_md5.h", "npu_elf.h")
FIRMWARE_HEADERS = (
    *("npu_controller.h", "npu_port.h", "npu_firmware.h"),
    *("npu_steps.h", "npu_sync.h", "npu_profile.h"),
)
_HEADERS = (
    *("stdatomic.h", "stdbool.h", "stddef.h", "stdint.h", "npu.h"),
    *(COMMON_HEADERS + TXN_HEADERS + ELF_HEADERS + FIRMWARE_HEADERS),
)
_UNFIT_FOR_COMMENT = re.compile(r"[^ -)+->@-\[\]-~]")  # It keeps printable ASCII but * ? \.
_LONGEST = 48


def _letters(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_")


class Names:
    """The identifiers of one function. No two are alike, so none hides another."""

    def __init__(self) -> None:
        self._given: dict[object, str] = {}
        self._taken: set[str] = set()
        self._copies: dict[str, int] = {}

    def fresh(self, hint: str) -> str:
        stem = _letters(hint[:_LONGEST])
        if not stem[:1].isalpha() or stem.lower().startswith("npu_"):
            stem = f"v{stem}"
        name = f"{stem}_" if stem in _RESERVED or _LIBRARY_NAME(stem) else stem
        while name in self._taken:
            self._copies[stem] = self._copies.get(stem, 1) + 1
            name = f"{stem}_{self._copies[stem]}"
        self._taken.add(name)
        return name

    def of(self, thing: object, hint: str) -> str:
        if thing not in self._given:
            self._given[thing] = self.fresh(hint)
        return self._given[thing]

    def give(self, thing: object, text: str) -> None:
        self._given[thing] = text

    def alias(self, thing: object, other: object) -> None:
        self._given[thing] = self._given[other]

    def knows(self, thing: object) -> bool:
        return thing in self._given


def default_name(device: str, sequence: str) -> str:
    name = re.sub(r"[^A-Za-z0-9_]", "_", f"{device}_{sequence}")[:190]
    return name if is_usable_name(name) else f"seq_{name}"


def is_usable_name(name: str) -> bool:
    """Whether NAME can start identifiers, and name files beside our headers."""
    return bool(_IDENTIFIER(name)) and f"{name.lower()}.h" not in _HEADERS


def c_comment(text: str) -> str:
    """Gives text that cannot end a comment, start one, or join two lines."""
    return _UNFIT_FOR_COMMENT.sub("_", text)


def c_string(text: str) -> str:
    """Quotes the start of the text as UTF-8. Octal escapes keep out quotes and trigraphs."""
    data = text[:400].encode(errors="replace")
    return '"' + re.sub(rb'[^ -~]|["\\?]', lambda m: b"\\%03o" % m[0][0], data).decode() + '"'

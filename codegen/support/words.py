"""Converts between 32-bit words and the little-endian bytes in which files hold them."""

from __future__ import annotations

import sys
from array import array
from collections.abc import Iterable


def words_of(data: bytes) -> array[int]:
    """The whole words in `data`. The caller decides what bytes beyond them mean."""
    return _swap_if_big_endian(array("I", data[: len(data) & ~3]))


def bytes_of(words: Iterable[int]) -> bytes:
    return _swap_if_big_endian(array("I", words)).tobytes()


def _swap_if_big_endian(words: array[int]) -> array[int]:
    if sys.byteorder == "big":
        words.byteswap()
    return words

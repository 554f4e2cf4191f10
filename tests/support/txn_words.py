"""Streams that are spelled by hand, for the shim in column 0 of an npu2."""

import struct

APERTURE = 0x80000000
S2MM, MM2S = 0x1D200, 0x1D210
VALID, USE_NEXT = 1 << 25, 1 << 26


def stream(*ops, generation=4):
    body = [word for op in ops for word in op]
    words = [0x06000100 | generation << 16, 0x108, len(ops), 16 + 4 * len(body), *body]
    return struct.pack(f"<{len(words)}I", *words)


def write(register, value):
    return [0, 0, register, 0, value, 24]


def masked(register, value, mask):
    return [3, 0, register, 0, value, mask, 28]


def poll(register, value, mask):
    return [4, 0, register, 0, value, mask, 28]


def block(register, words):
    return [1, 0, register, 16 + 4 * len(words), *words]


def bd_at(id):
    return 0x1D000 + 32 * id


def bd_words(length=16, *, next=None, d0=0, d1=0, iteration=0):
    link = 0 if next is None else USE_NEXT | next << 27
    return [length, 0, 0, d0, d1, 0, iteration, VALID | link]


def bd(id, length=16, **fields):
    return block(bd_at(id), bd_words(length, **fields))


def patch(id, buffer=0, offset=0, word=1):
    high, low = divmod(offset, 1 << 32)
    return [0x81, 48, 0, 0, 0, 0, bd_at(id) + 4 * word, 0, buffer, 0, low, high]


def push(id, channel=MM2S, *, token=True, runs=1):
    return write(channel + 4, token << 31 | (runs - 1) << 16 | id)


def wait(channel=MM2S, *, column=0, columns=1):
    return [0x80, 16, column << 16 | (channel == MM2S), columns << 16 | 1 << 8]


def task(id, channel=MM2S, *, buffer=0, offset=0, length=16, **fields):
    return bd(id, length, **fields), patch(id, buffer, offset), push(id, channel)

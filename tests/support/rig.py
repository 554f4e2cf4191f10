"""Short ways to put a design or a hand-made stream on the model."""

import signal
import struct
import subprocess
import sys
import tempfile
import warnings
from contextlib import contextmanager

import numpy as np
import pytest

import codegen
from tests.support.harness import saved

HEADERS = {
    "npu1": (0x06030100, 0x104),
    "npu2": (0x06040100, 0x108),
    "xcve2302": (0x04030100, 0x111),
    "xcve2802": (0x0B030100, 0x226),
    "xcve3858": (0x07050100, 0x224),
}
COUNT = np.arange(4096, dtype=np.int32)
COUNT.flags.writeable = False


def load(text, **options):
    with tempfile.TemporaryDirectory() as folder:
        return codegen.Model(saved(text, folder), **options)


@contextmanager
def launch(*argv):
    """`codegen` in a process that heeds signals, even where the tests inherit that they do not."""

    def heed_signals():
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)

    command = [sys.executable, "-m", "codegen", *argv]
    options = {"stderr": subprocess.PIPE, "text": True, "preexec_fn": heed_signals}
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
            process.wait()
        finally:
            process.kill()


def quietly(function, *args, **named):
    """The run has its warnings."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", codegen.CodegenWarning)
        return function(*args, **named)


def codes(run):
    return [warning.code for warning in run.warnings]


def failure(code, function, *args, **named):
    with pytest.raises(codegen.CodegenError) as caught:
        quietly(function, *args, **named)
    assert [error.code for error in caught.value.diagnostics] == [code], caught.value
    return caught.value.diagnostics[0]


def notes(diagnostic):
    return [line.split("note: ")[1] for line in str(diagnostic).splitlines() if "note: " in line]


def peek(model, address):
    return model._sim.handle.peek(address)


def bare(device="npu2", declarations="", **options):
    return load(f"aie.device({device}) {{ {declarations} }}", **options)


# Ops of a stream, and descriptors, from the register descriptions.


def at(column, row, offset):
    return column << 25 | row << 20 | offset


def write(address, value):
    return [0, 0, address, 0, value, 24]


def mask_write(address, value, mask):
    return [3, 0, address, 0, value, mask, 28]


def poll(address, value, mask):
    return [4, 0, address, 0, value, mask, 28]


def block(address, words):
    return [1, 0, address, 16 + 4 * len(words), *words]


def patch(address, buffer, offset=0):
    return [0x81, 48, 0, 0, 0, 0, address, 0, buffer, 0, offset & 0xFFFFFFFF, offset >> 32]


def token(column, row, sends, index=0, columns=1, rows=1):
    return [0x80, 16, sends | row << 8 | column << 16, rows << 8 | columns << 16 | index << 24]


def push(id, repeat=0, issue=False):
    return issue << 31 | repeat << 16 | id


def last_word(next=None, acquire=None, release=None, valid=True):
    """Of a shim's or a core tile's descriptor. Locks are pairs of an id and a value."""
    word = valid << 25 | (0 if next is None else next << 27 | 1 << 26)
    word |= 1 << 12 | (acquire[1] & 127) << 5 | acquire[0] if acquire else 0
    return word | ((release[1] & 127) << 18 | release[0] << 13 if release else 0)


def shim_bd(id, length, buffer=0, offset=0, iteration=0, **last):
    address = 0x1D000 + 32 * id
    words = [length, 0, 0, 0, 0, 0, iteration, last_word(**last)]
    return block(address, words), patch(address + 4, buffer, offset)


def stream_of(*ops, device="npu2"):
    words = [word for op in ops for word in op]
    words = [*HEADERS[device], len(ops), 4 * (4 + len(words)), *words]
    return struct.pack(f"<{len(words)}I", *words)


def core_design(body, declarations="", sequence=""):
    """The sequence waits until the core has run its body. `%out` has 64 words for results."""
    return f"""aie.device(npu2) {{
%tile = aie.tile(0, 2)
%out = aie.buffer(%tile) {{address = 0 : i32}} : memref<64xi32>
%done = aie.lock(%tile, 0)
{declarations}
aie.core(%tile) {{
%c0 = arith.constant 0 : index
%c1 = arith.constant 1 : index
%c2 = arith.constant 2 : index
%c4 = arith.constant 4 : index
%zero = arith.constant 0 : i32
%one = arith.constant 1 : i32
{body}
aie.use_lock(%done, Release, %one)
aie.end
}}
aie.runtime_sequence() {{
{sequence}
aiex.npu.maskpoll {{address = 0x21F000, value = 1, mask = 63}}
}}
}}"""

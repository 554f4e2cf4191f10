"""Whatever a reader is given, nothing but a result or a diagnostic comes out."""

import re
import struct
import tempfile
import warnings
from contextlib import suppress
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

import codegen
from tests.support.designs import stream
from tests.support.mutation import VOCABULARY, mutate
from tests.support.spellings import EXAMPLE

MORE = settings(max_examples=4 * settings.default.max_examples)


def emit(content):
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore", codegen.CodegenWarning)
        Path(folder, "f.mlir").write_bytes(content)
        try:
            codegen.emit_c(Path(folder, "f.mlir"), folder, warn_unsafe_reuse=True, cpp=True)
        except codegen.CodegenError as error:
            assert error.diagnostics
            assert "internal" not in [found.code for found in error.diagnostics]
            assert re.match(r".*f\.mlir:\d+:\d+: error\[", str(error))


@MORE
@given(st.randoms(use_true_random=True))
def test_mutated_designs(random):
    emit(mutate(random).encode())


@given(
    st.binary(max_size=200) | st.lists(st.sampled_from(VOCABULARY)).map(" ".join).map(str.encode)
)
def test_noise_as_a_design(content):
    emit(content)


WORDS = stream(EXAMPLE, 2)
WORD = st.integers(0, 0x90) | st.integers(0, 2**32 - 1)


@MORE
@given(
    st.dictionaries(st.integers(0, len(WORDS) - 1), WORD, max_size=4),
    st.integers(0, 600),
    st.booleans(),
)
def test_mutated_streams(changes, length, as_text):
    words = [changes.get(k, word) for k, word in enumerate(WORDS)]
    content = struct.pack(f"<{len(words)}I", *words)[:length]
    with suppress(codegen.CodegenError), warnings.catch_warnings():
        warnings.simplefilter("ignore", codegen.CodegenWarning)
        text = codegen.disassemble(
            " ".join(f"{w:x}" for w in words).encode() if as_text else content
        )
        assert text.startswith("TXN 0.1")


@given(st.binary(max_size=100))
def test_noise_as_a_stream(content):
    with suppress(codegen.CodegenError):
        assert codegen.disassemble(content).startswith("TXN 0.1")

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
import test_diagnostics
import test_reader
from designs import stream

SEEDS = [
    test_reader.EXAMPLE,
    test_reader.GENERIC,
    test_reader.CUSTOM,
    (Path(__file__).parent / "golden/tour.mlir").read_text(),
]
PIECE = re.compile(r'\s+|"[^"]*"|[%@^#!]?[\w.$-]+|.')
CORPUS = [*SEEDS, *(case.values[1] for case in test_diagnostics.ERRORS)]
VOCABULARY = sorted({piece for text in CORPUS for piece in PIECE.findall(text) if piece.strip()})
NUMBERS = [
    str(s * (2**k + d)) for k in (0, 6, 10, 20, 31, 32, 63, 64) for d in (-1, 0) for s in (1, -1)
]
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


def mutate(random, designs=None):
    """Mostly swaps a piece for one of its own kind, so that the file gets past the syntax."""
    pieces = PIECE.findall(random.choice(designs or random.choice([SEEDS, SEEDS, CORPUS])))
    places = [k for k, piece in enumerate(pieces) if piece.strip()]
    for _ in range(random.randint(1, 3)):
        k = random.choice(places)
        old = pieces[k] or " "
        kin = NUMBERS if old[0] in "-0123456789" else [p for p in pieces if p[:1] == old[0]]
        options = [kin or [""], kin or [""], [p for p in VOCABULARY if p[0] == old[0]] or [""]]
        pieces[k] = random.choice(random.choice([*options, VOCABULARY, [""]]))
    return "".join(pieces)


@MORE
@given(st.randoms(use_true_random=True))
def test_mutated_designs(random):
    emit(mutate(random).encode())


@given(
    st.binary(max_size=200) | st.lists(st.sampled_from(VOCABULARY)).map(" ".join).map(str.encode)
)
def test_noise_as_a_design(content):
    emit(content)


WORDS = stream(test_reader.EXAMPLE, 2)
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

"""Random damage to the text of a design."""

import re
from pathlib import Path

from tests.support.faulty_designs import ERRORS
from tests.support.spellings import CUSTOM, EXAMPLE, GENERIC

SEEDS = [
    EXAMPLE,
    GENERIC,
    CUSTOM,
    (Path(__file__).parents[1] / "golden/tour.mlir").read_text(),
]

PIECE = re.compile(r'\s+|"[^"]*"|[%@^#!]?[\w.$-]+|.')

CORPUS = [*SEEDS, *(case.values[1] for case in ERRORS)]

VOCABULARY = sorted({piece for text in CORPUS for piece in PIECE.findall(text) if piece.strip()})

NUMBERS = [
    str(s * (2**k + d)) for k in (0, 6, 10, 20, 31, 32, 63, 64) for d in (-1, 0) for s in (1, -1)
]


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

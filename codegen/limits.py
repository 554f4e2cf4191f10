"""Sizes beyond which an input is refused. docs/input.md lists them for users."""

FILE_BYTES = 256 << 20
NESTING = 64
"""Regions, attributes and `aiex.run` calls inside one another."""
SEQUENCE_OPS = 4_000_000
"""Ops in one sequence, after inlining and unrolling."""
BLOCK_WORDS = 1 << 18
"""Words in one block write: the whole address space of a tile."""
STREAM_BYTES = 256 << 20
"""A stream that is held in Python, or spelled out in C tables."""
LOOP_TRIPS = 1 << 24
"""Loop iterations that `codegen txn` evaluates in one call."""
PUSHES_PER_START = 1024
"""Pushes that one long repeat may be split into."""
PATH_FACTS = 4096
"""Ways in which task values may alias at one point of a sequence."""

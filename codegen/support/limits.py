"""Sizes beyond which an input is refused. docs/input.md lists them for users."""

FILE_BYTES = 256 << 20
NESTING = 64
"""Regions or attributes inside one another, through `aiex.run` too; views of computed views."""
CALL_DEPTH = 16
"""Sequences that run one another."""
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
PYTHON_BYTES = 16 << 20
PYTHON_STEPS = 1_000_000
"""Statements that reading one Python sequence executes."""
DESIGN_BYTES = 256 << 20
"""All the buffers that one design declares, in the model."""
TILE_BUFFERS = 4096
CORE_INSTRUCTIONS = 1_000_000
"""In one core of the model, after inlining."""
HOST_BUFFER_BYTES = 64 << 30
"""One buffer that the model makes or reads for a sequence's argument."""
UNSIZED_BUFFER_BYTES = 1 << 30
"""The room for an argument whose size is given neither by its type nor by the caller."""
SETTINGS_BYTES = 1 << 20
"""An `xrt.ini`, or a file with a blob."""
PROBES = 1 << 20
"""The lines of all the probes of a CT script."""
PROBE_BLOCKS = 1024
SAMPLES = 1 << 21
"""The probes that the runs of a dump may lack."""

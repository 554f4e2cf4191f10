"""Sizes beyond which an input is refused. docs/input.md lists them for users."""

FILE_BYTES = 256 << 20
NESTING = 64
"""Regions, attributes and computed views may nest this deep, through `aiex.run` too."""
CALL_DEPTH = 16
"""Sequences may run one another this deep."""
SEQUENCE_OPS = 4_000_000
"""One sequence may have this many ops after inlining and unrolling."""
BLOCK_WORDS = 1 << 18
"""One block write may cover the whole address space of a tile."""
STREAM_BYTES = 256 << 20
"""This bounds a stream that is held in Python, or spelled out in C tables."""
ELF_NAME_BYTES = 1024
"""A section or a symbol of an ELF may have a name this long."""
STREAM_EFFECTS = 1 << 21
"""A stream that is compared may have this many pushes, descriptors, tokens and other writes."""
LOOP_TRIPS = 1 << 24
"""`codegen txn` evaluates this many loop iterations in one call."""
PUSHES_PER_START = 1024
"""One long repeat may be split into this many pushes."""
OPEN_SPLITS = 16
"""So many transfers whose values have no useful bounds get all the code for splitting."""
PATH_FACTS = 4096
"""Task values may alias in this many ways at one point of a sequence."""
PYTHON_BYTES = 16 << 20
PYTHON_STEPS = 1_000_000
"""Reading one Python sequence may execute this many statements."""
DESIGN_BYTES = 256 << 20
"""The model holds this much for all the buffers that one design declares."""
TILE_BUFFERS = 4096
CORE_INSTRUCTIONS = 1_000_000
"""One core of the model may have this many instructions after inlining."""
VECTOR_LANES = 1024
"""A vector in a core may have this many elements."""
HOST_BUFFER_BYTES = 64 << 30
"""This bounds a buffer that the model makes or reads for a sequence's argument."""
UNSIZED_BUFFER_BYTES = 1 << 30
"""An argument gets this much room if neither its type nor the caller gives its size."""
SETTINGS_BYTES = 1 << 20
"""This bounds an `xrt.ini`, or a file with a blob."""
PROBES = 1 << 20
"""All the probes of a CT script may name this many lines."""
PROBE_BLOCKS = 1024
SAMPLES = 1 << 21
"""The runs of a dump may lack this many probes."""
XCLBIN_SECTIONS = 1 << 16
PDIS = 256
KERNELS = 4096
"""One container may hold this many kernels, groups of kernels, or instances."""
CHECKED_STREAMS = 256
"""One check may take this many streams of a full ELF. It reads the file anew for each."""
CDO_COMMANDS = 1 << 20
"""The PDIs of one file may have this many commands, padding included."""
CONFIGURATION_WORDS = 1 << 22
"""The PDIs of one file may write this many words. A block of a core's program counts as one."""
STATIC_STARTS = 32
"""A PDI may start one channel this often, which is far more than a queue holds."""
ROUTE_STEPS = 1 << 20
"""The routes of one file may cross this many switches, counted for each packet id and end."""

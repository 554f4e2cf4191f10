"""The release, and the revision of the interface between emitted C and its runtime headers."""

__version__ = "0.1.0"

RUNTIME_VERSION = 4

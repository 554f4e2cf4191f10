"""`codegen disasm`."""

from collections.abc import Iterator

from codegen.diag import Report
from codegen.support.files import StrPath, display_name, read_bytes
from codegen.txn.listing import listing


def disasm(stream: bytes | bytearray | memoryview | StrPath, report: Report) -> Iterator[str]:
    """The lines come one by one, so those before a fault of the stream can be shown."""
    if isinstance(stream, bytes | bytearray | memoryview):
        return listing("<stream>", bytes(stream), report)
    return listing(display_name(stream), read_bytes(stream), report)

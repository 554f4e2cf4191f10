"""`codegen disasm`."""

from collections.abc import Iterator

from codegen.diag import Report
from codegen.txn.listing import listing
from codegen.txn.reader import StreamInput, read_streams


def disasm(file: StreamInput, report: Report) -> Iterator[str]:
    """The lines come one by one, so those before a fault of the stream can be shown."""
    for number, stream in enumerate(read_streams(file)):
        if number:
            yield "\n"
        yield from listing(stream, report)

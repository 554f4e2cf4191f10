"""`codegen diff`."""

from __future__ import annotations

from codegen.devices.txn import Loader
from codegen.diag import Report
from codegen.driver.options import Selection
from codegen.ops import Difference
from codegen.support.gc import gc_disabled
from codegen.txn.compare import first_difference
from codegen.txn.patches import loader_of
from codegen.txn.reader import StreamInput, read_stream


@gc_disabled()
def diff(
    first: StreamInput,
    second: StreamInput,
    selection: Selection,
    loader: Loader | None,
    report: Report,
) -> Difference | None:
    """`loader` is that of a bare stream which is compared with an ELF."""
    a, b = (read_stream(file, selection.device, selection.sequence) for file in (first, second))
    if (
        a.is_elf == b.is_elf
    ):  # One host would load both, so their offsets must be equal as they are.
        return first_difference(a, b, ("elf", "elf"), report)
    loaders = loader_of(a, loader, report), loader_of(b, loader, report)
    return first_difference(a, b, loaders, report)

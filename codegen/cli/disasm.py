"""`codegen disasm`."""

from __future__ import annotations

import sys
from argparse import Namespace

from codegen.diag.diagnostics import Report
from codegen.support.files import display_name, read_bytes
from codegen.txn.listing import listing


def run(arguments: Namespace, report: Report) -> None:
    sys.stdout.writelines(listing(display_name(arguments.file), read_bytes(arguments.file), report))

"""`codegen txn`."""

from __future__ import annotations

import struct
import sys
from argparse import Namespace
from pathlib import Path

from codegen.cli.parser import options_of, selection_of
from codegen.commands import compile as commands
from codegen.diag.diagnostics import Report
from codegen.support.files import STANDARD_STREAM, write_files


def run(arguments: Namespace, report: Report) -> None:
    selection, options = selection_of(arguments), options_of(arguments)
    stream = commands.txn(arguments.file, arguments.args, selection, options, report)
    if arguments.format == "hex":
        stream = b"".join(b"%08X\n" % word for (word,) in struct.iter_unpack("<I", stream))
    if arguments.output == STANDARD_STREAM:
        sys.stdout.buffer.write(stream)
    else:
        write_files({Path(arguments.output): stream}, [arguments.file])

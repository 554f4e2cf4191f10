"""`codegen disasm`."""

import sys
from argparse import Namespace

from codegen.commands.disasm import disasm
from codegen.diag import Report


def run(arguments: Namespace, report: Report) -> None:
    sys.stdout.writelines(disasm(arguments.file, report))

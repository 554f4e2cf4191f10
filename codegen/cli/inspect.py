"""`codegen inspect`."""

import json
from argparse import Namespace

from codegen.cli.output import print_lines
from codegen.commands.inspect import inspect
from codegen.diag import Report
from codegen.emit.overview.text import overview_lines


def run(arguments: Namespace, report: Report) -> None:
    facts = inspect(arguments.file, arguments.device, arguments.picture, report)
    print_lines([json.dumps(facts)] if arguments.format == "json" else overview_lines(facts))

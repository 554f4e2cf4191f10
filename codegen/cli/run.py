"""`codegen run`."""

from argparse import Namespace
from typing import Any

from codegen.cli.output import print_lines
from codegen.cli.parser import options_of, selection_of
from codegen.commands import run as command
from codegen.commands.sim_request import Earlier, SimOptions, SimRequest
from codegen.diag import Report
from codegen.sim.config import RunConfig


def run(flags: Namespace, report: Report) -> None:
    config = RunConfig(
        flags.schedule, flags.seed, flags.wait_limit, flags.backend, flags.skip_kernels
    )._replace(buffering=flags.buffering, choices=flags.choices, finds_races=flags.races)
    wanted = command.RunOptions(*(getattr(flags, name) for name in command.RunOptions._fields))
    command.run(request_of(flags), config, wanted, report, print_lines)


def request_of(flags: Namespace) -> SimRequest[Any]:
    """`check` and `explain` have only some of the flags of `run`."""
    given = {name: value for name, value in vars(flags).items() if name in SimOptions._fields}
    choices = selection_of(flags), options_of(flags), SimOptions(**given)
    after = [Earlier(*call) for call in getattr(flags, "after", ())]
    return SimRequest(flags.file, flags.stream, flags.args, *choices, after)

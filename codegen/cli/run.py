"""`codegen run`."""

from argparse import Namespace

from codegen.cli.output import print_lines
from codegen.cli.parser import options_of, selection_of
from codegen.commands import run as command
from codegen.commands.sim_options import SimOptions
from codegen.diag.diagnostics import Report
from codegen.sim.config import RunConfig


def run(flags: Namespace, report: Report) -> None:
    request = command.RunRequest(
        flags.file,
        flags.stream,
        flags.args,
        selection_of(flags),
        options_of(flags),
        sim_options_of(flags),
        RunConfig(flags.schedule, flags.seed, flags.wait_limit, flags.backend, flags.skip_kernels),
        flags.dispatches,
        flags.ct,
        flags.outputs,
        flags.timeline,
        flags.samples,
    )
    command.run(request, report, print_lines)


def sim_options_of(flags: Namespace) -> SimOptions:
    """`check` has only some of these flags."""
    return SimOptions(**{k: value for k, value in vars(flags).items() if k in SimOptions._fields})

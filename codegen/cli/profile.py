"""`codegen profile ct` and `codegen profile report`."""

from argparse import Namespace

from codegen.cli.output import write_outputs
from codegen.commands import Output
from codegen.commands.profile import profile_ct, profile_report
from codegen.diag import Code, Report, error_at, start_of
from codegen.profile.report.profile import heat_map_content
from codegen.support.plots import picture_format


def run(arguments: Namespace, report: Report) -> None:
    (_ct if arguments.action == "ct" else _report)(arguments, report)


def _ct(arguments: Namespace, report: Report) -> None:
    paths, ini, blob = arguments.output, arguments.file, arguments.blob
    if not len(arguments.columns) == len(arguments.asm) == len(paths):
        message = "each partition needs its --columns, --asm and -o"
        raise error_at(Code.USAGE, start_of(paths[0]), message)
    partitions = list(zip(arguments.columns, arguments.asm, strict=True))
    scripts = profile_ct(
        ini, blob, arguments.target, partitions, arguments.design, arguments.device, report
    )
    write_outputs([(path, script) for path, script in zip(paths, scripts, strict=True) if script])


def _report(arguments: Namespace, report: Report) -> None:
    arguments.file, picture = arguments.files[0], arguments.heat_map
    if picture:
        picture_format(picture, "a heat map")  # A wrong suffix is reported before the long work.
    profile = profile_report(arguments.files, arguments.plan, report)
    inputs = list(filter(None, [*arguments.files, arguments.plan]))
    forms = {"table": lambda: f"{profile}\n", "csv": profile.to_csv, "json": profile.to_json}
    outputs = [(arguments.output, Output(forms[arguments.format]().encode(), inputs))]
    if picture:
        outputs.append((picture, Output(heat_map_content(profile, picture), inputs)))
    write_outputs(outputs)

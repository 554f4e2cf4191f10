"""The command line of every subcommand."""

from __future__ import annotations

import re
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from codegen.devices.txn import LOADERS
from codegen.driver.options import (
    BACKENDS,
    STAGES,
    Options,
    Selection,
    checked_options,
)
from codegen.profile import AUTOMATIC
from codegen.sim.config import BUFFERINGS, SCHEDULES, SLOWEST_COLUMN, SLOWEST_RATE, WAIT_LIMIT
from codegen.support.formats import FORMATS, VERSIONS
from codegen.version import __version__

_DESIGN = "a design: .mlir, or .py, which is executed"
_STREAM = "binary, hexadecimal or an ELF; - for stdin"
_SCALARS = "the scalars: 8,1 or n=8,copy=1"
_DESIGN_PATH = re.compile(r"-|[^-].*\.(mlir|py)", re.IGNORECASE | re.DOTALL)
_Value = TypeVar("_Value")


def parse_arguments(argv: Sequence[str]) -> Namespace:
    words: list[str] = []
    for word in argv:  # argparse would take the value in `--args -1,2` for an option.
        if words[-1:] == ["--args"] and re.match(r"-\d", word):
            word = f"{words.pop()}={word}"
        elif words[-1:] == ["--profile"] and _DESIGN_PATH.fullmatch(word):
            words[-1] += f"={AUTOMATIC}"  # argparse would take FILE for its value.
        words.append(word)
    return _parser(words).parse_args(words)


def _parser(words: Sequence[str]) -> ArgumentParser:
    parser = ArgumentParser(
        prog="codegen",
        description="Runs and checks AMD AI Engine designs, and compiles their sequences to C.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"codegen {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    for name, (summary, add_arguments) in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if name in words:  # The flags of the other commands would only slow the start.
            add_arguments(command)
    return parser


def _add_emit_arguments(emit: ArgumentParser) -> None:
    _add_design_arguments(emit)
    add = emit.add_argument
    add("-o", "--output", type=_file, required=True, metavar="DIR", help="where the files go")
    add("--name", help="for the files and functions (default: <device>_<sequence>)")
    add("--backend", choices=BACKENDS, default="txn", help="NAME_txn(), the default, or NAME_run()")
    add("--cpp", action="store_true", help="also write NAME.hpp, with mlir-aie's C++ signature")
    add("--elf", action="store_true", help="also ship npu_write_elf(); implies --loader elf")
    add("--depfile", type=_file, metavar="PATH", help="also write a make rule for the files")
    summary = "also write a fragment for your Makefile to include"
    add("--makefile", type=_file, metavar="PATH", help=summary)
    summary = f"print the IR after one of {', '.join(STAGES)}; or all"
    add("--print-ir", choices=[*STAGES, "all"], metavar="STAGE", help=summary)


def _add_txn_arguments(txn: ArgumentParser) -> None:
    _add_design_arguments(txn)
    add = txn.add_argument
    add("-o", "--output", required=True, metavar="PATH", help="such as insts.bin; - for stdout")
    add("--args", type=_scalars, default=[], help=_SCALARS)
    add("--format", choices=FORMATS, default="bin", help="hex is one word a line")
    summary = "for --loader direct: xrt::bo::address() of the buffer with this position or name"
    add("--address", type=_address, action="append", default=[], metavar="K=VALUE", help=summary)
    add("--table", metavar="PATH", help="for --loader table: also write the patch table")


def _add_disasm_arguments(disasm: ArgumentParser) -> None:
    disasm.add_argument("file", metavar="STREAM", help=_STREAM)


def _add_convert_arguments(convert: ArgumentParser) -> None:
    add = convert.add_argument
    add("file", metavar="STREAM", help=_STREAM)
    add("-o", "--output", required=True, metavar="PATH", help="- for stdout")
    add("--format", choices=FORMATS, required=True, help="hex is one word a line")
    add("--txn-version", choices=VERSIONS, help="default: that of the stream")
    _add_elf_options(convert)


def _add_diff_arguments(diff: ArgumentParser) -> None:
    diff.add_argument("file", metavar="STREAM", help=_STREAM)
    diff.add_argument("other", metavar="STREAM", help="the stream to compare it with")
    _add_elf_options(diff)


def _add_elf_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    summary = "what the bare stream is for, if the other is an ELF (default: xclbin, if it fits)"
    add("--loader", choices=LOADERS[:2], help=summary)
    add("--device", help="pick a full ELF's stream by its kernel")
    add("--sequence", help="pick a full ELF's stream by its instance")


def _add_inspect_arguments(inspect: ArgumentParser) -> None:
    add = inspect.add_argument
    add("file", metavar="FILE", help=f"an xclbin, a PDI, a CDO or a full ELF; or {_DESIGN}")
    add("--device", help="pick a design's device, or a container's PDI such as pdi_2")
    add("--format", choices=["text", "json"], default="text")
    add("--picture", type=_file, metavar="PATH", help="also draw the routes, as .svg or .png")


def _add_mlir_arguments(mlir: ArgumentParser) -> None:
    _add_selection(mlir, "a Python design, which is executed")
    mlir.add_argument("-o", "--output", default="-", metavar="PATH", help="default: stdout")


def _add_check_arguments(check: ArgumentParser) -> None:
    _add_model_arguments(check, _ranges, "values or ranges: 8,1 or n=1..64,k=64..4096:64")
    _add_sim_options(check)
    summary = "check only N dispatches on one array (default: any number)"
    check.add_argument("--dispatches", type=_count(1), metavar="N", help=summary)
    summary = "allow this many times the usual work, which takes up to about a minute"
    check.add_argument("--budget", type=_factor, default=1.0, metavar="FACTOR", help=summary)
    check.add_argument("--format", choices=["text", "json"], default="text")


def _add_explain_arguments(explain: ArgumentParser) -> None:
    _add_model_arguments(explain, _scalars, _SCALARS)
    add = explain.add_argument
    add("--op", type=_count(0), required=True, metavar="INDEX", help="counts from 0")


def _add_profile_commands(profile: ArgumentParser) -> None:
    actions = profile.add_subparsers(dest="action", required=True, metavar="ACTION")

    def action(name: str, summary: str) -> Callable[..., object]:
        parser = actions.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        return parser.add_argument

    add = action(
        "ct", "write the CT script for XRT's dtrace; repeat the last three for each partition"
    )
    add("--ini", dest="file", metavar="PATH", help=f"an xrt.ini, or {AUTOMATIC}")
    add("--blob", metavar="PATH", help="JSON with control_instrumentation, in place of the ini's")
    add("--target", required=True, metavar="DEVICE", help="such as xcve3858")
    add("--design", metavar="FILE", help="find the memtile flows there, and select their ports")
    add("--device", help="pick the design's device by its symbol name")
    each = partial(add, action="append", required=True)
    each("--columns", type=_count(1), metavar="N", help="the width of the partition")
    each("--asm", metavar="DIR", help="the folder of its aie_runtime_control<N>.asm files")
    each("-o", "--output", metavar="PATH", help="- for stdout")

    add = action("report", "give the efficiency of each path, stamp and layer")
    add("files", nargs="+", metavar="SAMPLES", help="dumps of XRT's, or samples of ours")
    add("--ct", "--plan", dest="plan", metavar="PATH", help="their CT file, or NAME.profile.json")
    add("--format", choices=["table", "csv", "json"], default="table")
    add("-o", "--output", default="-", metavar="PATH", help="default: stdout")
    add("--heat-map", metavar="PATH", help="also draw it, as .svg or .png")


def _add_model_arguments(parser: ArgumentParser, kind: Callable[[str], object], help: str) -> None:
    _add_design_arguments(parser, f"{_DESIGN}; or an xclbin, a full ELF or a stream")
    parser.add_argument("--args", type=kind, default=[], help=help)
    parser.add_argument("--stream", metavar="PATH", help="dispatch this insts.bin or ELF instead")


def _repeatable(add: Callable[..., object]) -> Callable[..., None]:
    def each(flag: str, metavar: str, help: str, kind: object = _pair, **more: str) -> None:
        add(flag, action="append", default=[], type=kind, metavar=metavar, help=help, **more)

    return each


def _add_sim_options(parser: ArgumentParser) -> Callable[..., None]:
    title = "what the design leaves open; CH is a name, or such as 0,0,MM2S0"
    add = parser.add_argument_group(title).add_argument
    each, words = _repeatable(add), _count(0, 1 << 28)
    each("--in", "K=PATH", "fill buffer K (a position or a name): .npy or raw bytes", dest="inputs")
    each("--kernel", "[NAME=]FILE", "bind kernels that cores call to a .py, .c or .so file", str)
    each("--loopback", "CH=CH", "join an MM2S channel to an S2MM channel")
    add("--loopback-words", type=words, default=0, metavar="N", help="the buffer of each loopback")
    each("--source", "CH=PATH", "feed an S2MM channel from a file")
    each("--core-rates", "TILE=RATES", "what a core does that is only machine code")
    each("--after", "SEQUENCE[:ARGS]", "first dispatch this once, such as a set-up", _earlier)
    add("--setup", metavar="FILE", help="a Python file, whose setup(model) is called first")
    return each


def _add_run_arguments(run: ArgumentParser) -> None:
    _add_model_arguments(run, _scalars, _SCALARS)
    add = run.add_argument
    _repeatable(add)("--out", "K=PATH", "save buffer K after the run", _saved, dest="outputs")
    add("--backend", choices=BACKENDS[:2], help="default: txn, unless the sequence needs firmware")
    add("--timeline", metavar="PATH", help="a Perfetto trace (.json) or a picture (.svg, .png)")
    summary = "keep only the rows whose names have this text, such as @rows or '(0, 2)'"
    _repeatable(add)("--timeline-rows", "TEXT", summary, str)
    add("--timeline-cycles", type=_window, metavar="FIRST..LAST", help="keep only this time")
    add("--dispatches", type=_count(1), default=1, metavar="N", help="run N times on one array")
    add("--ct", metavar="PATH", help="carry out a CT script, and report its counters")
    add("--samples", type=_file, metavar="PATH", help="save those of --profile or --ct, as JSON")
    add(
        "--skip-kernels", action="store_true", help="skip unbound kernels, and code that cannot run"
    )

    each = _add_sim_options(run)
    each("--sink", "CH=PATH", "save what an MM2S channel sends", _saved)
    each("--rate", "CH=WORDS", "words a cycle of the channel's stand-in, such as 0.1", _rate)

    add = run.add_argument_group("timing and faults").add_argument
    each = _repeatable(add)
    add("--schedule", choices=SCHEDULES, default="eager", help="default: eager")
    summary = "the seed of a random schedule, and of the controllers' skew"
    add("--seed", type=_count(0), default=0, metavar="N", help=summary)
    add(
        "--wait-limit",
        type=_count(0),
        default=WAIT_LIMIT,
        metavar="CYCLES",
        help="the longest wait",
    )
    summary = "how much each route holds, within what the sources allow"
    add("--buffering", choices=BUFFERINGS, default="usual", help=summary)
    summary = "who goes first wherever the order is open, as a replay of check gives it"
    add("--choices", type=_choices, default=(), metavar="N,N,...", help=summary)
    add("--races", action="store_true", help="report accesses to memory that nothing orders")
    each("--stall", "CH[=WORDS]", "stop a channel, at once or after some words", _stall)
    each("--delay", "CH[=WORDS]", "the same until nothing else can go on; reports races", _stall)
    each("--slow", "COLUMNS=N", "such as 8..11=4: these take N times as long", _slowing)
    each("--hold", "LOCK", "let nothing acquire a lock: a name, or COLUMN,ROW,ID", str)


def _add_selection(parser: ArgumentParser, file: str) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help=file)
    add("--device", help="pick by the device's symbol name")
    add("--sequence", help="pick by the sequence's symbol name")


def _add_design_arguments(parser: ArgumentParser, file: str = _DESIGN) -> None:
    _add_selection(parser, f"{file}; - for stdin")
    add = parser.add_argument
    add("--loader", choices=LOADERS, help="who sets the buffers' addresses (default: xclbin)")
    add("--no-queue-guard", action="store_true", help="warn instead of waiting for a full queue")
    summary = "rewrite a descriptor only when its task has ended; without it, ids are mlir-aie's"
    add("--safe-reuse", action=BooleanOptionalAction, default=True, help=summary)
    summary = "with --no-safe-reuse: warn of descriptors freed while in use"
    add("--warn-unsafe-reuse", action="store_true", help=summary)
    add("--loose-types", action="store_true", help="let transfers go beyond a host buffer's type")
    summary = "give a shorter stream that moves the same data; no NPU has run one"
    add("--optimize", action="store_true", help=summary)
    summary = "sample counters at layer boundaries: by an xrt.ini or a blob, or else on all halos"
    add("--profile", nargs="?", const=AUTOMATIC, metavar="INI", help=summary)


def selection_of(arguments: Namespace) -> Selection:
    return Selection(arguments.device, arguments.sequence)


def options_of(arguments: Namespace) -> Options:
    return checked_options(
        arguments.loader,
        not arguments.no_queue_guard,
        arguments.safe_reuse,
        arguments.loose_types,
        arguments.profile,
        arguments.optimize,
        arguments.warn_unsafe_reuse,
    )


def _pair(text: str) -> tuple[str, str]:
    key, _, value = text.partition("=")
    if not key or not value:
        raise ArgumentTypeError(f"{text!r} needs something on each side of an =")
    return key, value


def _file(path: str) -> str:
    if path == "-":
        raise ArgumentTypeError("this cannot go to standard output; for a file named -, write ./-")
    return path


def _address(text: str) -> tuple[str, int]:
    key, value = _pair(text)
    return key, _integer(value)


def _saved(text: str) -> tuple[str, str]:
    key, path = _pair(text)
    return key, _file(path)


def _count(least: int, most: int = (1 << 62) - 1) -> Callable[[str], int]:
    def count(text: str) -> int:
        if not least <= _integer(text) <= most:
            raise ArgumentTypeError(f"{text} is not in {least}..{most}")
        return _integer(text)

    return count


def _rate(text: str) -> tuple[str, float]:
    channel, rate = _pair(text)
    if not re.fullmatch(r"(\d+\.?\d*|\.\d+)(e-?\d{1,2})?", rate) or float(rate) < SLOWEST_RATE:
        raise ArgumentTypeError(f"{rate!r} is not a number of at least {SLOWEST_RATE}")
    return channel, float(rate)


def _factor(text: str) -> float:
    if not re.fullmatch(r"\d{1,9}(\.\d{1,9})?", text) or float(text) == 0:
        raise ArgumentTypeError(f"{text!r} is not a positive number, such as 10 or 0.5")
    return float(text)


def _choices(text: str) -> tuple[int, ...]:
    return tuple(map(_count(0, (1 << 31) - 1), text.split(",")))


def _earlier(text: str) -> tuple[str, list[int] | dict[str, int]]:
    sequence, _, arguments = text.partition(":")
    return sequence.removeprefix("@"), _scalars(arguments)


def _stall(text: str) -> tuple[str, int]:
    channel, _, words = text.partition("=")
    return channel, _count(0)(words or "0")


def _slowing(text: str) -> tuple[range, int]:
    columns, factor = _pair(text)
    if not (span := _span(columns)):
        raise ArgumentTypeError(f"{columns} has no column in it")
    return span, _count(1, SLOWEST_COLUMN)(factor)


def _window(text: str) -> range:
    first, dots, last = text.partition("..")
    if not dots or _count(0)(first) >= _count(0)(last):
        raise ArgumentTypeError(f"{text!r} is not a window such as 1000..5000")
    return range(_integer(first), _integer(last) + 1)


def _scalars(text: str) -> list[int] | dict[str, int]:
    return _listed(text, _integer)


def _span(text: str) -> range:
    ends, _, step = text.partition(":")
    first, dots, last = ends.partition("..")
    return range(_integer(first), _integer(last if dots else first) + 1, _count(1)(step or "1"))


def _ranges(text: str) -> list[range] | dict[str, range]:
    return _listed(text, _span)


def _listed(text: str, read: Callable[[str], _Value]) -> list[_Value] | dict[str, _Value]:
    items = [item.rpartition("=") for item in text.split(",")] if text.strip() else []
    values = [read(value.strip()) for _, _, value in items]
    names = [name.strip().removeprefix("%") for name, _, _ in items]
    if not any(names):
        return values
    if not all(names) or len(set(names)) < len(names):
        raise ArgumentTypeError("give all values in order, or name each of them once")
    return dict(zip(names, values, strict=True))


def _integer(text: str) -> int:
    if text.lower() in ("true", "false"):
        return int(text.lower() == "true")
    if not re.fullmatch(r"[-+]?(0[xX][0-9a-fA-F]{1,40}|[0-9]{1,40})", text):
        raise ArgumentTypeError(f"{text!r} is not an integer, true or false")
    return int(text, 16 if "x" in text.lower() else 10)


_COMMANDS: dict[str, tuple[str, Callable[[ArgumentParser], None]]] = {
    "emit": ("write C for any arguments: a stream builder, or firmware", _add_emit_arguments),
    "txn": ("write the instruction stream for given arguments", _add_txn_arguments),
    "disasm": ("print an instruction stream as readable ops", _add_disasm_arguments),
    "convert": ("write a stream in another format, or as an ELF", _add_convert_arguments),
    "diff": ("compare two streams by what they make the array do", _add_diff_arguments),
    "inspect": ("show the routes, chains, locks and cores of a file", _add_inspect_arguments),
    "mlir": ("print a Python design in mlir-aie's notation", _add_mlir_arguments),
    "run": ("run a design or a stream on a model of the array", _add_run_arguments),
    "check": ("say whether any timing could bring a hang or a race", _add_check_arguments),
    "explain": ("say what an op of the stream is, and what it waits for", _add_explain_arguments),
    "profile": ("measure transfers with performance counters", _add_profile_commands),
}

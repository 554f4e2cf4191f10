"""The command line of every subcommand."""

from __future__ import annotations

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence

from codegen.options import LOADERS, STAGES, Options, Selection
from codegen.version import __version__


def parse_arguments(argv: Sequence[str]) -> Namespace:
    words: list[str] = []
    for word in argv:  # argparse would take the value in `--args -1,2` for an option.
        if words[-1:] == ["--args"] and re.match(r"-\d", word):
            word = f"{words.pop()}={word}"
        words.append(word)
    return _parser().parse_args(words)


def _parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="codegen",
        description="Compiles the runtime sequence of an AMD AI Engine design to plain C.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"codegen {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    emit = command("emit", "write C that builds the instruction stream for any arguments")
    _add_design_arguments(emit)
    add = emit.add_argument
    add("-o", "--output", required=True, metavar="DIR", help="where the files go")
    add("--name", help="for the files and NAME_txn() (default: <device>_<sequence>)")
    add("--backend", choices=["txn"], default="txn", help="txn: a stream builder for Ryzen AI NPUs")
    add("--cpp", action="store_true", help="also write NAME.hpp, with mlir-aie's C++ signature")
    add("--depfile", metavar="PATH", help="also write a make rule for the files")
    add(
        "--print-ir",
        choices=[*STAGES, "all"],
        metavar="STAGE",
        help=f"print the IR after one of {', '.join(STAGES)}; or all",
    )

    txn = command("txn", "write the instruction stream for given arguments")
    _add_design_arguments(txn)
    add = txn.add_argument
    add("-o", "--output", required=True, metavar="PATH", help="such as insts.bin; - for stdout")
    add("--args", type=_scalars, default=[], help="the scalars: 8,1 or n=8,copy=1")
    add("--format", choices=["bin", "hex"], default="bin", help="hex is one word a line")

    disasm = command("disasm", "print an instruction stream as readable ops")
    disasm.add_argument("file", metavar="STREAM", help="binary or hexadecimal; - for stdin")
    return parser


def _add_design_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="an mlir-aie design; - for stdin")
    add("--device", help="pick by the device's symbol name")
    add("--sequence", help="pick by the sequence's symbol name")
    add("--loader", choices=LOADERS, default="xclbin", help="how XRT loads it (default: xclbin)")
    add("--no-queue-guard", action="store_true", help="warn instead of waiting for a full queue")
    add("--warn-unsafe-reuse", action="store_true", help="warn of descriptors freed while in use")


def selection_of(arguments: Namespace) -> Selection:
    return Selection(arguments.device, arguments.sequence)


def options_of(arguments: Namespace) -> Options:
    return Options(arguments.loader, not arguments.no_queue_guard, arguments.warn_unsafe_reuse)


def _scalars(text: str) -> list[int] | dict[str, int]:
    items = [item.rpartition("=") for item in text.split(",")] if text.strip() else []
    values = [_integer(value.strip()) for _, _, value in items]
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

"""What all benchmarks share: their inputs, their clocks and their targets."""

from __future__ import annotations

import os
import shlex
import subprocess
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent
CC = shlex.split(os.environ.get("CC", "cc"))
TOKENISE = r"""
import re, sys
re.findall(r'"[^"]*"|[%@^#!]?[\w.$-]+|\S', open(sys.argv[1]).read())
"""


class Run(NamedTuple):
    seconds: float
    mebibytes: float


class Targets:
    def __init__(self) -> None:
        self.missed = 0

    def judge(self, what: str, value: float, limit: float, unit: str) -> None:
        shown = f"{value:,.0f}" if value >= 1000 else f"{value:.4g}"
        self._say(f"{what}: {shown} {unit} (at most {limit:g}", value <= limit)

    def demand(self, what: str, value: float, limit: float, unit: str) -> None:
        self._say(f"{what}: {value:.3g} {unit} (at least {limit:g}", value >= limit)

    def _say(self, text: str, is_met: bool) -> None:
        self.missed += not is_met
        print(f"  {text}: {'met' if is_met else 'MISSED'})", flush=True)


def output(*command: object) -> str:
    return subprocess.run(
        list(map(str, command)), stdout=subprocess.PIPE, text=True, check=True
    ).stdout


@cache
def workload(folder: Path, *words: str) -> Path:
    path = folder / f"{''.join(words)}.mlir"
    with path.open("w") as file:
        subprocess.run([sys.executable, HERE / "workloads.py", *words], stdout=file, check=True)
    return path


def timed(*arguments: object, status: int = 0) -> Run:
    """One Python process, from start to finish. It must end with that status."""
    command = sys.executable, "-S", HERE / "time_process.py", sys.executable, *arguments
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True)
    seconds, mebibytes, ended_with = map(float, done.stdout.split())
    if ended_with != status:
        sys.exit(f"{done.stderr}{arguments} has ended with status {ended_with:g}, not {status}")
    return Run(seconds, mebibytes)


def best_times(programs: Sequence[Path]) -> list[dict[str, list[float]]]:
    """For each build of time_builders.c, its figures by workload. They take turns for many
    processes, since the place of the stack and the machine's load change the times."""
    best: list[dict[str, list[float]]] = [{} for _ in programs]
    for _ in range(12):
        for own, program in zip(best, programs, strict=True):
            for name, *texts in map(str.split, output(program).splitlines()):
                figures = list(map(float, texts))
                own[name] = list(map(min, own.get(name, figures), figures))
    return best


@cache
def yardstick(folder: Path) -> float:
    """The seconds of a Python process that only tokenises `layers 36000`."""
    source = workload(folder, "layers", "36000")
    return min(timed("-c", TOKENISE, source) for _ in range(7)).seconds

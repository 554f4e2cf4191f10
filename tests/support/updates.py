"""Runs a series of updates in C, each of which must equal a fresh build."""

import os
import re
import tempfile
from pathlib import Path
from typing import NamedTuple

from tests.support.harness import CC, ROOT, SANITIZE, STRICT, emit, run


class Step(NamedTuple):
    status: str
    length: int
    reported: int
    """The state says that so many lines have changed."""
    changed: int


class Series(NamedTuple):
    steps: list[Step]
    max_words: int | None


def updates(text, steps, capacity=1 << 16, sanitize=False, **options):
    """A step is a letter of tests/emit/updates.c, or `u` for a plain update, and the scalars."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        emit(text, folder, **options)
        header = (folder / "seq.h").read_text()
        bound = re.search(r"seq_TXN_MAX_WORDS (\d+)U", header)
        parameters = re.search(r"seq_txn\(npu_txn \*txn(.*?)\);", header, re.DOTALL)[1]
        types = re.findall(r",\s+(\w+)", parameters)
        arguments = "".join(f", ({type})a[{k}]" for k, type in enumerate(types))
        (folder / "main.c").write_text(
            f"""#include "seq.c"
            #define NAME seq
            #define COUNT {len(types)}
            #define ARGUMENTS {arguments}
            #define MAX_WORDS {"seq_TXN_MAX_WORDS" if bound else "NPU_MAX_WORDS"}
            #include "{ROOT / "tests/emit/updates.c"}"\n"""
        )
        run(*CC, *STRICT, *(SANITIZE if sanitize else []), "main.c", "-o", "main", cwd=folder)
        script = "\n".join(" ".join([step[0], *(str(int(n)) for n in step[1:])]) for step in steps)
        environment = {**os.environ, "ASAN_OPTIONS": "detect_leaks=0"}
        printed = run(folder / "main", capacity, input=script, env=environment)
    rows = map(str.split, printed.splitlines())
    return Series([Step(row[0], *map(int, row[1:])) for row in rows], bound and int(bound[1]))

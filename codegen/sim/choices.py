"""The choices that fix an open order. runtime_c/model/npu_check_orders.h has their format."""

from __future__ import annotations

from collections.abc import Sequence

from codegen.diag import Code, CodegenError, Loc, error_at
from codegen.sim.handle import ModelHandle

_HELP = "take --choices and all other flags from one replay that check gives for this design"


def choose(handle: ModelHandle, choices: Sequence[int], loc: Loc) -> None:
    if len(choices) % 3:
        message = f"choices come in threes, and there are {len(choices)} numbers"
        raise error_at(Code.USAGE, loc, message, _HELP)
    handle.choose(choices, len(choices))


def misfit(choices: Sequence[int], index: int, loc: Loc) -> CodegenError:
    numbers = ",".join(map(str, choices[3 * index : 3 * index + 3]))
    message = f"the choice {numbers} does not fit this run, where that turn never comes"
    return error_at(Code.USAGE, loc, message, _HELP)

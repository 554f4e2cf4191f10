"""Each command is wired here, once. `codegen.api` and `codegen.cli` only translate and report."""

from typing import NamedTuple

from codegen.support.files import StrPath


class Output(NamedTuple):
    """What a command has made, for its caller to return, print or save."""

    content: bytes
    inputs: list[StrPath]
    """The command has read these files, so the content must not replace any of them."""

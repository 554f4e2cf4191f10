"""What all pictures share. Equal input gives equal bytes, and the user's text stays text."""

from __future__ import annotations

import io
import os
from contextlib import AbstractContextManager
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from codegen.diag import Code, error_at, start_of
from codegen.support.files import StrPath

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SETTINGS: Any = {"svg.hashsalt": "codegen", "svg.fonttype": "none", "text.parse_math": False}


def picture_format(path: StrPath, what: str, *others: str) -> str:
    """The suffix gives the format: `svg`, `png`, or one of `others`, which need no drawing."""
    format, place = os.path.splitext(path)[1][1:].lower(), start_of(os.fspath(path))
    if format not in (known := (*others, "svg", "png")):
        raise error_at(Code.USAGE, place, f"{what} is one of {', '.join(f'.{k}' for k in known)}")
    if format not in others and not find_spec("matplotlib"):
        help = "pip install 'npu-codegen[plots]'" + "".join(f", or write .{k}" for k in others)
        raise error_at(Code.MISSING_PACKAGE, place, "a picture needs matplotlib", help)
    return format


def drawing() -> AbstractContextManager[None]:
    from matplotlib import rc_context

    return rc_context(_SETTINGS)


def picture_content(figure: Figure, format: str) -> bytes:
    content = io.BytesIO()
    metadata = {"Date": None} if format == "svg" else {}
    figure.savefig(content, format=format, dpi=130, metadata=metadata)
    return content.getvalue()

"""What all pictures share. Equal input gives equal bytes, and the user's text stays text."""

from __future__ import annotations

import io
from contextlib import AbstractContextManager
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

_SETTINGS: Any = {"svg.hashsalt": "codegen", "svg.fonttype": "none", "text.parse_math": False}


def drawing() -> AbstractContextManager[None]:
    return rc_context(_SETTINGS)


def picture_content(figure: Figure, format: str) -> bytes:
    content = io.BytesIO()
    metadata = {"Date": None} if format == "svg" else {}
    figure.savefig(content, format=format, dpi=130, metadata=metadata)
    return content.getvalue()

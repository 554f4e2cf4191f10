"""Renders the files in `templates/`."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from pickle import UnpicklingError

from jinja2 import Environment, FileSystemBytecodeCache, FileSystemLoader, StrictUndefined
from jinja2.bccache import Bucket

from codegen.support.files import cache_directory, shipped


class _CompiledTemplates(FileSystemBytecodeCache):
    """Compiling them is a tenth of a small `emit`, which must also work without a cache."""

    def load_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError, EOFError, UnpicklingError):
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):
            os.makedirs(self.directory, 0o700, exist_ok=True)
            super().dump_bytecode(bucket)


_ENVIRONMENT = Environment(
    bytecode_cache=_CompiledTemplates(str(cache_directory())),
    loader=FileSystemLoader(shipped("templates")),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)


def render(template: str, view: Mapping[str, object], **filters: Callable[..., str]) -> str:
    """The text of `TEMPLATE.j2`. All templates share their filters, so a name has one meaning."""
    _ENVIRONMENT.filters.update(filters)
    return _ENVIRONMENT.get_template(f"{template}.j2").render(view)

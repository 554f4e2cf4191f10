"""Renders the files in `templates/`."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from codegen.support.files import shipped

_ENVIRONMENT = Environment(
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

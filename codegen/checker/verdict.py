"""The result of a check, as objects, as text and as JSON."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Any, Literal

from codegen.checker.coverage import Coverage
from codegen.diag import Code, Diagnostic

FORMAT_VERSION = 1


class Finding(Diagnostic):
    """A diagnostic that a check has found by running the sequence."""

    __slots__ = ("arguments", "dispatch", "holds_for_all", "replay")

    def __init__(self, found: Diagnostic, severity: Literal["error", "warning"]) -> None:
        parts = found._loc, found.message, found.help, found._notes
        super().__init__(severity, Code(found.code), *parts)
        self.arguments: dict[str, int] = {}
        """These are the smallest arguments that were found to show it."""
        self.dispatch = 1
        """It first shows in this dispatch, counting from 1."""
        self.holds_for_all = False
        """It is proved for all arguments that the sequence takes."""
        self.replay: str | None = None
        """This command shows it on the model. It is None if no run of the model does."""

    def _details(self) -> list[str]:
        scope = "and with any others" if self.holds_for_all else "the smallest found"
        lines = [f"with: {spelled(self.arguments)}, {scope}"] if self.arguments else []
        none = "none; the fault needs more buffering than the model has"
        if self.dispatch > 1:
            lines.append(f"in: dispatch {self.dispatch}")
            none = "none was found"
        if self.severity == "error":
            lines.append(f"replay: {self.replay or none}")
        return [*super()._details(), *lines]


def spelled(arguments: Mapping[str, int]) -> str:
    return ",".join(f"{name}={value}" for name, value in arguments.items())


class Verdict:
    """The outcome of `codegen.check`. `str()` gives the findings, and how far the check went."""

    def __init__(self, diagnostics: list[Diagnostic], coverage: list[Coverage]) -> None:
        self.diagnostics = tuple(diagnostics)
        self._coverage = coverage

    @property
    def ok(self) -> bool:
        """No diagnostic is an error."""
        return all(item.severity != "error" for item in self.diagnostics)

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        return "\n".join([*map(str, self.diagnostics), *summary(self)])

    __repr__ = __str__

    def to_json(self) -> str:
        """Returns what `--format json` prints."""
        sequences = [
            {
                "name": item.title,
                "timings": item.timings,
                "tried": item.tried,
                "proved": item.proved,
                "assumed": item.assumed,
            }
            for item in self._coverage
        ]
        diagnostics = list(map(_as_json, self.diagnostics))
        whole = {"version": FORMAT_VERSION, "ok": self.ok, "diagnostics": diagnostics}
        return json.dumps(whole | {"sequences": sequences}, indent=2)


def summary(verdict: Verdict) -> Iterator[str]:
    for item in verdict._coverage:
        yield from item.lines()


def _as_json(item: Diagnostic) -> dict[str, Any]:
    keys = ["code", "severity", "file", "line", "column", "message", "help"]
    keys += Finding.__slots__ if isinstance(item, Finding) else ()
    notes = [
        {"file": loc.source.name, "line": loc.line, "column": loc.column, "message": text}
        for loc, text in item._notes
    ]
    return {key: getattr(item, key) for key in keys} | {"notes": notes}

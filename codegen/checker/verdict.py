"""The result of a check, as objects, as text and as JSON."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from io import StringIO
from typing import Any

from codegen.checker.coverage import Answer, Coverage
from codegen.diag import Code, Diagnostic, printable

FORMAT_VERSION = 2


class Finding(Diagnostic):
    """An error that a check has found by running the sequence."""

    __slots__ = ("arguments", "dispatch", "holds_for_all", "replay")

    def __init__(
        self,
        found: Diagnostic,
        arguments: dict[str, int],
        dispatch: int,
        holds_for_all: bool,
        replay: str,
    ) -> None:
        parts = found._loc, found.message, found.help, found._notes
        super().__init__("error", Code(found.code), *parts)
        self.arguments = arguments
        """These are the smallest arguments that were found to show it."""
        self.dispatch = dispatch
        """It first shows in this dispatch of the sequence, counting from 1."""
        self.holds_for_all = holds_for_all
        """It is proved for all arguments that the sequence takes."""
        self.replay = replay
        """This command has been run, and shows it on the model."""

    def _details(self) -> list[str]:
        scope = "and with any others" if self.holds_for_all else "the smallest found"
        lines = [f"with: {spelled(self.arguments)}, {scope}"] if self.arguments else []
        if self.dispatch > 1:
            lines.append(f"in: dispatch {self.dispatch}")
        elif self.dispatch < 1:
            lines.append("in: a dispatch of --after")
        return [*super()._details(), *lines, f"replay: {self.replay}"]


def spelled(arguments: Mapping[str, int]) -> str:
    return ",".join(f"{name}={value}" for name, value in arguments.items())


class Verdict:
    """The outcome of `codegen.check`. `str()` gives it as the command prints it."""

    def __init__(
        self, diagnostics: list[Diagnostic], doubts: list[Diagnostic], coverage: list[Coverage]
    ) -> None:
        self.diagnostics = tuple(diagnostics)
        self._coverage = coverage
        self._errors = [item for item in diagnostics if item.severity == "error"]
        self.undecided = tuple(doubts)
        """These warnings say what is not shown, and what would settle it."""

    @property
    def verdict(self) -> Answer:
        """An input that cannot be read or compiled is a `fault` too."""
        return "fault" if self._errors else "undecided" if self.undecided else "safe"

    @property
    def ok(self) -> bool:
        return self.verdict == "safe"

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        first, *others = summary(self)
        return "\n".join([first, *others, *map(str, self.diagnostics)])

    __repr__ = __str__

    def to_json(self) -> str:
        """Returns what `--format json` prints."""
        sequences = [
            {
                "name": item.title,
                "verdict": item.answer,
                "timings": item.timings,
                "dispatches": item.dispatches,
                "arguments": item.arguments,
                "tried": item.tried,
                "proved": item.proved,
                "assumed": item.assumed,
                "buffers": [{"number": k, "least_bytes": n} for k, n in item.least_bytes.items()],
            }
            for item in self._coverage
        ]
        items = {item: _as_json(item) for item in self.diagnostics}
        whole = {
            "version": FORMAT_VERSION,
            "verdict": self.verdict,
            "ok": self.ok,
            "summary": _first_line(self),
            "diagnostics": [items[item] for item in self.diagnostics],
            "undecided": [items.get(item) or _as_json(item) for item in self.undecided],
            "sequences": sequences,
        }
        text = StringIO()  # `dumps` would first hold each of its pieces as a string.
        json.dump(whole, text, indent=2)
        return text.getvalue()


def summary(verdict: Verdict) -> Iterator[str]:
    yield _first_line(verdict)
    for item in verdict._coverage:
        yield from item.lines()


def _first_line(verdict: Verdict) -> str:
    if reasons := verdict._errors or verdict.undecided:
        more = f" (and {len(reasons) - 1} more)" if len(reasons) > 1 else ""
        return f"{verdict.verdict}: {printable(reasons[0].message)}{more}"
    coverage = verdict._coverage
    count = min(filter(None, (item.dispatches for item in coverage)), default=None)
    scope = "however often it is dispatched"
    if count:
        scope = f"in up to {count:,} dispatches" if count > 1 else "in one dispatch"
    line = f"safe: no timing makes it hang or lose data, {scope}"
    if any(item.is_open for item in coverage):
        line += "; the array is assumed to take and give what is asked"
    return line


def _as_json(item: Diagnostic) -> dict[str, Any]:
    keys = ["code", "severity", "file", "line", "column", "message", "help"]
    keys += Finding.__slots__ if isinstance(item, Finding) else ()
    notes = [
        {"file": loc.source.name, "line": loc.line, "column": loc.column, "message": text}
        for loc, text in item._notes_with_calls()
    ]
    return {key: getattr(item, key) for key in keys} | {"notes": notes}

"""Errors and warnings: how they are raised, collected and shown."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from itertools import islice
from typing import Literal

from codegen.diag.codes import Code
from codegen.diag.savings import Savings
from codegen.diag.source import Loc

Note = tuple[Loc, str]

_EXCERPT_REACH = 120
_SHOWN_CHOICES = 3
_SHOWN_CALLS = 8


class Diagnostic:
    """One error or warning. `str()` gives it as the command prints it.

    `code` is stable; the wording of `message` and `help` is not.
    """

    __slots__ = ("_loc", "_notes", "code", "help", "message", "severity")

    def __init__(
        self,
        severity: Literal["error", "warning"],
        code: Code,
        loc: Loc,
        message: str,
        help: str = "",
        notes: Iterable[Note] = (),
    ) -> None:
        self.severity = severity
        self.code: str = code.value
        self.message = message
        self.help = help
        self._loc = loc
        self._notes = tuple(notes)

    @property
    def file(self) -> str:
        return self._loc.source.name

    @property
    def line(self) -> int:
        return self._loc.line

    @property
    def column(self) -> int:
        return self._loc.column

    def __str__(self) -> str:
        lines = _show(self._loc, f"{self.severity}[{self.code}]: {self.message}")
        lines += [f"  {line}" for line in self._details()]
        for loc, text in self._notes_with_calls():
            lines += _show(loc, f"note: {text}")
        return "\n".join(map(printable, lines))

    def _notes_with_calls(self) -> list[Note]:
        """The calls that lead to a place in a helper follow that place."""
        notes = _calls_of(self._loc)
        for loc, text in self._notes:
            notes += [(loc, text), *_calls_of(loc)]
        return notes

    def _details(self) -> list[str]:
        origin = self._loc.source.origin_of(self._loc.offset)
        return [f"{key}: {text}" for key, text in (("from", origin), ("help", self.help)) if text]

    def __repr__(self) -> str:
        return f"<{self.severity}[{self.code}] at {self.file}:{self.line}: {self.message}>"


class OpenChoices(Diagnostic):
    """A stream depends on things that the file leaves open. A report joins all such errors."""

    __slots__ = ("choices",)

    def __init__(self, loc: Loc, choices: Iterable[str], notes: Iterable[Note] = ()) -> None:
        self.choices = dict.fromkeys(choices)
        help = "pass input_with_addresses.mlir, which aiecc writes with --get-input-with-addresses"
        super().__init__("error", Code.NEEDS_LOWERED_INPUT, loc, self._message(), help, notes)

    def join(self, other: OpenChoices) -> None:
        self.choices |= other.choices
        self.message = self._message()

    def _message(self) -> str:
        shown = list(islice(self.choices, _SHOWN_CHOICES))
        if more := len(self.choices) - len(shown):
            shown.append(counted(more, "more choice"))
        *others, last = shown
        listed = f"{', '.join(others)} and {last}" if others else last
        return f"the stream depends on {listed}, which the file leaves to aiecc"


def _calls_of(loc: Loc) -> list[Note]:
    return [(call, "called here") for call in reversed(loc.calls[-_SHOWN_CALLS:])]


def _show(loc: Loc, text: str) -> list[str]:
    lines = [f"{loc.source.name}:{loc.line}:{loc.column}: {text}"]
    before, after = (part.expandtabs(1) for part in loc.excerpt(_EXCERPT_REACH))
    if (before + after).strip():
        before = before.lstrip()
        lines += [f"    {before}{after}".rstrip(), " " * (4 + len(before)) + "^"]
    return lines


def show_note(loc: Loc, text: str) -> list[str]:
    return list(map(printable, _show(loc, text)))


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def printable(line: str) -> str:
    """Keeps control characters of the input away from the terminal."""
    return line if line.isprintable() else "".join(c if c.isprintable() else "?" for c in line)


class CodegenError(Exception):
    """The input was refused. `diagnostics` holds every error that was found."""

    def __init__(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.diagnostics = tuple(diagnostics)
        super().__init__(self.diagnostics)

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))

    def _render_traceback_(self) -> list[str]:
        """IPython and Jupyter show these lines in place of a traceback."""
        return str(self).splitlines()


class CodegenWarning(UserWarning):
    """The category under which the Python functions issue warnings.

    Its one argument is the `Diagnostic`.
    """


def error_at(
    code: Code, loc: Loc, message: str, help: str = "", notes: Iterable[Note] = ()
) -> CodegenError:
    """An exception holding one error."""
    return CodegenError([Diagnostic("error", code, loc, message, help, notes)])


class Report:
    """Collects the diagnostics of one compilation, and says how far it has come.

    An op that is unrolled or inlined many times is reported once, and so are open choices.
    """

    def __init__(self) -> None:
        self.errors: list[Diagnostic] = []
        self.warnings: list[Diagnostic] = []
        self.remarks: list[str] = []
        """A command says these of its work if it succeeds."""
        self.savings = Savings()
        self.failures = 0
        """This counts the errors so far, including those that repeat an earlier one."""
        self.activity: tuple[str, Callable[[], float] | None] = ("", None)
        """The progress bar shows this label, and asks the function what fraction is done."""
        self.on_warning: Callable[[Diagnostic], None] | None = None
        """This is called with each new warning at once."""
        self._open_choices: OpenChoices | None = None
        self._seen: set[tuple[object, ...]] = set()

    def start_afresh(self) -> None:
        self.errors, self.warnings, self._seen, self._open_choices = [], [], set(), None

    def add(self, diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
        """Returns the diagnostics that were not reported before."""
        new = []
        for item in diagnostics:
            self.failures += item.severity == "error"
            if isinstance(item, OpenChoices):
                if self._open_choices:
                    self._open_choices.join(item)
                    continue
                # A design may keep the error for other reports, so ours is a copy.
                item = self._open_choices = OpenChoices(item._loc, item.choices, item._notes)
            is_placed = item._loc.source.text and item.code != Code.IGNORED_VALUE
            detail = "" if is_placed else item.message
            key = (item.severity, item.code, item.file, item._loc.offset, detail)
            if key not in self._seen:
                self._seen.add(key)
                (self.errors if item.severity == "error" else self.warnings).append(item)
                new.append(item)
                if self.on_warning and item.severity == "warning":
                    self.on_warning(item)
        return new

    def error(
        self, code: Code, loc: Loc, message: str, help: str = "", notes: Iterable[Note] = ()
    ) -> None:
        self.add([Diagnostic("error", code, loc, message, help, notes)])

    def warn(
        self, code: Code, loc: Loc, message: str, help: str = "", notes: Iterable[Note] = ()
    ) -> None:
        self.add([Diagnostic("warning", code, loc, message, help, notes)])

    def add_savings(self) -> None:
        self.remarks += map(printable, self.savings.lines())

    def raise_errors(self) -> None:
        if self.errors:
            raise CodegenError(self.errors)

"""Decides what Python itself may run, since the interpreter does not see inside it.

Two things could go wrong there. In a run-time loop or branch, a change that the journal misses
would hold on every path. And anywhere, code could mistake the stand-in of a run-time value for the
value. In both cases, Python runs only the allow-list and user code that can reach nothing else.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from types import FunctionType

from codegen.diag import Code, CodegenError, Loc
from codegen.frontend.python import sources
from codegen.frontend.python.allowed import Kind, Use, kind_of
from codegen.frontend.python.builder import error
from codegen.frontend.python.reach import Reach, is_run_time, parts_of
from codegen.frontend.python.state import Journal, is_container

_PLAIN = frozenset((int, bool, str, type(None)))


class Policy:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    def will_change(self, thing: object) -> None:
        if is_container(thing):
            self._journal.aliases.require_unshared(thing)
            self._journal.change(thing)
        elif not self._journal.is_free_to_change(thing):
            title, help = f"this {type(thing).__name__}", "use variables, lists and dicts"
            if kind_of(thing) is Kind.ITERATOR:
                title, help = "an iterator", "make a list of its items first"
            message = f"{title} from outside cannot change in a run-time loop or branch"
            raise error(Code.UNSUPPORTED_OP, message, help)

    def admit(self, operands: Iterable[object], use: Use = Use.READS, name: str = "this") -> bool:
        """Checks the operands of an operator or a listed function. False if user code may run."""
        roots = [thing for thing in operands if type(thing) not in _PLAIN]
        if not roots:
            return True
        pending, seen = list(roots), dict[int, object]()
        while pending:
            thing = self._journal.usable(pending.pop())
            kind = kind_of(thing)
            if kind is Kind.VALUE:
                if Use.CONSTANT in use and is_run_time(thing):
                    raise _needs_constants(name)
            elif kind is Kind.ITERATOR:
                self.will_change(thing)
            elif kind in (Kind.HOOKED, Kind.FOREIGN):
                self.admit_unlisted(roots)
                return False
            elif kind is not Kind.CODE and Use.SHALLOW not in use and id(thing) not in seen:
                if type(thing) is defaultdict:  # Reading it may add a key.
                    self.admit_unlisted(roots)
                    return False
                seen[id(thing)] = thing
                pending += [part for part in parts_of(thing) if type(part) not in _PLAIN]
        return True

    def admit_unlisted(self, roots: Iterable[object]) -> None:
        """Checks code that is not on the allow-list. The roots are that code and its operands."""
        reach = Reach(roots, self._journal)
        is_blind = reach.inspects or reach.unknown is not None
        if (reach.has_run_time and is_blind) or (reach.has_closure and reach.inspects):
            raise _needs_constants(_name(reach.unknown))
        if reach.unknown is not None and self._journal.is_in_control_flow:
            message = (
                f"{_name(reach.unknown)} is not inlined and may have effects of its own, "
                "so it cannot be used in a run-time loop or branch"
            )
            help = "use it before that, or write it as a plain function"
            raise error(Code.UNSUPPORTED_OP, message, help, *_places(reach.unknown))
        for thing in reach.changeable:
            self.will_change(thing)

    def is_pure(self, roots: Iterable[object]) -> bool:
        """Whether the code among these can change nothing at all."""
        reach = Reach(roots, self._journal)
        return reach.unknown is None and not reach.changeable

    def is_free(self, roots: Iterable[object]) -> bool:
        """Whether any code at all may run on these."""
        if self._journal.is_in_control_flow:
            return False
        reach = Reach(roots, self._journal)
        return not (reach.has_run_time or reach.has_closure)


def _needs_constants(name: str) -> CodegenError:
    message = f"{name} runs while compiling, so it cannot be given what is known only at run time"
    help = "only operators and plain functions of your own take run-time values"
    return error(Code.TYPE_MISMATCH, message, help)


def _name(thing: object) -> str:
    if thing is None:
        return "this code"
    is_code = kind_of(thing) is Kind.CODE
    return getattr(thing, "__name__", "this") if is_code else f"a {type(thing).__name__}"


def _places(thing: object) -> list[tuple[Loc, str]]:
    found = isinstance(thing, FunctionType) and sources.definition_of(thing.__code__)
    return [(found[0].at(found[1].lineno, found[1].col_offset), "it is here")] if found else []

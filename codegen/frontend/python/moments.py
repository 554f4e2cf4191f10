"""What a worker can reach when it is declared, kept for the time when its body is read."""

from __future__ import annotations

import builtins
from array import array
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from io import IOBase
from operator import is_
from types import CellType, FunctionType, MemberDescriptorType, ModuleType, SimpleNamespace
from typing import Any

from codegen.diag import Code, Loc, error_at
from codegen.frontend.python.allowed import Kind, is_library_module, is_users, kind_of
from codegen.frontend.python.reach import Reach, names_in
from codegen.frontend.python.state import Journal, Unusable

_ABSENT: Any = object()
_LATE = "define it before the worker, which sees its outer variables as they are then"


class Moment(Reach):
    """Saves each variable, collection, array and record that the roots can reach."""

    def __init__(self, roots: Iterable[object], loc: Loc) -> None:
        self.iterators: dict[int, object] = {}
        """The places of these cannot be saved. A file that is written to does not count."""
        self._loc = loc
        self._saved: list[tuple[Callable[[], Any], Callable[[Any], object], Any]] = []
        """Each part of the state has a way to read it, a way to write it, and what it held."""
        super().__init__(roots, Journal())
        for namespace in self._namespaces.values():
            if not (isinstance(namespace, ModuleType) and is_library_module(namespace)):
                members = vars(namespace)
                for name in {*members, *self._attributes}:
                    read = partial(members.get, name, _ABSENT)
                    self._save_one(read, partial(_set_attribute, namespace, name))

    @contextmanager
    def restored(self) -> Iterator[None]:
        """Brings back what has changed since, and at its end the present state."""
        with ExitStack() as stack:
            for read, write, then in self._saved:
                if not _is_same(now := read(), then):
                    try:
                        write(then)
                    except (ValueError, TypeError, BufferError) as failure:
                        message = f"what this worker uses has changed for good since: {failure}"
                        help = "pass the worker a copy"
                        raise error_at(Code.UNSUPPORTED_OP, self._loc, message, help) from None
                    stack.callback(write, now)
            yield

    def _save(self, read: Callable[[], Any], write: Callable[[Any], object]) -> None:
        self._saved.append((read, write, read()))

    def _save_one(self, read: Callable[[], Any], write: Callable[[Any], object]) -> None:
        self._save(lambda: [read()], lambda held: write(*held))

    def _save_variable(
        self, name: str, read: Callable[[], Any], write: Callable[[Any], object]
    ) -> None:
        """One that has no value yet could get several, so a use of it is refused."""
        if read() is not _ABSENT:
            self._save_one(read, write)
            return
        message = f"{name} is not defined when the worker is declared"
        late = Unusable(message, _LATE, (self._loc, "it is declared here"), Code.UNDEFINED_NAME)
        self._saved.append((lambda: [read()], lambda held: write(*held), [late]))

    def _visit_function(self, function: FunctionType) -> None:
        super()._visit_function(function)
        code, variables = function.__code__, function.__globals__
        for name in names_in(code)[0]:
            read, write = partial(variables.get, name, _ABSENT), partial(_set_item, variables, name)
            if hasattr(builtins, name):
                self._save_one(read, write)
            else:
                self._save_variable(name, read, write)
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            write = partial(_set_attribute, cell, "cell_contents")
            self._save_variable(name, partial(_contents, cell), write)
        self._save_dict(vars(function))

    def _visit(self, thing: Any) -> None:
        super()._visit(thing)
        kind, cls = kind_of(thing), type(thing)
        if kind is Kind.ITERATOR:
            if not (isinstance(thing, IOBase) and (thing.closed or thing.writable())):
                self.iterators[id(thing)] = thing
        elif kind is Kind.ARRAY:
            self._pending.append(thing.base)
            if thing.flags.writeable:
                self._save(thing.copy, partial(thing.__setitem__, ...))
        elif issubclass(cls, dict):
            self._save_dict(thing)
        elif issubclass(cls, list | deque | set):
            self._save(partial(list, thing), partial(_fill, thing))
        elif issubclass(cls, bytearray | array):
            self._save(lambda: thing[:], partial(thing.__setitem__, slice(None)))
        if kind is not Kind.CODE and (is_users(cls) or cls is SimpleNamespace):
            self._save_attributes(thing)

    def _save_dict(self, entries: dict[Any, Any]) -> None:
        """The methods of a subclass of the user's are passed over."""
        base: Any = OrderedDict if isinstance(entries, OrderedDict) else dict

        def write(parts: list[Any]) -> None:
            base.clear(entries)
            for key, value in zip(parts[::2], parts[1::2], strict=True):
                base.__setitem__(entries, key, value)

        self._save(lambda: [part for entry in base.items(entries) for part in entry], write)

    def _save_attributes(self, record: object) -> None:
        with suppress(AttributeError):  # It may have only slots.
            self._save_dict(object.__getattribute__(record, "__dict__"))
        for base in filter(is_users, type(record).__mro__):
            for slot in vars(base).values() if "__slots__" in vars(base) else ():
                if type(slot) is MemberDescriptorType:
                    self._save_one(partial(_slot, record, slot), partial(_set_slot, record, slot))


def _is_same(now: Any, then: Any) -> bool:
    if type(now) is list:
        return len(now) == len(then) and all(map(is_, now, then))
    if kind_of(now) is Kind.ARRAY:
        return bool(now.tobytes() == then.tobytes())
    return bool(now == then)


def _fill(collection: Any, items: list[Any]) -> None:
    collection.clear()
    (collection.update if isinstance(collection, set) else collection.extend)(items)


def _contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _ABSENT


def _slot(record: object, slot: MemberDescriptorType) -> Any:
    try:
        return slot.__get__(record)
    except AttributeError:
        return _ABSENT


def _set_slot(record: object, slot: MemberDescriptorType, value: object) -> None:
    if value is _ABSENT:
        slot.__delete__(record)
    else:
        slot.__set__(record, value)


def _set_item(variables: dict[str, Any], name: str, value: object) -> None:
    if value is _ABSENT:
        del variables[name]
    else:
        variables[name] = value


def _set_attribute(owner: object, name: str, value: object) -> None:
    if value is _ABSENT:
        delattr(owner, name)
    else:
        setattr(owner, name, value)

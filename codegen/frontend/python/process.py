"""What the user's Python shares with the whole process: standard output, and imported modules."""

from __future__ import annotations

import linecache
import os
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType
from typing import Any

exclusive = threading.RLock()
"""This is held while a file is executed or a sequence is read, since both change shared objects."""


class _Diverted:
    """Sends one thread's standard output to standard error, and leaves the others' alone."""

    def __init__(self) -> None:
        self.original = sys.stdout
        self.thread: int | None = threading.get_ident()

    def __getattr__(self, name: str) -> Any:
        return getattr(sys.stderr if threading.get_ident() == self.thread else self.original, name)


@contextmanager
def printing_to_stderr() -> Iterator[None]:
    """Diverts what this thread prints, since standard output may be carrying a stream."""
    with exclusive:
        diverted = sys.stdout = _Diverted()
        try:
            yield
        finally:
            diverted.thread = None
            sys.stdout = diverted.original


class _SourceLoader(SourceFileLoader):
    """Python's cached bytecode would pass for a file that is rewritten within the second."""

    def get_code(self, fullname: str) -> CodeType:
        linecache.cache.pop(self.path, None)
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)


class _Neighbours:
    """Finds the modules and packages in one folder, for the thread that executes a file there."""

    def __init__(self, folder: str) -> None:
        self.found: dict[str, ModuleSpec] = {}
        self._folder = folder
        self._thread = threading.get_ident()

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        package = name.partition(".")[0]
        if threading.get_ident() != self._thread or package == "codegen":
            return None
        if path is not None and package not in self.found:
            return None
        for folder in path or [self._folder]:
            sys.path_importer_cache.pop(folder, None)  # The folder's cached listing may be stale.
        spec = PathFinder.find_spec(name, path)
        if spec is None:
            return None
        stem = os.path.join(self._folder, package)
        places = [spec.origin] if spec.origin else spec.submodule_search_locations or []
        if not any(
            f"{place}{os.sep}".startswith((f"{stem}.py", stem + os.sep)) for place in places
        ):
            return None
        if type(spec.loader) is SourceFileLoader:
            spec.loader = _SourceLoader(name, spec.loader.path)
        self.found[name] = spec
        return spec


@contextmanager
def with_neighbours(path: str) -> Iterator[list[str]]:
    """Lets a file import its neighbours, and forgets them afterwards so that an edit is seen.

    At the end, the list that this yields has their paths.
    """
    folder = os.path.dirname(os.path.abspath(path))
    neighbours, imported = _Neighbours(folder), list[str]()
    with exclusive:
        sys.path.insert(0, folder)
        sys.meta_path.insert(sys.meta_path.index(PathFinder), neighbours)
        try:
            yield imported
        finally:
            with suppress(ValueError):
                sys.path.remove(folder)
            sys.meta_path.remove(neighbours)
            for name, spec in sorted(neighbours.found.items()):
                if sys.modules.pop(name, None) and spec.origin:
                    imported.append(os.path.relpath(spec.origin))


@contextmanager
def as_script(module: ModuleType) -> Iterator[list[str]]:
    """Prepares to execute a design's file as this module. Yields as `with_neighbours` does."""
    with printing_to_stderr(), with_neighbours(module.__file__ or "") as imported:
        sys.modules[module.__name__] = module
        try:
            yield imported
        finally:
            sys.modules.pop(module.__name__, None)

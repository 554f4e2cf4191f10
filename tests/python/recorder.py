"""Runs a sequence's text in CPython, with NumPy arrays of addresses and stand-ins that record."""

import ast
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np


class _NoteEachResult(ast.NodeTransformer):
    def visit_BinOp(self, node):
        return ast.Call(ast.Name("noted", ast.Load()), [self.generic_visit(node)], [])

    visit_UnaryOp = visit_Call = visit_BinOp

    def visit_AugAssign(self, node):
        return [self.generic_visit(node), ast.parse(f"noted({ast.unparse(node.target)})").body[0]]

    def visit_ImportFrom(self, node):
        return None if node.module == "codegen.lang" else node

    def visit_arg(self, node):
        return ast.arg(node.arg)


class Overflow(Exception):
    pass


class Recorder:
    """It is the design, each tile and `scope` at once."""

    def __init__(self):
        self.events = []
        self._scopes = []

    def run(self, text, shape, args):
        """Gives the name of the exception that ends it, if one does."""
        names = {"Design": lambda _: self, "scope": self.scope, "noted": self._noted}
        tree = ast.fix_missing_locations(_NoteEachResult().visit(ast.parse(text)))
        exec(compile(tree, "<sequence>", "exec"), names)
        try:
            names["main"](np.arange(np.prod(shape)).reshape(shape), *args)
        except (ZeroDivisionError, ValueError, AssertionError, IndexError, Overflow) as error:
            return type(error).__name__

    @staticmethod
    def _noted(value):
        if isinstance(value, int) and not -(2**63) <= value < 2**63:
            raise Overflow
        return value

    def sequence(self, function):
        return function

    def shim(self, column):
        return self

    def write(self, offset, value):
        self.events.append(("write", offset, int(value)))

    def mm2s(self, index):
        def start(*views, token=None, times=1):
            sends = bool(self._scopes) if token is None else token
            addresses = [int(word) for view in views for word in np.ravel(view)] * times
            self.events.append(("push", index, sends, addresses))
            task = SimpleNamespace(wait=lambda: self.events.append(("wait", index)), free=list)
            if self._scopes and sends:
                self._scopes[-1].append(task)
            return task

        return SimpleNamespace(start=start)

    @contextmanager
    def scope(self):
        self._scopes.append([])
        yield
        for task in self._scopes.pop():
            task.wait()

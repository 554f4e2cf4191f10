"""Moves computations and checks that are the same in every iteration out of their loop."""

from __future__ import annotations

from codegen.ir import control as c
from codegen.ir.expr import variables


def hoist(program: c.Program) -> c.Program:
    """Keeps the stream, and whether the call fails. Of several failures, another may come first."""
    return program if program.is_constant else program._replace(body=_body(program.body))


def _body(body: c.Body) -> c.Body:
    return tuple(map(_statement, body))


def _statement(statement: c.Statement) -> c.Statement:
    if type(statement) is not c.Loop or statement.is_while:
        return c.map_bodies(statement, _body)
    changing = {statement.counter, *c.defined(statement)}
    prologue, body = list(statement.prologue), []
    for inner in _body(statement.body):
        reads = (var for value in c.inputs(inner) for var in variables(value))
        if isinstance(inner, c.Let | c.Check) and changing.isdisjoint(reads):
            prologue.append(inner)
        else:
            body.append(inner)
            changing.update(c.defined(inner))
    return statement._replace(prologue=tuple(prologue), body=tuple(body))

"""Proves from the syntax tree what emitted C does not do."""

import tempfile
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from pycparser import CParser, c_ast

from tests.support.harness import CC, run

# Stand-ins for the headers that emitted C may include; any other fails to be found.
_INTEGERS = "".join(f"typedef int {sign}int{n}_t;" for sign in ("", "u") for n in (8, 16, 32, 64))
_HEADERS = {
    "stdatomic.h": "void atomic_thread_fence(int order) {}",
    "stdbool.h": "#pragma once\ntypedef int bool;",
    "stddef.h": "#pragma once\ntypedef int size_t, uintptr_t;",
    "stdint.h": f"#pragma once\n{_INTEGERS}\n#define INT64_C(n) n\n#define UINT64_C(n) n\n",
}
_PLAIN_C = ["-std=c11", "-E", "-nostdinc", "-U__GNUC__"]


def _nodes(node):
    yield node
    for child in node:
        yield from _nodes(child)


def _is_const(kind):
    while isinstance(kind, c_ast.ArrayDecl):
        kind = kind.type
    return "const" in kind.quals


def _callee(node):
    if type(node) is c_ast.StructRef:
        return f"->{node.field.name}"
    return node.name if type(node) is c_ast.ID else "a pointer"


def audit(source):
    """The faults of one C file and the headers beside it. The heap is reached only by a call."""
    with tempfile.TemporaryDirectory() as folder:
        for name, text in _HEADERS.items():
            Path(folder, name).write_text(text)
        unit = CParser().parse(run(*CC, *_PLAIN_C, f"-I{folder}", source))

    functions = {node.decl.name: node for node in unit.ext if isinstance(node, c_ast.FuncDef)}
    calls = {
        name: {_callee(n.name) for n in _nodes(node) if type(n) is c_ast.FuncCall}
        for name, node in functions.items()
    }
    faults = [
        f"outside call: {name}" for name in sorted(set().union(*calls.values()) - set(functions))
    ]
    try:
        TopologicalSorter(calls).prepare()
    except CycleError:
        faults.append("recursion")
    constants = {node.name for node in _nodes(unit) if isinstance(node, c_ast.Enumerator)}
    for node in _nodes(unit):
        if isinstance(node, c_ast.ArrayDecl) and node.dim:
            names = {n.name for n in _nodes(node.dim) if type(n) is c_ast.ID}
            if names - constants:
                faults.append("variable-length array")
        if isinstance(node, c_ast.Decl) and node.name and not isinstance(node.type, c_ast.FuncDecl):
            is_global = "static" in node.storage or any(node is outer for outer in unit.ext)
            if is_global and not _is_const(node.type):
                faults.append(f"mutable global: {node.name}")
    return faults

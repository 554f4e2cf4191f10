"""Parses the custom syntax of the ops in the body of a core, which only the model reads.

`syntax` explains the formats. The fields are those that `generic` gives for the same ops.
"""

from __future__ import annotations

from collections import ChainMap
from functools import partial

from codegen.frontend.mlir import attributes as at
from codegen.frontend.mlir import syntax
from codegen.frontend.mlir.record import Op
from codegen.frontend.mlir.scanner import Scanner
from codegen.frontend.mlir.syntax import form

_FLOAT = (
    *("addf", "subf", "mulf", "divf", "remf", "minnumf", "maxnumf", "minimumf", "maximumf"),
    *("negf", "cmpf", "extf", "truncf", "sitofp", "uitofp", "fptosi", "fptoui"),
)
FLOAT_ARITH = [f"arith.{name}" for name in _FLOAT]


def fastmath(s: Scanner) -> None:
    """Passes over the flags, which allow shortcuts that the model does not take."""
    if s.accept_word("fastmath"):
        s.enclosed("<>", Scanner.word)


def float_arith(s: Scanner, op: Op) -> None:
    if op.name == "arith.cmpf":
        form("'predicate ,")(s, op)
    op.fields["$operands"] = s.separated(at.ref)
    fastmath(s)
    form("attrs : &$type { to &$result }")(s, op)


def _successor(s: Scanner, op: Op) -> list[at.Ref | int]:
    """Adds the label to `$successors`, and gives the values that go with it."""
    edge = Op(op.name, op.loc, ())
    form("^label { ( *values : types ) }")(s, edge)
    op.fields.setdefault("$successors", []).append(edge.fields["label"])
    return edge.get("values", list, [])


def _br(s: Scanner, op: Op) -> None:
    op.fields["$operands"] = _successor(s, op)
    syntax.attrs(s, op)


def _cond_br(s: Scanner, op: Op) -> None:
    form("%condition ,")(s, op)
    op.fields["then"] = _successor(s, op)
    s.expect(",")
    op.fields["otherwise"] = _successor(s, op)
    syntax.attrs(s, op)


def _switch(s: Scanner, op: Op) -> None:
    form("%condition : &$type , [ default :")(s, op)
    op.fields["otherwise"] = _successor(s, op)
    values, counts, operands = [], [], []
    while s.accept(","):
        values.append(s.integer())
        s.expect(":")
        given = _successor(s, op)
        counts.append(len(given))
        operands += given
    op.fields |= {"case_values": values, "case_operand_segments": counts, "cases": operands}
    form("] attrs")(s, op)


def _index_switch(s: Scanner, op: Op) -> None:
    """The default region comes first in `$regions`."""
    form("%condition attrs results")(s, op)
    op.fields["cases"] = []
    while s.accept_word("case"):
        op.fields["cases"].append(s.integer())
        form("region")(s, op)
    s.expect_word("default")
    op.fields.setdefault("$regions", []).insert(0, s.region())


def _call(s: Scanner, op: Op) -> None:
    form("@callee ( *$operands ) attrs")(s, op)
    syntax.signature(s, op)


def _function(s: Scanner, op: Op) -> None:
    form("{ private } { public } @sym_name")(s, op)
    start = s.pos
    s.expect("(")
    has_body = s.sees(("%", ")"))
    s.pos = start
    if has_body:
        form("arguments results { attributes attrs }")(s, op)
    op.fields["$regions"] = [s.region()] if has_body and s.sees("{") else []


def _reshape(s: Scanner, op: Op) -> None:
    form("%source")(s, op)
    op.fields["reassociation"] = at.attribute(s, typed=False)
    form("{ output_shape =sizes } attrs : types into &$result")(s, op)


SYNTAX = ChainMap[str, syntax.Syntax]({}, syntax.SYNTAX)
define = partial(syntax.define, table=SYNTAX)

define(" ".join(FLOAT_ARITH), float_arith, "$operands*")
define("aie.event", "( #val ) attrs")
define("memref.load", "%source =indices attrs : types")
define("memref.store", "%value , %source =indices attrs : types")
define("memref.alloc memref.alloca", "( *sizes ) attrs : &$result", "")
define("memref.dealloc", "%source attrs : types")
define("memref.copy", "%source , %target attrs : types to types")
define("memref.dim", "attrs %source , %index : types")
define("memref.collapse_shape", _reshape, "source")
define("memref.expand_shape", _reshape, "source sizes*")
define("func.func", _function)
define("call func.call", _call, "$operands*")
define("return func.return affine.yield", "attrs operands { : types }")
define("cf.br", _br, "$operands*")
define("cf.cond_br", _cond_br, "condition then* otherwise*")
define("cf.switch", _switch, "condition otherwise* cases*")
define("scf.index_switch", _index_switch, "condition")

"""Python's less obvious ways to share and change state: each means the same, or is refused."""

import textwrap

import pytest

import codegen
from tests.python.comparison import CALLS, built, in_cpython, source, written
from tests.python.idioms import EITHER, HEAD, SAME, bodies
from tests.support.designs import ops
from tests.support.harness import Compiled, saved

REFUSALS = ("unsupported-op", "path-dependent", "type-mismatch")


@pytest.mark.parametrize("body", bodies(SAME))
def test_the_same(body, tmp_path):
    assert list(built(saved(source(body), tmp_path))) == list(in_cpython(body))


def test_the_same_in_c():
    # After NumPy or an enum has met a run-time value, `isinstance` would be refused.
    plain_first = sorted(bodies(SAME), key=lambda body: "isinstance" not in body)
    parts = (f"def part():\n{textwrap.indent(body, '    ')}\npart()" for body in plain_first)
    body = "\n".join(parts)
    compiled = Compiled(source(body), "-O0")
    assert [written(compiled.words(*args)) for args in CALLS] == list(in_cpython(body))


@pytest.mark.parametrize("body", bodies(EITHER))
def test_the_same_or_refused(body, tmp_path):
    expected = list(in_cpython(body))
    try:
        assert list(built(saved(source(body), tmp_path))) == expected
    except codegen.CodegenError as refusal:
        (error,) = refusal.diagnostics
        assert error.code in (*REFUSALS, "loop-step") and error.file.endswith("design.py"), error
        assert error.line > HEAD.count("\n") or "called here" in str(refusal)


def test_a_decorator_may_stand_between_and_an_inner_scope_takes_older_tokens_first():
    decorator = """def scoped(function):
    @functools.wraps(function)
    def wrapper(*args):
        with scope():
            design.shim(0).mm2s(0).start(args[0][:4])
            function(*args)
    return wrapper
@design.sequence
@scoped
def main(data: Buffer[i32, 8]):
    with scope():
        design.shim(0).mm2s(0).start(data[4:])
    out(1)"""
    kinds = [op[0] for op in ops(Compiled(HEAD + decorator).words())]
    assert kinds[-3:] == [0x80, 0x80, 0] and kinds.count(0x80) == 2

"""Each diagnostic: its code, its place, its text, and the related line that it notes."""

import re

import pytest

from codegen.diag import Code
from tests.support.designs import (
    HOST,
    branch,
    design,
    free,
    loop,
    marked,
    memcpy,
    start,
    task,
    wait,
)
from tests.support.faulty_designs import ERRORS, KEEP, WARNINGS
from tests.support.harness import ROOT, diagnose


def check(severity, code, text, phrase):
    (found,) = diagnose(text, sequence="sequence")
    assert (found.severity, found.code, found.line) == (severity, code, marked(text)), str(found)
    assert phrase in found.message
    if "// note" in text:
        assert re.search(rf"design\.mlir:{marked(text, '// note')}:\d+: note: ", str(found))


@pytest.mark.parametrize(("code", "text", "phrase"), ERRORS)
def test_error(code, text, phrase):
    check("error", code, text, phrase)


@pytest.mark.parametrize(("code", "text", "phrase"), WARNINGS)
def test_warning(code, text, phrase):
    check("warning", code, text, phrase)


def test_the_form_of_a_diagnostic():
    (found,) = diagnose(
        f"""aie.device(npu1) {{
        %shim = aie.tile(0, 0)
        aie.runtime_sequence({HOST}) {{
          %rows = aiex.dma_configure_task(%shim, MM2S, 0) {{
        \taie.dma_bd({HOST} len = 9 sizes = [8] strides = [1]) loc(#named)
            aie.end
          }}
        }}
        }}
        #file = loc("design.py":42:4)
        #named = loc("rows"(#file))"""
    )
    assert str(found).removeprefix(found.file) == (
        ":5:10: error[length-mismatch]: %rows: the length is 9; it must be 8, "
        "the product of the three inner sizes\n"
        f"    aie.dma_bd({HOST} len = 9 sizes = [8] strides = [1]) loc(#named)\n"
        "    ^\n"
        "  from: design.py:42:4\n"
        "  help: the fourth dimension steps from run to run, and is not part of the length"
    )


def codes(body):
    return [found.code for found in diagnose(design(body))]


def test_independent_errors_are_reported_together_and_consequences_are_not():
    assert (
        codes(task("a", on="%nowhere, MM2S, 0") + start("a") + memcpy(to="x"))
        == ["undefined-name"] * 2
    )
    assert codes(task("a", "len = 0") + task("b", "offset = -1 len = 4") + free("a", "a")) == [
        "double-free",
        "length-range",
        "offset-range",
    ]


def test_the_pool_s_rules_come_in_order_and_before_tokens_and_double_frees():
    late = task("z") + wait("z") + free("z", "z")
    body = late + free("n") + task("a", "len = 4) {bd_id = 1 : i32") + task("b", "len = 0") + KEEP
    assert codes(body) == ["pinned-id", "free-without-ids", "length-range"]
    assert codes(late + KEEP) == ["await-without-token", "double-free"]


def test_opposite_branches_may_free_and_start():
    assert codes(task("a") + branch(free("a"), start("a"))) == []


def test_an_unrolled_error_is_reported_once():
    assert codes("%c9 = arith.constant 9 : index\n" + loop(task("a", "len = 0"), "%c9")) == [
        "length-range"
    ]


def test_the_manual_lists_every_code():
    listed = re.findall(
        r"^\| `([a-z-]+)` \|", (ROOT / "docs/diagnostics.md").read_text(), re.MULTILINE
    )
    assert sorted(listed) == sorted(Code)

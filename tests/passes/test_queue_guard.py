"""Polls before pushes that could find a full queue, and the warning about unsafe frees."""

import pytest

from tests.support.designs import (
    branch,
    constant,
    design,
    free,
    give,
    here,
    loop,
    marked,
    memcpy,
    ops,
    outline,
    start,
    task,
    token_task,
    wait,
)
from tests.support.harness import Compiled, diagnose

ROOM = [4, 0, 0x1D228, 0, 0, 0x400000, 28]
PLAIN, TOKEN = task("a"), token_task("t")
WARN = {"safe_reuse": False, "warn_unsafe_reuse": True}


def raw(op, *operands):
    return f"aiex.npu.{op} {{{', '.join(f'{k} = {v}' for k, v in operands)}}}\n"


def poll(mask):
    return raw("maskpoll", ("address", 0x1D228), ("value", 0), ("mask", mask))


def queue_write(value):
    return raw("write32", ("address", 0x1D214), ("value", value))


def sync(columns):
    fields = {"column": 0, "row": 0, "direction": 1, "channel": 0, "column_num": columns}
    return raw("sync", *fields.items(), ("row_num", 1))


def pushes_and_polls(found):
    return "".join(letter for letter in outline(found) if letter in "WPT")


@pytest.mark.parametrize(
    ("body", "wanted"),
    [
        (start(*"aaaaaa"), "WWWWPWPW"),
        (start(*"aata") + wait("t") + start(*"aaaa"), "WWWWTWWWPW"),
        (start(*"ttttt") + wait(*"ttttt") + start(*"aaaa"), "WWWWPWTTTTTWWWW"),
        (start(*"ttttt") + wait("t") + start("a"), "WWWWPWTPW"),
        (start(*"aaaa") + poll(0x400000) + start("a"), "WWWWPW"),
        (start(*"aaaa") + poll(0x78003C) + start(*"aaaa"), "WWWWPWWWW"),
        (start(*"aaat") + sync(1) + start("a"), "WWWWTW"),
        (start(*"aaat") + sync(2) + start("a"), "WWWWTPW"),
        (queue_write(0) * 4 + start("a"), "WWWWPW"),
        (start(*"aaaa") + queue_write(0x80000000) + sync(1) + start("a"), "WWWWPWTW"),
        (task("o", on="%shim, S2MM, 0") + start(*"aaaaoooo"), "W" * 8),
    ],
)
def test_straight_code_polls_exactly_where_a_push_could_be_lost(body, wanted):
    assert pushes_and_polls(constant(PLAIN + TOKEN + body)) == wanted


def test_the_poll_and_its_place():
    found = constant(TOKEN + start(*"ttttt"))
    assert (outline(found[-3:]), found[-3]) == ("PMW", ROOM)
    assert outline(constant(memcpy() * 5)[-4:]) == "BAPW"
    in_a_loop = ops(Compiled(design(loop(memcpy()))).words(5, 0, 0, 0))
    assert outline(in_a_loop[-4:]) == "PBAW"


def test_a_loop_polls_only_once_the_queue_is_full():
    built = Compiled(design(TOKEN + loop(start("t") + branch(wait("t")))))
    assert pushes_and_polls(ops(built.words(6, 0, 0, 0))) == "WWWWPWPW"
    assert pushes_and_polls(ops(built.words(6, 1, 0, 0))) == "WT" * 6


def test_the_shadow_counts_the_tokens_of_pushes_that_have_left_the_queue():
    built = Compiled(design(TOKEN + loop(start("t")) + loop(wait("t")) + start(*"ttttt")))
    assert pushes_and_polls(ops(built.words(6, 0, 0, 0))) == "WWWWPWPW" + "T" * 6 + "WWWWPW"


def test_a_computed_write_to_a_queue_register_is_a_push():
    write = "aiex.npu.write32(%queue, %x) : i32, i32\n"
    built = Compiled(design("%queue = arith.constant 0x1D214 : i32\n" + loop(write + sync(1))))
    assert pushes_and_polls(ops(built.words(5, 0, -(1 << 31), 0))) == "WT" * 5
    assert pushes_and_polls(ops(built.words(5, 0, 0, 0))) == "WT" * 4 + "PWT"


def test_a_channel_that_cannot_overflow_has_no_shadow():
    assert "npu_queue" not in Compiled(design(TOKEN + loop(start("t") + wait("t")))).c


def test_without_the_guard_there_is_one_warning_a_channel_and_no_poll():
    text = design(PLAIN + loop(here(start("a")) + start("a")))
    built = Compiled(text, queue_guard=False)
    assert [(w.code, w.line) for w in built.warnings] == [("queue-overflow", marked(text))]
    assert "P" not in outline(ops(built.words(9, 0, 0, 0)))


@pytest.mark.parametrize(
    ("body", "guard", "warns"),
    [
        (PLAIN + start("a"), True, True),
        (PLAIN, True, False),
        (token_task("a") + start("a", "a") + wait("a"), True, True),
        (PLAIN + TOKEN + start("a", "t") + wait("t"), True, False),
        (token_task("a") + TOKEN + start("t", "a") + wait("a"), True, True),
        (PLAIN + token_task("o", on="%shim, S2MM, 0") + start("a", "o") + wait("o"), True, True),
        (PLAIN + start("a") + queue_write(0) * 4, True, True),
        (PLAIN + start("a") + queue_write(0) * 5, True, False),
        (PLAIN + start("a") + poll(0x78003C), True, False),
        (PLAIN + start("a") + queue_write(0) * 5 + poll(0x400000), False, True),
        (PLAIN + start("a") + queue_write(0) * 4 + TOKEN + start("t") + wait("t"), False, False),
        (token_task("a") + start("a") + branch(wait("a")), True, True),
        (token_task("a") + loop(start("a") + wait("a")), True, False),
    ],
)
def test_a_free_warns_unless_every_path_proves_its_task_finished(body, guard, warns):
    text = design(branch(body + here(free("a"))))
    found = diagnose(text, **WARN, queue_guard=guard)
    assert [w.line for w in found if w.code == "unsafe-reuse"] == [marked(text)] * warns
    assert "unsafe-reuse" not in [w.code for w in diagnose(text, queue_guard=guard)]


@pytest.mark.parametrize(("middle", "warns"), [("", True), (wait("p"), False)])
def test_the_warning_follows_tasks_from_one_iteration_to_the_next(middle, warns):
    body = token_task("b") + start("b") + middle + here(free("p")) + give("b")
    text = design(token_task("a") + start("a") + loop(body, carry="r p a"))
    assert [w.line for w in diagnose(text, **WARN)] == [marked(text)] * warns


@pytest.mark.parametrize(("middle", "warns"), [("", True), (poll(0x78003C), False)])
def test_straight_code_warns_where_the_id_is_given_out_again(middle, warns):
    text = design(PLAIN + start("a") + free("a") + middle + here(task("b")))
    assert [w.line for w in diagnose(text, **WARN)] == [marked(text)] * warns

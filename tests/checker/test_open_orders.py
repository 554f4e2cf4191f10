"""The search of open orders: what it finds, what it costs, and the choices that replay it."""

import shlex

import pytest

import codegen
from codegen.checker.runner import Runner
from codegen.cli import main
from tests.checker.rival_designs import AWAIT, column, expect, give, outcome, receive, take, times
from tests.controllers.programs import TRY, program
from tests.support.designs import start, wait
from tests.support.harness import saved
from tests.support.pipelines import transfer, whole, wire

pytestmark = pytest.mark.model


@pytest.fixture
def runs(monkeypatch):
    """Lists the trials that a check runs from the design's start."""
    trials, run = [], Runner.run
    monkeypatch.setattr(Runner, "run", lambda *args: trials.append(args[1]) or run(*args))
    return trials


@pytest.fixture
def check(tmp_path, capsys):
    """Gives the verdict of one dispatch, having run the replay of each finding."""

    def check(text, *args, dispatches=1, **options):
        verdict = codegen.check(saved(text, tmp_path), *args, dispatches=dispatches, **options)
        for finding in (item for item in verdict.diagnostics if item.severity == "error"):
            main(shlex.split(finding.replay)[1:])
            assert f"[{finding.code}]" in capsys.readouterr().err, finding.replay
        return verdict

    return check


STOLEN = whole(column(0, take("x0") + give("done0"), take("y0") + take("x0"), init=(1, 1)), AWAIT)


def test_a_rival_that_loses_the_first_run_can_win(check, capsys):
    (finding,) = check(STOLEN).diagnostics
    command = shlex.split(finding.replay)[1:]
    assert finding.code == "deadlock" and main(command[:2]) == 0
    for flag in "--buffering=least", "--buffering=most", "--schedule=lazy", "--schedule=random":
        assert main([*command, flag]) == 1 and "[deadlock]" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ("2100,3400", "choices come in threes"),
        ("2100,3400,2", "the choice 2100,3400,2 does not fit"),
        ("2100,2400,1,77,88,1", "the choice 77,88,1 does not fit"),
    ],
)
def test_choices_that_do_not_fit_are_an_error(choices, message, tmp_path, capsys):
    assert main(["run", str(saved(STOLEN, tmp_path)), f"--choices={choices}"]) != 0
    assert message in capsys.readouterr().err


def test_a_rival_may_show_up_only_in_another_order(check):
    first = take("y0") + give("y0") + take("x0") + give("done0")
    late = take("z0") + expect("y0", 0) + take("x0")
    assert outcome(check(whole(column(0, first, late, init=(1, 1, 1)), AWAIT)))[1] == "deadlock"


def test_two_cores_that_take_two_locks_in_opposite_orders_can_hang(check):
    def both(one, other):
        return take(one) + take(other) + give(one) + give(other) + give("done0")

    def design(*second):
        later = times(20, take("z0") + give("z0")) + both(*second)
        return whole(column(0, both("x0", "y0"), later, init=(1, 1, 1), units=2), AWAIT)

    assert outcome(check(design("y0", "x0"))) == ("fault", "deadlock")
    assert outcome(check(design("x0", "y0"))) == ("safe",)


def test_a_lock_that_is_set_twice_may_lose_a_unit(check):
    cores = column(0, take("x0", 1) + take("x0", 1) + give("done0"), "")
    body = "aiex.set_lock(%x0, 1)\naiex.set_lock(%x0, 1)\n" + AWAIT
    assert outcome(check(whole(cores, body))) == ("fault", "deadlock")


def test_a_test_may_miss_a_value_that_passes(check):
    cores = column(0, expect("x0", 1) + give("done0"), "")
    body = "aiex.set_lock(%x0, 1)\naiex.set_lock(%x0, 0)\n" + AWAIT
    assert outcome(check(whole(cores, body))) == ("fault", "deadlock")


@pytest.mark.parametrize(("count", "verdict"), [(63, "safe"), (64, "fault")])
def test_a_giver_that_nothing_holds_back_may_overflow_its_lock(check, count, verdict):
    giver = times(count, take("y0") + give("y0") + give("x0"))
    cores = column(0, times(count, take("x0")) + give("done0"), giver, init=(0, 1))
    found = check(whole(cores, AWAIT))
    assert found.verdict == verdict and ("lock-range" in outcome(found)) == (verdict == "fault")


def test_barrier_locks_that_the_dataflow_orders_cost_one_run(check, runs):
    cores, sets, waits = "", "", ""
    for k in range(8):
        above = expect(f"x{k}", 1) + give(f"x{k}") + give(f"done{k}")
        cores += column(k, above, expect(f"y{k}", 1) + give(f"y{k}"))
        sets += f"aiex.set_lock(%x{k}, 1) aiex.set_lock(%y{k}, 1)\n"
        waits += receive(f"o{k}", f"{k}S2MM0", 8, 8 * k) + wait(f"o{k}")
    assert outcome(check(whole(cores, sets + waits))) == ("safe",) and len(runs) == 1


@pytest.mark.parametrize(("is_early", "verdict"), [(True, "safe"), (False, "fault")])
def test_a_barrier_must_be_left_before_the_next_dispatch_sets_it(check, is_early, verdict):
    steps = [give("x0"), give("done0") + take("y0")]
    body = "".join(steps if is_early else steps[::-1])
    cores = column(0, times(2, expect("x0", 1) + body), "", init=(0, 2))
    assert check(whole(cores, "aiex.set_lock(%x0, 1)\n" + AWAIT), dispatches=2).verdict == verdict


def mutexes(columns, rounds):
    cores, waits = "", ""
    for k in range(columns):
        body = times(rounds, take(f"x{k}") + give(f"x{k}")) + give(f"done{k}")
        cores += column(k, body, body, init=(1,), units=2)
        waits += receive(f"o{k}", f"{k}S2MM0", 8, 8 * k) + wait(f"o{k}")
    return whole(cores, waits)


def test_the_orders_of_separate_columns_add_up(check, runs):
    assert outcome(check(mutexes(8, 1))) == ("safe",) and 8 < len(runs) < 40


def test_orders_that_lead_to_one_state_are_followed_once(check, runs):
    """There are 184,756 orders, and 121 states."""
    assert outcome(check(mutexes(1, 10))) == ("safe",) and 100 < len(runs) < 500


def test_a_search_that_does_not_finish_says_how_far_it_came(check):
    verdict = check(mutexes(1, 40), budget=0.01)
    assert outcome(verdict) == ("undecided", "open-order") and "no fault in" in str(verdict)


def senders(count, packets):
    """Memtile K sends packets of 64 words to the first shim, once the sequence starts %sK."""
    declared = tasks = ""
    for k in range(count):
        declared += f"""%m{k} = aie.tile({k}, 1)
        %p{k} = aie.buffer(%m{k}) : memref<64xi32> = dense<{k}>
        aie.packet_flow({k}) {{
          aie.packet_source<%m{k}, DMA : 0> aie.packet_dest<%shim0, DMA : 0> }}
        aie.packet_flow({16 + k}) {{
          aie.packet_source<%m{k}, TileControl : 0> aie.packet_dest<%shim0, South : 0> }}
        """
        tasks += f"""%s{k} = aiex.dma_configure_task(%m{k}, MM2S, 0) {{
          aie.dma_bd(%p{k} : memref<64xi32> offset = 0 len = 64)
            {{packet = #aie.packet_info<pkt_type = 0, pkt_id = {k}>}} aie.end
        }} {{issue_token = true, repeat_count = {packets - 1} : i32}} {start(f"s{k}")}"""
    return declared, tasks


def test_many_packets_can_merge(check, runs):
    declared, tasks = senders(6, 16)
    body = tasks + receive("o", "0S2MM0", 6 * 16 * 64) + wait("o")
    verdict = check(whole(declared, body + "".join(wait(f"s{k}") for k in range(6))))
    assert outcome(verdict) == ("safe",) and len(runs) < 25
    assert "order of the data" in str(verdict)


def test_a_sender_may_be_left_without_room(check):
    declared, tasks = senders(3, 4)
    body = tasks + receive("o", "0S2MM0", 11 * 64) + wait("s0") + wait("o")
    body += receive("rest", "0S2MM0", 64, 1024) + wait("rest") + wait("s1") + wait("s2")
    assert outcome(check(whole(declared, body))) == ("fault", "deadlock")


def test_a_poll_for_a_running_channel_may_miss_it(check):
    send = transfer("t", "0MM2S0", 0, 0, 4) + start("t")
    poll = "aiex.npu.maskpoll {address = 0x1D228 : ui32, "
    poll += "value = 0x80000 : ui32, mask = 0x80000 : ui32}\n"
    design = whole(wire(0, 0, 0), receive("o", "0S2MM0", 4) + send + poll + wait("o"))
    (finding,) = check(design).diagnostics
    assert finding.code == "deadlock" and finding.replay.endswith("--choices=0,0,0")


def test_a_core_that_spins_on_a_flag_may_miss_it(check):
    spin = """%first = arith.constant 0 : index %zero = arith.constant 0 : i32 cf.br ^look
    ^look: %seen = memref.load %flag[%first] : memref<1xi32>
    %is_clear = arith.cmpi eq, %seen, %zero : i32 cf.cond_br %is_clear, ^look, ^on
    ^on:"""
    flag = '%flag = aie.buffer(%a0) {sym_name = "flag", address = 4096 : i32} : memref<1xi32>'
    design = column(0, spin + give("done0"), "").replace("aie.flow", f"{flag} = dense<0> aie.flow")
    writes = "".join(f"aiex.npu.rtp_write(@flag, 0, {value})\n" for value in (1, 0))
    assert outcome(check(whole(design, writes + AWAIT))) == ("undecided", "data-race")


RESET = "aiex.npu.write32 {address = 0x21DE10 : ui32, value = 2 : ui32}\n"
"""This resets the channel of `column(0)`."""


def test_a_reset_may_come_before_a_release(check):
    """The second core wants the unit that the channel gives after its last word."""
    other = """aie.flow(%b0, DMA : 0, %shim0, DMA : 1)
    %more = aie.buffer(%b0) : memref<8xi32> = dense<1> %go = aie.lock(%b0) %gone = aie.lock(%b0)
    aie.mem(%b0) { aie.dma(MM2S, 0) [{ aie.use_lock(%go, AcquireGreaterEqual, 1)
      aie.dma_bd(%more : memref<8xi32>) aie.use_lock(%gone, Release, 1) }] aie.end }"""
    declared, cores = column(0, give("done0"), take("spent0") + give("go")).split("aie.core", 1)
    design, second = declared + other + "aie.core" + cores, receive("p", "0S2MM1", 8, 8) + wait("p")
    assert outcome(check(whole(design, AWAIT + RESET + second))) == ("fault", "deadlock")
    assert outcome(check(whole(design, AWAIT + second + RESET))) == ("safe",)


def test_a_reset_may_cut_words_off(check):
    body = receive("o", "0S2MM0", 8) + RESET + wait("o")
    assert check(whole(column(0, give("done0"), ""), body)).verdict == "fault"


def test_each_outcome_of_an_attempt_is_tried(check):
    body = (
        TRY
        + "if not ok: gate.wait(0)\nif me == 2 and not ok: send.start(data, token=True).wait()\n"
    )
    assert outcome(check(program(body), [0])) == ("safe",)
    twice = TRY + "if not vote_all(ok) and not vote_any(ok): gate.arrive()"
    assert outcome(check(program(twice), [0])) == ("safe",)  # The last to arrive cannot fail.
    stuck = "t = send.start(data, token=True)\nif not t.try_wait(ticks=1_000_000):\n"
    assert outcome(check(program(stuck + "    t.wait()", 1), [0])) == ("safe",)
    never = "    while not gate.try_wait(0, ticks=9): 0"
    assert outcome(check(program(stuck + never, 1), [0])) == ("fault", "deadlock")


def test_retries_that_only_wait_cost_one_run(check, runs, tmp_path):
    body = "for i in range(n):\n    gate.arrive()\n    while not gate.try_wait(i & 1, ticks=9): 0"
    for text in program(body, 8), codegen.to_mlir(saved(program(body, 8), tmp_path)):
        runs.clear()
        assert outcome(check(text, [9])) == ("safe",) and len(runs) == 1


def test_a_retry_of_what_never_comes_is_a_hang(check):
    body = "while not gate.try_wait(0, ticks=9): 0"
    assert outcome(check(program(body, 1), [0])) == ("fault", "deadlock")


def test_a_count_of_retries_that_steers_is_a_doubt(check):
    body = """gate.arrive()
count = 0
while not gate.try_wait(0, ticks=9): count = min(count + 1, 3)
if count == 3: send.start(data, token=True)"""
    assert outcome(check(program(body, 2), [0], budget=0.05)) == ("undecided", "open-order")

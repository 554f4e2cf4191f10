"""Safe reuse: no descriptor is rewritten while a task may be using it."""

import tempfile

import pytest

import codegen
from tests.oracle import program as p
from tests.oracle.evaluator import evaluate
from tests.oracle.random_tasks import arguments, generate
from tests.oracle.sampling import assert_reached, sample
from tests.oracle.stream import Load, Poll, Push, decode
from tests.support.designs import (
    design,
    free,
    here,
    ids,
    loop,
    marked,
    memcpy,
    ops,
    outline,
    start,
    task,
    wait,
    writebd,
)
from tests.support.harness import Compiled, diagnose, saved
from tests.support.pipelines import adder, transfer, whole
from tests.support.rig import COUNT, load
from tests.support.traffic import is_plain

N = ", %n: index"
SEND = transfer("t", "0MM2S0", 0, 0, 64) + start("t") + free("t")


def polls(text, *args, **options):
    return [op[5] for op in ops(Compiled(text, **options).words(*args)) if op[0] == 4]


def errors(text, folder, *args, **options):
    return {item.code for item in codegen.check(saved(text, folder), args, **options).diagnostics}


@pytest.mark.parametrize("bound", ["%n", "%c40"])
def test_freeing_without_waiting_needs_no_poll_but_the_guards(bound, tmp_path):
    text = whole("", "%c40 = arith.constant 40 : index\n" + loop(SEND, bound), N)
    assert errors(text, tmp_path, 40, safe_reuse=False) == {"live-descriptor"}
    assert errors(text, tmp_path, 40) == set()
    assert polls(text, 40) == polls(text, 40, safe_reuse=False) == [0x400000] * 36


@pytest.mark.parametrize("bound", ["%n", "%c6"])
@pytest.mark.parametrize(
    ("held", "mask"), [(15, 0x78003C), (14, 0x700000), (13, 0x600000), (12, 0x600000)]
)
def test_with_few_ids_it_polls_for_no_more_than_it_must(bound, held, mask, tmp_path):
    others = "".join(transfer(f"held{k}", "0S2MM0", 1, 0, 4) for k in range(held))
    text = whole("", f"%c6 = arith.constant 6 : index\n{others}" + loop(SEND, bound), N)
    assert polls(text, 6)[0] == mask
    assert errors(text, tmp_path, 6) == set()
    run = load(text, backend="firmware", schedule="lazy").run(n=6)
    assert run.channels["0,0,MM2S0"].tasks >= 2


def test_check_finds_a_poll_that_would_deadlock(tmp_path):
    others = "".join(transfer(f"held{k}", "0S2MM1", 1, 0, 4) for k in range(14))
    out = transfer("c", "0S2MM0", 1, 0, 256, token=True) + start("c")
    a, b = (transfer(n, f"0MM2S{k}", 0, 0, 256) + start(n) + free(n) for k, n in enumerate("ab"))
    text = whole(adder(0, 16, 1), others + out + a + b + wait("c"))
    assert errors(text, tmp_path) == {"deadlock"}


DMA_WAIT = "aiex.npu.dma_wait {symbol = @in}\n"
ROW = "%row = arith.index_cast %i : index to i64\n"


def sent_by(body, **options):
    model = load(design("%c40 = arith.constant 40 : index\n" + body), schedule="lazy", **options)
    sink = model.sink("in")
    model.run(COUNT, 40, 0, 0, 0)
    return sink.data().tolist()


@pytest.mark.parametrize("bound", ["%n", "%c40"])
@pytest.mark.parametrize("backend", ["txn", "firmware"])
def test_memcpys_that_share_an_id_each_send_their_own_row(bound, backend):
    body = loop(ROW + memcpy("1, 1, 1, 8", "0, 0, 8, 1", offsets="0, 0, %row, 0"), bound)
    body += memcpy("1, 1, 1, 1", more=", issue_token = true") + DMA_WAIT
    assert sent_by(body, backend=backend) == [*range(320), 0]


@pytest.mark.parametrize("bound", ["%n", "%c3"])
def test_a_memcpy_keeps_its_id_where_that_is_proven_free(bound):
    body = loop(memcpy(id=7, more=", issue_token = true") + DMA_WAIT, bound)
    built = Compiled(design("%c3 = arith.constant 3 : index\n" + body))
    assert ids(ops(built.words(3, 0, 0, 0))) == [7] * 3
    assert "in_flight" not in built.c


@pytest.mark.parametrize("bound", ["%n", "%c3"])
def test_a_memcpy_whose_id_a_raw_op_names_polls_instead(bound):
    body = "%c3 = arith.constant 3 : index\n" + loop(memcpy(), bound)
    body += "aiex.npu.write32 {address = 0x1D21C : ui32, value = 0 : ui32}\n"
    found = ops(Compiled(design(body)).words(3, 0, 0, 0))
    assert (ids(found), outline(found)) == ([0, 0, 0], "BAWPBAWPBAWW")


def test_a_memcpy_leaves_alone_a_task_that_has_yet_to_start():
    body = task("a", "len = 64) {bd_id = 0 : i32") + memcpy() + start("a")
    assert ids(ops(Compiled(design(body)).words(0, 0, 0, 0))) == [0, 1]


def test_a_pin_waits_for_the_memcpy_that_has_its_id():
    body = memcpy(id=5) + task("a", "len = 64) {bd_id = 5 : i32")
    assert outline(ops(Compiled(design(body)).words(0, 0, 0, 0))) == "BAWPBA"


def test_a_raw_descriptor_write_stays_the_users():
    body = memcpy() + writebd(bd_id=0, buffer_length=4, valid_bd=1)
    assert outline(ops(Compiled(design(body)).words(0, 0, 0, 0))) == "BAWB"


def test_a_popped_id_is_followed_on_every_channel_that_runs_it():
    pop = "%{} = aiex.dma_bd_pool_pop(0, 0) : i32\n".format
    pushes = "".join(
        f"aiex.npu.push_queue(0, 0, MM2S:{k}) bd_id %a repeat %zero {{issue_token = false}}"
        " : i32, i32\n"
        for k in (0, 1)
    )
    body = "".join(pop(f"held{k}") for k in range(15)) + pop("a") + pushes
    body += "aiex.dma_bd_pool_push(0, 0) bd_id %a : i32\n" + pop("b")
    found = ops(Compiled(design(body)).words(0, 0, 0, 0))
    assert [op[2] for op in found if op[0] == 4] == [0x1D228, 0x1D22C]


TRACE = "aie.packet_flow(1) { aie.packet_source<%core, Trace : 0> aie.packet_dest<%shim, DMA : 1> }"
TRACE_TASK = task("t", on="%shim, S2MM, 1") + start("t") + free("t")


@pytest.mark.parametrize("bound", ["%n", "%c8"])
def test_a_trace_channel_gets_no_poll_and_keeps_its_ids(bound):
    body = "%c8 = arith.constant 8 : index\n" + loop(TRACE_TASK, bound)
    built = Compiled(design(body, extra=TRACE))
    found = ops(built.words(8, 0, 0, 0))
    assert (outline(found), ids(found)) == ("BAW" * 8, list(range(8)))
    assert [warning.code for warning in built.warnings] == ["queue-overflow"]
    assert "P" in outline(ops(Compiled(design(body)).words(8, 0, 0, 0)))


def test_a_pin_on_the_id_of_a_trace_is_an_error():
    pinned = "len = 64) {bd_id = 3 : i32"
    body = task("t", pinned, "%shim, S2MM, 1") + start("t") + free("t") + here(task("u", pinned))
    text = design(body, extra=TRACE)
    assert [(d.code, d.line) for d in diagnose(text)] == [("id-in-use", marked(text))]


def check(rng, seen):
    program = generate(rng)
    text = program.text()
    if not all(map(is_plain, p.walk(program.body))) or any(
        d.severity == "error" for d in diagnose(text)
    ):
        return
    plain, safe = Compiled(text, "-O0", safe_reuse=False), Compiled(text, "-O0")
    for args in (arguments(rng) for _ in range(3)):
        expected = evaluate(program, args)
        assert safe(*args).status == plain.call(*args).status
        if expected.failures or expected.starved:
            continue
        ours, theirs = (decode(built.words(*args)) for built in (safe, plain))
        assert _without_ids(ours) == _without_ids(theirs)
        with tempfile.TemporaryDirectory() as folder:
            before, after = (errors(text, folder, *args, safe_reuse=flag) for flag in (False, True))
        assert "live-descriptor" not in after
        seen["mended"] += "live-descriptor" in before


def _without_ids(events):
    kept = (event for event in events if not isinstance(event, Load | Poll))
    return [event._replace(ids=()) if isinstance(event, Push) else event for event in kept]


def test_random_programs_keep_their_effects_and_rewrite_no_live_descriptor():
    assert_reached(sample(check, 40), ["mended"])


STATIC = """%ext = aie.external_buffer : memref<16xi32>
aie.shim_dma(%shim) { aie.dma(MM2S, 1) [{ aie.dma_bd(%ext : memref<16xi32>) }] aie.end }"""


@pytest.mark.parametrize("body", [memcpy(), loop(memcpy())])
def test_a_memcpy_leaves_a_static_program_its_descriptor(body):
    assert ids(ops(Compiled(design(body, extra=STATIC)).words(1, 0, 0, 0))) == [1]


def test_a_pin_on_a_static_program_is_an_error_unless_ids_are_trusted():
    text = design(task("a", "len = 4) {bd_id = 0 : i32"), extra=STATIC)
    for safe_reuse, severity in ((True, "error"), (False, "warning")):
        found = diagnose(text, safe_reuse=safe_reuse)
        assert [(d.severity, d.code) for d in found] == [(severity, "id-in-use")]


@pytest.mark.parametrize("bound", ["%n", "%c3"])
def test_beside_another_sequence_a_memcpy_stays_among_the_ids_of_its_own(bound):
    body = "%c3 = arith.constant 3 : index\n" + loop(memcpy(id=4) + memcpy(id=5), bound)
    text = design(body, extra="aie.runtime_sequence @other() {}")
    found = ops(Compiled(text, sequence="sequence").words(3, 0, 0, 0))
    assert ids(found) == [4, 5] * 3 and "P" in outline(found)


def test_a_task_is_not_given_an_id_that_is_pinned_while_it_holds_it():
    held = "".join(task(f"held{k}") for k in range(14))
    body = held + task("a") + start("a") + free("a") + task("b")
    body += task("pinned", "len = 4) {bd_id = 15 : i32")
    assert ids(ops(Compiled(design(body)).words(0, 0, 0, 0)))[-3:] == [14, 14, 15]


@pytest.mark.parametrize("bound", ["%n", "%c8"])
def test_firmware_waits_for_just_the_task_that_has_the_descriptor(bound):
    """Four sends are in flight, and each ends only after a later receive has started."""
    held = "".join(transfer(f"held{k}", "0S2MM1", 1, 0, 4) for k in range(11))
    send, *first = (transfer(t, "0MM2S0", 0, 0, 256) + start(t) + free(t) for t in "tabcd")
    body = "%c8 = arith.constant 8 : index\n" + held + "".join(first)
    receive = transfer("r", "0S2MM0", 1, 0, 256, token=True)
    body = receive + body + loop(start("r") + wait("r") + send, bound)
    model = load(whole("", body, N), backend="firmware", schedule="lazy")
    model.loopback("0,0,MM2S0", "0,0,S2MM0")
    assert model.run(n=8).channels["0,0,S2MM0"].tasks == 8

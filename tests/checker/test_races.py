"""Races between channels, cores and the sequence, and reads of what nothing has written."""

import random
import shlex
from collections import defaultdict
from itertools import combinations

import pytest

import codegen
from codegen.cli import main
from tests.support.designs import marked, start, wait
from tests.support.harness import ROOT, SANITIZE, STRICT, need_sanitizers, run, saved
from tests.support.pipelines import adder, fifo, through_memtile, transfer, whole, wire
from tests.support.rig import load, quietly

pytestmark = pytest.mark.model


@pytest.fixture
def check(tmp_path, capsys):
    """Gives the verdict, having seen each fault in the run that it names."""

    def verdict_of(text, *args, **options):
        verdict = codegen.check(saved(text, tmp_path), *args, **options)
        for found in (found for found in verdict.diagnostics if found.severity == "error"):
            main(shlex.split(found.replay)[1:])
            assert f"[{found.code}]" in capsys.readouterr().err, found.replay
        return verdict

    return verdict_of


def only(verdict, code, outcome="fault"):
    assert verdict.verdict == outcome, verdict
    return next(found for found in verdict.diagnostics if found.code == code)


@pytest.mark.no_sanitize
def test_patterns_meet_where_their_words_do(tmp_path):
    need_sanitizers("gcc", tmp_path)
    model, program = ROOT / "runtime_c/model", tmp_path / "meet"
    sources = model / "patterns.c", ROOT / "tests/sim/meet_patterns.c"
    run("gcc", *STRICT, "-O1", *SANITIZE, f"-I{model}", *sources, "-o", program)
    assert min(map(int, run(program, env={}).split())) > 10_000


def random_copies(rng):
    """Gives copies within one buffer on two columns, and whether a clock for each word races."""
    body, accesses, unawaited = "", defaultdict(list), [[], []]
    sequence, clocks = {}, defaultdict(dict)

    def learn(clock, other):
        clock.update({who: max(at, clock.get(who, 0)) for who, at in other.items()})

    def move(channel, word):
        clock = clocks[channel]
        learn(clock, sequence)
        clock[channel] = clock.get(channel, 0) + 1
        accesses[word].append((channel, dict(clock)))

    for number in range(rng.randint(1, 4)):
        column, rows, width = rng.randrange(2), rng.choice([2, 3, 5]), rng.choice([1, 2, 4])
        shapes = [(rng.randrange(0, 48, width), rng.choice([width, 16, 16, 24])) for _ in "rw"]
        shapes[1] = rng.choice([shapes[0], shapes[1], (shapes[0][0] + 8, shapes[0][1])])
        reader, writer = f"{column}MM2S0", f"{column}S2MM0"
        for on, (offset, stride) in zip((reader, writer), shapes, strict=True):
            bd = f" sizes = [{rows}, {width}] strides = [{stride}, 1]"
            name = f"t{number}_{on}"
            body += transfer(name, on, 0, offset, rows * width, on == writer, bd) + start(name)
        for row, k in ((row, k) for row in range(rows) for k in range(width)):
            move(reader, shapes[0][0] + row * shapes[0][1] + k)
            learn(clocks[writer], clocks[reader])
            move(writer, shapes[1][0] + row * shapes[1][1] + k)
        unawaited[column].append((name, dict(clocks[writer])))
        for tasks in unawaited:
            if tasks and rng.random() < 0.5:
                name, clock = tasks.pop(0)
                body += wait(name)
                learn(sequence, clock)
    body += "".join(wait(name) for tasks in unawaited for name, _ in tasks)
    has_race = any(
        "S2MM" in a + b and first[a] > second.get(a, 0) and second[b] > first.get(b, 0)
        for uses in accesses.values()
        for (a, first), (b, second) in combinations(uses, 2)
    )
    return whole(wire(0, 0, 0) + wire(1, 0, 0), body), has_race


def test_random_copies_race_where_a_clock_for_each_word_says_so(tmp_path):
    seen = []
    for seed in range(60):
        text, has_race = random_copies(random.Random(seed))
        verdict = codegen.check(saved(text, tmp_path), dispatches=1)
        assert verdict.verdict == ("fault" if has_race else "safe"), (seed, verdict)
        assert {found.code for found in verdict.diagnostics} <= {"data-race"}
        seen.append(has_race)
    assert 15 < sum(seen) < 45


@pytest.mark.parametrize(("second", "outcome"), [(512, "safe"), (511, "fault")])
def test_interleaved_outputs_of_any_size(tmp_path, second, outcome):
    rows = " sizes = [256, 512, 512] strides = [524288, 1024, 1]"
    body = "".join(
        transfer(f"out{k}", f"{k}S2MM0", 0, offset, 1 << 26, True, rows)
        + transfer(f"in{k}", f"{k}MM2S0", 1, 0, 1 << 26)
        + start(f"out{k}", f"in{k}")
        for k, offset in enumerate([0, second])
    )
    text = whole(wire(0, 0, 0) + wire(1, 0, 0), body + wait("out0", "out1"))
    text = text.replace("8192xi32", f"{1 << 27}xi32")
    assert codegen.check(saved(text, tmp_path), dispatches=1).verdict == outcome


@pytest.mark.parametrize(("words", "outcome"), [(4096, "safe"), (512, "fault")])
def test_an_input_longer_than_any_buffering_proves_that_the_core_has_gone_on(check, words, outcome):
    """The core takes the second object of `a` only after the first of `b`."""

    def memcpy(to, id, buffer, length, more=""):
        return f"""aiex.npu.dma_memcpy_nd(%h{buffer}[0, 0, 0, 0][1, 1, 1, {length}][0, 0, 0, 1])
            {{id = {id}, metadata = @{to}{more}}} : memref<8192xi32>\n"""

    ends = {"a": "MM2S, 0", "b": "MM2S, 1", "out": "S2MM, 0"}
    names = "".join(f"aie.shim_dma_allocation @{k}(%shim0, {on})\n" for k, on in ends.items())
    body = memcpy("out", 0, 2, 2 * words) + memcpy("a", 1, 0, 2 * words, ", issue_token = true")
    body += memcpy("b", 2, 1, words) + "aiex.npu.dma_wait {symbol = @a}\n"
    body += memcpy("b", 2, 1, words) + "aiex.npu.dma_wait {symbol = @out}\n"
    text = whole(adder(0, words, 1) + names, body)
    assert check(text, dispatches=1, safe_reuse=False).verdict == outcome


@pytest.mark.parametrize(("words", "outcome"), [(4096, "safe"), (1024, "fault")])
def test_a_second_pass_in_place_is_held_back_by_full_buffers(check, words, outcome):
    """The reader can be ahead of the writer only by what the shim and the memtile hold."""
    body = ""
    for k in range(2):
        body += transfer(f"out{k}", "0S2MM0", 0, 0, words, k == 1)
        body += transfer(f"in{k}", "0MM2S0", 0, 0, words) + start(f"out{k}", f"in{k}")
    text = whole(through_memtile(0, 64, 2), body + wait("out1"))
    assert check(text, dispatches=1).verdict == outcome


OBJECT, ALL = "memref<16xi32>", "[0, 0, 0, 0][1, 1, 1, 16][0, 0, 0, 1]"
TAKE = f"""%i = aie.objectfifo.acquire @in(Consume, 1) : {OBJECT}
%o = aie.objectfifo.acquire @out(Produce, 1) : {OBJECT}\n"""
COPY = f"memref.copy %i, %o : {OBJECT} to {OBJECT}\n"
GIVE = "aie.objectfifo.release @in(Consume, 1) aie.objectfifo.release @out(Produce, 1)\n"
READ = f"%v = memref.load %factor[%c0] : {OBJECT} // here\n"
USE = f"memref.store %v, %o[%c0] : {OBJECT}\n"
WRITE = "aiex.npu.rtp_write(@factor, 0, %n) : i32\n"


def one_core(body, before="", after="", factor="", fifos="", more=""):
    """A core repeats its body for ever, and each dispatch gives it one object."""
    return f"""aie.device(npu2) {{
    %shim = aie.tile(0, 0) %tile = aie.tile(0, 2) %north = aie.tile(0, 3)
    aie.objectfifo @in(%shim, {{%tile}}, 1) {{{fifos}}} : !aie.objectfifo<{OBJECT}>
    aie.objectfifo @out(%tile, {{%shim}}, 1) : !aie.objectfifo<{OBJECT}>
    %factor = aie.buffer(%tile) {{sym_name = "factor"}} : {OBJECT} {factor}
    %barrier = aie.lock(%tile) {{sym_name = "barrier"}}
    func.func private @kernel({OBJECT})
    {more}
    aie.core(%tile) {{
      %c0 = arith.constant 0 : index %c1 = arith.constant 1 : index
      cf.br ^again
    ^again:
      {body}
      cf.br ^again
    }}
    aie.runtime_sequence(%x: {OBJECT}, %y: {OBJECT}, %n: i32) {{
      {before}
      aiex.npu.dma_memcpy_nd(%y{ALL}) {{id = 0, metadata = @out}} : {OBJECT}
      aiex.npu.dma_memcpy_nd(%x{ALL}) {{id = 1, metadata = @in}} : {OBJECT}
      {after}
      aiex.npu.dma_wait {{symbol = @out}}
    }} }}"""


def test_a_parameter_that_is_read_after_the_input_has_come_is_safe(check):
    assert check(one_core(TAKE + READ + USE + GIVE, WRITE), [range(3)]).ok


def test_a_parameter_that_is_written_after_the_input_is_sent_races(check):
    text = one_core(TAKE + READ + USE + GIVE, after=WRITE, factor="= dense<7>")
    found = only(check(text, [8]), "data-race")
    assert found.line == marked(text)
    assert "(0, 2) reads byte 0 of @factor, and the sequence writes it" in found.message
    assert "note: the sequence writes it here" in str(found) and "rtp_write" in str(found)


@pytest.mark.parametrize("value", [0, 7])
def test_a_write_of_the_value_that_is_there_is_harmless(check, value):
    assert check(one_core(READ + TAKE + USE + GIVE, WRITE, factor=f"= dense<{value}>"), [value]).ok


def test_a_zero_is_not_there_unless_something_has_written_it(check):
    only(check(one_core(READ + TAKE + USE + GIVE, WRITE), [0]), "data-race")


SET = "aiex.set_lock(%barrier, 1)\n"


def test_a_barrier_that_stays_open_holds_only_while_the_value_stays(check):
    text = one_core("aie.use_lock(%barrier, Acquire, 1)\n" + READ + TAKE + USE + GIVE, WRITE + SET)
    assert check(text, [5]).ok
    assert check(text, [range(5, 7)], dispatches=1).ok
    only(check(text, [range(5, 7)]), "data-race")


def test_a_barrier_that_the_core_takes_holds_for_any_values(check):
    body = "aie.use_lock(%barrier, AcquireGreaterEqual, 1)\n" + READ + TAKE + USE + GIVE
    assert check(one_core(body, WRITE + SET), [range(3)]).ok


@pytest.mark.parametrize("is_read_early", [False, True])
def test_the_host_may_change_a_scratchpad_parameter_between_dispatches(check, is_read_early):
    read = "%v = aiex.read_scratchpad_parameter @gain : i32\n"
    body = (read + TAKE if is_read_early else TAKE + read) + USE + GIVE
    verdict = check("aiex.scratchpad_parameter @gain : i32\n" + one_core(body), [0])
    if is_read_early:
        assert "gain" in only(verdict, "data-race").message
    else:
        assert verdict.ok, verdict


@pytest.mark.parametrize("guard", [False, True])
def test_the_guard_is_advised_only_where_it_is_off(check, guard):
    """Each dispatch pushes a task that never ends, which no guard can see."""
    push = "aiex.npu.push_queue(0, 0, MM2S:1) {issue_token = false, repeat_count = 0, bd_id = 0}\n"
    pushes = transfer("t", "0MM2S1", 0, 0, 4096) + start("t") + push * 2
    text = whole(adder(0, 4, 1), pushes)
    model = load(text, queue_guard=guard, safe_reuse=False)
    warnings = [found for _ in range(2) for found in quietly(model.run).warnings]
    overflow = next(found for found in warnings if found.code == "queue-overflow")
    assert ("guard" in overflow.help) != guard


def test_an_object_that_is_used_after_its_release(check):
    found = only(check(one_core(TAKE + COPY + GIVE + COPY), [0]), "data-race")
    assert "an object of @" in found.message and "between its acquire and" in found.help


def test_a_fifo_without_locks(check):
    verdict = check(one_core(TAKE + COPY + GIVE, fifos="disable_synchronization = true"), [0])
    assert "@in has no locks" in only(verdict, "data-race").help


def neighbour(body):
    return f"""aie.core(%north) {{
    %c0 = arith.constant 0 : index %c1 = arith.constant 1 : index %k = arith.constant 3 : i32
    {body} aie.end }}"""


CALL = f"func.call @kernel(%factor) : ({OBJECT}) -> ()\n"


@pytest.mark.parametrize(
    ("other", "outcome"),
    [
        (f"memref.store %k, %factor[%c0] : {OBJECT}", "fault"),
        (f"memref.store %k, %factor[%c1] : {OBJECT}", "safe"),
        (READ, "safe"),
        (CALL, "undecided"),
    ],
)
def test_two_cores_share_a_buffer(check, other, outcome):
    text = one_core(TAKE + READ + USE + GIVE, factor="= dense<7>", more=neighbour(other))
    verdict = check(text, [0], dispatches=1)
    assert verdict.verdict == outcome, verdict
    assert {found.code for found in verdict.diagnostics} <= {"data-race", "single-dispatch"}


def test_a_core_that_polls_memory_is_no_fault(check):
    poll = f"""cf.br ^poll ^poll: %flag = memref.load %factor[%c0] : {OBJECT}
    %zero = arith.constant 0 : i32 %waits = arith.cmpi eq, %flag, %zero : i32
    cf.cond_br %waits, ^poll, ^go ^go:\n"""
    text = one_core(poll + TAKE + COPY + GIVE, WRITE, factor="= dense<0>")
    assert "polls memory" in only(check(text, [1], dispatches=1), "data-race", "undecided").help


def test_a_read_of_a_buffer_that_nothing_has_written(check):
    text = one_core(TAKE + READ + USE + GIVE)
    found = only(check(text, [0]), "unwritten-read")
    assert found.line == marked(text) and "byte 0 of @factor" in found.message


@pytest.mark.parametrize(
    "text",
    [
        one_core(TAKE + READ + USE + GIVE, factor="= dense<0>"),
        one_core(CALL + TAKE + READ + USE + GIVE),
        one_core(TAKE + READ + USE + GIVE, WRITE.replace(", 0,", ", 3,")),
        one_core(TAKE + GIVE),
    ],
    ids=["initial value", "a kernel may zero it", "partly filled", "objects that only signal"],
)
def test_what_is_no_unwritten_read(check, text):
    assert check(text, [0]).ok


def test_an_object_that_is_sent_before_it_is_filled(check):
    skipped = f"%s = aie.objectfifo.acquire @out(Produce, 1) : {OBJECT}\n"
    skipped += "aie.objectfifo.release @out(Produce, 1)\n"
    found = only(check(one_core(skipped + TAKE + COPY + GIVE), [0], dispatches=1), "unwritten-read")
    assert "MM2S 0 (@out) reads byte 0 of an object of @out" in found.message


def test_a_parameter_that_is_read_too_early_is_one_finding(check):
    verdict = check(one_core(READ + TAKE + USE + GIVE, WRITE), [3])
    assert [found.code for found in verdict.diagnostics] == ["data-race"]


@pytest.mark.parametrize(("use", "outcome"), [("%start", "safe"), ("%v", "fault")])
def test_an_unwritten_value_that_a_select_drops(check, use, outcome):
    choice = """%zero = arith.constant 0 : i32 %first = arith.cmpi eq, %c0, %c0 : index
    %start = arith.select %first, %zero, %v : i32\n"""
    verdict = check(one_core(TAKE + READ + choice + USE.replace("%v", use) + GIVE), [0])
    assert verdict.verdict == outcome, verdict


@pytest.mark.parametrize(("value", "outcome"), [(3, "undecided"), (4, "fault")])
def test_a_core_that_stores_the_value_that_is_there_is_no_fault(check, value, outcome):
    other = neighbour(f"memref.store %k, %factor[%c0] : {OBJECT}")
    text = one_core(TAKE + READ + USE + GIVE, factor=f"= dense<{value}>", more=other)
    only(check(text, [0], dispatches=1), "data-race", outcome)


def test_the_replay_of_a_race_has_the_other_order(tmp_path):
    """Both outputs go to one place, so the data show which has come last."""
    body = "".join(
        transfer(f"out{k}", f"{k}S2MM0", 2, 0, 8, True) + transfer(f"in{k}", f"{k}MM2S0", k, 0, 8)
        for k in range(2)
    )
    body += start("out0", "in0", "out1", "in1") + wait("out0", "out1")
    path = saved(whole(wire(0, 0, 0) + wire(1, 0, 0), body), tmp_path)
    replay = shlex.split(only(codegen.check(path), "data-race").replay)[1:]
    flags = [f"--out=2={tmp_path / 'out'}"]
    for k in range(2):
        (tmp_path / str(k)).write_bytes(bytes([k]) * 4 * 8192)
        flags.append(f"--in={k}={tmp_path / str(k)}")
    last = []
    for command in ["run", str(path)], replay:
        assert main([*command, *flags]) == 0
        last.append((tmp_path / "out").read_bytes()[0])
    assert last == [1, 0]


@pytest.mark.parametrize(("words", "outcome"), [(4096, "undecided"), (16, "fault")])
def test_a_race_that_merging_packets_may_rule_out_is_no_fault(check, words, outcome):
    """A second pass in place, on a route whose buffering the clocks do not bound."""
    declared, dma = fifo("m", "%mem", 16, 1)
    design = f"""%mem = aie.tile(0, 1) {declared}
    aie.packet_flow(1) {{ aie.packet_source<%shim0, DMA : 0> aie.packet_dest<%mem, DMA : 0> }}
    aie.packet_flow(2) {{ aie.packet_source<%shim1, DMA : 0> aie.packet_dest<%mem, DMA : 0> }}
    aie.flow(%mem, DMA : 1, %shim0, DMA : 0)
    aie.memtile_dma(%mem) {{ {dma("S2MM, 0")} {dma("MM2S, 1")} aie.end }}\n"""
    body, packet = "", ") {packet = #aie.packet_info<pkt_type = 0, pkt_id = 1>}"
    for k in range(2):
        body += transfer(f"out{k}", "0S2MM0", 0, 0, words, k == 1)
        body += transfer(f"in{k}", "0MM2S0", 0, 0, words).replace(f"{words})", f"{words}{packet}")
        body += start(f"out{k}", f"in{k}")
    only(check(whole(design, body + wait("out1")), dispatches=1), "data-race", outcome)


@pytest.mark.parametrize(("words", "outcome"), [(4096, "undecided"), (0, "fault")])
def test_a_race_that_a_full_stream_of_a_core_may_rule_out_is_no_fault(check, words, outcome):
    """One core stores and then starts to take words; the other loads once it has sent them."""
    count = f"%count = arith.constant {words} : index %port = arith.constant 0 : i32"
    start_up = f"%c0 = arith.constant 0 : index %c1 = arith.constant 1 : index {count}"
    text = whole(
        f"""%a = aie.tile(0, 2) %b = aie.tile(0, 3) aie.flow(%b, Core : 0, %a, Core : 0)
        %factor = aie.buffer(%a) : {OBJECT} = dense<7>
        aie.core(%a) {{ {start_up} memref.store %port, %factor[%c0] : {OBJECT}
          scf.for %k = %c0 to %count step %c1 {{ %w = aie.get_stream(%port : i32) : i32 }}
          aie.end }}
        aie.core(%b) {{ {start_up}
          scf.for %k = %c0 to %count step %c1 {{ aie.put_stream(%port : i32, %port : i32) }}
          {READ} aie.end }}""",
        "",
    )
    only(check(text, dispatches=1), "data-race", outcome)


WAIT_FOR, RELEASE = (f"aie.use_lock(%barrier, {how}, 1)\n" for how in ("Acquire", "Release"))
SLOW_HOST = "ends them before the next dispatch"


def test_a_barrier_may_be_released_right_after_the_last_output(check):
    late = one_core(WAIT_FOR + READ + TAKE + USE + GIVE + RELEASE, WRITE + SET)
    verdict = check(late, [range(3)])
    assert verdict.ok and SLOW_HOST in str(verdict)
    early = one_core(WAIT_FOR + READ + RELEASE + TAKE + USE + GIVE, WRITE + SET)
    for verdict in check(late, [1], dispatches=1), check(early, [1]):
        assert verdict.ok and SLOW_HOST not in str(verdict)


@pytest.mark.parametrize(
    "work",
    [
        "func.call @kernel(%spare) : (" + OBJECT + ") -> ()\n",
        "func.call @pause() : () -> ()\n",
        "%many = arith.constant 100000 : index scf.for %k = %c0 to %many step %c1 {}\n",
        "aie.use_lock(%open, Acquire, 0)\n",
    ],
)
def test_a_barrier_that_is_released_after_more_work_may_be_late(check, work):
    more = f"""func.func private @pause() %open = aie.lock(%tile)
        %spare = aie.buffer(%tile) : {OBJECT} = dense<0>"""
    late = one_core(WAIT_FOR + READ + TAKE + USE + GIVE + work + RELEASE, WRITE + SET, more=more)
    assert "before the core's last output" in only(check(late, [1]), "deadlock").help


@pytest.mark.parametrize(("idle_trips", "verdict"), [(1, "safe"), (10_000, "fault")])
def test_a_few_idle_trips_may_lie_between_the_releases(check, idle_trips, verdict):
    loops = f"""%trips = arith.constant {1 + idle_trips} : index
        scf.for %outer = %c0 to %trips step %c1 {{
          scf.for %inner = %outer to %c1 step %c1 {{ {TAKE + READ + USE + GIVE} }} }}\n"""
    assert check(one_core(WAIT_FOR + loops + RELEASE, WRITE + SET), [1]).verdict == verdict


def test_a_barrier_that_is_set_again_in_the_same_dispatch_may_be_released_late(check):
    text = one_core(WAIT_FOR + READ + TAKE + USE + GIVE + RELEASE, WRITE + SET)
    start, end = text.index(SET), text.rindex("} }")
    only(check(text[:end] + text[start:], [1], dispatches=1), "deadlock")

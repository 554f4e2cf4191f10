"""What a check makes of cores: reduced programs, unknown values, and cores without code."""

import itertools
import random
import re
import shlex

import numpy as np
import pytest

import codegen
from codegen.cli import main
from tests.checker.core_designs import DROP, FILL, KIND, SHARED, TAKE, design
from tests.oracle.random_arith import generate
from tests.support.harness import saved

pytestmark = pytest.mark.model

NUMBERS = "\n".join(f"%c{k} = arith.constant {k} : index" for k in range(17))
ELF = 'aie.core(%t) { aie.end } {elf_file = "core.elf"}'


def core(body, start=""):
    return f"""aie.core(%t) {{ {NUMBERS} %one = arith.constant 1 : i32 {start}
      %ever = arith.constant 4294967295 : index
      scf.for %round = %c0 to %ever step %c1 {{ {body} }} aie.end }}"""


def copying(work):
    """Each round holds an input and an output for the work."""
    return core(f"""{TAKE} aie.use_lock(%b_free, AcquireGreaterEqual, 1)
      {work}
      {DROP} aie.use_lock(%b_full, Release, 1)""")


@pytest.fixture
def check(tmp_path, capsys):
    """Gives the exit status and all output, having seen each fault in the run that it names."""

    def outcome(text, *flags):
        status = main(["check", str(saved(text, tmp_path)), *flags])
        output = "".join(capsys.readouterr())
        for part in output.split("error[")[1:]:
            if "replay: " in part:
                main(shlex.split(part.split("replay: ")[1].splitlines()[0])[1:])
                assert f"[{part.split(']')[0]}]" in capsys.readouterr().err, output
        return {0: "safe", 1: "fault", 3: "undecided"}.get(status), output

    return outcome


def expect(outcome, verdict, *texts):
    assert outcome[0] == verdict, outcome[1]
    for text in texts:
        assert text in outcome[1], outcome[1]


# Loops that only compute.


def random_nest(rng):
    """Gives loops that store to @s, in either form, and each index that they reach."""
    ranges = [
        range(rng.randrange(3), rng.randrange(8), rng.randrange(1, 4))
        for _ in range(rng.randrange(1, 4))
    ]
    factors, base = [rng.choice([-3, 0, 1, 1, 4, 9, 40]) for _ in ranges], rng.randrange(60)
    modulus = rng.choice([None, None, None, 7])
    text, ends = f"%v0 = arith.constant {base} : index\n", []
    is_lowered = rng.random() < 0.5
    for k, (trips, factor) in enumerate(zip(ranges, factors, strict=True)):
        low, high, step = (f"%c{n}" for n in (trips.start, trips.stop, trips.step))
        if is_lowered:
            text += f"""cf.br ^head{k}({low} : index) ^head{k}(%i{k}: index):
              %more{k} = arith.cmpi slt, %i{k}, {high} : index
              cf.cond_br %more{k}, ^body{k}, ^end{k} ^body{k}:\n"""
            ends += [f"""%next{k} = arith.addi %i{k}, {step} : index
              cf.br ^head{k}(%next{k} : index) ^end{k}:\n"""]  # fmt: skip
        else:
            text += f"scf.for %i{k} = {low} to {high} step {step} {{\n"
            ends += ["}\n"]
        text += f"""%f{k} = arith.constant {factor} : index
          %p{k} = arith.muli %i{k}, %f{k} : index %v{k + 1} = arith.addi %v{k}, %p{k} : index\n"""
    index = f"%v{len(ranges)}"
    if modulus:
        text, index = f"{text} %rest = arith.remsi {index}, %c7 : index\n", "%rest"
    text += f"memref.store %one, %s[{index}] : {SHARED}\n" + "".join(reversed(ends))
    sums = (base + np.dot(factors, point) for point in itertools.product(*ranges))
    return text, [int(np.fmod(total, modulus) if modulus else total) for total in sums]


def test_a_skipped_loop_touches_just_what_it_would(tmp_path):
    rng, seen = random.Random(1), set()
    for _ in range(60):
        nest, reached = random_nest(rng)
        word = (rng.choice(reached or [0]) + rng.choice([0, 1])) % 256
        first = f"aiex.npu.rtp_write(@s, {word}, 5)"
        text = design(core(TAKE + DROP + FILL, nest), first=first)
        errors = {d.code: d for d in codegen.check(saved(text, tmp_path), dispatches=1).diagnostics}
        if strays := [index for index in reached if index not in range(256)]:
            assert f"byte {4 * strays[0]:,} of @s" in errors["out-of-bounds"].message, text
        else:
            assert set(errors) == ({"data-race"} if word in reached else set()), text
        seen.add(min(errors, default="safe"))
    assert seen == {"safe", "data-race", "out-of-bounds"}


def test_a_long_computation_costs_no_work(check):
    work = f"""%many = arith.constant 100000000 : index
      linalg.fill ins(%one : i32) outs(%b : {KIND})
      scf.for %i = %c0 to %many step %c1 {{ scf.for %j = %c0 to %c16 step %c1 {{
        %p = memref.load %a[%j] : {KIND} %q = memref.load %b[%j] : {KIND}
        %big = arith.cmpi sgt, %p, %q : i32
        scf.if %big {{ memref.store %p, %b[%j] : {KIND} }} }} }}"""
    expect(check(design(copying(work)), "--budget=0.01"), "safe")


@pytest.mark.parametrize(
    ("test", "inputs", "outputs", "verdict"),
    [
        ("%r = arith.remui %round, %c3 : index %go = arith.cmpi eq, %r, %c2 : index", 3, 1, "safe"),
        ("%r = arith.andi %round, %c2 : index %go = arith.cmpi ne, %r, %c0 : index", 4, 2, "safe"),
        ("%go = arith.cmpi uge, %round, %c0 : index", 2, 2, "safe"),
        ("%go = arith.cmpi ne, %round, %c13 : index", 2, 2, "fault"),
    ],
)
def test_an_endless_counter_counts_only_as_far_as_it_steers(check, test, inputs, outputs, verdict):
    text = design(core(f"{TAKE} {DROP} {test} scf.if %go {{ {FILL} }}"), inputs, outputs)
    expect(check(text), verdict, "any number" if verdict == "safe" else "deadlock")


def test_what_steers_is_computed_as_in_a_run(tmp_path):
    """A random program sums what it writes, and the core gives an output only for the right sum."""
    rng, count = random.Random(2), 0
    add = f"""func.func @add(%address: i32, %value: i32) {{ %at = arith.constant 0 : index
      %old = memref.load %s[%at] : {SHARED} %new = arith.addi %old, %value : i32
      memref.store %new, %s[%at] : {SHARED} return }}"""
    while count < 25:
        program, calls = generate(rng, statements=30, calls=4)
        text = program.text()
        body = text[text.index("\n", text.index("aie.runtime_sequence")) : text.rindex("}\n}")]
        body = re.sub(
            r"aiex.npu.write32(\(.*\)) : i32, i32", r"call @add\1 : (i32, i32) -> ()", body
        )
        for args, expected in [call for call in calls if not call[1].failures][:1]:
            pairs = zip(program.scalars, args, strict=True)
            given = "".join(f"{v} = arith.constant {int(n)} : {v.type}\n" for v, n in pairs)
            total = (3 + sum(value for _, value in expected.events)) % (1 << 32)
            start = f"""func.call @once() : () -> () %sum = memref.load %s[%c0] : {SHARED}
              %right = arith.constant {total} : i32 %go = arith.cmpi eq, %sum, %right : i32"""
            functions = f"{add} func.func @once() {{ {given} {body} return }}"
            text = design(
                core(f"{TAKE} {DROP} scf.if %go {{ {FILL} }}", start), 2, 2, "", functions
            )
            verdict = codegen.check(saved(text, tmp_path), dispatches=1)
            assert verdict.ok, verdict
            count += 1


# Unknown values.

UNKNOWN_OPS = {
    "contract": f"""%m = memref.expand_shape %a [[0, 1]] output_shape [4, 4]
        : {KIND} into memref<4x4xi32>
      %v = vector.transfer_read %m[%c0, %c0], %one : memref<4x4xi32>, vector<4x4xi32>
      %w = vector.contract {{indexing_maps = [], kind = #vector.kind<add>}} %v, %v, %v
        : vector<4x4xi32>, vector<4x4xi32> into vector<4x4xi32>
      %sum = scf.for %i = %c0 to %c4 step %c1 iter_args(%so = %w) -> vector<4x4xi32> {{
        %n = arith.addi %so, %w : vector<4x4xi32> scf.yield %n : vector<4x4xi32> }}
      %flat = vector.shape_cast %sum : vector<4x4xi32> to vector<16xi32>
      vector.store %flat, %b[%c0] : {KIND}, vector<16xi32>""",
    "generic": f"""linalg.generic {{iterator_types = ["parallel"]}}
        ins(%a : {KIND}) outs(%b : {KIND}) {{
      ^bb0(%p: i32, %q: i32): linalg.yield %p : i32 }}""",
    "pointer": f"""%at = memref.extract_aligned_pointer_as_index %b : {KIND} -> index
      %n = arith.index_cast %at : index to i64 %p = llvm.inttoptr %n : i64 to !llvm.ptr
      %v = "aievec.ups"(%one) {{shift = 0}} : (i32) -> vector<16xi32>
      llvm.store %v, %p : vector<16xi32>, !llvm.ptr""",
}


@pytest.mark.parametrize("name", UNKNOWN_OPS)
def test_an_op_that_only_computes_stops_a_run_but_no_check(check, name, tmp_path, capsys):
    text = design(copying(UNKNOWN_OPS[name]))
    expect(check(text), "safe", "only compute")
    assert main(["run", str(saved(text, tmp_path))]) == 1
    assert "not-modelled" in capsys.readouterr().err
    expect(check(design(copying(UNKNOWN_OPS[name]), inputs=1)), "fault", "deadlock")


@pytest.mark.parametrize(("name", "verdict"), [("generic", "fault"), ("pointer", "undecided")])
def test_such_an_op_can_race(check, name, verdict):
    early = f"{TAKE} {UNKNOWN_OPS[name]} {DROP} {FILL}"
    expect(check(design(core(early))), verdict, "data-race")


@pytest.mark.parametrize(
    "op",
    [
        f"scf.parallel (%i) = (%c0) to (%c2) step (%c1) {{ {TAKE} }}",
        '"llvm.intr.aie2.acquire"(%one, %one) : (i32, i32) -> ()',
        "aie.something_new(%one)",
    ],
)
def test_an_op_that_may_wait_is_not_skipped(check, op):
    expect(check(design(copying(op))), "undecided", "not-modelled")


def counted(count):
    """Each input says how many outputs follow."""
    return core(f"""{TAKE} {count} {DROP} %n = arith.index_cast %count : i32 to index
      scf.for %j = %c0 to %n step %c1 {{ {FILL} }}""")


def test_data_that_steer_must_be_given(check, tmp_path):
    text = design(counted(f"%count = memref.load %a[%c0] : {KIND}"), inputs=1, outputs=3)
    expect(check(text), "undecided", "unknown-value", "--in", "scf.for %j")
    for count, verdict in (3, "safe"), (2, "fault"):
        np.save(tmp_path / "x.npy", np.full(256, count, np.int32))
        expect(check(text, f"--in=x={tmp_path / 'x.npy'}"), verdict)


def test_a_kernel_that_steers_must_be_bound_and_have_its_inputs(check, tmp_path):
    call = f"%count = func.call @count(%a) : ({KIND}) -> i32"
    text = design(counted(call), 1, 3, declarations=f"func.func private @count({KIND}) -> i32")
    (tmp_path / "k.py").write_text("def count(a):\n    return a[0] + 3\n")
    np.save(tmp_path / "x.npy", np.zeros(256, np.int32))
    kernel, data = f"--kernel={tmp_path / 'k.py'}", f"--in=x={tmp_path / 'x.npy'}"
    for flags in [], [kernel], [data]:
        expect(check(text, *flags), "undecided", "unknown-value", "--kernel")
    expect(check(text, kernel, data), "safe")


def test_unknown_data_beside_known_data_decide_nothing(check, tmp_path):
    count = f"""%count = memref.load %a[%c0] : {KIND}
      func.call @mix(%s) : ({SHARED}) -> () %p = memref.load %s[%c0] : {SHARED}
      %at = arith.index_cast %p : i32 to index
      scf.for %k = %c0 to %at step %c1 {{ memref.store %one, %s[%k] : {SHARED} }}"""
    text = design(counted(count), 1, 3, declarations=f"func.func private @mix({SHARED})")
    np.save(tmp_path / "x.npy", np.full(256, 3, np.int32))
    expect(check(text, f"--in=x={tmp_path / 'x.npy'}"), "safe")


def test_an_address_from_given_data_is_checked(check, tmp_path):
    work = f"""%p = memref.load %a[%c0] : {KIND} %at = arith.index_cast %p : i32 to index
      %q = memref.load %s[%at] : {SHARED} linalg.fill ins(%q : i32) outs(%b : {KIND})"""
    expect(check(design(copying(work))), "safe", "leave a buffer")
    np.save(tmp_path / "x.npy", np.full(256, 256, np.int32))
    expect(check(design(copying(work)), f"--in=x={tmp_path / 'x.npy'}"), "fault", "byte 1,024")


def test_a_kernel_writes_what_a_channel_sends(check):
    call, kernel = f"func.call @f(%b) : ({KIND}) -> ()", f"func.func private @f({KIND})"
    expect(check(design(copying(call), declarations=kernel)), "safe")
    early = design(core(f"{TAKE} {call} {DROP} {FILL}"), declarations=kernel)
    expect(check(early), "fault", "data-race", "writes byte 0 of @b")


# Cores without code.


@pytest.mark.parametrize("cores", [ELF, ""])
def test_a_core_without_code_needs_its_rates(check, cores):
    text = design(cores, inputs=8, outputs=1)
    expect(check(text), "undecided", "opaque-core", "--core-rates '0,2=1*(S2MM0), 1*(MM2S0)'")
    expect(check(text, "--core-rates=0,2=8*(S2MM0), 1*(MM2S0)"), "safe", "rates")
    expect(check(text, "--core-rates=all=MM2S0+8*S2MM0"), "safe")
    expect(check(text, "--core-rates=0,2=9*S2MM0, MM2S0"), "fault", "deadlock")


def test_a_hang_that_no_core_can_end_is_a_fault(check):
    text = design(ELF).replace("aie.flow(%t, DMA : 0, %shim, DMA : 0)", "")
    expect(check(text), "fault", "deadlock")
    expect(check(design(ELF, order="out wait in")), "undecided", "opaque-core")


def test_rates_name_fifos(tmp_path):
    fifos = (
        f"aie.objectfifo @{name}({source}, {{{to}}}, 2 : i32) : !aie.objectfifo<{KIND}>"
        for name, source, to in (("in", "%shim", "%t"), ("out", "%t", "%shim"))
    )
    text = design("", inputs=4)
    text = f"""{text[: text.index("aie.shim_dma")]} {" ".join(fifos)} {ELF}
      {text[text.index("aie.runtime_sequence") :]}"""
    for rates, verdict in ("2*@in, out", "safe"), ("3*in, out", "fault"):
        found = codegen.check(
            saved(text, tmp_path), setup=lambda m, r=rates: m.core_rates("0,2", r)
        )
        assert found.verdict == verdict, found


@pytest.mark.parametrize(
    ("rates", "text"),
    [
        ("0,3=S2MM0", "names no core"),
        ("0,2=S2MM1", "it has S2MM0, MM2S0"),
        ("0,2=8*(S2MM0", "end too early"),
        ("0,2=8 S2MM0", "unexpected 'S2MM0'"),
        ("0,2=0*S2MM0", "repeat 0 times"),
        ("0,2=S2MM0+S2MM0", "while they hold it"),
        ("0,2=" + "(" * 5000, "nested"),
    ],
)
def test_bad_rates_are_refused(check, rates, text):
    verdict, output = check(design(ELF), f"--core-rates={rates}")
    assert verdict != "safe"
    assert "error[usage]" in output
    assert text in output

"""The Python front end, construct by construct."""

import gc
import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import codegen
from benchmarks import workloads
from codegen.cli import main
from codegen.lang import Buffer, Design, Scalar, i32
from tests.python.effects import effects
from tests.support.designs import design as mlir_design
from tests.support.designs import marked, ops, stream
from tests.support.harness import ROOT, Compiled, diagnose, saved
from tests.support.rig import COUNT, load, quietly

HEAD = """from codegen.lang import *
design = Design("npu2")
shim, mem, core = design.shim(0), design.memtile(1), design.tile(1, 2)
send, receive = shim.mm2s(0, "send"), shim.s2mm(0, "receive")
l2, l1 = mem.buffer("l2", i32, 64, 128, address=256), core.buffer("l1", i32, 1024, address=1024)
full, empty = mem.lock("full", 3), mem.lock("empty", 4, init=1)
"""
PARAMETERS = "data: Buffer[i32, 4096], n: int, flag: bool"


def python(body, parameters=PARAMETERS, before=""):
    lines = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
    return f"{HEAD}{before}\n@design.sequence\ndef main({parameters}):\n{lines}\n"


def words(text, folder, *args):
    return list(memoryview(quietly(codegen.build_txn, saved(text, folder), args)).cast("I"))


def without_ids(found):
    """Of ops on shims: what is left without the id in an address or in a push."""
    at = {1: 2, 0x81: 6}
    for op in found:
        if op[0] in at:
            op[at[op[0]]] &= ~0x1E0
        elif op[0] == 0:
            op[4] &= ~0xF
    return found


@pytest.mark.parametrize(
    ("name", "file", "calls"),
    [
        ("pingpong", "pingpong.py", [[1], [2], [9], [65536]]),
        (
            "gemm",
            "gemm_sequence.py",
            [[256, 64, 256], [1536, 192, 768], [4096, 4096, 4096], [512, 4096, 256]],
        ),
    ],
)
def test_the_examples_have_the_effects_of_their_mlir_versions(name, file, calls, capsys):
    getattr(workloads, name)()
    mlir, ours = capsys.readouterr().out, (ROOT / "examples" / file).read_text()
    built = Compiled(ours)
    for args in calls:
        assert without_ids(ops(built.words(*args))) == without_ids(ops(stream(mlir, *args)))


EVERYTHING = """
l1[3] = n
l1[4:6] = [1, n + 1]
empty.set(n)
core.write(0x32000, 1, mask=3)
core.write(0x100, [n, -1])
core.poll(0x1F000 + 16 * n, 1, mask=63)
core.reset_core()
mem.s2mm(2).reset()
shim.write_descriptor(9, length=8, valid=1)
shim.patch(9, data[4 * n :])
design.shim(3).mm2s(1).push(9, times=n, token=True)
design.shim(3).mm2s(1).wait()
design.preempt(1)
design.load_pdi(1)
design.create_scratchpad(4)
shim.add_scratchpad(0x1D124, 2, scale=4)
locks = {"acquire": (full, n), "release": empty}
padded = Descriptor(l2[:n, 2:6], pad=[(1, 2), (0, 3)], packet=(5, 1), **locks)
exact = Descriptor(l2[9], acquire=full, exact=True, release=(full, -1))
again = mem.mm2s(1).configure(padded, exact)
again.start(times=3, token=False)
mem.s2mm(0).start(l2[0], l2[1])
send.start(Descriptor(data.strided([2, n, 4, 2], [0, 64, 8, 3]), burst_bytes=64, scratchpad=1))
if flag:
    send.start(data.reshape(4, 4, 16, 16)[::2, 1:3, ::4, :5], times=2).free()
"""


def test_every_op_has_a_spelling_that_prints_as_mlir_and_reads_back(tmp_path):
    text = python(EVERYTHING)
    ours = Compiled(text)
    printed = codegen.to_mlir(saved(text, tmp_path))
    for args in ([2, True], [7, False]):
        found, theirs = ops(ours.words(*args)), ops(stream(printed, *args))
        assert [op[2:] if op[0] == 1 else op for op in found] == [
            op[2:] if op[0] == 1 else op for op in theirs
        ]
    listing = codegen.disassemble(np.array(ours.words(2, True), np.uint32).tobytes())
    for part in ("packet_id=5", "d1_zero_after=2", "lock_acquire_value=-2", "PREEMPT", "MASKPOLL"):
        assert part in listing


@pytest.mark.parametrize(
    "index",
    [
        "[5:100:7]",
        "[-8:]",
        ".reshape(64, -1)[3, 8:16]",
        ".reshape(64, 64)[:, -1]",
        ".reshape(4, 32, 32).transpose(2, 0, 1)[:9]",
        ".reshape(64, 64)[::2, :32].reshape(4, 8, 2, 16)",
        ".reshape(2, 2, 4, 4, 8, 8)[..., 1:, :]",
        ".reshape(64, 64).T[None, 5]",
    ],
)
def test_a_view_visits_what_numpy_visits(index, tmp_path):
    ((*_, addresses),) = effects(words(python(f"send.start(data{index})"), tmp_path, 0, 0))
    assert addresses == eval(f"COUNT{index}").ravel().tolist()


def test_tiles_and_rows_of_a_run_time_shape():
    body = """
    for k, row in enumerate(data[: 12 * n].reshape(n, 12).tiles(2, 4)):
        send.start(row[k % 3]).free()
    """
    built = Compiled(python(body))
    tiles = COUNT[:96].reshape(4, 2, 3, 4).transpose(0, 2, 1, 3)
    assert [e[3] for e in effects(built.words(8, 0))] == [
        tiles[k, k % 3].ravel().tolist() for k in range(4)
    ]
    assert built(7, 0).status == "NPU_ERR_SIZE_RANGE"


@pytest.mark.parametrize(
    ("view", "good", "bad", "status"),
    [
        ("data[n : n + 8]", 4088, 4089, "OUT_OF_BOUNDS"),
        ("data[n : n + 8]", 0, -9, "OUT_OF_BOUNDS"),
        ("data.reshape(64, 64)[1, :n]", 64, 65, "OUT_OF_BOUNDS"),
        ("data[:n].reshape(-1, 4)[2]", 12, 8, "OUT_OF_BOUNDS"),
        ("data[:n].reshape(-1, 4)", 12, 13, "LENGTH_MISMATCH"),
        ("data[5:n]", 6, 4, "LENGTH_RANGE"),
        ("data[:64:n]", 3, 0, "STRIDE_RANGE"),
        ("data[: n * n * n]", 2, 2**22, "OVERFLOW"),
    ],
)
def test_a_view_is_never_cut_short(view, good, bad, status):
    built = Compiled(python(f"send.start({view})"))
    assert (built(good, 0).status, built(bad, 0).status) == ("NPU_OK", f"NPU_ERR_{status}")


@pytest.mark.parametrize("call", ["shim.patch(1, data[n:])", "shim.write(2 * n, 1)"])
def test_a_raw_offset_is_never_rounded_to_a_word(call):
    built = Compiled(python(call, "data: Buffer[i16, 64], n: int"))
    assert (built(2).status, built(3).status) == ("NPU_OK", "NPU_ERR_MISALIGNED")


@pytest.mark.parametrize(("device", "register"), [("npu2", 0x32000), ("xcve3858", 0x38000)])
def test_a_core_is_reset_through_the_register_of_its_generation(device, register, tmp_path):
    text = f"""from codegen.lang import *
design = Design("{device}")
@design.sequence
def main(): design.tile(0, 3).reset_core()"""
    found = [(op[2], op[4], op[5]) for op in ops(words(text, tmp_path))]
    assert found == [(3 << 20 | register, 2, 2), (3 << 20 | register, 0, 2)]


def test_a_declared_range_is_checked_once_and_replaces_other_checks():
    body = "for i in range(n // 4):\n    send.start(data[i * n : (i + 1) * n]).free()"
    built = Compiled(python(body, "data: Buffer[i16, 4096], n: Scalar[i32, 4:128:4]"))
    assert built.c.count("npu_fail(") == 2
    statuses = [built(n).status for n in (4, 128, 0, 132, 6)]
    assert statuses == ["NPU_OK"] * 2 + ["NPU_ERR_ARGUMENT_RANGE"] * 3


def test_a_task_may_start_as_none_in_a_loop_that_is_sure_to_run():
    body = """
    previous = None
    for i in range(n):
        task = send.start(data[i : i + 1], token=True)
        if previous is not None:
            previous.wait()
            previous.free()
        previous = task
    previous.wait()
    """
    built = Compiled(python(body, "data: Buffer[i32, 64], n: Scalar[int, 1:64]"))
    assert [e[0] for e in effects(built.words(3))] == "push push wait push wait wait".split()
    (error,) = diagnose(python(body))
    assert error.code == "path-dependent" and "declare a range" in error.help


def test_lists_whose_items_are_swapped_and_then_changed():
    body = """
    old, new = [1, 2], [3, 4]
    for i in range(n):
        old[:], new[:] = new[:], old[:]
        new[0] += old[1] + i
    shim.write(0, new[0] * 100 + old[0])
    """
    built = Compiled(python(body))
    assert [effects(built.words(n, 0))[0][2] for n in range(4)] == [301, 503, 605, 1106]


def test_a_scope_may_follow_tokens_that_loops_and_branches_have_taken(tmp_path):
    body = """
    shim.write_descriptor(1, length=8, valid=1)
    shim.patch(1, data)
    send.push(1, token=True)
    send.push(1, token=True)
    for i in range(n):
        send.wait()
    t = send.start(data, token=True)
    for i in range(n):
        t.wait()
        t.free()
        t = send.start(data, token=True)
    if flag:
        t.wait()
    else:
        send.wait()
    with scope():
        send.start(data)
    """
    text = python(body)
    found = ops(words(text, tmp_path, 2, 0))
    assert sum(op[0] == 0x80 for op in found) == 6


def test_a_scope_waits_for_its_tokens_and_then_frees(tmp_path):
    body = """
    for i in range(n):
        with scope():
            early = receive.start(data[:4])
            send.start(data[4:8], token=False)
            twice = shim.mm2s(1).start(data[8:12])
            twice.start()
            early.wait()
    """
    found = effects(Compiled(python(body)).words(20, 0))
    assert [event[:2] for event in found if event[0] == "wait"] == [
        ("wait", 0),
        *[("wait", 1)] * 2,
    ] * 20


WRONG = {
    "unsupported-op": [
        "^try: pass\nexcept OSError: pass",
        "with scope():\n    send.start(data)\n    for i in range(n):\n"
        "        ^with scope():\n            send.start(data)",
        "send.push(1, token=True)\n^with scope():\n    send.start(data)",
        "t = send.start(data, token=True)\nfor i in range(n):\n    t.wait()\n"
        "    t = send.start(data, token=True)\n^with scope():\n    send.start(data)",
        "it = iter([1])\nfor i in range(n):\n    ^next(it)",
        "seen = set()\nif flag:\n    ^seen.add(1)",
        "^mem.lock('late', 9)",
    ],
    "while-loop": ["^while n > 0:\n    n -= 1"],
    "type-mismatch": [
        "x = ^n / 2",
        "x = ^n * 0.5",
        "x = ^n + 'a'",
        "^send.start(5)",
        "^send.start(data, tokn=True)",
        "^send.start(data, token=flag)",
        "x = ^design.shim(n)",
        "if ^data[0]: pass",
        "x = [i for i in ^range(n)]",
        "x = ^{1: 2}[n]",
        "x = ^data[1, 2]",
        "^a, b = 1, 2, 3",
    ],
    "undefined-name": ["x = ^missing", "^send.begin(data)", "x = ^design.buffer('l3')"],
    "path-dependent": [
        "t = u = send.start(data)\nif flag:\n    t = send.start(data)\nx = ^t in [u]",
        "v = w = data[:4]\nif flag:\n    v = data[4:8]\nx = ^{w: 1}.get(v)",
        "if flag:\n    x = 1\nshim.write(0, ^x)",
        "c = ^send if flag else receive",
        "xs = []\n^for i in range(n):\n    xs.append(i)",
        "t = send.start(data)\nif flag:\n    t = receive.start(data)\n^t.free()",
        "a, b = [1], [2]\nc = a if flag else b\n^c[0] = 3",
    ],
    "out-of-bounds": ["x = ^data[4000:4100]", "x = ^data[4096]", "^l1[1024] = 1"],
    "stride-range": ["x = ^data[::-1]", "x = ^l2.T.reshape(-1)"],
    "size-range": ["^send.start(data.reshape(4, 4, 4, 4, 16)[::3, ::3, ::3, ::3, ::3])"],
    "bad-buffer": ["^data[0] = 1", "^mem.mm2s(0).start(data[:4])"],
    "bad-lock": ["^mem.mm2s(0).start(Descriptor(l2[0], exact=True, release=full))"],
    "misaligned": ["^shim.write(2, 1)", "^core.poll(6, 1)", "^shim.add_scratchpad(2, 0)"],
    "repeat-range": ["^mem.mm2s(0).start(l2[0], endless=True, times=2)"],
    "bad-tile": ["x = ^design.shim(8)"],
    "await-without-token": [
        "t = send.start(data)\n^t.wait()",
        "^send.configure(data).start(token=True)",
    ],
    "division-by-zero": ["x = ^n // 0"],
    "overflow": ["x = ^n + 2**70"],
    "assertion": ["^assert 1 > 2"],
    "python-error": ["^raise KeyError('x')", "x = ^[1][2]"],
    "too-large": [
        "for i in ^range(10**12): pass",
        "def f(k):\n    return ^f(k)\nf(n)",
        "^for i in range(900_000):\n    shim.write(0, i)\n    shim.write(4, i)",
        "^for i in range(9000):\n    for j in range(90):\n        if j: shim.write(0, i)",
        "^for i in iter(int, 1): pass",
        "^while True: pass",
        "^for k in itertools.count():\n    if k == n: break",
        "x = ^list(itertools.count())",
        "x = ^-1 in itertools.count()",
        "^a, b = itertools.repeat(0)",
        "x = ^sum(range(10**12))",
    ],
}


@pytest.mark.parametrize(("code", "body"), [(c, b) for c, bodies in WRONG.items() for b in bodies])
def test_a_mistake_gets_a_caret(code, body):
    text = python(body, before="import itertools")
    (error,) = diagnose(text.replace("^", ""))
    line = marked(text, "^")
    place = line, text.splitlines()[line - 1].index("^") + 1
    assert (error.code, error.line, error.column) == (code, *place), error


@pytest.mark.parametrize(
    ("text", "code", "line"),
    [
        ("x = (", "syntax", 7),
        ("x = 1\0", "syntax", 7),
        ("import missing_module", "python-error", 7),
        ("raise SystemExit(0)", "python-error", 7),
        ("def f():\n    return 1 // 0\nf()", "division-by-zero", 8),
        ("send.start(l2)", "unsupported-op", 7),
        ("Design('npu9')", "unsupported-device", 7),
        ("mem.buffer('l2', i32, 4, address=0)", "redefined-name", 7),
        ("@design.sequence\ndef f(x): pass", "type-mismatch", 8),
        ("@design.sequence\ndef f(x: float): pass", "type-mismatch", 8),
        ("@design.sequence\ndef f(x: Scalar[i8, 0:300]): pass", "field-range", 8),
        ("@design.sequence\ndef f(): pass\nf()", "unsupported-op", 9),
        ("", "no-sequence", 1),
    ],
)
def test_a_mistake_outside_a_sequence(text, code, line):
    (error,) = diagnose(HEAD + text)
    assert (error.code, error.line) == (code, line), error


def test_a_helper_in_another_file_is_inlined_and_is_a_dependency(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "parts.py").write_text("def tail(view, n):\n    é = 1; return view[n:]\n")
    text = python("send.start(tail(data, n))", before="from parts import tail\nprint('noise')")
    source = str(saved(text, tmp_path))
    assert main(["emit", source, "-o", "out", "--depfile", "d"]) == 0
    assert "parts.py:" in (tmp_path / "d").read_text() and not capsys.readouterr().out
    assert main(["txn", source, "--args", "5000,0", "-o", "x"]) == 1
    assert f"design.py:{len(text.splitlines())}:" in capsys.readouterr().err
    (tmp_path / "parts.py").write_text("def tail(view, n):\n    é = 1; return view[n:] + 1\n")
    assert main(["emit", source, "-o", "out"]) == 1
    printed = capsys.readouterr().err
    assert "parts.py:2:19: error[type-mismatch]" in printed and "called here" in printed


def test_objects_go_wherever_a_file_does_and_reading_changes_nothing(tmp_path):
    design, log, size = Design("npu1"), [], 8
    send = design.shim(0).mm2s(0, "send")

    @design.sequence
    def repeat(data: "Buffer[i32, size]", n: Scalar[i32, 1:9]):
        log.append(1)
        send.start(data[: len(log)], times=n, token=True).wait()

    model = codegen.Model(repeat)
    sink = model.sink("send")
    model.run(np.arange(5, 13, dtype=np.int32), n=3)
    assert (sink.data().tolist(), log) == ([5, 5, 5], [])
    assert codegen.build_txn(design, [2]) == codegen.compile_txn(repeat)(2)
    assert tmp_path / "main_repeat.c" in codegen.emit_c(repeat, tmp_path, backend="both")


def test_a_notebook_cell():
    script = f"""if True:
        import linecache, codegen
        cell = {python("send.start(data[:n])")!r}
        linecache.cache["<cell 1>"] = len(cell), None, cell.splitlines(True), "<cell 1>"
        exec(compile(cell, "<cell 1>", "exec"))
        try:
            codegen.build_txn(main, [0, 0])
        except codegen.CodegenError as error:
            print(len(codegen.build_txn(main, [4, 0])), error._render_traceback_()[0])"""
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert printed.startswith("136 <cell 1>:10:5: error[length-range]")


LOADED = """from codegen.lang import *
design = Design.load({path!r})
a, b, c = map(design.channel, "abc")

@design.sequence
def one_tile(A: Buffer[i16, 32, 64], B: Buffer[i16, 64, 32], C: Buffer[i32, 32, 32]):
    design.buffer("steps")[0] = 2
    with scope():
        c.start(C)
        a.start(A.tiles(32, 32))
        b.start(B)
"""


def test_a_new_sequence_drives_a_loaded_design_with_its_cores(tmp_path):
    text = LOADED.format(path=str(ROOT / "examples/gemm.mlir"))
    a, b = (np.arange(2048, dtype=np.int16).reshape(rows, -1) % 11 for rows in (32, 64))
    for form in (text, codegen.to_mlir(saved(text, tmp_path))):
        model = load(form)
        for name in ("zero", "multiply_add"):
            model.bind(name, ROOT / "examples/gemm_kernels.c")
        assert np.array_equal(model.run(a, b)["C"], a.astype(np.int32) @ b)


def test_a_loaded_design_keeps_its_static_descriptors_and_guesses_nothing(tmp_path):
    extra = """%open = aie.buffer(%mem) {sym_name = "open"} : memref<4xi32>
        aie.mem(%core) { aie.dma(MM2S, 0) [{ aie.dma_bd(%l1 : memref<1024xi32>) }] aie.end }"""
    (tmp_path / "real.mlir").write_text(mlir_design("", extra=extra))
    head = "from codegen.lang import *\ndesign = Design.load('real.mlir')\n@design.sequence\n"
    body = "design.tile(1, 2).s2mm(0).start(design.buffer('l1')); design.lock('full').set(2)"
    found = ops(words(f"{head}def f(): {body}", tmp_path))
    assert (found[0][2], found[-1][2:5]) == (0x221D020, [0x21C0030, 0, 2])
    with pytest.raises(codegen.CodegenError, match=r"design.py:4:10: error\[needs-lowered-input"):
        words(f"{head}def f(): design.buffer('open')", tmp_path)


def test_a_declared_design_prints_with_its_flows_and_locks():
    model = load(codegen.to_mlir(ROOT / "examples/memtile_chain.py"))
    blocks = COUNT[:512].reshape(2, 16, 16)
    assert np.array_equal(model.run(blocks, pairs=1)["result"][:2], blocks.transpose(0, 2, 1))


@pytest.mark.parametrize("is_in_helpers", [False, True])
def test_nested_loops_are_not_read_twice_for_each_level(is_in_helpers, tmp_path, capsys):
    depth = 14
    if is_in_helpers:
        helper = (
            "def f{}(n):\n    t = [0]\n    for i in range(n): t[0] ^= f{}(n)\n    return t[0]\n"
        )
        before = "".join(helper.format(k, k + 1) for k in range(depth))
        text = python(
            "shim.write(0, f0(n))", before=f"{before}def f{depth}(n): return print() or 1"
        )
    else:
        loops = "".join(f"{' ' * k}for i{k} in range(n):\n" for k in range(depth))
        text = python(f"x = 0\n{loops}{' ' * depth}x ^= print() or 1\nshim.write(0, x)")
    assert effects(words(text, tmp_path, 1, 0)) == [("write", 0, 1)]
    printed = capsys.readouterr()
    assert not printed.out and 0 < printed.err.count("\n") <= 2 * depth


@pytest.mark.parametrize("module", ["sizes.py", "sizes/__init__.py", "sizes/inner.py"])
def test_a_neighbour_that_is_rewritten_at_once_is_read_again(module, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    path, name = tmp_path / module, "sizes.inner" if "inner" in module else "sizes"
    path.parent.mkdir(exist_ok=True)
    text = python("shim.write(0, K + f())", before=f"from {name} import K, f")
    for k in (1, 2, 3):
        path.write_text(f"K = {k}\ndef f(): return {k}0\n")
        os.utime(path, (1e9, 1e9))
        assert effects(words(text, tmp_path, 0, 0)) == [("write", 0, 11 * k)]


def test_threads_get_their_own_designs_and_leave_standard_output_alone(tmp_path):
    before = "import time\ntime.sleep(0.002)\nfrom sizes import K\ntime.sleep(0.002)"
    for k in range(4):
        (tmp_path / str(k)).mkdir()
        (tmp_path / str(k) / "sizes.py").write_text(f"K = {k}")
        saved(python("shim.write(0, K)", before=before), tmp_path / str(k))
    shared, log = Design("npu2"), [0]

    @shared.sequence
    def count(n: i32, flag: bool):
        for _ in range(200):
            log[0] += 1
        shared.shim(0).write(0, log[0] // 50)

    def build(k):
        source = count if k == 4 else tmp_path / str(k) / "design.py"
        return effects(memoryview(codegen.build_txn(source, [0, 0])).cast("I"))[0][2]

    stdout, wanted = sys.stdout, [0, 1, 2, 3, 4, 4] * 7
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(build, wanted)) == wanted
    assert sys.stdout is stdout and gc.isenabled()

"""Cores put and get values on their streams and cascades, by ops or from Python kernels."""

import gc
import itertools
import threading

import ml_dtypes
import numpy as np
import pytest

import codegen
from tests.support.harness import saved
from tests.support.rig import COUNT, codes, failure, load, notes, quietly

FLOWS = "aie.flow(%shim, DMA : 0, %a, Core : 0) aie.flow(%b, Core : 0, %shim, DMA : 0)"
STREAM = f"{FLOWS} aie.flow(%a, Core : 0, %b, Core : 0)"
CASCADE = f"{FLOWS} aie.cascade_flow(%a, %b)"
GET = "%v = aie.get_stream(%port : i32) : i32\n"
PUT = "aie.put_stream(%port : i32, %v : i32)\n"
CALLS = "func.call @first() : () -> ()", "func.call @second() : () -> ()"


def transfer(channel, buffer, words):
    return f"""%{channel} = aiex.dma_configure_task_for @{channel} {{
          aie.dma_bd({buffer} : memref<64xi32>, 0, {words})
          aie.end
        }} {{issue_token = true}}
        aiex.dma_start_task(%{channel})
    """


def design(first, second, flows=STREAM, words=64, sequence=None):
    """The core of %a runs `first` for ever, and the one south of it `second`."""
    cores = [
        f"""%{tile}_memory = aie.buffer(%{tile}) : memref<64xi32>
        aie.core(%{tile}) {{
          %port = arith.constant 0 : i32
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %c16 = arith.constant 16 : index
          %ever = arith.constant 9223372036854775807 : index
          scf.for %round = %c0 to %ever step %c1 {{
            {body}
          }}
          aie.end
        }}"""
        for tile, body in (("a", first), ("b", second))
    ]
    usual = transfer("in", "%x", words) + transfer("out", "%y", words)
    return f"""aie.device(npu2) {{
      %shim = aie.tile(0, 0)
      %a = aie.tile(0, 3)
      %b = aie.tile(0, 2)
      {flows}
      aie.shim_dma_allocation @in(%shim, MM2S, 0)
      aie.shim_dma_allocation @out(%shim, S2MM, 0)
      func.func private @first()
      func.func private @second()
      {cores[0]}
      {cores[1]}
      aie.runtime_sequence(%x: memref<64xi32>, %y: memref<64xi32>) {{
        {sequence or usual + "aiex.dma_await_task(%out) aiex.dma_await_task(%in)"}
      }}
    }}"""


def output(model, given=COUNT[:64]):
    result = np.zeros(64, np.int32)
    model.run(given, result)
    return result


@pytest.mark.parametrize("schedule", ["eager", "lazy", "random"])
def test_words_pass_from_a_shim_through_two_cores(schedule):
    square = GET.replace("%v", "%u") + "%v = arith.muli %u, %u : i32\n" + PUT
    generic = """%v = "aie.get_stream"(%port) : (i32) -> i128
        "aie.put_stream"(%port, %v) : (i32, i128) -> ()"""
    model = load(design(square, generic), schedule=schedule)
    for given in (COUNT[:64], -COUNT[64:128]):
        assert np.array_equal(output(model, given), given**2)


def test_a_stream_carries_floats():
    body = """%u = aie.get_stream(%port : i32) : f32
        %v = arith.addf %u, %u : f32
        aie.put_stream(%port : i32, %v : f32)"""
    given = np.linspace(-3, 3, 64, dtype=np.float32)
    assert np.array_equal(
        output(load(design(body, body)), given.view(np.int32)).view("f4"), 4 * given
    )


@pytest.mark.parametrize(
    ("element", "dtype"),
    [("i8", "i1"), ("i16", "i2"), ("i32", "i4"), ("i64", "i8"), ("bf16", ml_dtypes.bfloat16)],
)
def test_a_cascade_carries_the_lanes_of_a_vector_in_the_order_of_memory(element, dtype):
    kind = f"vector<{64 // np.dtype(dtype).itemsize}x{element}>"
    doubles = f"""%v = aie.get_cascade() : {kind}
        %w = arith.add{"f" if element == "bf16" else "i"} %v, %v : {kind}
        aie.put_cascade(%w : {kind})"""
    passes_on = "%w2 = aie.get_cascade() : i512\n aie.put_cascade(%w2 : i512)"
    flows = f"""{FLOWS} %c = aie.tile(1, 3) %d = aie.tile(1, 2) %e = aie.tile(2, 2)
        aie.cascade_flow(%a, %c) aie.cascade_flow(%c, %d) aie.cascade_flow(%d, %e)
        aie.flow(%e, Core : 0, %b, Core : 0)
        aie.core(%c) {{ {doubles} aie.end }}
        aie.core(%d) {{ {passes_on} aie.end }}
        aie.core(%e) {{ {CALLS[1]} aie.end }}"""
    model = load(design(CALLS[0], GET + PUT, flows, words=16))
    model.bind("first", lambda *, core: core.put_cascade(core.get_stream(np.int32, 16)))
    model.bind("second", lambda *, core: core.put_stream(core.get_cascade()))
    given = (
        np.random.default_rng(1).integers(-(2**40), 2**40, 256).astype(dtype).view(np.int32)[:64]
    )
    lanes = given[:16].view(dtype)
    assert output(model, given)[:16].tobytes() == (lanes + lanes).tobytes()


def test_a_cascade_holds_four_values():
    sent = []

    def first(*, core):
        core.put_cascade(np.zeros(16, np.int32))
        sent.append(True)

    model = load(design(CALLS[0], GET, CASCADE + " aie.flow(%a, Core : 0, %b, Core : 0)"))
    model.bind("first", first)
    error = failure("deadlock", output, model)
    assert len(sent) == 4
    assert notes(error)[1:] == [
        "the core of tile (0, 2) waits for a value on its stream from the core of tile (0, 3)",
        "the core of tile (0, 3) waits for the core of tile (0, 2) to take what it puts on its"
        " cascade",
    ]


@pytest.mark.parametrize(
    ("body", "text"),
    [
        ("%w = aie.get_cascade() : i512", "on its cascade, but nothing that is loaded sends any"),
        (
            "%w = arith.constant dense<1> : vector<16xi32> aie.put_cascade(%w : vector<16xi32>)",
            "puts a value on its cascade, but no aie.cascade_flow carries it",
        ),
    ],
)
def test_a_hang_names_a_cascade_that_is_not_connected(body, text):
    assert text in notes(failure("deadlock", output, load(design(GET + PUT, body))))[-1]


@pytest.mark.parametrize(
    ("code", "body", "flows"),
    [
        ("type-mismatch", "%v = aie.get_stream(%port : i32) : i16", STREAM),
        ("type-mismatch", "%v = aie.get_cascade() : vector<8xi32>", CASCADE),
        ("type-mismatch", "aie.put_cascade(%a_memory : memref<64xi32>)", CASCADE),
        ("bad-channel", GET, FLOWS + " aie.flow(%b, Core : 1, %a, DMA : 0)"),
        ("bad-tile", GET, "aie.cascade_flow(%b, %a)"),
        ("bad-channel", GET, CASCADE + " %c = aie.tile(1, 3) aie.cascade_flow(%a, %c)"),
    ],
)
def test_what_the_hardware_cannot_carry_is_refused(code, body, flows):
    failure(code, load, design(body, GET, flows))


def cascade_model(**options):
    """Each group of 32 words is summed with the one before it, in two halves on the cascade."""
    model, last = load(design(*CALLS, CASCADE), **options), np.zeros(32, np.int32)

    def second(*, core):
        words = np.concatenate([core.get_cascade(), core.get_cascade(np.int32, 16)])
        for word in words + last:
            core.put_stream(word)
        last[:] = words

    model.bind("first", lambda *, core: core.put_cascade(core.get_stream(shape=(2, 16))))
    model.bind("second", second)
    return model


@pytest.mark.parametrize("schedule", ["eager", "lazy", "random"])
def test_kernels_wait_for_their_values_from_one_dispatch_to_the_next(schedule):
    model = cascade_model(schedule=schedule)
    results = np.concatenate([output(model, COUNT[:64]), output(model, COUNT[64:128])])
    assert np.array_equal(results, COUNT[:128] + np.pad(COUNT[:96], (32, 0)))


@pytest.mark.parametrize("is_reset", [False, True])
def test_the_thread_of_a_waiting_kernel_ends_with_its_design(is_reset):
    before, model = set(threading.enumerate()), cascade_model()
    output(model)
    started = set(threading.enumerate()) - before
    assert started
    if is_reset:
        model.reset()
    else:
        del model
        gc.collect()
    for thread in started:
        thread.join(30)
        assert not thread.is_alive()


@pytest.mark.parametrize(
    ("kernel", "text"),
    [
        (lambda *, core: core.get_stream() / core.missing, "AttributeError"),
        (lambda *, core: core.put_stream(1), "NumPy array or scalar"),
        (lambda *, core: core.put_cascade(np.zeros(8, np.int32)), "units of 64 bytes"),
        (lambda *, core: core.get_stream(np.int8, 3), "units of 4 bytes"),
    ],
)
def test_a_kernel_that_fails_is_blamed(kernel, text):
    model = load(design(CALLS[0], GET + PUT))
    model.bind("first", kernel)
    error = failure("kernel-failed", output, model)
    assert text in error.message
    assert __file__ in str(error)


def test_the_core_that_a_kernel_got_is_of_no_use_to_a_later_call():
    model, cores = load(design(CALLS[0], GET + PUT)), []

    def first(*, core):
        cores.append(core)
        cores[0].get_stream()

    model.bind("first", first)
    assert "only within the call" in failure("kernel-failed", output, model).message


def test_a_c_kernel_cannot_stand_for_one_that_uses_a_stream(tmp_path):
    (tmp_path / "first.c").write_text("void first(void) {}")
    model = load(design(CALLS[0], GET + PUT))
    model.bind("first", tmp_path / "first.c")
    assert "@first, which may, is bound to C" in failure("not-modelled", output, model).message


def findings(text, folder):
    verdict = quietly(codegen.check, saved(text, folder))
    return [(finding.severity, finding.code) for finding in verdict.diagnostics]


def test_a_check_says_that_it_skips_a_kernel_with_a_cascade(tmp_path):
    text = design(GET + CALLS[0] + PUT, GET + PUT, STREAM + " aie.cascade_flow(%a, %b)")
    assert findings(text, tmp_path) == [("warning", "not-modelled")]


def test_a_check_gives_no_verdict_if_it_skips_a_kernel_with_a_stream(tmp_path):
    for first in (CALLS[0], GET + CALLS[0]):
        assert findings(design(first, GET + PUT), tmp_path) == [("warning", "not-modelled")]


@pytest.mark.parametrize("via", ["stream", "cascade"])
@pytest.mark.parametrize("is_ordered", [True, False])
def test_order_travels_with_the_values(via, is_ordered, tmp_path):
    """The output overwrites the input, which is safe only once all of it has passed the cores."""
    gather = f"scf.for %k = %c0 to %c16 step %c1 {{ {GET} }}\n"
    if via == "stream":
        flows, signal, wait = STREAM, "aie.put_stream(%port : i32, %port : i32)\n", GET
    else:
        flows, wait = CASCADE, "%w = aie.get_cascade() : i512\n"
        signal = "%w = arith.constant dense<0> : vector<16xi32>\n"
        signal += "aie.put_cascade(%w : vector<16xi32>)\n"
    send = "scf.for %k = %c0 to %c16 step %c1 { aie.put_stream(%port : i32, %port : i32) }"
    sequence = transfer("in", "%x", 16) + transfer("out", "%x", 16)
    sequence += "aiex.dma_await_task(%out) aiex.dma_await_task(%in)"
    first = gather + signal if is_ordered else signal + gather
    found = findings(design(first, wait + send, flows, sequence=sequence), tmp_path)
    assert found == ([] if is_ordered else [("error", "data-race")])


def test_a_run_of_cores_with_streams_gives_no_warning():
    assert codes(load(design(GET + PUT, GET + PUT)).run(COUNT[:64])) == []


def test_lowered_cascades_join_the_tiles_whose_sides_face_each_other():
    def model(side):
        sides = f"aie.configure_cascade(%a, North, South) aie.configure_cascade(%b, {side}, South)"
        loaded = load(design(*CALLS, f"{FLOWS} {sides}"))
        loaded.bind("first", lambda *, core: core.put_cascade(core.get_stream(np.int32, 16)))
        loaded.bind("second", lambda *, core: core.put_stream(core.get_cascade()))
        return loaded

    assert np.array_equal(output(model("North")), COUNT[:64])
    failure("deadlock", output, model("West"))


def test_a_core_that_is_reset_starts_its_kernel_afresh():
    restart = "".join(
        f"aiex.npu.write32 {{address = 0x332000 : ui32, value = {bits} : ui32}}\n"
        for bits in (2, 1)
    )
    sequence = restart + transfer("in", "%x", 64) + transfer("out", "%y", 64)
    sequence += "aiex.dma_await_task(%out) aiex.dma_await_task(%in)"
    model, calls = load(design(CALLS[0], GET + PUT, sequence=sequence)), itertools.count()

    def first(*, core):
        call = np.int32(next(calls))
        core.put_stream(core.get_stream(np.int32, 64) + call)

    model.bind("first", first)
    assert np.array_equal(output(model), COUNT[:64] + 1)


def test_the_ends_of_fifos_can_be_stream_ports():
    text = design(GET + PUT, GET + PUT, "aie.flow(%a, Core : 0, %b, Core : 0)")
    for name, way, ends, end in (
        ("in", "MM2S", "%shim, {%a}", 1),
        ("out", "S2MM", "%b, {%shim}", 0),
    ):
        fifo = f"""aie.objectfifo @{name}({ends}, 2 : i32)
            {{aie_stream = {end} : i32, aie_stream_port = 0 : i32}}
            : !aie.objectfifo<memref<4xi32>>"""
        text = text.replace(f"aie.shim_dma_allocation @{name}(%shim, {way}, 0)", fifo)
    assert np.array_equal(output(load(text)), COUNT[:64])

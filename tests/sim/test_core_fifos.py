"""Cores acquire and release the objects of fifos, in each spelling."""

import numpy as np
import pytest

from tests.support.rig import COUNT, codes, failure, load, quietly

OBJECT = "memref<1xi32>"
SUBVIEW = f"!aie.objectfifosubview<{OBJECT}>"


def design(body, depth="2 : i32", attributes="", taken=8, given=4):
    """`func.call @send` passes the word of an object to the host. %k counts the rounds."""
    return f"""aie.device(npu2) {{
      %shim = aie.tile(0, 0)
      %tile = aie.tile(0, 2)
      aie.objectfifo @in(%shim, {{%tile}}, {depth}) : !aie.objectfifo<{OBJECT}>
      aie.objectfifo @out(%tile, {{%shim}}, 2 : i32) {attributes} : !aie.objectfifo<{OBJECT}>
      func.func @send(%from: {OBJECT}) {{
        %c0 = arith.constant 0 : index
        %to = aie.objectfifo.acquire @out(Produce, 1) : {OBJECT}
        %word = memref.load %from[%c0] : {OBJECT}
        memref.store %word, %to[%c0] : {OBJECT}
        aie.objectfifo.release @out(Produce, 1)
        return
      }}
      aie.core(%tile) {{
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %ever = arith.constant 9223372036854775807 : index
        scf.for %k = %c0 to %ever step %c1 {{
          {body}
        }}
        aie.end
      }}
      aie.runtime_sequence(%x: memref<{taken}xi32>, %y: memref<{given}xi32>) {{
        %a = aiex.dma_configure_task_for @in {{
          aie.dma_bd(%x : memref<{taken}xi32>, 0, {taken})
          aie.end
        }} {{issue_token = true}}
        %b = aiex.dma_configure_task_for @out {{
          aie.dma_bd(%y : memref<{given}xi32>, 0, {given})
          aie.end
        }} {{issue_token = true}}
        aiex.dma_start_task(%a)
        aiex.dma_start_task(%b)
        aiex.dma_await_task(%b)
        aiex.dma_await_task(%a)
      }}
    }}"""


def send(name):
    return f"func.call @send({name}) : ({OBJECT}) -> ()\n"


def acquire(names, count):
    return (
        f"{names} = aie.objectfifo.acquire @in(Consume, {count}) : {', '.join([OBJECT] * count)}\n"
    )


def release(count):
    return f"aie.objectfifo.release @in(Consume, {count})\n"


def access(name, index):
    return f"{name} = aie.objectfifo.subview.access %w[{index}] : {SUBVIEW} -> {OBJECT}\n"


TWO = f"%w = aie.objectfifo.acquire @in(Consume, 2) : {SUBVIEW}\n"


def output(model, first=0, taken=8, given=4):
    result = np.zeros(given, np.int32)
    model.run(COUNT[first : first + taken], result)
    return result.tolist()


@pytest.mark.parametrize(
    "body",
    [
        TWO + access("%b", 1) + send("%b") + release(2),
        acquire("%w:2", 2) + send("%w#1") + release(2),
        acquire("%a, %b", 2)
        + send("%b")
        + "aie.objectfifo.release {assume_queue_space} @in(Consume, 2)",
        f"""%w = "aie.objectfifo.acquire"() <{{objFifo_name = @in, port = 1 : i32, size = 2 : i32}}>
            : () -> {SUBVIEW}
        %b = "aie.objectfifo.subview.access"(%w) <{{index = 1 : i32}}> : ({SUBVIEW}) -> {OBJECT}
        {send("%b")} {release(2)}""",
        f"""%w:2 = "aie.objectfifo.acquire"() <{{objFifo_name = @in, port = 1 : i32}}>
            : () -> ({OBJECT}, {OBJECT})
        {send("%w#1")}
        "aie.objectfifo.release"() <{{objFifo_name = @in, port = 1 : i32, size = 2 : i32}}>
            : () -> ()""",
    ],
)
def test_each_spelling_gives_the_same_objects(body):
    assert output(load(design(body))) == [1, 3, 5, 7]


def test_acquires_are_cumulative():
    body = acquire("%a", 1) + acquire("%b:2", 2) + acquire("%c", 1)
    body += send("%b#1") + send("%c") + release(2)
    assert output(load(design(body))) == [1, 0, 3, 2]


def test_a_window_slides_on_from_one_dispatch_to_the_next():
    model = load(design(acquire("%w:3", 3) + send("%w#0") + release(1), taken=6))
    assert output(model, 0, 6) == [0, 1, 2, 3]
    with pytest.warns(match="leftover-data"):  # Six more objects give six results, not four.
        assert output(model, 6, 6) == [4, 5, 6, 7]


def test_the_counters_follow_the_branch_that_is_taken():
    body = f"""%odd = arith.index_cast %k : index to i1
        %picked = scf.if %odd -> {OBJECT} {{
          {acquire("%a", 1)} scf.yield %a : {OBJECT}
        }} else {{
          {acquire("%w:3", 3)} {release(2)} scf.yield %w#2 : {OBJECT}
        }}
        {send("%picked")} {release(1)}"""
    assert output(load(design(body))) == [2, 3, 6, 7]


def test_a_subview_is_read_where_the_head_stands_at_the_access():
    body = TWO + release(1) + access("%b", 0) + send("%b") + release(1)
    assert output(load(design(body))) == [1, 3, 5, 7]


def test_a_repeating_fifo_counts_each_object_that_many_times():
    body = acquire("%a", 1) + send("%a") + release(1)
    model = load(design(body, attributes="{repeat_count = 3 : i32}", taken=4, given=12))
    assert output(model, 0, 4, 12) == np.repeat(range(4), 3).tolist()


def test_an_acquire_that_never_runs_counts_for_the_buffers():
    never = f"%no = arith.constant false scf.if %no {{ {acquire('%w:4', 4)} }}\n"
    model = load(design(never + acquire("%a", 1) + send("%a") + release(1)))
    depths = {pool.fifo: pool.depth for pool in model._sim.loaded.configuration.pools}
    assert depths == {"in": 5, "out": 2}


def test_an_acquire_of_more_than_there_are_buffers_hangs():
    body = acquire("%w:3", 3) + send("%w#0") + release(1)
    assert "3 objects of @in" in str(failure("deadlock", output, load(design(body, "[2, 2]"))))


def test_such_an_acquire_is_reported_even_if_the_sequence_ends():
    body = acquire("%a", 1) + send("%a") + acquire("%w:3", 3)
    run = quietly(load(design(body, "[2, 2]", taken=1, given=1)).run, COUNT[:1])
    assert codes(run) == ["deadlock"]
    assert "3 objects of @in, which has 2 buffers" in run.warnings[0].message


def test_a_release_of_more_than_is_held_is_reported():
    error = failure("lock-range", output, load(design(acquire("%a", 1) + release(2))))
    assert "2 objects of @in" in error.message


@pytest.mark.parametrize(
    ("code", "body"),
    [
        ("undefined-name", "aie.objectfifo.release @other(Consume, 1)"),
        ("bad-channel", "aie.objectfifo.release @in(Produce, 1)"),
        ("field-range", release(-1)),
        ("not-modelled", "aie.objectfifo.release @in(1)"),
        ("bad-attribute", "aie.objectfifo.release {lazily} @in(Consume, 1)"),
        ("out-of-bounds", TWO + access("%b", 2)),
        ("type-mismatch", acquire("%w", 1) + access("%b", 0)),
        ("type-mismatch", f"%a = aie.objectfifo.acquire @in(Consume, 2) : {OBJECT}"),
        ("type-mismatch", "%a = aie.objectfifo.acquire @in(Consume, 1) : memref<2xi16>"),
    ],
)
def test_faulty_ops_are_refused(code, body):
    failure(code, load, design(body))

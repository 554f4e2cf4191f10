"""Faults that a shortcut of `check` could hide: a state that repeats, or a search that stops."""

import pytest

import codegen
from codegen.checker import orders
from codegen.cli import main
from tests.checker import core_designs as cores
from tests.checker.rival_designs import AWAIT, column, give, outcome, receive, take, times
from tests.support.harness import saved
from tests.support.pipelines import whole

pytestmark = pytest.mark.model


def for_ever(body):
    return f"cf.br ^again ^again: {body} cf.br ^again ^end:"


def test_a_taker_that_nobody_waits_for_may_lag_until_its_lock_overflows(tmp_path):
    def design(*answer):
        above = for_ever(take("x0") + "".join(answer[:1]) + give("y0") + give("done0"))
        below = for_ever(take("y0") + "".join(answer[1:]))
        text = column(0, above, below, init=(0, 0, 3)).replace(give("spent0"), give("spent0", 0))
        return saved(whole(text, "aiex.set_lock(%x0, 1)\n" + AWAIT), tmp_path)

    found = codegen.check(design()).diagnostics[0]
    assert (found.code, found.dispatch) == ("lock-range", 64)
    assert outcome(codegen.check(design(take("z0"), give("z0")))) == ("safe",)


def test_a_parameter_that_only_some_arguments_write_reaches_the_others(tmp_path):
    text = """from codegen.lang import Buffer, Design, Scalar, i32, scope
design = Design("npu2")
shim, core = design.shim(0), design.tile(0, 2)
feed = design.fifo("a", i32, 16, shim, core, depth=1)
out = design.fifo("c", i32, 16, core, shim, depth=1)
extra = core.buffer("extra", i32, 1)

@design.worker(core)
def work():
    extra[0] = 0
    while True:
        feed.acquire()
        for k in range(extra[0]):
            feed.release()
            feed.acquire()
        out.acquire()[0] = 1
        feed.release()
        out.release()

@design.sequence
def run(x: Buffer[i32, 64], y: Buffer[i32, 64], n: Scalar[i32, 1:2]):
    with scope():
        out.start(y[:16])
        feed.start(x[:16], token=False)
    if n == 2:
        extra[0] = 1
"""
    (tmp_path / "design.py").write_text(text)
    assert "deadlock" in outcome(codegen.check(tmp_path / "design.py"))


def test_a_harmless_token_does_not_end_the_search_of_orders(tmp_path, monkeypatch):
    monkeypatch.setattr(orders, "_WORK_AFTER_A_FAULT", 0)
    stolen = column(0, take("x0") + give("done0"), take("y0") + take("x0"), init=(1, 1))
    wire = "aie.flow(%shim1, DMA : 0, %shim1, DMA : 0)"
    unawaited = receive("t", "1MM2S0", 8, 64) + receive("u", "1S2MM0", 8, 32)
    text = whole(stolen + wire, unawaited + "aiex.dma_await_task(%u)\n" + AWAIT)
    found = codegen.check(saved(text, tmp_path), dispatches=1)
    assert outcome(found) == ("fault", "deadlock", "leftover-token")


def test_a_release_of_a_negative_value_orders_nothing(tmp_path, capsys):
    store = "%i = arith.constant 0 : index %v = arith.constant {} : i32\n"
    store += "memref.store %v, %shared[%i] : memref<1xi32>\n"
    above = store.format(1) + give("x0")
    below = times(4, take("y0") + give("y0")) + give("x0", -1) + store.format(2) + give("done0")
    shared = "%shared = aie.buffer(%a0) : memref<1xi32> %words0 ="
    text = whole(column(0, above, below, init=(0, 1)).replace("%words0 =", shared), AWAIT)
    main(["run", str(saved(text, tmp_path)), "--races"])
    assert "[data-race]" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("steps", "is_safe"),
    [
        ("%p = arith.muli %i, %big : i32 %r = arith.remui %p, %three : i32", False),
        ("%r = arith.remui %sum, %three : i32", False),
        ("%p = arith.muli %i, %big : i32 %r = arith.andi %p, %three : i32", True),
        ("%r = arith.andi %sum, %three : i32", True),
    ],
)
def test_a_counter_that_overflows_breaks_its_period(steps, is_safe, tmp_path):
    """Both values are multiples of 12, until they overflow after a few rounds."""
    body = f"""aie.core(%t) {{ %zero = arith.constant 0 : i32 %one = arith.constant 1 : i32
      %three = arith.constant 3 : i32 %big = arith.constant 600000000 : i32
      cf.br ^round(%zero, %zero : i32, i32) ^round(%i: i32, %sum: i32):
      {cores.TAKE} {steps} %go = arith.cmpi eq, %r, %zero : i32
      scf.if %go {{ {cores.FILL} }} {cores.DROP}
      %next = arith.addi %i, %one : i32 %more = arith.addi %sum, %big : i32
      cf.br ^round(%next, %more : i32, i32) }}"""
    found = codegen.check(saved(cores.design(body, 1, 1), tmp_path))
    assert outcome(found) == (("safe",) if is_safe else ("fault", "deadlock"))

"""`--loader elf` refuses the patches that ELF packaging refuses, or gets wrong."""

import pytest

from tests.support.designs import branch, design, here, loop, marked, task, writebd
from tests.support.harness import Compiled, diagnose

FAR = "%far : memref<2147483648xi32>"
WRITE = writebd(bd_id=0, buffer_length=4, valid_bd=1)


def patch(address=0x1D004):
    return f"aiex.npu.address_patch(%zero : i32) {{addr = {address} : ui32, arg_idx = 0 : i32}}\n"


def block(address, count):
    name, words = f"%at{address}", ", ".join(["%zero"] * count)
    return f"""{name} = arith.constant {address} : i32
    aiex.npu.blockwrite_values({name} : i32) values {words} : {", ".join(["i32"] * count)}\n"""


def masked(address, mask):
    fields = f"address = {address} : ui32, value = 0 : ui32, mask = {mask} : ui32"
    return f"aiex.npu.maskwrite32 {{{fields}}}\n"


@pytest.mark.parametrize(
    "body",
    [
        here(patch()),
        WRITE + patch() + here(patch()),
        task("a") + here(patch()),
        WRITE + here(patch(0x1D024)),
        WRITE + here(patch(0x1D000)),
        WRITE + here(patch(0x1D008)),
        WRITE + "aiex.npu.write32 {address = 0x1D004 : ui32, value = 0 : ui32}\n" + here(patch()),
        WRITE + "aiex.npu.write32 {address = 0x1D008 : ui32, value = 0 : ui32}\n" + here(patch()),
        WRITE + masked(0x1D008, 0x8000) + here(patch()),
        WRITE + block(0x1D004, 7) + here(patch()),
        WRITE + block(0x1D008, 1) + here(patch()),
        WRITE + block(0x1D000, 1) + here(patch()),
        WRITE + loop(block(0x1D004, 7)) + here(patch()),
        WRITE + loop(here(patch())),
        branch(WRITE) + here(patch()),
        loop(WRITE) + here(patch()),
        WRITE + branch(patch()) + here(patch()),
        WRITE + loop(WRITE + patch()) + here(patch()),
    ],
)
def test_a_patch_needs_a_block_write_to_itself(body):
    text = design(body)
    assert [(d.code, d.line) for d in diagnose(text, loader="elf")] == [("bad-patch", marked(text))]
    assert diagnose(text) == []


@pytest.mark.parametrize(
    "body",
    [
        WRITE + patch() + WRITE + patch(),
        loop(WRITE + patch()),
        branch(WRITE, WRITE) + patch(),
        WRITE + masked(0x1D008, 0x40000000) + block(0x1D00C, 5) + patch(),
        WRITE + block(0x1D020, 8) + patch(),
        WRITE + loop(block(0x1D000, 8)) + patch(),
        WRITE + branch(patch(), patch()),
        WRITE + loop(writebd(bd_id=1) + patch(0x1D024)) + patch(),
    ],
)
def test_one_block_write_for_each_patch_is_accepted(body):
    assert diagnose(design(body), loader="elf") == []


@pytest.mark.parametrize(("base", "codes"), [(0x1D004, []), (0x1D024, ["bad-patch"])])
def test_computed_registers_are_matched_by_their_sums(base, codes):
    words, types = ", ".join(["%zero"] * 8), ", ".join(["i32"] * 8)
    body = f"""%stride = arith.constant 32 : i32
    %first = arith.constant 0x1D000 : i32
    %second = arith.constant {base} : i32
    %step = arith.muli %x, %stride : i32
    %block = arith.addi %first, %step : i32
    %register = arith.addi %step, %second : i32
    aiex.npu.blockwrite_values(%block : i32) values {words} : {types}
    aiex.npu.address_patch(%zero : i32) addr %register : i32 {{addr = 0 : ui32, arg_idx = 0 : i32}}
    """
    assert [d.code for d in diagnose(design(body), loader="elf")] == codes


def test_an_offset_must_fit_32_bits():
    constant = design(task("a", f"offset = {1 << 30} len = 4", buffer=FAR), FAR)
    assert [d.code for d in diagnose(constant, loader="elf")] == ["offset-range"]
    computed = design(task("a", "offset = %x len = 4", buffer=FAR), f"{FAR}, %x: i32")
    built = Compiled(computed, loader="elf")
    assert [built(x).status for x in ((1 << 30) - 1, 1 << 30)] == ["NPU_OK", "NPU_ERR_OFFSET_RANGE"]
    assert Compiled(computed)(1 << 30).status == "NPU_OK"

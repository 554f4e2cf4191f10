"""Optimised firmware writes only the words of a descriptor that change."""

import pytest

from tests.support.designs import design, free, loop, start, task
from tests.support.harness import CC, STRICT, emit, run

PROGRAM = r"""
#include <stdio.h>
#include "npu_controller.h"
#define NPU_PORT_H
#define npu_port_read(controller, address) ((void)(controller), (void)(address), 0U)
#define npu_port_write(controller, address, value) \
    ((void)(controller), (void)printf("%u %u\n", (unsigned)(address), (unsigned)(value)))
#define npu_port_barrier(controller) ((void)0)
#define npu_port_clock(controller, last) ((void)(controller), (last))
#define npu_port_idle(controller) ((void)0)
#include "seq.c"
int main(void)
{
    npu_controller controller = {.budget = 1};
    return seq_run(&controller, ADDRESS, 40) != NPU_OK;
}
"""


def pushes(folder, body, address, **options):
    """For each push, the words of its descriptor and the writes since the push before."""
    text = design(body, "%host: memref<4096xi32>, %n: index")
    emit(text, folder, backend="firmware", **options)
    (folder / "main.c").write_text(PROGRAM)
    run(*CC, *STRICT, f"-DADDRESS={address}U", "main.c", "-o", "main", cwd=folder)
    registers, found, writes = {}, [], 0
    for line in run(folder / "main").splitlines():
        register, value = map(int, line.split())
        registers[register], writes = value, writes + 1
        if register == 0x1D214:
            found.append(
                ([registers[0x1D000 + 32 * (value & 15) + 4 * k] for k in range(8)], writes)
            )
            writes = 0
    return found


def transfer(name, offset, pattern=""):
    return task(name, f"offset = {offset} len = 8{pattern}") + start(name) + free(name)


def squares(pattern=""):
    """Offsets with no steady step are not folded, and nor are falling ones."""
    offset = "%k = arith.index_cast %i : index to i32 %at = arith.muli %k, %k : i32\n"
    return loop(offset + transfer("t", "%at", pattern))


@pytest.mark.parametrize(
    "body",
    [squares(), "".join(transfer(f"t{k}", (39 - k) ** 2) for k in range(40))],
    ids=["loop", "table"],
)
def test_a_new_address_takes_two_writes_and_one_more_across_4_gib(tmp_path, body):
    address = (1 << 32) - 4 * 20 * 20
    plain, found = (pushes(tmp_path, body, address, optimize=flag) for flag in (False, True))
    assert [words for words, _ in found] == [words for words, _ in plain]
    assert {writes for _, writes in plain} == {9}
    counts = [writes for _, writes in found]
    assert set(counts[16:20] + counts[36:]) == {2}
    assert counts[20] == 3


def test_an_iteration_count_is_always_written(tmp_path):
    body = squares(" sizes = [2, 1, 1, 8] strides = [64, 0, 0, 1]")
    assert pushes(tmp_path, body, 0, optimize=True)[-1][1] == 3

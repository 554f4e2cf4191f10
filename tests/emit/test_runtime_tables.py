"""The runtime's macros give the words that the generator's tables give."""

import random

import pytest

from codegen.devices import DEVICES, tile_address
from codegen.devices import tiles as hw
from codegen.devices.registers import pack
from codegen.ir.expr import Var
from codegen.txn import ops
from codegen.txn.template import DATA, Template
from tests.support.designs import design, free, loop, start, task, wait
from tests.support.harness import CC, ROOT, STRICT, Compiled, run


def words_in_c(texts, folder):
    """The words of each text, as the initializer of a table."""
    body = "".join(
        f"{{ const uint32_t t[] = {{{text}}};"
        ' for (size_t k = 0; k < NPU_COUNT(t); k++) printf("%lu ", (unsigned long)t[k]);'
        ' puts(""); }\n'
        for text in texts
    )
    head = '#include <stdio.h>\n#define NPU_MOST_TASKS 5U\n#include "npu_stream.h"\n'
    (folder / "main.c").write_text(f"{head}int main(void) {{ {body} }}\n")
    run(*CC, *STRICT, f"-I{ROOT / 'runtime_c'}", "main.c", "-o", "main", cwd=folder)
    return [list(map(int, line.split())) for line in run(folder / "main").splitlines()]


def test_each_op_macro_agrees_with_its_form(tmp_path):
    draw, wanted = random.Random(1), {}
    for form in (form for form in vars(ops).values() if isinstance(form, ops.Form)):
        count = 3 if "count" in form.parameters else 0
        data = [0] * (2 * count if form is ops.READ_REGS else count)
        for pick in (max, draw.randint):
            args = [count if p == "count" else pick(1, form.fields[p].max) for p in form.parameters]
            call = f"{form.macro}({', '.join(f'{arg}U' for arg in args)})"
            wanted[call] = form.encode(args, data)[: form.size]
    assert len(wanted) > 20
    assert dict(zip(wanted, words_in_c(wanted, tmp_path), strict=True)) == wanted


def test_register_macros_agree_with_the_devices(tmp_path):
    wanted = {
        "NPU_S2MM": hw.Direction.S2MM,
        "NPU_MM2S": hw.Direction.MM2S,
        "NPU_ADDRESS(127, 31, 0x1D004)": tile_address(127, 31) + 0x1D004,
        f"NPU_ROW_OF({tile_address(127, 17) + 0xFFFFF}U)": 17,
        "NPU_CONTROL_RESET": hw.CONTROL_FIELDS["reset"].mask,
        "NPU_CONTROLLER_ID(27)": 27 << hw.CONTROLLER_ID.shift,
        "NPU_CONTROLLER_ID_MASK": hw.CONTROLLER_ID.mask,
        "NPU_TOKEN_IF(1)": hw.MEM.queue_fields["token"].mask,
        "NPU_START_BD_MASK": hw.MEM.queue_fields["start_bd"].mask,
        "NPU_TOKEN | NPU_REPEAT(201) | NPU_START_BD(47)": pack(
            hw.MEM.queue_fields, token=1, repeat=201, start_bd=47
        ),
    }
    for queue in DEVICES["xcve3858"].shim.queues:
        waiting = f"NPU_STATUS_WAITING_MAX({queue.depth}U) << NPU_STATUS_WAITING_SHIFT"
        wanted[f"{waiting} | NPU_STATUS_BUSY"] = queue.busy_mask
        wanted[f"NPU_STATUS_FULL({queue.depth}U)"] = queue.full_mask
        wanted["NPU_STATUS_OVERFLOW"] = queue.status_fields["overflow"].mask
    assert dict(zip(wanted, *words_in_c([", ".join(wanted)], tmp_path), strict=True)) == wanted


def test_a_template_lists_the_words_that_are_computed():
    n, template = Var("n", 0, 7), Template()
    template.extend([ops.Op(ops.WRITE, (0x100, 1))], None)
    template.extend([ops.Op(ops.BLOCKWRITE, (0, n * 32, 2), (5, n))], None)
    template.extend([ops.Op(ops.WAIT, (1, n, 0, 0, 1, 1))], None)
    holes = [(hole.word, hole.op, hole.field) for hole in template.holes()]
    assert holes == [(8, 1, "register"), (11, 1, DATA), (14, 2, "row")]
    assert template.words == 16


@pytest.mark.parametrize("seed", range(4))
def test_one_record_serves_queues_of_two_depths(seed, monkeypatch):
    """The harness holds the C against the Python builder, which has its own record."""
    monkeypatch.setattr("codegen.analysis.phases.MOST_PHASES", 0)  # The C must keep the records.
    draw, body = random.Random(seed), ""
    for k in range(8):
        on, token = ("%shim, S2MM, 0", "%shim, MM2S, 0")[k % 2], draw.random() < 0.3
        body += task(f"t{k}", on=on, issue_token=token) + start(f"t{k}")
        body += wait(f"t{k}") if token and draw.random() < 0.3 else ""
        body += free(f"t{k}")
    built = Compiled(design(loop(body), "%host: memref<4096xi32>, %n: index", device="xcve3858"))
    assert "#define NPU_MOST_TASKS 17U" in built.c
    assert built(12).status == "NPU_OK"

"""Short ways to write small designs, and to look at the streams that they give."""

import tempfile
import warnings
from pathlib import Path

import codegen

HOST = "%host : memref<4096xi32>"
ARGUMENTS = "%host: memref<4096xi32>, %n: index, %flag: i1, %x: i32, %y: i64"
DECLARATIONS = """\
%shim = aie.tile(0, 0)
%shim1 = aie.tile(1, 0)
%mem = aie.tile(1, 1)
%west = aie.tile(0, 1)
%core = aie.tile(1, 2)
%l2 = aie.buffer(%mem) {address = 256 : i32, sym_name = "l2"} : memref<8192xi32>
%l2_west = aie.buffer(%west) {address = 512 : i32} : memref<64xi32>
%l1 = aie.buffer(%core) {address = 1024 : i32, sym_name = "l1"} : memref<1024xi32>
%full = aie.lock(%mem, 3)
%empty = aie.lock(%mem, 4)
aie.shim_dma_allocation @in(%shim, MM2S, 0)
aie.shim_dma_allocation @out(%shim, S2MM, 0)
"""


def design(body, arguments=ARGUMENTS, extra="", device="npu2"):
    return f"""aie.device({device}) {{
{DECLARATIONS}{extra}
aie.runtime_sequence({arguments}) {{
%c0 = arith.constant 0 : index
%c1 = arith.constant 1 : index
%zero = arith.constant 0 : i32
%one = arith.constant 1 : i32
{body}
}}
}}
"""


def task(name, bd="offset = 0 len = 64", on="%shim, MM2S, 0", buffer=HOST, bds=1, **attributes):
    """A configure on one line. `bd` may end in `) {attributes`, and `on` in `) repeat ...`."""
    descriptor = f"aie.dma_bd({buffer} {bd}{'}' if '{' in bd else ')'}"
    blocks = "".join(f" aie.next_bd ^b{k} ^b{k}: {descriptor}" for k in range(1, bds))
    given = ", ".join(f"{key} = {str(value).lower()}" for key, value in attributes.items())
    head = on if ")" in on else f"{on})"
    return (
        f"%{name} = aiex.dma_configure_task({head} {{ {descriptor}{blocks} aie.end }} {{{given}}}\n"
    )


def token_task(name, *args, **options):
    return task(name, *args, issue_token=True, **options)


def _each(op):
    return lambda *names: "".join(f"aiex.dma_{op}_task(%{name})\n" for name in names)


start, wait, free = map(_each, ("start", "await", "free"))


def loop(body, upper="%n", carry=""):
    """`carry` is `result param init`."""
    if not carry:
        return f"scf.for %i = %c0 to {upper} step %c1 {{\n{body}}}\n"
    result, param, init = carry.split()
    head = f"%{result} = scf.for %i = %c0 to {upper} step %c1 iter_args(%{param} = %{init})"
    return f"{head} -> (index) {{\n{body}}}\n"


def give(name):
    return f"scf.yield %{name} : index\n"


def branch(then, otherwise="", result=""):
    head = f"%{result} = scf.if %flag -> (index)" if result else "scf.if %flag"
    return f"{head} {{\n{then}}} else {{\n{otherwise}}}\n"


def memcpy(sizes="1, 1, 1, 64", strides="0, 0, 0, 1", id=0, to="in", offsets="0, 0, 0, 0", more=""):
    return (
        f"aiex.npu.dma_memcpy_nd(%host[{offsets}][{sizes}][{strides}])"
        f" {{id = {id} : i64, metadata = @{to}{more}}} : memref<4096xi32>\n"
    )


def writebd(column=0, row=0, **given):
    names = """bd_id buffer_length buffer_offset enable_packet out_of_order_id packet_id packet_type
        d0_size d0_stride d1_size d1_stride d2_size d2_stride iteration_current iteration_size
        iteration_stride next_bd use_next_bd valid_bd lock_rel_val lock_rel_id lock_acq_enable
        lock_acq_val lock_acq_id"""
    fields = {"column": column, "row": row, **dict.fromkeys(names.split(), 0), **given}
    return f"aiex.npu.writebd {{{', '.join(f'{k} = {v} : i32' for k, v in fields.items())}}}\n"


def marked(text, mark="// here"):
    """The number of the line that has the mark."""
    (line,) = (k for k, content in enumerate(text.splitlines(), 1) if mark in content)
    return line


def here(text, mark="// here"):
    """Marks the first line of the text."""
    return text.replace("\n", f" {mark}\n", 1)


def stream(text, *args, **options):
    """The words of a design, built without a C compiler. Warnings are passed over."""
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore", codegen.CodegenWarning)
        source = Path(folder, "design.mlir")
        source.write_bytes(text if isinstance(text, bytes) else text.encode())
        return list(memoryview(codegen.build_txn(source, args, **options)).cast("I"))


def constant(body, extra="", device="npu2", **options):
    """The ops of a sequence that has no scalars."""
    return ops(stream(design(body, "%host: memref<4096xi32>", extra, device), **options))


def ops(words):
    assert words[3] == 4 * len(words)
    found, at = [], 4
    while at < len(words):
        code = words[at] & 0xFF
        size = {6: 1, 8: 4, 10: 4, 12: 3}.get(code)
        size = size or words[at + {0: 5, 1: 3, 3: 6, 4: 6}.get(code, 1)] // 4
        found.append(words[at : at + size])
        at += size
    assert len(found) == words[2]
    return found


def descriptors(found):
    """The id and words of each descriptor that is written."""
    return [((op[2] & 0xFFF) // 32, op[4:]) for op in found if op[0] == 1]


def ids(found):
    return [id for id, _ in descriptors(found)]


def pushes(found):
    """The values written to task queues."""
    queues = range(0x1D204, 0x1D220, 8), range(0xA0604, 0xA0660, 8), range(0x1DE04, 0x1DE20, 8)
    return [op[4] for op in found if op[0] == 0 and any(op[2] & 0xFFFFF in q for q in queues)]


def outline(found):
    """One letter an op: Block write, Address patch, Write, Mask write, Poll, Token wait."""
    return "".join({1: "B", 0x81: "A", 0: "W", 3: "M", 4: "P", 0x80: "T"}[op[0]] for op in found)

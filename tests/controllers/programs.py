"""Small sequences for several controllers."""

import textwrap

HEAD = """from codegen.lang import *
design = Design("xcve3858")
gate, other = design.barrier("gate"), design.barrier("other")
send, out = design.shim(0).mm2s(0), design.memtile(0).buffer("out", i32, 8, address=0)
@design.sequence(controllers={controllers}, columns_per_controller=2)
def sequence(data: Buffer[i32, 64], n: Scalar[i32, 0:9]):
    me = controller_id()
"""


def program(body, controllers=3):
    return HEAD.format(controllers=controllers) + textwrap.indent(body, "    ")


TRY = "gate.arrive()\nok = gate.try_wait(0, ticks=50)\n"

RETRY = "count = 0\nwhile not gate.try_wait(0, ticks=50):\n    count = (count + 1) & 7\n"

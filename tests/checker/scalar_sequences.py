"""Small sequences whose scalars decide their transfers."""


def sequence(body, scalars="n: i32"):
    lines = "".join(f"    {line}\n" for line in body)
    return (
        "from codegen.lang import *\ndesign = Design('npu2')\n"
        "feed = design.tile(0, 0).mm2s(0)\n@design.sequence\n"
        f"def run(data: Buffer[i32, 4096], {scalars}):\n{lines}"
    )


def send(words):
    return f"feed.start(data[:{words}], token=True).wait()"

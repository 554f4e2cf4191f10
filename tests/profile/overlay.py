"""The six-stamp overlay, its settings in each form, and what a CT script holds."""

import json
import re
import warnings

import codegen

PORTS = "{1,1:2},{5,1:1},{5,1:2},{9,1:1},{9,1:2},{13,1:1},{13,1:2},{17,1:1},{17,1:2},{21,1:1}"
METRIC = "tile_based_memory_tile_metrics=all:input_ports"
NO_SHIMS = "tile_based_interface_tile_metrics=all:off"
LIST = f"memory_tile_input_ports={PORTS}"


OURS, PLUGIN = "dtrace_control_file_path=run.ct", "aie_dtrace=true"


def ini(*lines, blob=None, debug=OURS):
    inline = "" if blob is None else f"profiling_runtime_config={as_blob(blob)}\n"
    return f"[Debug]\n{debug}\n{inline}[AIE_dtrace_settings]\n" + "\n".join(lines) + "\n"


def as_blob(fields):
    return fields if isinstance(fields, str) else json.dumps({"control_instrumentation": fields})


def assembly(folder, stamps=6, layers=2):
    """The boundaries are in lines 3, 5 and so on."""
    folder.mkdir(exist_ok=True)
    body = "; SAVE_TIMESTAMPS in a comment\n  SAVE_TIMESTAMPS 7\n" * layers
    for k in range(stamps):
        (folder / f"aie_runtime_control{k or ''}.asm").write_text(
            f".attach_to_group {4 * k}\n{body}"
        )
    return folder


def script(folder, settings, target="xcve3858", columns=24, **more):
    """The text, and the warnings."""
    (folder / "xrt.ini").write_bytes(settings if isinstance(settings, bytes) else settings.encode())
    if "asm" not in more:
        more["asm"] = assembly(folder / f"asm{columns}", columns // 4)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        text = codegen.profile_ct(folder / "xrt.ini", target=target, columns=columns, **more)
    return text, [item.message.args[0] for item in caught]


def writes(text):
    found = re.findall(r"^ +write_reg\((0x[0-9a-f]{10}), (0x[0-9a-f]{8})\)$", text, re.MULTILINE)
    return [(int(address, 16), int(value, 16)) for address, value in found]


def reads(text):
    """Those of each probe."""
    blocks = re.findall(r"^jprobe:\S+\n\{\n(.*?)^\}", text, re.MULTILINE | re.DOTALL)
    return [[int(address, 16) for address in re.findall(r"read_reg\((\w+)\)", b)] for b in blocks]


def metadata(text):
    return json.loads(text.split("_BEGIN")[1].split("# COUNTER")[0].replace("#", ""))


def memtile_columns(text):
    return sorted({address >> 25 for address, _ in writes(text) if address >> 20 & 31})

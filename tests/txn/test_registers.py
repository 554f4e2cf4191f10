"""The register decoder. The addresses are those of the register manuals."""

import pytest

from codegen.devices import DEVICES
from codegen.devices.registers import decode, decode_block, pack, register_name, unpack


@pytest.mark.parametrize(
    ("device", "address", "name"),
    [
        ("npu2", 0x0201D1FC, "shim (1, 0) BD 15 word 7"),
        ("npu2", 0x0001D208, "shim (0, 0) S2MM 1 control"),
        ("npu2", 0x001A065C, "memtile (0, 1) MM2S 5 queue"),
        ("npu2", 0x0021DF14, "core tile (0, 2) MM2S 1 status"),
        ("npu2", 0x0021D018, "core tile (0, 2) register 0x1d018"),
        ("npu2", 0x0001D002, "shim (0, 0) register 0x1d002"),
        ("xcve3858", 0x00009050, "shim (0, 0) BD 1 word 8"),
        ("xcve3858", 0x00000010, "shim (0, 0) lock 1"),
    ],
)
def test_names(device, address, name):
    assert register_name(DEVICES[device], address) == name


@pytest.mark.parametrize("address", [0x1CFF0, 0x1D1F8, 0x1D1FA, 0x21D010, 0x1A05F0])
def test_a_block_has_the_named_registers_of_its_words(address):
    device = DEVICES["npu2"]
    each = [(k, decode(device, address + 4 * k)) for k in range(20)]
    assert decode_block(device, address, 20) == [item for item in each if item[1].fields]


def test_fields_are_packed_and_unpacked():
    fields = decode(DEVICES["npu2"], 0x1D214).fields
    assert pack(fields, token=1, repeat=3, start_bd=9) == 0x80030009
    assert unpack(fields, 0x80030009) == {"token": 1, "repeat": 3, "start_bd": 9}

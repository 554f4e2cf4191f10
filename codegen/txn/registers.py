"""The old name of the register decoder."""

from types import SimpleNamespace

from codegen.devices import Device
from codegen.devices.registers import decode, tile_name


def find_register(address: int, device: Device) -> tuple[str, SimpleNamespace]:
    return tile_name(device, address), SimpleNamespace(name=str(decode(device, address)))

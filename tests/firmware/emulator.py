"""Builds firmware images with the project's Makefile, and runs them under Unicorn on the model."""

import struct
import sys
from typing import NamedTuple

import unicorn
from elftools.elf.elffile import ELFFile
from unicorn import arm_const

from codegen.diag import Report
from codegen.ir.design import HostBuffer
from codegen.sim.dispatch import Job
from codegen.sim.hosts import Host
from codegen.sim.source_map import SourceMap
from tests.support.harness import ROOT, run

ARRAY, TIMER, RAM_BYTES = 0x40000000, 0x30000000, 256 << 10
PROCESSORS = {
    "EM_ARM": (unicorn.UC_ARCH_ARM, unicorn.UC_MODE_ARM),
    "EM_AARCH64": (unicorn.UC_ARCH_ARM64, unicorn.UC_MODE_ARM),
    "EM_RISCV": (unicorn.UC_ARCH_RISCV, unicorn.UC_MODE_RISCV32),
}
OK, TIMEOUT = 0, 20
_PAINT = 0xA5
_MOST_ACCESSES = 1_000_000


def make(out, *settings):
    folder = ROOT / "examples/firmware"
    return run("make", "-j4", "-C", folder, f"PYTHON={sys.executable}", f"OUT={out}", *settings)


class Outcome(NamedTuple):
    status: int
    line: int
    address: int
    value: int
    recovery_status: int
    accesses: list[tuple[str, int]]
    """`read` or `write` with an array address, and `idle` with 0."""
    ticks: int
    stack_bytes: int


class Image:
    def __init__(self, path):
        with open(path, "rb") as file:
            elf = ELFFile(file)
            self.processor = PROCESSORS[elf["e_machine"]]
            self.segments = [(s["p_paddr"], s.data()) for s in elf.iter_segments("PT_LOAD")]
            symbols = elf.get_section_by_name(".symtab").iter_symbols()
            self.symbols = {symbol.name: symbol["st_value"] & ~1 for symbol in symbols}

    def run(self, model, arrays, scalars, budget=1 << 20, recovers=False, first_tick=0):
        """One dispatch of the model, with this image as its controller."""
        sim, found = model._sim, []
        addresses = map(sim.handle.lib.npu_model_host_address, range(len(arrays)))
        words = [value % (1 << 64) for value in (*addresses, *scalars)]
        request = struct.pack("<8QII", *words, *[0] * (8 - len(words)), budget, recovers)

        def control(context):
            found.append(self._emulate(context.handle, request, budget, first_tick))

        hosts = [Host(HostBuffer(f"%{k}", k, None), array) for k, array in enumerate(arrays)]
        sim.dispatch(Job("image", control, hosts, SourceMap(sim.loc)), model._config(), Report())
        return found[0]

    def _emulate(self, handle, request, budget, first_tick):
        machine, symbols, accesses = unicorn.Uc(*self.processor), self.symbols, []
        if self.processor[0] == unicorn.UC_ARCH_ARM:
            machine.ctl_set_cpu_model(arm_const.UC_CPU_ARM_CORTEX_R5)
        machine.mem_map(0, RAM_BYTES)
        machine.mem_write(0, bytes([_PAINT]) * RAM_BYTES)
        for address, content in [*self.segments, (symbols["mailbox"], request + bytes(20))]:
            machine.mem_write(address, content)

        def note(kind, address, size=4):
            assert size == 4 and len(accesses) < _MOST_ACCESSES
            accesses.append((kind, address))

        def read(machine, address, size, _):
            note("read", address, size)
            return handle.read(address)

        def write(machine, address, size, value, _):
            note("write", address, size)
            handle.write(address, value)

        def idle(*_):
            note("idle", 0)
            handle.sleep(budget // 16 + 1, budget // 4 + 1)

        def clock(*_):
            return (first_tick + handle.clock() - start) % (1 << 32)

        machine.mmio_map(ARRAY, 1 << 31, read, None, write, None)
        machine.mmio_map(TIMER, 4096, clock, None, None, None)
        at = symbols["board_idle"]
        machine.hook_add(unicorn.UC_HOOK_CODE, idle, begin=at, end=at)
        handle.take_control()
        start = handle.clock()
        machine.emu_start(symbols["board_start"], symbols["board_halt"])
        reply = struct.unpack("<5I", machine.mem_read(symbols["mailbox"] + len(request), 20))
        stack = machine.mem_read(symbols["bss_end"], symbols["stack_top"] - symbols["bss_end"])
        return Outcome(*reply, accesses, handle.clock() - start, len(stack.lstrip(bytes([_PAINT]))))

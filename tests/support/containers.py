"""Writes CDOs, PDIs, xclbins and full ELFs. It shares no definition with the readers."""

import struct

ON, PACKETS = 1 << 31, 1 << 30
# For a shim, a memtile and a core tile: the index of each bundle's first master and first slave.
PORTS = (
    {"Ctrl": (0, 0), "FIFO": (1, 1), "South": (2, 2), "West": (8, 10), "North": (12, 14)}
    | {"East": (18, 18), "Trace": (None, 22)},
    {"DMA": (0, 0), "Ctrl": (6, 6), "South": (7, 7), "North": (11, 13), "Trace": (None, 17)},
    {"Core": (0, 0), "DMA": (1, 1), "Ctrl": (3, 3), "FIFO": (4, 4), "South": (5, 5)}
    | {"West": (9, 11), "North": (13, 15), "East": (19, 19), "Trace": (None, 23)},
)


def words(*values):
    return struct.pack(f"<{len(values)}I", *values)


def summed(*values):
    return words(*values, ~sum(values) & 0xFFFFFFFF)


def placed(size, parts):
    """Gives `size` zeros, with each part at its offset."""
    data = bytearray(size)
    for offset, part in parts.items():
        data[offset : offset + len(part)] = part
    return bytes(data)


class Setup:
    """A configuration. A tile is (column, row), and a port is such as "North1"."""

    def __init__(self):
        self.commands = []

    def add(self, id, *payload):
        self.commands.append((id, payload))
        return self

    def write(self, tile, offset, value, mask=None):
        address = tile[0] << 25 | tile[1] << 20 | offset
        return (
            self.add(0x103, address, value)
            if mask is None
            else self.add(0x102, address, mask, value)
        )

    def block(self, tile, offset, values):
        return self.add(0x105, 0, tile[0] << 25 | tile[1] << 20 | offset, *values)

    def _index(self, tile, port, side):
        return PORTS[min(tile[1], 2)][port[:-1]][side] + int(port[-1])

    def switch(self, tile, offset, value):
        return self.write(tile, (0xB0000 if tile[1] == 1 else 0x3F000) + offset, value)

    def master(self, tile, port, value):
        return self.switch(tile, 4 * self._index(tile, port, 0), value)

    def connect(self, tile, slave, master):
        index = self._index(tile, slave, 1)
        return self.master(tile, master, ON | index).switch(tile, 0x100 + 4 * index, ON)

    def slot(self, tile, slave, slot, id, mask=31, arbiter=0, select=0):
        index = self._index(tile, slave, 1)
        self.switch(tile, 0x100 + 4 * index, ON | PACKETS)
        value = id << 24 | mask << 16 | 1 << 8 | select << 4 | arbiter
        return self.switch(tile, 0x200 + 16 * index + 4 * slot, value)

    def packet_master(self, tile, port, arbiter=0, selects=1, drop=False):
        return self.master(tile, port, ON | PACKETS | drop << 7 | selects << 3 | arbiter)

    def shim(self, column=0):
        """Gives MM2S 0 the port South3, S2MM 0 the port South2, and tokens a route."""
        tile = column, 0
        self.write(tile, 0x1F000, 1 << 10, 3 << 10).write(tile, 0x1F004, 1 << 4, 3 << 4)
        return self.slot(tile, "Ctrl0", 0, 15, 31, 5, 3).packet_master(tile, "South0", 5, 8)

    def lock(self, tile, id, value):
        return self.write(tile, (0x14000, 0xC0000, 0x1F000)[min(tile[1], 2)] + 16 * id, value)

    def bd(self, tile, id, address, length, take, give, next=None):
        """It takes 1 from a lock and gives 1 to another. A memtile's count from its west window."""
        link, goes_on = next or 0, next is not None
        if tile[1] == 1:
            locks = 1 << 31 | 1 << 24 | give << 16 | 1 << 15 | 127 << 8 | take
            fields = [length, link << 20 | goes_on << 19 | address // 4, 0, 0, 0, 0, 0, locks]
            return self.block(tile, 0xA0000 + 32 * id, fields)
        last = link << 27 | goes_on << 26 | 1 << 25 | 1 << 18 | give << 13 | 1 << 12 | 127 << 5
        return self.block(
            tile, 0x1D000 + 32 * id, [address // 4 << 14 | length, 0, 0, 0, 0, last | take]
        )

    def start(self, tile, channel, bd, repeat=0):
        s2mm, mm2s = ((0x1D200, 0x1D210), (0xA0600, 0xA0630), (0x1DE00, 0x1DE10))[min(tile[1], 2)]
        control = (mm2s if channel.startswith("MM2S") else s2mm) + 8 * int(channel[-1])
        return self.write(tile, control + 4, repeat << 16 | bd).write(tile, control, 1, mask=0)

    def core(self, tile):
        return self.block(tile, 0x20000, [0] * 300).write(tile, 0x32000, 1, mask=1)

    def cdo(self):
        body = []
        for id, payload in self.commands:
            is_long = len(payload) >= 255
            body += [255 << 16 | id, len(payload)] if is_long else [len(payload) << 16 | id]
            body += payload
        return summed(4, 0x4F4443, 0x200, len(body)) + words(*body)

    def pdi(self, transformed=False):
        data, header = self.cdo(), [0] * 31
        header[1], header[8] = len(data) // 4, 0x150 // 4
        partition = summed(*header)
        if transformed:
            runs, zone = [], []
            for id, payload in self.commands:
                if id == 0x105:
                    runs += [5, 1, *payload[:2], 4 * len(zone), len(payload) - 2]
                    zone += payload[2:]
                else:
                    runs += [id & 0xFF, 1, *payload]
            data = data[:20] + words(*runs, *zone)
            partition = partition[:112] + words(1, 4 * len(runs)) + partition[120:]
        start = words(0xDD, 0x11223344, 0x55667788, 0x99AABBCC)
        return start + summed(0x40000, 1, 0x24, 1, 0x34, *[0] * 26) + bytes(64) + partition + data

    def xclbin(self, columns=1):
        return xclbin({"MLIR_AIE:MLIRAIE": self.pdi()}, columns)


def through_memtile(length=16):
    """What the shim's MM2S 0 sends comes back to its S2MM 0, through one buffer of the memtile."""
    shim, mem, setup = (0, 0), (0, 1), Setup().shim()
    setup.lock(mem, 0, 1).bd(mem, 0, 0x80000, length, 64, 65, 0).bd(
        mem, 1, 0x80000, length, 65, 64, 1
    )
    setup.start(mem, "S2MM0", 0).start(mem, "MM2S0", 1)
    setup.connect(shim, "South3", "North1").connect(mem, "South1", "DMA0")
    return setup.connect(mem, "DMA0", "South2").connect(shim, "North2", "South2")


def through_core(length=16):
    """The same way leads through the core of tile (0, 2), which has a buffer on each side."""
    shim, mem, core, setup = (0, 0), (0, 1), (0, 2), Setup().shim()
    setup.lock(core, 0, 1).lock(core, 2, 1)
    setup.bd(core, 0, 0x400, length, 0, 1, 0).bd(core, 1, 0x2000, length, 3, 2, 1)
    setup.start(core, "S2MM0", 0).start(core, "MM2S0", 1)
    setup.connect(shim, "South3", "North1").connect(mem, "South1", "North1")
    setup.connect(core, "South1", "DMA0").connect(core, "DMA0", "South2")
    return setup.connect(mem, "North2", "South2").connect(shim, "North2", "South2").core(core)


def xclbin(kernels, columns=1):
    """`kernels` gives each name its PDI."""
    records, rest, layout = b"", struct.pack("<H", 1), words(len(kernels), 0)
    first = 184 + 96 * len(kernels)
    for k, (name, pdi) in enumerate(kernels.items()):
        at = first + len(rest)
        records += placed(96, {16: words(len(pdi), at + 104, 1, at)})
        rest += placed(96, {16: words(1, at + 96)}) + words(0x901 + k, 0) + pdi
        layout += placed(80, {0: words(7, 0x901 + k << 16), 16: name.encode()})
    head = placed(184, {32: words(columns), 40: words(1, first), 120: words(len(kernels), 184)})
    partition, start = head + records + rest, 0x1C8 + 80
    table = struct.pack("<I20xQQ", 8, start, len(layout))
    table += struct.pack("<I20xQQ", 32, start + len(layout), len(partition))
    size = start + len(layout) + len(partition)
    header = placed(0x1C8, {0: b"xclbin2\0" + b"\xff" * 4, 0x130: words(size), 0x1C0: words(2)})
    return header + table + layout + partition


def loading(id, stream):
    """Puts a LOADPDI before the ops of a stream."""
    first, second, ops, size = struct.unpack_from("<4I", stream)
    return words(first, second, ops + 1, size + 16, id << 16 | 8, 0, 0, 0) + stream[16:]


def full_elf(pdis, streams, columns=1):
    """`pdis` has the PDIs by their ids, and `streams` the streams by `kernel:instance`."""
    strings, symbols = b"\0", bytes(16)
    sections = [(f".pdi.{id}", 1, 0, 0, pdi) for id, pdi in pdis.items()]
    for k, (title, stream) in enumerate(streams.items()):
        kernel, instance = title.split(":")
        for name, info, section in (
            (f"_Z{len(kernel)}{kernel}PcPc", 0x22, 0),
            (instance, 0x21, 1 + 2 * k),
        ):
            symbols += struct.pack("<IIIBBH", len(strings), 0, 0, info, 0, section)
            strings += name.encode() + b"\0"
        sections.append((f".ctrltext.{k}", 1, 0, 0, stream))
        sections.append((f".group.{k}", 17, 3, 2 + 2 * k, words(1, 3 + len(sections))))
    sections.append(
        (".note.xrt.configuration", 7, 0, 0, words(4, 4, 6) + b"XRT\0" + words(columns))
    )
    sections = [(".strtab", 3, 0, 0, strings), (".symtab", 2, 2, 1, symbols), *sections]
    names = b"\0.shstrtab\0" + b"".join(name.encode() + b"\0" for name, *_ in sections)
    table, body = bytes(40), b""
    for name, kind, link, info, data in [(".shstrtab", 3, 0, 0, names), *sections]:
        at = names.index(name.encode() + b"\0")
        table += words(at, kind, 0, 0, 52 + len(body), len(data), link, info, 1, 0)
        body += data
    shape = 2, 1, 1, 0, 0, 52 + len(body), 0, 52, 0, 0, 40, len(table) // 40, 1
    return struct.pack("<16sHHIIIIIHHHHHH", b"\x7fELF\1\1\1\x45\x10", *shape) + body + table

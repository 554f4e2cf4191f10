"""Finds the channels and locks of a loaded design by the names that users give them."""

from __future__ import annotations

import re

from codegen.devices.tiles import Direction
from codegen.diag import Code, error_at
from codegen.ir.design import Channel
from codegen.sim.loader import LoadedDesign

_CHANNEL = re.compile(r"(\d{1,3}),(\d{1,3}),(S2MM|MM2S)(\d)", re.IGNORECASE).fullmatch
_LOCK = re.compile(r"(\d{1,3}),(\d{1,3}),(\d{1,3})").fullmatch


def find_channel(loaded: LoadedDesign, name: str, direction: Direction | None = None) -> Channel:
    named, key = loaded.configuration.channels, name.removeprefix("@")
    channel, loc = named.get(key) or named.get(f"{key}_shim_alloc"), loaded.configuration.loc
    if found := _CHANNEL("".join(name.split())):
        column, row, index = int(found[1]), int(found[2]), int(found[4])
        way, device = Direction[found[3].upper()], loaded.design.device
        if device.holds(column, row) and device.has_dma(column, row):
            tile = loaded.design.tile(column, row)
            channel = tile.channel(way, index) if index < tile.kind.channels else None
    if channel is None:
        names = f"one of {', '.join(list(named)[:12])}, or " if named else ""
        help = f"use {names}a position such as 0,0,MM2S0"
        raise error_at(Code.USAGE, loc, f"there is no channel {name!r}", help)
    if direction not in (None, channel.direction):
        message = f"{loaded.title(channel)} runs the wrong way for this"
        help = "a stand-in takes what MM2S channels send, and feeds S2MM channels"
        raise error_at(Code.USAGE, loc, message, help)
    return channel


def find_lock(loaded: LoadedDesign, name: str) -> tuple[int, int, int]:
    """Returns the lock's column, row and id."""
    device, key = loaded.design.device, name.lstrip("@%")
    places = [place for place, setting in loaded.locks.items() if setting.lock.name[1:] == key]
    if found := _LOCK("".join(name.split())):
        column, row, id = map(int, found.groups())
        if device.holds(column, row) and id < device.kind(row).locks:
            places = [(column, row, id)]
    if len(places) != 1:
        message, help = f"{name!r} does not name one lock", "give its name, or COLUMN,ROW,ID"
        raise error_at(Code.USAGE, loaded.configuration.loc, message, help)
    return places[0]

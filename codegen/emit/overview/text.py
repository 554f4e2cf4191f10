"""Lists the facts of a file for a terminal."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from codegen.diag.diagnostics import counted, printable
from codegen.emit.overview.facts import Facts
from codegen.support.tables import table_lines


def overview_lines(facts: Facts) -> Iterator[str]:
    return map(printable, _lines(facts))


def title(facts: Facts) -> str:
    width = f", {counted(facts['columns'], 'column')}" if facts["columns"] else ""
    return f"{facts['format']} for {facts['device'] or 'npu1 or npu2'}{width}"


def _lines(facts: Facts) -> Iterator[str]:
    yield title(facts)
    if facts.get("guessed"):
        yield "Places, channels, addresses and ids that the file leaves open are the model's own."
    kernels = [
        [k["name"], "" if k["id"] is None else f"id {k['id']:#x}", k["pdi"] or ""]
        for k in facts.get("kernels", ())
    ]
    yield from _section("kernels", kernels)
    yield from _section("sequences", [[f"@{name}"] for name in facts.get("sequences", ())])
    if "pdis" not in facts:
        yield from _array(facts)
    for pdi in facts.get("pdis", {}).values():
        lines = list(_array(pdi))
        yield from ("", f"== {pdi['name']}{'' if lines else ' configures nothing'}", *lines)


def _section(heading: str, rows: Sequence[Sequence[str]]) -> Iterator[str]:
    if rows:
        yield from ("", heading)
        yield from (f"  {line}" for line in table_lines(rows, range(len(rows[0]))))


def _array(facts: Facts) -> Iterator[str]:
    yield from _section("routes", [_route(route) for route in facts["routes"]])
    yield from _section("other routes", [_route(route) for route in facts["other_routes"]])
    if facts["channels"]:
        yield from ("", "started channels")
    for channel in facts["channels"]:
        yield from _channel(channel)
    locks: dict[str, list[str]] = {}
    for *tile, id, value in facts["locks"]:
        locks.setdefault(_tile(tile), []).append(f"lock {id} = {value}")
    yield from _section("locks that are not 0", [[t, ", ".join(of)] for t, of in locks.items()])
    sizes = {
        _tile(tile): f"{size:,} bytes of code" for *tile, size in facts.get("program_bytes", ())
    }
    cores = map(_tile, facts["cores_enabled"])
    yield from _section("cores", [[core, sizes.get(core, "")] for core in cores])
    yield from _section("cascades", [[_tile(a), "->", _tile(b)] for a, b in facts["cascades"]])
    data = [[_tile(tile), f"{size:,} bytes"] for *tile, size in facts.get("data_bytes", ())]
    yield from _section("initial data", data)


def _tile(place: Sequence[int]) -> str:
    return f"({place[0]}, {place[1]})"


def _end(end: Sequence[Any], channel: str) -> str:
    *tile, bundle, number = end
    return f"{_tile(tile)} {channel if bundle == 'DMA' else bundle} {number}"


def _route(route: Facts) -> list[str]:
    count, notes = route["switches"], []
    if count is not None:
        notes.append("1 switch" if count == 1 else f"{count} switches")
    if "packet_ids" in route:
        notes.append("packet " + " ".join(map(str, route["packet_ids"])))
        notes.append("header dropped" if route["drop_header"] else "header kept")
    if "ending" in route:
        notes.append(route["ending"].upper())
    arriving = "MM2S" if "ending" in route else "S2MM"
    return [_end(route["from"], "MM2S"), "->", _end(route["to"], arriving), ", ".join(notes)]


def _channel(channel: Facts) -> Iterator[str]:
    runs = "for ever" if channel["cyclic"] else counted(channel["repeat"] + 1, "run")
    token = ", then a token" if channel["token"] else ""
    yield f"  {_tile(channel['tile'])} {channel['direction']} {channel['channel']}, {runs}{token}"
    rows = [_step(step) for step in channel["chain"]]
    yield from (f"    {line}" for line in table_lines(rows, range(len(rows[0]))))


def _step(step: Facts) -> list[str]:
    if "words" not in step:
        return [f"BD {step['bd']}", "IS NOT VALID", ""]
    notes = []
    if "acquire" in step:
        id, value = step["acquire"]
        notes.append(
            f"takes {-value} from lock {id}" if value < 0 else f"awaits lock {id} = {value}"
        )
    if "release" in step:
        notes.append("adds {1} to lock {0}".format(*step["release"]))
    if "packet_id" in step:
        notes.append(f"packet {step['packet_id']}")
    notes += [
        f"{key} {step[key]}" for key in ("sizes", "strides", "pads", "iteration") if key in step
    ]
    if step["next"] is not None:
        notes.append(f"then BD {step['next']}")
    data = f"{counted(step['words'], 'word')} at {step['address']:#x}"
    return [f"BD {step['bd']}", data, ", ".join(notes)]

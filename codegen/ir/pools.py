"""What both the compiler and the interpreter say when no descriptor is free."""

from collections.abc import Iterable

from codegen.diag import Loc, Note


def holder_notes(holders: Iterable[tuple[int, str, Loc]]) -> list[Note]:
    """Takes each id with the name and the place of its holder, and gives a note for each place."""
    places: dict[int, tuple[Loc, str, list[str]]] = {}
    for id, name, loc in holders:
        counters = ", ".join(f"%{item.counter} = {item.value}" for item in loc.iterations)
        held = f"{id} ({counters})" if counters else str(id)
        places.setdefault(loc.offset, (loc, name, []))[2].append(held)
    return [
        (loc, f"{name} holds {'descriptors' if len(ids) > 1 else 'descriptor'} {', '.join(ids)}")
        for loc, name, ids in places.values()
    ]

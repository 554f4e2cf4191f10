"""Tables for a terminal."""

from collections.abc import Container, Iterator, Sequence


def table_lines(rows: Sequence[Sequence[str]], left: Container[int] = (0,)) -> Iterator[str]:
    """Aligns the columns whose numbers are in `left` to the left, and the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (
            cell.ljust(widths[k]) if k in left else cell.rjust(widths[k])
            for k, cell in enumerate(row)
        )
        yield "  ".join(cells).rstrip()

"""Plain tables for the terminal."""

from collections.abc import Sequence


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Columns are never cut or wrapped, so that paths can be copied and lines piped."""
    # Control characters in a user's text would be commands to the terminal.
    lines = [
        ["-" if cell is None else "".join(c if c.isprintable() else "?" for c in str(cell)) for cell in row]
        for row in (header, *rows)
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())

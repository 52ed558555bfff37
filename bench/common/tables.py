"""Markdown tables, printed row by row as they are measured."""

from collections.abc import Sequence


def heading(columns: Sequence[str]) -> str:
    return f"{row(columns)}\n|{'---|' * len(columns)}"


def row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


def print_heading(columns: Sequence[str]) -> None:
    print(heading(columns), flush=True)


def print_row(cells: Sequence[str]) -> None:
    print(row(cells), flush=True)

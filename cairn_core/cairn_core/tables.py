"""Text tables whose first column is a time: TUM's lists and trajectories, and EuRoC's CSV files."""

import csv
import math
from collections.abc import Callable, Iterator
from decimal import Decimal
from pathlib import Path
from typing import TypeVar

from cairn_core.errors import InputError
from cairn_core.text import read_text

Cell = TypeVar("Cell")

NANOSECONDS, SECONDS = 1, 1_000_000_000


def read_table(
    path: Path, columns: str, time_unit_ns: int, parse: Callable[[str], Cell]
) -> tuple[list[int], list[list[Cell]]]:
    """Each row's stamp in nanoseconds, and its other cells. `columns` names them all, between spaces."""
    stamps_ns: list[int] = []
    rows, width = [], len(columns.split())
    for line_number, cells in _lines(path):
        if not stamps_ns and cells[0][:1].isalpha():  # a title, or a header with no #
            continue
        try:
            if len(cells) != width:
                raise ValueError(f"it has {len(cells)} columns instead of {width}")
            stamps_ns.append(_stamp_ns(cells[0], time_unit_ns))
            rows.append([parse(cell) for cell in cells[1:]])
        except ValueError as error:
            raise InputError(f"{path}, line {line_number}: {error}. Write each row as: {columns}.") from error
    if not rows:
        raise InputError(f"{path} has no rows. Write each row as: {columns}.")
    if 2 * len(set(stamps_ns)) <= len(stamps_ns):
        raise InputError(
            f"{path} has only {len(set(stamps_ns))} different times in {len(rows)} rows, as after rounding "
            "by a spreadsheet. Export it again with every digit."
        )
    return stamps_ns, rows


def number(cell: str) -> float:
    try:
        if math.isfinite(value := float(cell)):
            return value
    except ValueError:
        pass
    raise ValueError(f"{cell[:40]!r} is not a number")


def _stamp_ns(cell: str, unit_ns: int) -> int:
    """A double would round today's times to a quarter of a microsecond."""
    if abs(number(cell)) * unit_ns >= 2**63:
        raise ValueError(f"{cell} is too large for a time in {'seconds' if unit_ns > 1 else 'nanoseconds'}")
    return round(Decimal(cell) * unit_ns)


def _lines(path: Path) -> Iterator[tuple[int, list[str]]]:
    for line_number, line in enumerate(read_text(path).splitlines(), 1):
        delimiter = next((mark for mark in ";," if mark in line), " ")
        line = line.replace("\t", " ").strip()
        try:
            cells = [
                cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            ]
        except csv.Error as error:
            raise InputError(
                f"{path}, line {line_number}: {error}. Check that it is the right file."
            ) from error
        while cells and not cells[-1]:
            cells.pop()
        if cells and not cells[0].startswith("#"):
            yield line_number, cells

"""Text tables with a time in each row: TUM's lists and trajectories, and EuRoC's CSV files."""

import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from itertools import chain, islice
from pathlib import Path
from typing import TypeVar

from cairn_core.errors import InputError
from cairn_core.table_layout import Columns, Layout, best_split, count_values, find_layout, is_row, split
from cairn_core.text import number, plain_numeral, read_text

Cell = TypeVar("Cell")

NANOSECONDS, SECONDS = 1, 1_000_000_000

_MOST_MB = 500  # an hour of an IMU at 1 kHz
_MOST_TITLES = 100  # lines above the first row, apart from comments
_HEADER_LINES = 10  # how far above the first row its header may be
_TIME = r"(t|ts|(field header |header )?(time ?)?stamp|time|(nano)?sec(ond)?s?)( n?s| sec)?"
_NS_PER = {"ns": NANOSECONDS, "us": 10**3, "ms": 10**6, "s": SECONDS}
_TODAY_NS = 10**17  # no smaller unit is in use, and in any larger one this is beyond all clocks
_NOT_ROWS = ("#", "%", "//", "._")  # comments, and macOS's shadows in a list of files


def read_table(
    path: Path, columns: Columns, time_unit_ns: int, parse: Callable[[str], Cell]
) -> tuple[list[int], list[list[Cell]]]:
    """Each row's stamp in nanoseconds, and its `columns`, which follow the time unless a header says not."""
    columns = {"seconds" if time_unit_ns == SECONDS else "nanoseconds": _TIME, **columns}
    remedy = f"Write each row as: {' '.join(columns)}."
    lines = read_text(path, _MOST_MB).rstrip("\0").split("\n")
    if (at := _first_row(lines, columns)) is None:
        raise InputError(f"{path} has no rows. {remedy}")
    stamps_ns: list[int] = []
    rows: list[list[Cell]] = []
    try:
        separator, cells = best_split(next(_filled(lines, at))[1])
        layout = find_layout(lines[max(at - _HEADER_LINES, 0) : at], len(cells), columns)
        unit_ns, (time_place, *places) = _time_unit_ns(layout, cells, time_unit_ns), layout.places
        for at, line in _filled(lines, at):  # noqa: B020 (an error names this line)
            cells = _cells(line, separator, layout, unfinished=bool(rows) and at == len(lines) - 1)
            if cells:
                stamps_ns.append(_stamp_ns(cells[time_place], unit_ns))
                rows.append([parse(cells[place]) for place in places])
    except ValueError as error:
        raise InputError(f"{path}, line {at + 1}: {error}. {remedy}") from error
    if 2 * len(set(stamps_ns)) < len(stamps_ns):
        raise InputError(
            f"{path} has only {len(set(stamps_ns))} different times in {len(rows)} rows, as after rounding "
            "by a spreadsheet. Export it again with every digit."
        )
    return stamps_ns, rows


def measured(cell: str) -> float:
    """NaN passes, as it does in a message: it is how a sensor says that it has no value."""
    try:
        return float(cell)
    except ValueError:
        if re.fullmatch(r"-?\d+([.,]\d{3}){2,}", cell):
            raise ValueError(f"{cell[:40]!r} has lost its decimal mark, as in a spreadsheet") from None
        return number(cell)


def _first_row(lines: list[str], columns: Columns) -> int | None:
    """Failing a sound one, a line that was meant as one, so that its fault is told."""
    top = list(islice(_filled(lines, 0), _MOST_TITLES))
    meant = (at for at, line in top if line[0].isdigit())
    return next(chain((at for at, line in top if is_row(line, columns)), meant), None)


def _filled(lines: list[str], start: int) -> Iterator[tuple[int, str]]:
    for at in range(start, len(lines)):
        if (line := lines[at].partition(" # ")[0].rstrip().lstrip(" ")) and not line.startswith(_NOT_ROWS):
            yield at, line


def _cells(line: str, separator: str, layout: Layout, unfinished: bool) -> list[str]:
    """None of a line that holds no value, such as a header again, or that a power cut left `unfinished`."""
    cells = split(line, separator)
    if len(cells) == layout.width and cells[layout.places[0]][:1].isdigit():
        return cells
    cells = best_split(line)[1]
    if not count_values(cells) or (unfinished and len(cells) < layout.width):
        return []
    if not max(layout.places) < len(cells) <= layout.width:
        raise ValueError(f"it has {len(cells)} columns instead of {layout.width}")
    return cells


def _time_unit_ns(layout: Layout, first_row: list[str], usual_ns: int) -> int:
    if odd := {"mm", "cm", "ft", "in"}.intersection(layout.units):
        raise ValueError(f"the header above gives lengths in {odd.pop()}; convert them to metres")
    if layout.places[0] < len(first_row) and number(first_row[layout.places[0]]) > _TODAY_NS:
        return NANOSECONDS
    return _NS_PER.get(layout.units[0], usual_ns)


def _stamp_ns(cell: str, unit_ns: int) -> int:
    """A double would round today's times to a quarter of a microsecond."""
    unit = "nanoseconds" if unit_ns == NANOSECONDS else "seconds"
    if abs(value := float(cell) if cell.isdecimal() else number(cell)) * unit_ns >= 2**63:
        raise ValueError(f"{cell[:40]} is too large for a time in {unit}")
    stamp_ns = unit_ns * (int(cell) if cell.isdecimal() else Decimal(plain_numeral(cell) if value else 0))
    if unit_ns == NANOSECONDS and stamp_ns % 1 and stamp_ns < 10 * SECONDS:
        raise ValueError(f"{cell[:40]} looks like a time in seconds; multiply the times by 1e9")
    return round(stamp_ns)

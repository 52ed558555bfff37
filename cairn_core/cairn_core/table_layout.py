"""How a table's lines part into cells, which lines are rows, and which cell is which column."""

import csv
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from cairn_core.text import plain_numeral

_SEPARATORS = ";\t| ,"  # the comma last, since it may be a decimal one
_PICTURE = r"\.(?i:png|jpe?g|tiff?|bmp|p[gp]m|webp|exr)"
_TIME_AND_PICTURE = re.compile(rf'(\S+)\s+([^\s",;|][^"]*{_PICTURE})')
_UNIT = re.compile(r"\s{0,4}[\[(]([^\])]{0,20})[\])]")
_MOST_CHARACTERS = 10_000  # of a line
_TELLING = 3  # columns that a line must name before it is more than a title with such words in it

Columns = dict[str, str]  # in the format's order: each one's name, and a pattern for what headers call it


class Layout(NamedTuple):
    width: int  # of a row, in cells
    places: list[int]  # of the columns, among those
    units: list[str]  # of the columns, where a header states them


def is_row(line: str, columns: Columns) -> bool:
    """As against a title or a header. A row may have a bad cell or two."""
    cells = best_split(line)[1]
    return 2 * count_values(cells) > len(columns) or any(map(_is_picture, cells))


def find_layout(titles: Sequence[str], width: int, columns: Columns) -> Layout:
    """From the lines above rows of `width` cells. A header that names every column may have any order."""
    splits = (_header_cells(line, separator) for line in titles for separator in _SEPARATORS)
    headers = [cells for cells in splits if len(cells) >= width]
    header = max(headers, key=lambda cells: (len(_named(cells, columns)), -len(cells)), default=[])
    named = _named(header, columns)
    if len(named) == len(columns) and (len(header) == width or min(named.values()) == 0):
        return Layout(len(header), list(named.values()), [header[at][1] for at in named.values()])
    misplaced = any(named.get(name, at) != at for at, name in enumerate(columns))
    if misplaced and len(header) == width and len(named) >= _TELLING:
        lacking = ", ".join(name for name in columns if name not in named)
        raise ValueError(f"the header above has another order of columns, and names none for {lacking}")
    return Layout(len(columns), list(range(len(columns))), [""] * len(columns))


def split(line: str, separator: str) -> list[str]:
    if separator == " " and (listed := _TIME_AND_PICTURE.fullmatch(line)):  # the name may have spaces
        return [listed[1].strip('"'), listed[2]]
    if '"' in line:
        line = line.replace("\t", " ") if separator == " " else line
        cells = next(csv.reader([line[:_MOST_CHARACTERS]], delimiter=separator, skipinitialspace=True))
    else:
        cells = line.split(separator.strip(" ") or None)
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def best_split(line: str) -> tuple[str, list[str]]:
    """The separator that leaves the most values and the least else, and the cells."""
    splits = [(separator, split(line[:_MOST_CHARACTERS], separator)) for separator in _SEPARATORS]
    return max(splits, key=lambda option: (count_values(option[1]), -len(option[1])))


def count_values(cells: list[str]) -> int:
    """Numbers, and names of pictures."""
    count = 0
    for cell in cells:
        count += _is_picture(cell)
        with suppress(ValueError):
            float(plain_numeral(cell))
            count += 1
    return count


def _is_picture(cell: str) -> bool:
    return bool(re.search(_PICTURE + "$", cell))


def _header_cells(line: str, separator: str) -> list[tuple[str, str]]:
    """Each one's words and unit: `w_RS_S_x [rad s^-1]` is ("w rs s x", "rads^-1")."""
    glued = _UNIT.sub(lambda unit: "[" + unit[1].replace(" ", ""), line[:_MOST_CHARACTERS].lower())
    parts = (cell.partition("[") for cell in split(glued.lstrip("#% "), separator))
    return [(re.sub(r"[\W_]+", " ", name).strip(), unit.strip(",;|")) for name, _, unit in parts]


def _named(header: list[tuple[str, str]], columns: Columns) -> dict[str, int]:
    """The places of the columns that exactly one cell names."""
    places = {
        name: [at for at, (words, _) in enumerate(header) if re.fullmatch(pattern, words)]
        for name, pattern in columns.items()
    }
    return {name: found[0] for name, found in places.items() if len(found) == 1}

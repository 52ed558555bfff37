"""The table of picked points, as a spreadsheet or an editor saves it. Its header names the frame."""

import csv
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from cairn_core.errors import InputError
from cairn_core.text import may_be_thousands, number, read_text

FRAMES = {"elevation": "xy", "blender": "xyz", "obj": "xyz", "map": "xyz"}
MAX_ROWS = 200

_MOST_TITLES = 100  # lines above the header
_PIXEL = ("projector_x", "projector_y")
_HEADERS = (
    "Its header must name projector_x and projector_y, and the point by one of: elevation_x, elevation_y "
    "(pixels of elevation.png); blender_x, blender_y, blender_z (metres as Blender shows them, z up); obj_x, "
    "obj_y, obj_z (metres as in mesh.obj, y up); map_x, map_y, map_z (from `cairn view`)."
)
_UNIT = re.compile(r"[\s_]*[(\[]?(?<![a-z])(px|pixels?|m|metres|meters)[)\]]?$")
_SUMMARY = re.compile(r"(?i)(grand |sub-?)?(totals?|sum|summe|gesamt|average|mean):?")  # a spreadsheet's row


class Row(NamedTuple):
    name: str
    frame: str
    place: list[float]  # in that frame
    wall: int  # of an elevation's pixel, from 1
    pixel: list[float]


def read_rows(path: Path) -> tuple[list[Row], list[str]]:
    """And the names of the points that have no projector pixel yet."""
    rows: list[Row] = []
    waiting: list[str] = []
    records = list(_records(path))
    for line, cells in records:
        name = _name(cells) or f"on line {line}"
        frames = [frame for frame in FRAMES if any(cells.get(f"{frame}_{axis}") for axis in "xyz")]
        if not (rows or waiting or re.search(r"\d", "".join(cells.values()))):  # units, under the header
            continue
        if not any(cells.get(column) for column in _PIXEL):
            waiting += [name] * bool(frames)
            continue
        try:
            if len(frames) != 1:
                raise ValueError(f"it gives the point in {len(frames)} frames instead of one")
            columns = [f"{frames[0]}_{axis}" for axis in FRAMES[frames[0]]]
            *place, x, y = (_number(cells, column, records) for column in (*columns, *_PIXEL))
            wall = number(cells.get("wall", "").lower().removeprefix("wall") or "1")
        except ValueError as error:
            raise InputError(f"{path}, line {line}: {error}. Correct that row.") from error
        rows.append(Row(name, frames[0], place, round(wall), [x, y]))
        if len(rows) > MAX_ROWS:
            raise InputError(
                f"{path} has over {MAX_ROWS} points. Keep at most that, spread over the picture."
            )
    return rows, waiting


def _records(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """The rows under the header, by their line's number."""
    lines = read_text(path).splitlines(keepends=True)
    try:
        skipped, delimiter, header = _header(path, lines)
        reader = csv.reader(lines[skipped:], delimiter=delimiter, skipinitialspace=True)
        for row in reader:
            cells, line = list(map(_tidied, row)), skipped + reader.line_num
            record = dict(zip(header, cells, strict=False))
            # A spreadsheet's point may well be called #1.
            remark = bool(cells) and cells[0].startswith("#") and not cells[0][1:].isdigit()
            summary = _SUMMARY.fullmatch(next(filter(None, cells), "")) or _SUMMARY.fullmatch(_name(record))
            if remark or summary or _columns(row)[: len(header)] == header:
                continue
            if any(cells[len(header) :]):
                raise InputError(
                    f"{path}, line {line}: it has more cells than the header. Write decimals with a point, "
                    "or part the cells with semicolons."
                )
            yield line, record
    except csv.Error as error:
        raise InputError(f"{path} is no table: {error}. Save the points as CSV.") from error


def _name(cells: dict[str, str]) -> str:
    return cells.get("name") or cells.get("point", "")


def _tidied(cell: str) -> str:
    return "".join(filter(str.isprintable, " ".join(unicodedata.normalize("NFKC", cell).split())))


def _header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    for skipped, line in enumerate(lines[:_MOST_TITLES], 1):
        for delimiter in ",;\t| ":
            header = _columns(
                next(csv.reader([line.lstrip("# ")], delimiter=delimiter, skipinitialspace=True), [])
            )
            named = any(all(f"{frame}_{axis}" in header for axis in axes) for frame, axes in FRAMES.items())
            if named and all(column in header for column in _PIXEL):
                if twice := [column for column in header if column and header.count(column) > 1]:
                    raise InputError(f"{path} has two columns called {twice[0]}. Remove or rename one.")
                return skipped, delimiter, header
    raise InputError(f"{path} does not say what its columns are. {_HEADERS}")


def _columns(cells: list[str]) -> list[str]:
    """`Projector X (px)` is `projector_x`, and so is `ProjectorX`."""
    names = (re.sub(r"[\W_]+", "_", _UNIT.sub("", cell.strip().lower())).strip("_") for cell in cells)
    return [re.sub(rf"^(projector|{'|'.join(FRAMES)})([xyz])$", r"\1_\2", name) for name in names]


def _number(cells: dict[str, str], column: str, records: list[tuple[int, dict[str, str]]]) -> float:
    in_pixels = column.startswith(("projector", "elevation"))
    if not (cell := cells.get(column)):
        raise ValueError(f"{column} is empty")
    text = (
        cell.lower().removesuffix("px" if in_pixels else "m").strip()
    )  # Blender copies a value with its unit
    if in_pixels and may_be_thousands(text) and len(text) <= len("12,345"):
        decimal = re.compile(rf"[0-9]{{3,}}[{text[-4]}][0-9]")
        if not any(decimal.match(other.get(column, "")) for _, other in records):
            raise ValueError(
                f"{column} is {cell}, which may be thousands or a decimal; write thousands with no mark"
            )
    try:
        return number(text)
    except ValueError:
        raise ValueError(
            f"{column} is {cell[:40]!r}, not a number of {'pixels' if in_pixels else 'metres'}"
        ) from None

"""Moves each straight step to where the photos show it. Stereo carries outlines a few pixels too far.

A step's front edge is a line in space, so every photo has a change of colour there. Anything behind it shifts
from photo to photo. Lengths are in cells.
"""

from itertools import pairwise

import numpy as np

from cairn_core.geometry import invert
from cairn_core.jit import kernel
from cairn_export.source import Source
from cairn_export.surface.photos import load_photo
from cairn_export.surface.straightening import find_lines
from cairn_export.surface.views import spread
from cairn_render.raster import Lens, lens_of, turned

_OUT, _IN = 4, 9  # how far an edge is sought, towards the lower side and the higher
_USUAL, _SPREAD = 1.5, 3.0  # of the shift into the higher side
_MIN_STEP = 2.0
_DEEP = 12
_STRETCH = 48  # a line is judged in stretches of this length, each averaged along itself to lose the texture
_STATIONS = 8
_MIN_COSINE = 0.7
_APART = 0.15  # of the viewing distance, between the photos
_GRAIN = 3.0  # levels of colour that say nothing
_CLEAR = 0.25  # how far an edge must stand out, in the log of its contrast


def placed(
    height: np.ndarray, points: np.ndarray, source: Source, map_from_cells: np.ndarray, distance_m: float
) -> np.ndarray:
    """`map_from_cells` is a similarity that takes column, row and height, as in the surfels' `points`."""
    height = height.copy()
    lines = [(axis, *line) for axis, found in enumerate(find_lines(height)) for line in found]
    if not lines:
        return height
    stretches, owners = _stretches(height, lines)
    evidence = _evidence(stretches, source, map_from_cells, distance_m)
    totals = np.zeros((len(lines), evidence.shape[1]))
    np.add.at(totals, owners, evidence)
    by_axis = [points[np.argsort(points[:, axis])][:, [axis, 1 - axis, 2]].T.copy() for axis in (0, 1)]
    for line, total in zip(lines, totals, strict=True):
        axis, column, first, last, sign = line
        image = height.T if axis else height
        room, side = _room(image[first : last + 1], column, sign), _side(image, line, by_axis[axis])
        _move(image[max(first - _IN, 0) : last + _IN + 1], column, sign, _shift(total, room, side))
    return height


def _evidence(
    stretches: np.ndarray, source: Source, map_from_cells: np.ndarray, distance_m: float
) -> np.ndarray:
    """For each stretch, the photos' sum at each shift, and last how many they are."""
    evidence = np.zeros((len(stretches), _OUT + _IN + 2))
    cell_m = float(np.linalg.norm(map_from_cells[:3, 0]))
    wall_from_map = invert(map_from_cells @ np.diag([1 / cell_m] * 3 + [1]))
    for index in spread(wall_from_map @ source.map_from_camera, distance_m, _APART):
        photo = load_photo(source, source.keyframes[index], distance_m / cell_m)
        camera = invert(source.map_from_camera[index]) @ map_from_cells
        _look(stretches, camera, lens_of(photo.view), photo.straightened(), photo.trust, evidence)
    return evidence


def _shift(evidence: np.ndarray, room: int, side: float | None) -> int:
    """Of a line, into its higher side: to a clear edge in the photos, or else to the surfels on its side."""
    scores, shifts = evidence[:-1] / max(evidence[-1], 1), np.arange(-_OUT, _IN + 1)
    # Where the side looks like the face, the far end of the side would win.
    low = -_OUT if side is None else max(-_OUT, min(round(side) - 3, room - 2))
    likely = scores - 0.25 * ((shifts - max(side or 0, _USUAL)) / _SPREAD) ** 2
    best = np.where((shifts >= low) & (shifts <= room), likely, -np.inf).argmax()
    clear = (
        evidence[-1] >= 2 and low < shifts[best] < room and scores[best] > np.quantile(scores, 0.3) + _CLEAR
    )
    return shifts[best] if clear else min(round(side or 0), room)


def _stretches(height: np.ndarray, lines: list[tuple]) -> tuple[np.ndarray, np.ndarray]:
    """(N, 3, 3): where each begins, its run, and a step into its higher side. And its line's number."""
    stretches, owners = [], []
    for number, (axis, column, first, last, sign) in enumerate(lines):
        tops = (height.T if axis else height)[:, column + (1 if sign > 0 else -2)]
        bounds = np.linspace(first + 1, last, 2 + (last - first) // _STRETCH).astype(int).tolist()
        for start, end in pairwise(bounds):
            top = np.sort(tops[start:end])[(end - start) // 2]
            stretch = [(column - 0.5, start, top), (0, end - start, 0), (sign, 0, 0)]
            stretches.append([(y, x, z) for x, y, z in stretch] if axis else stretch)
            owners.append(number)
    return np.array(stretches, float), np.array(owners)


def _side(image: np.ndarray, line: tuple, points: np.ndarray) -> float | None:
    """Where surfels lie on a deep step's side. `points` are (3, N): across (sorted), along, up."""
    _, column, first, last, sign = line
    back, front = sorted(image[(first + last) // 2, column - 1 : column + 1])
    if not _DEEP < front - back < 6 * _DEEP:
        return None
    bounds = np.sort(column - 0.5 + sign * np.array([-_OUT, _IN + 2])).astype(points.dtype)
    across, along, up = points[:, slice(*np.searchsorted(points[0], bounds))]
    on_it = (along > first) & (along < last) & (np.abs(up - (back + front) / 2) < 0.3 * (front - back))
    return (
        float(sign * (np.median(across[on_it]) - column + 0.5))
        if on_it.sum() > max(8, (last - first) / 3)
        else None
    )


def _room(rows: np.ndarray, column: int, sign: int) -> int:
    """How far an edge may move into its higher side: more at a deep step, but never to the next edge."""
    columns = np.clip(column - (sign < 0) + sign * np.arange(2 * _IN), 0, rows.shape[1] - 1)
    profile = np.median(rows[:: 1 + len(rows) // 9, columns], axis=0)
    lower = profile < profile[0] - _MIN_STEP
    step = np.median(np.abs(rows[:, column] - rows[:, column - 1]))
    return min(int(lower.argmax()) // 2 if lower.any() else _IN, int(np.clip(step / 3.3, 6, _IN)))


def _move(rows: np.ndarray, column: int, sign: int, shift: int) -> None:
    if sign < 0:
        rows, column = rows[:, ::-1], rows.shape[1] - column
    stepped = rows[:, column] - rows[:, column - 1] > _MIN_STEP / 2
    if shift > 0:
        rows[stepped, column : column + shift] = rows[stepped, column - 1, None]
    elif shift < 0:
        rows[stepped, max(column + shift, 0) : column] = rows[stepped, column, None]


@kernel
def _look(
    stretches: np.ndarray,
    camera: np.ndarray,
    lens: Lens,
    rgb: np.ndarray,
    trust: np.ndarray,
    evidence: np.ndarray,
) -> None:
    """Adds the log of the contrast at each shift, so an edge that all photos have wins."""
    profile = np.zeros((_OUT + _IN + 2, 3))
    out_x, out_y, out_z = turned(camera, (0.0, 0.0, 1.0))
    least = _MIN_COSINE * np.sqrt(out_x**2 + out_y**2 + out_z**2)
    for number in range(len(stretches)):
        start, run, step = stretches[number, 0], stretches[number, 1], stretches[number, 2]
        profile[:], whole = 0, True
        for sample in range(_STATIONS * len(profile)):
            along, across = (sample // len(profile) + 0.5) / _STATIONS, sample % len(profile)
            aside = across - _OUT - 0.5
            point = (
                start[0] + along * run[0] + aside * step[0],
                start[1] + along * run[1] + aside * step[1],
                start[2],
            )
            x, y, z = turned(camera, point)
            x, y, z = x + camera[0, 3], y + camera[1, 3], z + camera[2, 3]
            u, v = lens[0] * x / z + lens[2], lens[1] * y / z + lens[3]
            whole = (
                z > 0 and 0 <= u < rgb.shape[1] - 1 and 0 <= v < len(rgb) - 1 and trust[int(v), int(u)] > 0
            )
            whole = whole and -(x * out_x + y * out_y + z * out_z) > least * np.sqrt(x * x + y * y + z * z)
            if not whole:
                break
            for channel in range(3):
                profile[across, channel] += _between(rgb, u, v, channel)
        if whole:
            evidence[number, -1] += 1
            for shift in range(len(profile) - 1):
                contrast = 0.0
                for channel in range(3):
                    contrast += abs(profile[shift + 1, channel] - profile[shift, channel])
                evidence[number, shift] += np.log(_GRAIN + contrast / (3 * _STATIONS))


@kernel
def _between(rgb: np.ndarray, u: float, v: float, channel: int) -> float:
    """Bilinear."""
    column, row = int(u), int(v)
    top = (column + 1 - u) * rgb[row, column, channel] + (u - column) * rgb[row, column + 1, channel]
    bottom = (column + 1 - u) * rgb[row + 1, column, channel] + (u - column) * rgb[
        row + 1, column + 1, channel
    ]
    return top + (v - row) * (bottom - top)

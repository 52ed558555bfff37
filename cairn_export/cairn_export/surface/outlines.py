"""The outlines of a wall's openings and ledges, as closed shapes in an SVG that lies over the elevation."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from scipy.ndimage import find_objects

from cairn_export.surface.records import INFERRED
from cairn_export.surface.relief import STANDS_OFF_M, Relief, nearest

_COLOURS = {
    "wall": "#ffffff",
    "openings": "#00c8ff",
    "ledges": "#ffb000",
    "projections": "#ff4080",
    "unseen": "#a0a0a0",
}
_MIN_CELLS = 120
_STEP = 2.0  # cells of height that part two shapes
_WALL_SHARE = 0.015  # of all that is seen: a face so large, and no mere strip, is the wall itself
_WALL_WIDTH_M = 0.9


def find_outlines(relief: Relief) -> dict[str, list[np.ndarray]]:
    """By layer: (N, 2) polygons in the wall's frame, in metres."""
    seen = np.isfinite(relief.front_m)
    height = np.nan_to_num(relief.front_m / relief.cell_m, nan=-1e4)
    above = np.where(seen, height - _wall_level(height, seen, relief), 0)
    stands_off = above > 1.5 * STANDS_OFF_M / relief.cell_m
    ledges = (above > _STEP) & ~stands_off
    shapes = {
        "wall": _shapes(seen),
        "openings": _shapes(above < -2 * _STEP),
        "ledges": [shape for level in _levels(above, ledges) for shape in _shapes(level)],
        "projections": _shapes(stands_off),
        "unseen": _shapes(~seen & _enclosed(seen)),
    }
    return {name: [relief.metres(shape) for shape in layer] for name, layer in shapes.items()}


def write_svg(
    path: Path, outlines: dict[str, list[np.ndarray]], size_px: tuple[int, int], mm_per_px: float
) -> None:
    """Its units are the elevation's pixels, so that programs open both at one size."""
    width, height = size_px
    lines = [
        '<svg xmlns="http://www.w3.org/2000/svg" xmlns:inkscape="http://www.inkscape.org/namespaces/inkscape"'
        f' width="{width}" height="{height}" viewBox="0 0 {width} {height}">',
        f"<desc>{mm_per_px:g} mm per pixel</desc>",
    ]
    for name, shapes in outlines.items():
        style = f'fill="{_COLOURS[name]}" fill-opacity="0.2" stroke="{_COLOURS[name]}" stroke-width="2"'
        lines.append(f'<g id="{name}" inkscape:groupmode="layer" inkscape:label="{name}" {style}>')
        for number, shape_m in enumerate(shapes, 1):
            pixels = np.clip(shape_m * (1e3 / mm_per_px), 0, size_px)
            points = " ".join(f"{x:.1f},{height - y:.1f}" for x, y in pixels)
            lines.append(f'<polygon id="{name}-{number}" points="{points}"/>')
        lines.append("</g>")
    path.write_text("\n".join([*lines, "</svg>", ""]))


def _wall_level(height: np.ndarray, seen: np.ndarray, relief: Relief) -> np.ndarray:
    """The height of the nearest plain wall, so that a storey or a wing which steps back has its own."""
    even = seen & (cv2.morphologyEx(height, cv2.MORPH_GRADIENT, np.ones((3, 3))) < _STEP / 2)
    count, faces, boxes, _ = cv2.connectedComponentsWithStats(even.view(np.uint8), connectivity=4)
    _, _, widths, heights, areas = boxes.T
    glazed = np.bincount(faces[relief.state == INFERRED], minlength=count) > 0.3 * areas
    broad = np.minimum(widths, heights) * relief.cell_m > _WALL_WIDTH_M
    in_plane = np.bincount(faces[np.abs(height) < _STEP], minlength=count) > 0.5 * areas
    is_wall = in_plane & (areas > _MIN_CELLS) | broad & ~glazed & (areas > _WALL_SHARE * seen.sum())
    is_wall[0] = False
    for number, box in enumerate(find_objects(faces), 1):
        if is_wall[number] and not in_plane[number]:
            # A door lies behind all that is beside and above it, and a balcony's front before it.
            window = tuple(slice(max(side.start - 8, 0), side.stop + 8) for side in box)
            face = faces[window] == number
            rim = cv2.dilate(face.view(np.uint8), np.ones((15, 15))).view(bool) & ~face & even[window]
            rises = height[window][rim] - np.median(height[window][face])
            alone = len(rises) and max((rises > 2 * _STEP).mean(), (rises < -2 * _STEP).mean()) > 0.75
            is_wall[number] = not alone or areas[number] * relief.cell_m**2 > 20
    return nearest(np.where(is_wall[faces], height, np.float32(np.nan))) if is_wall.any() else 0 * height


def _levels(above: np.ndarray, ledges: np.ndarray) -> Iterator[np.ndarray]:
    """Masks of the ledges by how far they stand out, so that a sill is apart from its surround."""
    counts = np.bincount(above[ledges].astype(int), minlength=1).astype(np.float32)
    counts = cv2.GaussianBlur(np.pad(counts, (0, 3))[None], (5, 1), 0.8)[0]
    valleys = [
        k + 0.5 for k in range(int(_STEP) + 1, len(counts) - 3) if counts[k - 1] > counts[k] <= counts[k + 1]
    ]
    bands = np.digitize(above, valleys)
    for band in range(len(valleys) + 1):
        yield ledges & (bands == band)


def _enclosed(mask: np.ndarray) -> np.ndarray:
    pieces = cv2.connectedComponents((~mask).view(np.uint8), connectivity=4)[1]
    return pieces != pieces[0, 0]


def _shapes(mask: np.ndarray) -> list[np.ndarray]:
    """In cells, from the top left to the bottom right. What is nearly a rectangle becomes one."""
    mask = cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
    _, pieces, boxes, _ = cv2.connectedComponentsWithStats(mask, connectivity=4)
    shapes = []
    for number in np.flatnonzero(boxes[1:, cv2.CC_STAT_AREA] >= _MIN_CELLS) + 1:
        left, bottom, width, height, _ = boxes[number]
        piece = np.pad(pieces[bottom : bottom + height, left : left + width] == number, 1)
        shapes.append(_polygon(_enclosed(piece)) + np.array([left, bottom]) - 1)
    return sorted(shapes, key=lambda shape: (-(shape[:, 1].max() // 40), shape[:, 0].min()))


def _polygon(piece: np.ndarray) -> np.ndarray:
    """Along the cells' borders."""
    rows, columns = (np.flatnonzero(sums > sums.max() / 2) for sums in (piece.sum(1), piece.sum(0)))
    box = np.zeros_like(piece)
    box[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1] = True
    # An arch leaves two large spandrels of its box; noise leaves only crumbs.
    unlike = cv2.erode((box != piece).view(np.uint8), np.ones((7, 7), np.uint8))
    if unlike.sum() < 0.004 * box.sum() and (box != piece).sum() < 0.15 * box.sum():
        x, y = columns[[0, -1]] + (-0.5, 0.5), rows[[0, -1]] + (-0.5, 0.5)
        return np.column_stack([x[[0, 1, 1, 0]], y[[0, 0, 1, 1]]])
    corners = cv2.dilate(piece.view(np.uint8), np.ones((2, 2), np.uint8))  # those that a cell touches
    contour = max(cv2.findContours(corners, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0], key=len)
    polygon = cv2.approxPolyDP(contour, 1.6, closed=True)[:, 0].astype(float)
    for one in range(len(polygon)):  # the tracer cuts each inner corner by a cell
        other = (one + 1) % len(polygon)
        run = np.abs(polygon[other] - polygon[one])
        if 0 < run.min() <= 2 and run.max() > 4 * run.min():
            polygon[[one, other], run.argmin()] = polygon[[one, other], run.argmin()].mean()
    return polygon - 0.5

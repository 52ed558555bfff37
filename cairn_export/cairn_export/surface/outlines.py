"""The outlines of a wall's openings and ledges, as closed shapes in an SVG that lies over the elevation."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from cairn_export.surface.openings import MIN_CELLS, STEP, above_wall, arch, rectangle
from cairn_export.surface.rasters import enclosed
from cairn_export.surface.relief import STANDS_OFF_M, Relief

Shape = list[np.ndarray]  # an (N, 2) outline, then those of its holes

_COLOURS = {
    "wall": "white",
    "unseen": "gray",
    "ledges": "orange",
    "projections": "deeppink",
    "openings": "cyan",
}
_MIN_OPENING = 5 * MIN_CELLS
_MIN_LEDGE = 2.5  # cells out of the wall


def find_outlines(relief: Relief) -> dict[str, list[Shape]]:
    """By layer from the bottom up, in metres in the wall's frame."""
    seen = np.isfinite(relief.front_m)
    above = above_wall(relief.front_m / np.float32(relief.cell_m), relief.cell_m)
    openings, stands_off = enclosed(above < -2 * STEP), above > 1.5 * STANDS_OFF_M / relief.cell_m
    ledges = (above > _MIN_LEDGE) & ~stands_off & ~openings
    layers = {
        "wall": _shapes(enclosed(seen), _MIN_OPENING),
        "unseen": _shapes(~seen & enclosed(seen), _MIN_OPENING),
        "ledges": [shape for level in _levels(above, ledges) for shape in _shapes(level, MIN_CELLS)],
        "projections": _shapes(stands_off, _MIN_OPENING),
        "openings": _shapes(openings, _MIN_OPENING),
    }
    return {name: [[*map(relief.metres, shape)] for shape in layer] for name, layer in layers.items()}


def write_svg(
    path: Path, outlines: dict[str, list[Shape]], size_px: tuple[int, int], mm_per_px: float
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
        for number, shape in enumerate(shapes, 1):
            rings = [np.clip(ring_m * (1e3 / mm_per_px), 0, size_px) for ring_m in shape]
            points = [" ".join(f"{x:.1f},{height - y:.1f}" for x, y in ring) for ring in rings]
            if len(points) == 1:
                lines.append(f'<polygon id="{name}-{number}" points="{points[0]}"/>')
            else:
                lines.append(f'<path id="{name}-{number}" fill-rule="evenodd" d="M{"Z M".join(points)}Z"/>')
        lines.append("</g>")
    path.write_text("\n".join([*lines, "</svg>", ""]))


def _levels(above: np.ndarray, ledges: np.ndarray) -> Iterator[np.ndarray]:
    """Masks of the ledges by how far they stand out, so that a sill is apart from its surround."""
    counts = np.bincount(above[ledges].astype(int), minlength=1).astype(np.float32)
    counts = cv2.GaussianBlur(np.pad(counts, (0, 3))[None], (5, 1), 0.8)[0]
    valleys = [
        k + 0.5 for k in range(int(STEP) + 1, len(counts) - 3) if counts[k - 1] > counts[k] <= counts[k + 1]
    ]
    bands = np.digitize(above, valleys)
    for band in range(len(valleys) + 1):
        yield ledges & (bands == band)


def _shapes(mask: np.ndarray, least: int) -> list[Shape]:
    """In cells, from the top left to the bottom right; each covers `least` or more."""
    mask = cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
    _, pieces, boxes, _ = cv2.connectedComponentsWithStats(mask, connectivity=4)
    shapes = []
    for number in np.flatnonzero(boxes[1:, cv2.CC_STAT_AREA] >= least) + 1:
        left, bottom, width, height, _ = boxes[number]
        piece = np.pad(pieces[bottom : bottom + height, left : left + width] == number, 1)
        whole = enclosed(piece)
        holes = _shapes(whole & ~piece, _MIN_OPENING) if whole.sum() >= piece.sum() + _MIN_OPENING else []
        shapes.append(
            [ring + np.array([left, bottom]) - 1 for ring in (_polygon(whole), *(h[0] for h in holes))]
        )
    return sorted(shapes, key=lambda shape: (-(shape[0][:, 1].max() // 40), shape[0][:, 0].min()))


def _polygon(piece: np.ndarray) -> np.ndarray:
    """Along the cells' borders. What is nearly a rectangle or an arch becomes one."""
    if sides := rectangle(piece):
        (bottom, top), (left, right) = ((side.start - 0.5, side.stop - 0.5) for side in sides)
        return np.array([(left, bottom), (right, bottom), (right, top), (left, top)])
    if (outline := arch(piece)) is not None:
        return outline
    corners = cv2.dilate(piece.view(np.uint8), np.ones((2, 2), np.uint8))  # those that a cell touches
    contour = max(cv2.findContours(corners, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0], key=len)
    polygon = cv2.approxPolyDP(contour, 1.6, closed=True)[:, 0].astype(float)
    for one in range(len(polygon)):  # the tracer cuts each inner corner by a cell
        other = (one + 1) % len(polygon)
        run = np.abs(polygon[other] - polygon[one])
        if 0 < run.min() <= 2 and run.max() > 4 * run.min():
            polygon[[one, other], run.argmin()] = polygon[[one, other], run.argmin()].mean()
    return polygon - 0.5

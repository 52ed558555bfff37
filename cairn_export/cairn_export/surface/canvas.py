"""The picture that the UV square stands for: the elevations side by side, in order round the building."""

from bisect import bisect
from dataclasses import dataclass

import numpy as np

from cairn_core.errors import InputError
from cairn_core.geometry import transform_points
from cairn_export.site import Site, SiteWall

_ROUND_MM = (1, 2, 2.5, 4, 5, 6.25, 8, 10, 12.5, 20, 25, 40, 50, 100, 200, 500)  # each divides a metre
_OF_A_PHOTO_PIXEL = 0.7  # several photos together show a little more than one
_USUAL_SIDE_PX, _USUAL_WALL_PX = 16_384, 9e6  # what graphics cards take; and what bounds the memory
_MAX_SIDE_PX, _MAX_WALL_PX, _MIN_SIDE_PX = 65_000, 60e6, 16


@dataclass(frozen=True)
class Canvas:
    mm_per_px: float
    size_px: tuple[int, int]  # width and height
    sizes_px: list[tuple[int, int]]  # of each wall's elevation
    corners_px: list[tuple[int, int]]  # of each one's bottom left, from the canvas's


def lay_out(site: Site, focal_px: float, mm_per_px: float | None) -> Canvas:
    if mm_per_px is None:
        finest_mm = _OF_A_PHOTO_PIXEL * 1e3 * site.walls[0].distance_m / focal_px
        for size_mm in _ROUND_MM[max(bisect(_ROUND_MM, finest_mm) - 1, 0) :]:
            if _fits(canvas := _laid(site, size_mm), _USUAL_SIDE_PX, _USUAL_WALL_PX):
                break
        return canvas
    main = site.walls[0]
    if not 0.01 < mm_per_px < 1e3 * min(main.width_m, main.height_m) / _MIN_SIDE_PX or not _fits(
        canvas := _laid(site, mm_per_px), _MAX_SIDE_PX, _MAX_WALL_PX
    ):
        raise InputError(
            f"A wall of {main.width_m:.1f} x {main.height_m:.1f} m cannot be drawn at {mm_per_px:g} mm per "
            f"pixel: an elevation has from {_MIN_SIDE_PX} pixels a side to {_MAX_WALL_PX / 1e6:.0f} million "
            f"in all. Leave out --mm-per-px, or choose nearer to {lay_out(site, focal_px, None).mm_per_px:g}."
        )
    return canvas


def _fits(canvas: Canvas, side_px: int, wall_px: float) -> bool:
    return max(canvas.size_px) <= side_px and all(w * h <= wall_px for w, h in canvas.sizes_px)


def _laid(site: Site, mm_per_px: float) -> Canvas:
    """Each wall keeps its own height, so a line drawn across the canvas is level on the building."""
    per_m = 1e3 / mm_per_px
    sizes_px = [(int(np.ceil(w.width_m * per_m)), int(np.ceil(w.height_m * per_m))) for w in site.walls]
    feet_m = np.array([wall.facade_from_wall[1, 3] for wall in site.walls])
    rows, columns, width = np.rint((feet_m - feet_m.min()) * per_m).astype(int).tolist(), {}, 0
    for number in _left_to_right(site.walls):
        columns[number], width = width, width + sizes_px[number][0]
    height = max(row + size[1] for row, size in zip(rows, sizes_px, strict=True))
    return Canvas(
        float(mm_per_px), (width, height), sizes_px, [(columns[k], row) for k, row in enumerate(rows)]
    )


def _left_to_right(walls: list[SiteWall]) -> list[int]:
    """A chain from the main wall, grown at whichever end has the nearer neighbour."""
    ends_m = np.array([transform_points(w.facade_from_wall, np.outer(w.ends_m, (1, 0, 0))) for w in walls])
    gaps_m = np.linalg.norm(ends_m[:, None, 1] - ends_m[None, :, 0], axis=2)  # from a right end to a left
    chain, rest = [0], list(range(1, len(walls)))
    while rest:
        after, before = gaps_m[chain[-1], rest], gaps_m[rest, chain[0]]
        if after.min() < before.min() + 1.0:
            chain.append(rest.pop(after.argmin()))
        else:
            chain.insert(0, rest.pop(before.argmin()))
    return chain

"""What a projector must show so that a picture on each elevation lands in its place."""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from cairn_core.jit import kernel
from cairn_export.projection.model import Layout, Model
from cairn_export.projection.projector import Projector
from cairn_export.projection.raster import Beams

# Eight places in a pixel, no two in a row, a column or a diagonal.
_SAMPLES = (np.column_stack([np.arange(8), [2, 4, 1, 7, 0, 6, 3, 5]]) - 3.5) / 8
_GAMMA = 2.2  # samples are averaged as light, or thin bright lines would look roped
_SKETCH_PX = 96
_FINEST = 2.0  # an artwork's pixels in one of the projector's, along a side


class Sheet(NamedTuple):
    """A picture on a wall."""

    bgr: np.ndarray
    layout: Layout


def lit_points(model: Model, projector: Projector) -> tuple[np.ndarray, np.ndarray]:
    """Points all over what the projector lights, and the index of each one's wall."""
    size_px = _SKETCH_PX, max(1, round(_SKETCH_PX * projector.size_px[1] / projector.size_px[0]))
    sketch = replace(projector, size_px=size_px)
    hits, nearness = Beams(sketch, model.vertices_m, model.triangles).cast()
    lit = hits >= 0
    points_m = sketch.position_m + sketch.beams(np.argwhere(lit)[:, ::-1]) / nearness[lit, None]
    return points_m, model.walls[hits[lit]]


def draw(
    model: Model, projector: Projector, sheets: dict[int, Sheet], lit: np.ndarray | None = None
) -> np.ndarray:
    """BGR. `sheets` are by the wall's index; `lit` is a mask of the triangles that may be lit."""
    width, height = projector.size_px
    beams = Beams(projector, model.vertices_m, model.triangles)
    light = np.zeros((height, width, 3), np.float32)
    walls = model.walls if lit is None else np.where(lit, model.walls, np.int8(-1))
    points_m, owners = lit_points(model, projector)
    ranges_m = np.linalg.norm(points_m - projector.position_m, axis=1)
    sheets = {
        wall: _thinned(sheet, ranges_m[owners == wall] / projector.view.fx) for wall, sheet in sheets.items()
    }
    linear = np.linspace(0, 1, 256, dtype=np.float32) ** _GAMMA
    for place_px in _SAMPLES:
        hits, nearness = beams.cast(*place_px)
        corner, right, down = projector.beams(place_px + np.array([(0, 0), (1, 0), (0, 1)]))
        facade_from_beam = np.eye(4)
        facade_from_beam[:3] = np.column_stack([right - corner, down - corner, corner, projector.position_m])
        for wall, (bgr, layout) in sheets.items():
            _gather(
                hits, nearness, walls == wall, layout.pixel_from_facade @ facade_from_beam, bgr, linear, light
            )
    light /= len(_SAMPLES)
    return cv2.convertScaleAbs(light ** np.float32(1 / _GAMMA), alpha=255)


def _thinned(sheet: Sheet, footprints_m: np.ndarray) -> Sheet:
    """No finer than the samples can take in."""
    share = _FINEST * sheet.layout.m_per_px / np.quantile(footprints_m, 0.1) if len(footprints_m) else 1.0
    if share >= 1:
        return sheet
    width, height = (max(1, round(side * share)) for side in sheet.layout.size_px)
    return Sheet(
        cv2.resize(sheet.bgr, (width, height), interpolation=cv2.INTER_AREA),
        sheet.layout.resized(width, height),
    )


@kernel
def _gather(
    hits: np.ndarray,
    nearness: np.ndarray,
    chosen: np.ndarray,
    pixel_from_beam: np.ndarray,
    bgr: np.ndarray,
    linear: np.ndarray,
    light: np.ndarray,
) -> None:
    height, width, _ = bgr.shape
    across, down = pixel_from_beam[0], pixel_from_beam[1]
    for row in range(hits.shape[0]):
        for column in range(hits.shape[1]):
            if hits[row, column] < 0 or not chosen[hits[row, column]]:
                continue
            depth_m = 1 / nearness[row, column]
            x = (across[0] * column + across[1] * row + across[2]) * depth_m + across[3]
            y = (down[0] * column + down[1] * row + down[2]) * depth_m + down[3]
            if not (-1 < x < width and -1 < y < height):
                continue
            x, y = min(max(x, 0.0), width - 1.0), min(max(y, 0.0), height - 1.0)
            x0, y0 = int(x), int(y)
            x1, y1, s, t = min(x0 + 1, width - 1), min(y0 + 1, height - 1), x - x0, y - y0
            for k in range(3):
                upper = (1 - s) * linear[bgr[y0, x0, k]] + s * linear[bgr[y0, x1, k]]
                lower = (1 - s) * linear[bgr[y1, x0, k]] + s * linear[bgr[y1, x1, k]]
                light[row, column, k] += (1 - t) * upper + t * lower

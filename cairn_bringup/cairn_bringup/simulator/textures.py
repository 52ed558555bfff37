"""Each face's lit colour, as a mip-map."""

from typing import NamedTuple

import cv2
import numpy as np

from cairn_bringup.simulator.facade import IDENTICAL_BAY
from cairn_bringup.simulator.lighting import Light
from cairn_bringup.simulator.materials import Sheet, make_sheets
from cairn_bringup.simulator.plan import FlightPlan
from cairn_bringup.simulator.shading import BLUE_SKY, WHITE_SKY
from cairn_bringup.simulator.surface import Surface

_LEVELS = 8
_SPANS = np.array([[1, 2], [0, 2], [0, 1]])  # the axes of a texture's columns and rows, by its face's axis


class Textures(NamedTuple):
    texels: np.ndarray  # (T,) int32 holding the bytes R, G, B; every level of every face
    levels: np.ndarray  # (N, levels, 3) int64: first texel, width and height
    texel_m: np.ndarray  # (N,) at the finest level
    axes: np.ndarray  # (N, 3) int64: of the columns, the rows and the normal
    sky: tuple[int, int]


def bake_textures(plan: FlightPlan, surface: Surface) -> Textures:
    sheets, light = make_sheets(plan), Light(plan, surface)
    if plan.identical_bays:
        sheets = {material: _one_bay(sheet) for material, sheet in sheets.items()}
    axes = np.column_stack([_SPANS[surface.axes], surface.axes])
    texel_m = np.array([sheets[material].texel_m for material in surface.materials])
    images, levels, first = [], [], 0
    for face, bounds_m in enumerate(surface.bounds_m):
        spans, sheet = axes[face, :2].tolist(), sheets[surface.materials[face]]
        start, end = np.rint(bounds_m[:, spans] / sheet.texel_m).astype(int)
        size = np.maximum(end - start, 1)
        gain = light.gain(bounds_m, surface.normals[face], spans, size)
        image = cv2.multiply(_cut(sheet.rgb, start, size), gain, dtype=cv2.CV_8U)
        image = cv2.cvtColor(image, cv2.COLOR_RGB2RGBA)
        for _ in range(_LEVELS):
            height, width = image.shape[:2]
            images.append(image.reshape(-1))
            levels.append((first, width, height))
            first += width * height
            image = cv2.resize(image, ((width + 1) // 2, (height + 1) // 2), interpolation=cv2.INTER_AREA)
    texels = np.concatenate(images).view("<i4")
    sky = WHITE_SKY if plan.scenery.light == "overcast" else BLUE_SKY
    return Textures(texels, np.reshape(levels, (-1, _LEVELS, 3)), texel_m, axes, sky)


def _one_bay(sheet: Sheet) -> Sheet:
    """A sheet wraps round, so this one repeats with the bays."""
    return sheet._replace(rgb=sheet.rgb[:, : round(IDENTICAL_BAY / 100 / sheet.texel_m)].copy())


def _cut(sheet: np.ndarray, start: np.ndarray, size: np.ndarray) -> np.ndarray:
    shift = np.column_stack([np.eye(2), -start])
    return cv2.warpAffine(sheet, shift, size.tolist(), flags=cv2.INTER_NEAREST, borderMode=cv2.BORDER_WRAP)

"""What the building is made of: a sheet of colour for each material. Masonry's spans the whole wall."""

from enum import IntEnum, auto
from typing import NamedTuple

import cv2
import numpy as np

from cairn_bringup.simulator.plan import FlightPlan

Colour = tuple[int, int, int]
Shape = tuple[int, int]

_BRICKS = [(172, 88, 62), (156, 76, 60), (184, 108, 72), (146, 84, 68), (194, 150, 100)]
_STONES = [(212, 198, 172), (206, 198, 182), (222, 202, 168)]
_PAINTS = [(52, 104, 96), (56, 88, 128), (70, 104, 68), (84, 112, 128)]
_SMALL = (512, 512)  # for what covers too little to be seen to repeat


class Material(IntEnum):
    AIR = auto()  # cuts an opening
    BRICK = auto()
    ASHLAR = auto()
    STONE = auto()
    GRANITE = auto()
    GLASS = auto()
    BLIND = auto()
    FRAME = auto()
    PAINT = auto()
    LOUVRE = auto()
    FLOWERS = auto()
    PAVING = auto()
    GRASS = auto()
    SMOOTH = auto()  # plaster with nothing to match
    IRON = auto()
    PRINT = auto()


class Sheet(NamedTuple):
    rgb: np.ndarray  # (H, W, 3) uint8; rows run upwards
    texel_m: float = 0.01


def make_sheets(plan: FlightPlan) -> dict[Material, Sheet]:
    rng = plan.random("materials")
    brick, stone, paint = (colours[rng.integers(len(colours))] for colours in (_BRICKS, _STONES, _PAINTS))
    wall = (round(plan.wall_height_m * 100), round(plan.wall_width_m * 100))
    court = (round(plan.distance_m * 50) + 400, round(plan.wall_width_m * 50) + 400)
    weathered = _mottle(rng, wall, {1: 0.035, 3: 0.04, 9: 0.035, 30: 0.03, 140: 0.035})
    weathered += _noise(rng, wall, 9, 110) * 0.025  # streaks of rain
    grain = _mottle(rng, _SMALL, {1: 0.03, 4: 0.04, 20: 0.04})
    slats = np.where(np.arange(_SMALL[0]) % 8 < 2, 0.62, 1.05).astype(np.float32)[:, None]
    sheets = {
        Material.BRICK: Sheet(_tint(_bond(rng, wall, (8, 23), brick, (190, 178, 160), 0.13), weathered)),
        Material.ASHLAR: Sheet(_tint(_bond(rng, wall, (36, 78), stone, (128, 118, 102), 0.05), weathered)),
        Material.STONE: Sheet(_tint(_plain(wall, stone), weathered * 1.04)),
        Material.GRANITE: Sheet(_tint(_plain(wall, (146, 142, 138)), weathered**1.3)),
        Material.GLASS: Sheet(
            _tint(_plain(wall, (58, 78, 104)), _mottle(rng, wall, {6: 0.05, 20: 0.1, 70: 0.22}))
        ),
        Material.BLIND: Sheet(_tint(_plain(_SMALL, (176, 172, 160)), grain * np.sqrt(slats))),
        Material.FRAME: Sheet(_tint(_plain(_SMALL, (238, 236, 228)), np.sqrt(grain))),
        Material.PAINT: Sheet(_tint(_plain(_SMALL, paint), grain)),
        Material.LOUVRE: Sheet(_tint(_plain(_SMALL, paint), grain * slats)),
        Material.FLOWERS: Sheet(_flowers(rng)),
        Material.PAVING: Sheet(_paving(rng, court), 0.02),
        Material.GRASS: Sheet(_tint(_plain(_SMALL, (104, 128, 70)), grain**2), 0.25),
        Material.SMOOTH: Sheet(_plain(_SMALL, (214, 206, 190))),
        Material.IRON: Sheet(_tint(_plain(_SMALL, (84, 92, 98)), grain**2)),
        Material.PRINT: Sheet(_tint(_print(rng), grain)),
    }
    if plan.scenery.plaster:
        faint = _mottle(rng, wall, {1: 0.012, 3: 0.01, 9: 0.008, 30: 0.008, 140: 0.015})
        sheets[Material.BRICK] = sheets[Material.ASHLAR] = Sheet(_tint(_plain(wall, (216, 190, 150)), faint))
    if plan.scenery.reflectance:
        sheets[Material.GLASS] = Sheet(_plain(_SMALL, (26, 30, 34)))  # a dark room
    if plan.close:
        sheets = {material: _finer(rng, sheet) for material, sheet in sheets.items()} | {
            material: sheets[material] for material in (Material.SMOOTH, Material.GRASS)
        }
    return sheets


def _finer(rng: np.random.Generator, sheet: Sheet) -> Sheet:
    rgb = cv2.resize(sheet.rgb, None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST)
    return Sheet(_tint(rgb, _mottle(rng, rgb.shape[:2], {1: 0.02})), sheet.texel_m / 2)


def _noise(rng: np.random.Generator, shape: Shape, across: int, along: int) -> np.ndarray:
    """Blobs of about that many texels, with a deviation near 1."""
    coarse = rng.standard_normal((shape[0] // along + 2, shape[1] // across + 2), np.float32)
    return cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)


def _mottle(rng: np.random.Generator, shape: Shape, strengths: dict[int, float]) -> np.ndarray:
    """A gain about 1, with blobs of each size in texels."""
    gain = np.ones(shape, np.float32)
    for size, strength in strengths.items():
        gain += strength * _noise(rng, shape, size, size)
    return gain


def _plain(shape: Shape, colour: Colour) -> np.ndarray:
    return cv2.merge([np.full(shape, channel, np.uint8) for channel in colour])


def _tint(rgb: np.ndarray, gain: np.ndarray) -> np.ndarray:
    return cv2.multiply(rgb, cv2.merge([gain] * 3), dtype=cv2.CV_8U)


def _bond(
    rng: np.random.Generator, shape: Shape, unit: Shape, colour: Colour, mortar: Colour, spread: float
) -> np.ndarray:
    """A running bond in which every unit has a shade of its own."""
    course, up = np.divmod(np.arange(shape[0])[:, None], unit[0])
    place, along = np.divmod(np.arange(shape[1]) + np.array([[0], [unit[1] // 2]]), unit[1])
    counts, odd = (course.max() + 1, place.max() + 1), course[:, 0] % 2
    shades = 1 + rng.normal(0.0, spread, (*counts, 1)) + rng.normal(0.0, spread / 5, (*counts, 3))
    rgb = np.clip(shades * colour, 0, 255).astype(np.uint8)[course, place[odd]]
    rgb[(up == 0) | (along == 0)[odd]] = mortar
    return rgb


def _paving(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    slabs = _bond(rng, shape, (20, 30), (170, 164, 154), (112, 108, 100), 0.06)
    return _tint(slabs, _mottle(rng, shape, {1: 0.04, 4: 0.03, 60: 0.04}))


def _print(rng: np.random.Generator) -> np.ndarray:
    rgb = _plain(_SMALL, (40, 92, 170))
    for size, colour in ((40, (226, 226, 220)), (14, (232, 184, 40)), (6, (30, 34, 60))):
        rgb[_noise(rng, _SMALL, size, size) > 0.7] = colour
    return rgb


def _flowers(rng: np.random.Generator) -> np.ndarray:
    rgb = _plain(_SMALL, (72, 116, 54))
    rgb[_noise(rng, _SMALL, 4, 4) > 0.5] = (222, 58, 78)
    return _tint(rgb, _mottle(rng, _SMALL, {2: 0.2}))

"""Pictures of the calibration board: a bent sheet on a cluttered wall, each row seen at its own time."""

from functools import lru_cache

import cv2
import numpy as np

from cairn_bringup.calibrating import board
from cairn_bringup.simulator.camera import GAMMA, Sensor, gain, jpeg, pixel_rays
from cairn_bringup.simulator.waving import HandMotion, Waving

_TEXELS = 40  # along a square
_WALL = np.array([32, 24])  # squares
_PAPER = np.array([7.4, 5.2])  # half its sides
_INK, _WHITE = 0.04, 0.8  # reflectances
_THINNING = 4  # where rays meet the sheet is smooth enough to be worked out on a coarser grid
_BLUR_STEP_PX, _MOST_INSTANTS = 1.5, 16
_PIXEL_SIGMA = 0.35


class BoardFilm:
    def __init__(self, waving: Waving):
        self._waving, self._motion, self._sensor = waving, HandMotion(waving), Sensor(waving.flight)
        camera, random = waving.rig.camera, waving.flight.random("wall")
        self._size, self._focal_px = (camera.pinhole.width, camera.pinhole.height), camera.pinhole.fx
        coarse = cv2.resize(pixel_rays(camera), (self._size[0] // _THINNING, self._size[1] // _THINNING))
        self._rays = np.insert(coarse, 2, 1.0, axis=2).astype(np.float32)
        self._rows_s = camera.readout_s * ((np.arange(len(coarse)) + 0.5) / len(coarse) - 0.5)
        self._bend = (random.uniform(-1, 1, 4) * waving.sheet.bend_m / waving.sheet.square_m).tolist()
        self._wall = _paint_wall(random)
        self._softened = lru_cache(maxsize=8)(self._soften)
        self._vignette = cv2.resize(np.square(self._rays).sum(axis=2) ** -0.5, self._size)

    def take(self, time_s: float) -> bytes:
        """A grey JPEG. `time_s` is the middle of the middle row's exposure."""
        flight, sheet = self._waving.flight, self._waving.sheet
        first, last = (self._texels(time_s + end * flight.imaging.exposure_s) for end in (-0.5, 0.5))
        away = np.linalg.norm(self._motion.board_from_camera(time_s)[:3, 3]) / sheet.square_m
        texels_per_px = _TEXELS * away / self._focal_px
        blur_px = np.median(np.abs(last - first)[::8, ::8].max(axis=2)) / texels_per_px
        instants = int(min(blur_px // _BLUR_STEP_PX + 1, _MOST_INSTANTS))
        sigma = np.hypot(_PIXEL_SIGMA * texels_per_px, _TEXELS * sheet.defocus_m / sheet.square_m / 4)
        wall, light = self._softened(round(4 * np.log2(sigma))), np.zeros(self._size[::-1], np.float32)
        for share in ((np.arange(instants) + 0.5) / instants).tolist():
            sources = cv2.resize(first + share * (last - first), self._size)
            light += cv2.remap(wall, sources, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
        light *= self._vignette * (sheet.light * gain(flight, time_s) / instants)
        grey = self._sensor.expose(cv2.convertScaleAbs(light ** (1 / GAMMA), alpha=255), time_s)
        return jpeg(grey)

    def _texels(self, time_s: float) -> np.ndarray:
        sheet, rows = self._waving.sheet, self._motion.board_from_camera(time_s + self._rows_s)
        dx, dy, dz = (rows[:, :3, :3].astype(np.float32) @ self._rays.swapaxes(1, 2)).swapaxes(0, 1)
        x0, y0, z0 = (rows[:, :3, 3:] / sheet.square_m).astype(np.float32).swapaxes(0, 1)
        dz, (a, b, c, d) = np.maximum(dz, 1e-3), self._bend
        x, y = x0 - z0 / dz * dx, y0 - z0 / dz * dy
        u, v = np.clip(x / 5.7, -1.2, 1.2), np.clip(y / 4.2, -1.2, 1.2)
        further = (a * u * u + b * u * v + c * v * v + 0.3 * d * np.sin(3 * u + v)) / dz
        hits = np.dstack([(x + further * dx) / (1 + sheet.stretch), y + further * dy])
        return (np.clip(hits, -100, 100) + (_WALL / 2).astype(np.float32)) * _TEXELS - 0.5

    def _soften(self, quarter_octaves: int) -> np.ndarray:
        return cv2.GaussianBlur(self._wall, (0, 0), 2 ** (quarter_octaves / 4))


def _paint_wall(random: np.random.Generator) -> np.ndarray:
    """The light that it gives back: brighter on one side, and with a shadow across the sheet."""
    wall = np.full(_WALL[::-1] * _TEXELS, 0.35, np.float32)
    ys, xs = (
        ((np.arange(side * _TEXELS, dtype=np.float32) + 0.5) / _TEXELS - side / 2)
        for side in _WALL[::-1].tolist()
    )

    def box(left: float, top: float, right: float, bottom: float) -> tuple[slice, slice]:
        return slice(*np.searchsorted(ys, (top, bottom))), slice(*np.searchsorted(xs, (left, right)))

    for corner in random.uniform(1 - _WALL / 2, _WALL / 2 - 3, (300, 2)):
        wall[box(*corner, *corner + random.uniform(0.1, 2.0, 2))] = random.uniform(_INK, _WHITE)
    wall[box(*-_PAPER, *_PAPER)] = _WHITE
    for square in board.black_squares():
        wall[box(*square)] = _INK
    for centre, white in zip(*board.dots(), strict=True):
        rows, columns = box(*centre - 0.5, *centre + 0.5)
        inside = np.hypot(xs[columns] - centre[0], ys[rows, None] - centre[1]) < board.DOT_RADIUS
        wall[rows, columns][inside] = _WHITE if white else _INK
    a, b, c, d = random.normal(size=4).tolist()
    shadow = 1 - 0.2 * (1 + np.tanh((c * xs + d * ys[:, None]) / 2 - 1))
    return wall * shadow * (1 + 0.25 * np.tanh((a * xs + b * ys[:, None]) / 10))

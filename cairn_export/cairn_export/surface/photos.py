"""Keyframes' photos, read through their lens and shutter at the points that are wanted."""

from dataclasses import dataclass, replace
from functools import lru_cache

import cv2
import numpy as np

from cairn_core import masks
from cairn_core.blur import smear_px
from cairn_core.camera import Pinhole
from cairn_core.images import decode_resized
from cairn_core.records import Keyframe
from cairn_core.unrolling import photo_sources
from cairn_export.source import Source

_MIN_SIDE_PX = 16
_FADE = 0.06  # of the shorter side, over which trust returns
_ROW = 4096  # OpenCV takes points as an image, of limited sides


@dataclass(frozen=True)
class Photo:
    taken: Keyframe
    view: Pinhole  # free of distortion
    rgb: np.ndarray  # as taken, at the view's size
    sources: tuple[np.ndarray, np.ndarray]  # the column and row in it of each of the view's pixels
    trust: np.ndarray  # (H, W) in the view; falls to 0 towards the border and the airframe

    def colours(self, pixels: np.ndarray) -> np.ndarray:
        """(N, 3) at (N, 2) pixels of the view. The cubic's slight sharpening makes up for blending photos."""
        grid = np.zeros((len(pixels) // _ROW + 1, _ROW, 2), np.float32)
        grid.reshape(-1, 2)[: len(pixels)] = pixels
        columns, rows = (_read(source, grid, None, cv2.INTER_LINEAR) for source in self.sources)
        return _read(self.rgb, columns, rows, cv2.INTER_CUBIC).reshape(-1, 3)[: len(pixels)]

    def straightened(self) -> np.ndarray:
        return _read(self.rgb, *self.sources, cv2.INTER_LINEAR)

    def blur_px(self) -> float:
        tracks, scale = self.taken.observations, self.view.width / self.taken.camera.pinhole.width
        return smear_px(self.rgb[..., 1].copy(), tracks["pixel"] * scale, tracks["flow_px_s"] * scale)


def load_photo(source: Source, keyframe: int, least_focal_px: float) -> Photo:
    """Halved as often as leaves it that fine: a finer one would alias, and JPEG's decoder halves for free."""
    taken, lens = replace(source.load(keyframe), camera=source.camera), source.camera.pinhole
    factor = 2 ** int(np.log2(max(lens.fx / least_focal_px, 1)))
    size = max(lens.width // factor, _MIN_SIDE_PX), max(lens.height // factor, _MIN_SIDE_PX)
    view, rgb = lens.resized(*size), decode_resized(taken.photo, (lens.width, lens.height), size, colour=True)
    sources = photo_sources(taken, view)
    trust = cv2.remap(_trust(taken.mask, size), *sources, cv2.INTER_NEAREST)
    return Photo(taken, view, rgb, sources, cv2.min(trust, _trust(b"", size), trust))


@lru_cache(maxsize=2)
def _trust(mask: bytes, size: tuple[int, int]) -> np.ndarray:
    clear = masks.clear(mask, size).copy()
    clear[[0, -1]] = clear[:, [0, -1]] = 0
    return np.clip((cv2.distanceTransform(clear, cv2.DIST_L1, 3) - 2) / np.float32(_FADE * min(size)), 0, 1)


def _read(image: np.ndarray, places: np.ndarray, rows: np.ndarray | None, interpolation: int) -> np.ndarray:
    """`places` are columns, or with no `rows`, pairs of both."""
    return cv2.remap(image, places, rows, interpolation, borderMode=cv2.BORDER_REPLICATE)

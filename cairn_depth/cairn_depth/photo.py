"""A keyframe's photo, made ready for matching."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial

import cv2
import numpy as np

from cairn_core import masks
from cairn_core.blur import smear_px
from cairn_core.camera import Camera, Pinhole
from cairn_core.images import decode_resized
from cairn_core.records import Keyframe
from cairn_core.unrolling import is_skewed, photo_sources

COARSEST = 3  # each level of the pyramid halves the one before
DEPTH_LEVEL = 1  # that of depth frames: each depth rests on a cell of 2 x 2 pixels


@dataclass(frozen=True)
class Photo:
    """Free of distortion. In `grey` and `rgb`, 0 marks where the lens saw nothing, or the airframe."""

    views: list[Pinhole]  # by level
    grey: list[np.ndarray]  # by level, uint8
    develop: Callable[[], np.ndarray]
    blur_px: float = 0.0  # by the camera's motion, at level 0

    @cached_property
    def rgb(self) -> np.ndarray:
        """At DEPTH_LEVEL. Most photos serve only as neighbours, and are never asked for it."""
        return self.develop()


def prepare(keyframe: Keyframe, max_pixels: int) -> Photo:
    lens, tracks = keyframe.camera.pinhole, keyframe.observations
    shrink, block = min(1.0, (max_pixels / (lens.width * lens.height)) ** 0.5), 2**COARSEST
    width, height = (max(int(side * shrink) // block, 4) * block for side in (lens.width, lens.height))
    views = [lens.resized(width >> level, height >> level) for level in range(COARSEST + 1)]
    sources, scale = photo_sources(keyframe, views[0]), (width / lens.width, height / lens.height)
    if is_skewed(keyframe):
        seen = _seen(sources, keyframe.mask)
    else:
        seen = _usually_seen(replace(keyframe.camera, pinhole=views[0], readout_s=0.0), keyframe.mask)
    grey = decode_resized(keyframe.photo, (lens.width, lens.height), (width, height), colour=False)
    levels = [
        cv2.bitwise_and(cv2.max(level, np.ones_like(level)), clear)
        for level, clear in zip(_pyramid(cv2.remap(grey, *sources, cv2.INTER_LINEAR)), seen, strict=True)
    ]
    blur_px = smear_px(grey, tracks["pixel"] * scale, tracks["flow_px_s"] * scale)
    return Photo(
        views, levels, partial(_coloured, levels[DEPTH_LEVEL], keyframe, views[DEPTH_LEVEL]), blur_px
    )


def in_colour(keyframe: Keyframe, max_pixels: int) -> tuple[Photo, np.ndarray]:
    """The photo, and its level 0 as RGB."""
    photo = prepare(keyframe, max_pixels)
    return photo, _coloured(photo.grey[0], keyframe, photo.views[0])


def _coloured(grey: np.ndarray, keyframe: Keyframe, view: Pinhole) -> np.ndarray:
    """A level of the pyramid as RGB. Only the hues are read anew: `grey` was undistorted at full size."""
    lens = keyframe.camera.pinhole
    rgb = decode_resized(keyframe.photo, (lens.width, lens.height), (view.width, view.height), colour=True)
    rgb = cv2.remap(rgb, *photo_sources(keyframe, view), cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    mixed = cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb)
    mixed[..., 0] = grey
    return cv2.copyTo(cv2.cvtColor(mixed, cv2.COLOR_YCrCb2RGB), grey)


def _pyramid(grey: np.ndarray) -> list[np.ndarray]:
    levels = [grey]
    for level in range(COARSEST):
        # Coarse levels must not alias, or their bricks would match at the wrong depth.
        levels.append(halve(cv2.GaussianBlur(levels[-1], (3, 3), 0) if level else levels[-1]))
    return levels


def _seen(sources: Iterable[np.ndarray], mask: bytes) -> list[np.ndarray]:
    """By level, 255 where a pixel draws on nothing unseen, else 0: one that did would be a dark fringe."""
    columns, rows = sources
    clear = cv2.remap(masks.clear(mask, rows.shape[::-1]), columns, rows, cv2.INTER_LINEAR)
    return [cv2.threshold(level, 253, 255, cv2.THRESH_BINARY)[1] for level in _pyramid(clear)]


@lru_cache(maxsize=2)
def _usually_seen(camera: Camera, mask: bytes) -> list[np.ndarray]:
    return _seen(camera.sources(camera.pinhole), mask)


def halve(image: np.ndarray) -> np.ndarray:
    return cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)

"""A keyframe's photo, made ready for matching."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from cairn_core.camera import Pinhole
from cairn_core.decoding import decode_photo
from cairn_core.records import Keyframe

COARSEST = 3  # each level of the pyramid halves the one before
DEPTH_LEVEL = 1  # that of depth frames: each depth rests on a cell of 2 x 2 pixels

_MIN_TRACKS = 12
_UNSEEN_PX = 0.1  # of skew from the top row to the bottom
_RIDGE = 0.05


@dataclass(frozen=True)
class Photo:
    """Free of distortion. In `grey`, 0 marks where the lens saw nothing."""

    views: list[Pinhole]  # by level
    grey: list[np.ndarray]  # by level, uint8
    rgb: np.ndarray  # at DEPTH_LEVEL


def prepare(keyframe: Keyframe, max_pixels: int) -> Photo:
    lens, rgb = keyframe.camera.pinhole, decode_photo(keyframe.photo)
    shrink, block = min(1.0, (max_pixels / (lens.width * lens.height)) ** 0.5), 2**COARSEST
    width, height = (max(int(side * shrink) // block, 4) * block for side in (lens.width, lens.height))
    views = [lens.resized(width >> level, height >> level) for level in range(COARSEST + 1)]
    rgb = cv2.resize(rgb, (width, height), interpolation=cv2.INTER_AREA)
    sources = _unrolled(replace(keyframe.camera, pinhole=views[0]).sources(views[0]), keyframe)
    rgb = cv2.remap(np.maximum(rgb, 1), sources[0], sources[1], cv2.INTER_LINEAR)
    grey = [cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)]
    for level in range(COARSEST):
        # Coarse levels must not alias, or their bricks would match at the wrong depth.
        grey.append(halve(cv2.GaussianBlur(grey[-1], (3, 3), 0) if level else grey[-1]))
    return Photo(views, grey, halve(rgb))


def _unrolled(sources: np.ndarray, keyframe: Keyframe) -> np.ndarray:
    """Undo a rolling shutter: each row has moved on by the flow, a smooth field fitted to the tracks."""
    seen, lens = keyframe.observations, keyframe.camera.pinhole
    moved_px = seen["flow_px_s"] * keyframe.camera.readout_s
    if len(seen) < _MIN_TRACKS or np.median(np.hypot(*moved_px.T)) < _UNSEEN_PX:
        return sources
    size = np.array(sources.shape[:0:-1])
    terms = _terms(seen["pixel"] / (lens.width, lens.height) - 0.5)
    usual = np.median(moved_px, axis=0)  # the ridge holds the field to it where there are no tracks
    field = np.linalg.solve(terms.T @ terms + _RIDGE * np.eye(terms.shape[1]), terms.T @ (moved_px - usual))
    places = sources[:, 4::8, 4::8].transpose(1, 2, 0) / size - 0.5
    shifts = (usual + _terms(places) @ field) * places[..., 1:] * size / (lens.width, lens.height)
    return sources + cv2.resize(shifts.astype(np.float32), size.tolist()).transpose(2, 0, 1)


def _terms(places: np.ndarray) -> np.ndarray:
    x, y = places[..., 0], places[..., 1]
    return np.stack([np.ones_like(x), x, y, x * x, x * y, y * y], axis=-1)


def halve(image: np.ndarray) -> np.ndarray:
    return cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)

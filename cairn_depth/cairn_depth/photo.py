"""A keyframe's photo, made ready for matching."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from cairn_core.camera import Pinhole
from cairn_core.decoding import decode_photo
from cairn_core.records import Keyframe

COARSEST = 3  # each level of the pyramid halves the one before
DEPTH_LEVEL = 1  # that of depth frames: each depth rests on a cell of 2 x 2 pixels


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
    rgb = replace(keyframe.camera, pinhole=views[0]).rectify(np.maximum(rgb, 1), views[0])
    grey = [cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)]
    for level in range(COARSEST):
        # Coarse levels must not alias, or their bricks would match at the wrong depth.
        grey.append(halve(cv2.GaussianBlur(grey[-1], (3, 3), 0) if level else grey[-1]))
    return Photo(views, grey, halve(rgb))


def halve(image: np.ndarray) -> np.ndarray:
    return cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)

"""Tie points for photos that are too far from their neighbours for tracking to have followed any corner."""

from functools import cache

import cv2
import numpy as np

from cairn_core import masks
from cairn_core.images import decode_resized
from cairn_export.source import Source
from cairn_export.tie_points import SIGHTING

_FEW_POINTS = 30
_MOST_PHOTOS = 20  # the weakest: a flight over blank wall would gain nothing for its time
_NEIGHBOURS = 2
_LONG_SIDE_PX = 800
_RATIO = 0.7  # of the best match's distance to the second's


def match_weak(source: Source, counts: np.ndarray) -> np.ndarray:
    """Pairs of SIGHTING, for the images whose `counts` of tie points are low. They are not checked yet."""
    size = np.array([source.camera.pinhole.width, source.camera.pinhole.height])
    small = np.rint(size * min(1.0, _LONG_SIDE_PX / size.max())).astype(int)

    @cache
    def features(image: int) -> tuple[np.ndarray, np.ndarray]:
        keyframe = source.load(source.keyframes[image])
        rgb = decode_resized(keyframe.photo, tuple(size), tuple(small), colour=True)
        sift = cv2.SIFT.create(1500, enable_precise_upscale=True)
        corners, descriptors = sift.detectAndCompute(rgb, masks.clear(keyframe.mask, tuple(small)))
        pixels = np.reshape([corner.pt for corner in corners], (-1, 2))
        found = np.zeros(len(corners), SIGHTING)
        found["image"] = image
        found["pixel"] = found["still_px"] = (pixels + 0.5) * size / small - 0.5
        return found, descriptors

    weak = [image for image in counts.argsort()[:_MOST_PHOTOS] if counts[image] < _FEW_POINTS]
    pairs = sorted(
        {(min(image, other), max(image, other)) for image in weak for other in _neighbours(source, image)}
    )
    sightings = [np.empty(0, SIGHTING)]
    for number, pair in enumerate(pairs, 1):
        (first, first_descriptors), (second, second_descriptors) = map(features, pair)
        if min(len(first), len(second)) > 1:
            ranked = cv2.BFMatcher().knnMatch(first_descriptors, second_descriptors, 2)
            clear = [best for best, rival in ranked if best.distance < _RATIO * rival.distance]
            for side in (first[[best.queryIdx for best in clear]], second[[best.trainIdx for best in clear]]):
                side["track"][:, 0], side["track"][:, 1] = -number, np.arange(len(clear))
                sightings.append(side)
    return np.concatenate(sightings)


def _neighbours(source: Source, image: int) -> np.ndarray:
    """The nearest that look the same way."""
    cameras = source.map_from_camera
    ways_m = np.linalg.norm(cameras[:, :3, 3] - cameras[image, :3, 3], axis=1)
    alike = np.flatnonzero((cameras[:, :3, 2] @ cameras[image, :3, 2] > 0.7) & (ways_m > 0))
    return alike[ways_m[alike].argsort()[:_NEIGHBOURS]]

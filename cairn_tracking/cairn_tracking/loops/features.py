"""What a place is recognised by: corners with binary descriptors, each at the depth of its nearest anchor."""

from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial import KDTree

from cairn_core import masks
from cairn_core.camera import Camera
from cairn_tracking.tracks import shrink_factor

_LEVELS = ((0.7, 300), (0.5, 200), (0.35, 100))  # the image's size, and its corners
_BORDER_PX = 16  # half a descriptor's patch


class Features(NamedTuple):
    descriptors: np.ndarray  # (N, 32) uint8
    points_m: np.ndarray  # (N, 3), in the camera's frame


def describe(
    camera: Camera, grey: np.ndarray, anchors: np.ndarray, up: np.ndarray, mask: bytes = b""
) -> Features:
    """ORB's descriptor, but turned by gravity, not by the patch: an arch must not match a sill.

    ORB's own detector would spend every corner on window frames, which are what repeats.
    """
    orb = cv2.ORB.create(nlevels=1, edgeThreshold=_BORDER_PX)
    angle_deg = float(np.degrees(np.arctan2(up[0], -up[1])) % 360)
    pixels = [np.empty((0, 2))]
    descriptors: list[np.ndarray] = [np.empty((0, 32), np.uint8)]
    for scale, count in _LEVELS:
        small = cv2.resize(grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        clear = masks.clear(mask, small.shape[::-1]) if mask else None  # legs look the same from everywhere
        corners = cv2.goodFeaturesToTrack(small, count, 0.002, 0.5 * np.sqrt(small.size / count), mask=clear)
        spots = [] if corners is None else corners.reshape(-1, 2).tolist()
        kept, bits = orb.compute(small, [cv2.KeyPoint(x, y, 2 * _BORDER_PX, angle_deg) for x, y in spots])
        if kept:
            pixels.append((np.array([spot.pt for spot in kept]) + 0.5) / scale - 0.5)
            descriptors.append(bits)
    in_photo = np.concatenate(pixels) * shrink_factor(camera)
    depth_m = anchors["depth_m"][KDTree(anchors["pixel"]).query(in_photo)[1]]
    rays = np.column_stack([camera.unproject(in_photo), np.ones(len(in_photo))])
    return Features(np.concatenate(descriptors), rays * depth_m[:, None])

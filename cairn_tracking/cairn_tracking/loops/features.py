"""What a place is recognised by: corners with binary descriptors, each at a depth."""

from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial import KDTree

from cairn_core import masks
from cairn_core.camera import Camera
from cairn_core.sensed_depth import SensedDepth
from cairn_tracking.told_depths import look_up
from cairn_tracking.tracks import shrink_factor

_LEVELS = ((0.7, 300), (0.5, 200), (0.35, 100))  # the image's size, and its corners
_BORDER_PX = 16  # half a descriptor's patch


class Features(NamedTuple):
    descriptors: np.ndarray  # (N, 32) uint8
    points_m: np.ndarray  # (N, 3), in the camera's frame


def describe(
    camera: Camera,
    grey: np.ndarray,
    up: np.ndarray,
    mask: bytes,
    anchors: np.ndarray | None,
    sensed: SensedDepth | None,
) -> Features:
    """ORB's descriptor, but turned by gravity, not by the patch: an arch must not match a sill.

    ORB's own detector would spend every corner on window frames, which are what repeats. A corner that no
    depth camera has measured takes the depth of its nearest anchor, or is left out if there are none.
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
    points = camera.unproject(in_photo)
    inverse_depth = look_up(sensed, points, 0.0)[:, 0] if sensed else np.zeros(len(points))
    if anchors is not None:
        borrowed_m = anchors["depth_m"][KDTree(anchors["pixel"]).query(in_photo)[1]]
        inverse_depth = np.where(inverse_depth > 0, inverse_depth, 1 / borrowed_m)
    known, rays = inverse_depth > 0, np.column_stack([points, np.ones(len(points))])
    return Features(np.concatenate(descriptors)[known], rays[known] / inverse_depth[known, None])

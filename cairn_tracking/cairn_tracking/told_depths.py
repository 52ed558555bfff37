"""Anchors for tracks that parallax has not measured, read from a depth frame or from the model view.

What is read is a depth along the track's own ray, at the pose that its keyframe already has. It is never
a place on the map: on a flat wall a drifted pose finds a surfel for every track, and all confirm the drift.
"""

import numpy as np

from cairn_core.camera import Camera
from cairn_core.records import DepthFrame, ModelView
from cairn_core.sensed_depth import SensedDepth
from cairn_tracking.sightings import pixel_size

WORTH_TELLING = 0.08  # a track's own depth is less sure than this share

_REACH_PX = 3.0  # of the model view's surfel from the track, in the image that tracks are followed in
_MAX_STEP = 0.05  # of the depth, within that reach; more is an edge, and the corner may be on either side
_SHARED_ERROR = 0.05  # of the depth: all anchors read from one image are wrong together
_SENSOR_ERROR = 0.01  # the same, for a depth camera's


def tell_depths(observations: np.ndarray, camera: Camera, sensed: SensedDepth) -> np.ndarray:
    """`told` for each of a keyframe's OBSERVATIONs, by its depth camera."""
    return look_up(sensed, camera.unproject(observations["pixel"]), pixel_size(camera))


def look_up(depth: DepthFrame | ModelView | SensedDepth, points: np.ndarray, pixel_size: float) -> np.ndarray:
    """A sighting's `told` for each of (N, 2) points on the plane z = 1; zeros where nothing is known."""
    view = depth.view
    reach = max(round(_REACH_PX * pixel_size * view.fx), 1)
    around = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1).T
    around = around[np.argsort(np.hypot(*around.T), kind="stable")]
    pixels = np.rint(points * (view.fx, view.fy) + (view.cx, view.cy)).astype(int)[:, None] + around
    inside = ((pixels >= 0) & (pixels < (view.width, view.height))).all(axis=2)
    columns, rows = (pixels * inside[..., None]).transpose(2, 0, 1)
    depths_m = depth.depth_m[rows, columns] * inside

    # A depth frame speaks only for the track's own pixel.
    nearest = (depths_m > 0).argmax(axis=1) * isinstance(depth, ModelView)
    each = np.arange(len(points))
    depth_m, sigma_m = depths_m[each, nearest], depth.sigma_m[rows[each, nearest], columns[each, nearest]]
    smooth = ((depths_m == 0) | (np.abs(depths_m - depth_m[:, None]) < _MAX_STEP * depth_m[:, None])).all(
        axis=1
    )
    shared = _SENSOR_ERROR if isinstance(depth, SensedDepth) else _SHARED_ERROR
    told, known = np.zeros((len(points), 2)), smooth & (depth_m > 0)
    depth_m, sigma_m = depth_m[known], sigma_m[known]
    told[known] = np.column_stack([1 / depth_m, depth_m**2 / np.hypot(sigma_m, shared * depth_m)])
    return told

"""Arrays of SURFEL: which are fit to show, moving them between frames, and finding those in view."""

from collections.abc import Iterable
from itertools import product

import numpy as np

from cairn_core.camera import Pinhole
from cairn_core.geometry import Pose, transform_points
from cairn_core.records import SURFEL, KeyframePoses, Submap

_MAX_SIGMA_RADII = 4.0  # a radius is about a pixel's footprint, so this bound serves every distance
MAX_CREDIT = 6  # views beyond these buy no patience, so that what has gone away is soon forgotten
MISS = 4  # what a frame that contradicts a surfel adds to its `misses`; one that just fails to see it adds 1
_CORNERS = np.array(list(product((0, 1), repeat=3)))
_BYTES = np.dtype((np.void, SURFEL.itemsize))


def fit_to_show(surfels: np.ndarray) -> np.ndarray:
    """A mask of those that several views vouch for, few contradict, and whose sigma is of some use.

    Inferred surfels always are: a hover has no second view.
    """
    vouched = (surfels["views"] > 1) & (
        surfels["misses"] < MISS // 2 * np.minimum(surfels["views"], MAX_CREDIT)
    )
    return vouched & is_precise(surfels) | (surfels["inferred"] > 0)


def is_precise(surfels: np.ndarray) -> np.ndarray:
    return surfels["sigma_m"] < _MAX_SIGMA_RADII * surfels["radius_m"]


def select(surfels: np.ndarray, which: np.ndarray) -> np.ndarray:
    """`surfels[which]`, but several times as fast: numpy would copy field by field."""
    return surfels.view(_BYTES)[which].view(SURFEL)


def join(parts: Iterable[np.ndarray]) -> np.ndarray:
    """A new array of all the parts."""
    return np.concatenate([np.empty(0, _BYTES), *(part.view(_BYTES) for part in parts)]).view(SURFEL)


def moved(a_from_b: Pose, surfels_b: np.ndarray) -> np.ndarray:
    surfels, a_from_b = join([surfels_b]), a_from_b.astype(np.float32)
    surfels["position_m"] = transform_points(a_from_b, surfels["position_m"])
    surfels["normal"] = surfels["normal"] @ a_from_b[:3, :3].T
    return surfels


def gather(submaps: Iterable[Submap], poses: KeyframePoses, segment: int) -> np.ndarray:
    """The segment's surfels that are fit to show, in `map`. A submap with no pose yet is left out."""
    return join(
        moved(poses.map_from_camera[submap.key.keyframe], select(submap.surfels, fit_to_show(submap.surfels)))
        for submap in submaps
        if poses.lists(submap.key.keyframe, segment)
    )


def bounds(surfels: np.ndarray) -> np.ndarray:
    """The (2, 3) lowest and highest corner of a box round the surfels' centres."""
    axes = surfels["position_m"].T
    return np.array([[axis.min() for axis in axes], [axis.max() for axis in axes]])


def boxes_in_view(boxes: np.ndarray, camera_from_box: Pose, view: Pinhole) -> np.ndarray:
    """A mask of the (N, 2, 3) boxes, each in its own frame, that may reach into the view."""
    corners = boxes[:, _CORNERS, np.arange(3)].swapaxes(1, 2)
    seen = view.matrix @ (camera_from_box[:, :3, :3] @ corners + camera_from_box[:, :3, 3:])
    u, v, z = seen.swapaxes(0, 1)
    beyond = np.stack([z <= 0, u < -z, v < -z, u > view.width * z, v > view.height * z])
    return np.logical_not(beyond.all(2).any(0))

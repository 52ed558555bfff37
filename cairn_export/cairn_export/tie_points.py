"""The corners that tracking followed through the keyframes, triangulated afresh from the final poses."""

from typing import NamedTuple

import numpy as np

from cairn_core import masks
from cairn_core.camera import Camera
from cairn_core.geometry import Pose, invert
from cairn_core.records import Keyframe

SIGHTING = np.dtype(
    [
        ("image", "i8"),  # the keyframe's place in the model
        ("track", "i8", 2),  # the stretch of tracking, and the corner in it
        ("pixel", "f8", 2),  # in the photo
        ("still_px", "f8", 2),  # where it would be without a rolling shutter
    ]
)

_MAX_ERRORS = (16e-3, 6e-3, 3e-3, 3e-3)  # round by round, on the plane z = 1
_MIN_PARALLAX_RAD = np.radians(0.75)  # of the rays about their mean


class TiePoints(NamedTuple):
    positions_m: np.ndarray  # (P, 3)
    sightings: np.ndarray  # SIGHTING, by image
    points: np.ndarray  # for each sighting, its row of `positions_m`
    errors_px: np.ndarray  # for each sighting, in the photo as it is


def sightings_in(keyframe: Keyframe, image: int, camera: Camera) -> np.ndarray:
    """Leaves out those on the airframe."""
    seen, size = keyframe.observations, np.array([camera.pinhole.width, camera.pinhole.height])
    sightings = np.empty(len(seen), SIGHTING)
    sightings["image"], sightings["pixel"] = image, seen["pixel"]
    sightings["track"][:, 0], sightings["track"][:, 1] = keyframe.key.segment, seen["track"]
    late_s = camera.readout_s * (seen["pixel"][:, 1:] / size[1] - 0.5)
    sightings["still_px"] = seen["pixel"] - seen["flow_px_s"] * late_s
    columns, rows = np.clip(np.rint(seen["pixel"]), 0, size - 1).astype(int).T
    return sightings[masks.clear(keyframe.mask, tuple(size.tolist()))[rows, columns] > 0]


def triangulate(sightings: np.ndarray, camera: Camera, model_from_camera: Pose) -> TiePoints:
    tracks = np.unique(sightings["track"], axis=0, return_inverse=True)[1].ravel()
    cameras, count = model_from_camera[sightings["image"]], tracks.max(initial=-1) + 1
    seen = camera.unproject(sightings["still_px"])
    rays = np.einsum("nij,nj->ni", cameras[:, :3, :3], np.insert(seen, 2, 1.0, axis=1))
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    across = np.eye(3) - rays[:, :, None] * rays[:, None]
    rows, back = np.concatenate([across, across @ cameras[:, :3, 3:]], 2), invert(cameras)
    weights = np.ones(len(rays))
    for max_error in _MAX_ERRORS:
        sums = _sums(tracks, rows * weights[:, None, None], count)
        positions_m = np.linalg.solve(sums[..., :3] + 1e-12 * np.eye(3), sums[..., 3:])[..., 0]
        ahead_m = np.einsum("nij,nj->ni", back[:, :3, :3], positions_m[tracks]) + back[:, :3, 3]
        depths_m = np.maximum(ahead_m[:, 2], 1e-3)
        errors = np.linalg.norm(ahead_m[:, :2] / depths_m[:, None] - seen, axis=1)
        kept = (errors < max_error) & (ahead_m[:, 2] > 1e-3)
        weights = np.where(kept, 1.0, 1e-3) / depths_m**2
    views = np.maximum(_sums(tracks, kept, count), 1)
    agreement = np.linalg.norm(_sums(tracks, rays * kept[:, None], count), axis=1) / views
    kept &= ((views > 1) & (agreement < np.cos(_MIN_PARALLAX_RAD)))[tracks]
    good, points = np.unique(tracks[kept], return_inverse=True)
    errors_px = np.linalg.norm(camera.project(ahead_m[kept]) - sightings["pixel"][kept], axis=1)
    return TiePoints(positions_m[good], sightings[kept], points, errors_px)


def _sums(groups: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    sums = np.zeros((count, *values.shape[1:]))
    np.add.at(sums, groups, values)
    return sums

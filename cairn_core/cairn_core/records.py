"""What the stages hand to each other. Nobody changes a record, or its arrays, once it is made.

Tracking owns keyframes and their poses. Everything downstream is relative to a named keyframe's camera, so
it stays right when that keyframe moves.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cairn_core.camera import Camera, Pinhole
from cairn_core.geometry import Pose

# These three, and the tables in measurements.py, are blobs in scan.db: to change one is to change its format.
OBSERVATION = np.dtype(
    [
        ("track", "<i8"),
        ("pixel", "<f4", 2),  # in the keyframe's photo, distorted
        ("flow_px_s", "<f4", 2),
        ("sharpness", "<f4", (2, 2)),  # scales its error in pixels to that of a usual corner
        ("depth_m", "<f4"),  # of the track's anchor, along z; NaN where it has none yet
        ("sigma_m", "<f4"),
    ]
)

FRAME_POSE = np.dtype(
    [
        ("stamp_ns", "<i8"),
        ("previous_from_body", "<f8", 7),  # relative to the body at the keyframe before; see Leg
        ("live_map_from_body", "<f8", 7),  # as published at the time; NaN if it was not
    ]
)

SURFEL = np.dtype(
    [
        ("position_m", "<f4", 3),
        ("normal", "<f4", 3),  # unit, towards the cameras that saw it
        ("radius_m", "<f4"),  # of the drawn disk
        ("sigma_m", "<f4"),  # the error along the ray
        ("rgb", "u1", 3),
        ("inferred", "u1"),  # 1 if no parallax vouches for it
        ("views", "<u2"),  # depth frames that agreed with it
        ("misses", "<u2"),  # 4 for each depth frame that contradicted it, less later matches
    ]
)

NO_VIEW = Pinhole(0, 0, 1.0, 1.0, 0.0, 0.0)  # that of images with no pixels


class Key(NamedTuple):
    """Names a keyframe, and whatever hangs from it."""

    scan: int  # the stamp of the scan's first frame in nanoseconds, so that a rerun gives the same files
    segment: int  # the stretch of unbroken tracking that made it; KeyframePoses tells which are joined
    keyframe: int  # counts from 0 through the whole scan, with no gaps


@dataclass(frozen=True)
class Odometry:
    stamp_ns: int  # on the IMU's clock, like every stamp below
    segment: int
    map_from_odom: Pose
    odom_from_body: Pose
    velocity_body_m_s: np.ndarray
    turn_rate_body_rad_s: np.ndarray


@dataclass(frozen=True)
class Keyframe:
    """Its pose is not here but in KeyframePoses, which always lists it by the time it is sent."""

    key: Key
    stamp_ns: int
    camera: Camera
    photo: bytes  # JPEG or PNG, distorted, colour or grey
    observations: np.ndarray  # OBSERVATION; may be empty
    mask: bytes = b""  # where the airframe is in view, as far as is known by now; see masks.py
    depth: bytes = b""  # a depth camera's image, at the photo's moment and with its lens; see sensed_depth.py


@dataclass(frozen=True)
class Sight:
    """What the camera sees now."""

    frame: Keyframe  # with no observations, and the key of a recent keyframe
    keyframe_from_camera: Pose | None  # None while the camera has no place in the map


@dataclass(frozen=True)
class Leg:
    """The flight since the keyframe before, up to and including this one. Only the scan keeps it.

    A segment's first keyframe has none before it, so its frames are relative to itself.
    """

    frames: np.ndarray  # FRAME_POSE; the last is the keyframe's own
    imu: np.ndarray  # IMU, with one sample beyond each end
    gnss: np.ndarray  # GNSS
    pressure: np.ndarray  # PRESSURE
    motion: np.ndarray  # (9,) velocity in `map`, gyro bias, accelerometer bias
    time_offset_s: float  # what was added to the camera's stamp
    at_rest: bool

    def turned(self, rotation: np.ndarray) -> "Leg":
        """With its velocity in another frame."""
        return replace(self, motion=np.concatenate([rotation @ self.motion[:3], self.motion[3:]]))


@dataclass(frozen=True)
class KeyframePoses:
    """The whole table; row i is keyframe i. A higher revision replaces a lower one.

    Poses of different segments cannot be compared. A join gives two segments one number and one frame.
    """

    scan: int
    revision: int
    segments: np.ndarray  # (N,) int32
    map_from_camera: np.ndarray  # (N, 4, 4)
    closed: bool = False  # no keyframe follows for now, so nothing should be held back for one

    @staticmethod
    def empty(revision: int = 0) -> "KeyframePoses":
        return KeyframePoses(0, revision, np.empty(0, np.int32), np.empty((0, 4, 4)))

    def __len__(self) -> int:
        return len(self.segments)

    @property
    def run(self) -> int:
        """It changes when tracking begins again from what the scan holds, which may be fewer rows."""
        return self.revision >> 32

    def lists(self, keyframe: int, segment: int) -> bool:
        return keyframe < len(self) and self.segments[keyframe] == segment

    def main_segment(self) -> int:
        return int(np.bincount(self.segments).argmax())


@dataclass(frozen=True)
class DepthFrame:
    """Every keyframe gives exactly one that is measured, in order; its images are 0 x 0 if nothing was.

    Some also give one that is inferred, at any time and in any order.
    """

    key: Key
    stamp_ns: int
    view: Pinhole  # at the keyframe's camera
    depth_m: np.ndarray  # (H, W) float32, along z; 0 where unknown
    sigma_m: np.ndarray  # (H, W) float32
    rgb: np.ndarray  # (H, W, 3) uint8
    inferred: bool = False  # by the network, with no parallax to vouch for it
    sensed: bool = False  # by a depth camera, which needs no second view to vouch for it


@dataclass(frozen=True)
class Submap:
    """At most one hangs from a keyframe."""

    key: Key
    surfels: np.ndarray  # SURFEL, in the frame of that keyframe's camera


# In one message of a map's. DDS keeps buffers as large as the largest, at both ends.
SURFELS_AT_ONCE = 120_000


@dataclass(frozen=True)
class MapUpdate:
    """What changed since the revision before."""

    newest: Key  # the last keyframe that was fused
    revision: int  # on the topic it counts up with no gaps, except where fusion begins again; else 0
    changed: list[Submap]
    removed: list[int]  # the keyframes that they hung from
    samples: int  # depth samples fused in the whole scan so far


@dataclass(frozen=True)
class ModelView:
    """The map as a keyframe's camera sees it."""

    key: Key
    view: Pinhole
    depth_m: np.ndarray  # (H, W) float32; 0 where empty
    sigma_m: np.ndarray  # (H, W) float32
    normal: np.ndarray  # (H, W, 3) float32, in the camera's frame

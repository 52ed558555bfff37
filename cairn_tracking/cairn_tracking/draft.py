"""A keyframe while tracking still works on it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from cairn_core.geometry import Pose, row_from_pose
from cairn_core.records import FRAME_POSE
from cairn_tracking.inertial import Delta
from cairn_tracking.state import CHANGE, GYRO_BIAS, OFFSET_S, VELOCITY, changed, pose_of

MOST_RESTING_FRAMES = 2000  # of a wait on the ground, kept for the trajectory

_RATE_SPAN_NS = 20_000_000


@dataclass
class FramePose:
    stamp_ns: int
    offset_s: float  # what was added to the camera's stamp
    previous_from_body: Pose  # see Leg
    live_map_from_body: Pose | None


@dataclass(eq=False)
class Draft:
    stamp_ns: int
    offset_s: float  # what was added to the camera's stamp
    photo: bytes
    observations: np.ndarray  # OBSERVATION
    frames: list[FramePose]
    imu: np.ndarray
    gnss: np.ndarray
    pressure: np.ndarray
    state: np.ndarray
    at_rest: bool = False
    linked: bool = True  # to the draft before, by the IMU
    jitter_s: float = 0.0  # of the camera's stamps, by which its time offset may differ from the last
    depth: bytes = b""  # as in a Keyframe
    told: np.ndarray | None = None  # by a depth camera, for each observation; see SIGHTING
    link: np.ndarray | None = None  # LINK from the draft before, with this one as node 0
    noise: np.ndarray = field(init=False)  # the IMU's densities during its leg
    delta: Delta | None = None  # from the draft before
    index: int | None = None  # in the scan, once its pose is confirmed
    gyro: np.ndarray = field(init=False)  # the reading at its stamp

    def __post_init__(self) -> None:
        self.gyro = latest_gyro(self.imu, self.stamp_ns)


def frame_table(frames: Sequence[FramePose]) -> np.ndarray:
    table = np.empty(len(frames), FRAME_POSE)
    table["stamp_ns"] = [frame.stamp_ns for frame in frames]
    table["previous_from_body"] = row_from_pose(np.array([f.previous_from_body for f in frames]))
    live = [frame.live_map_from_body for frame in frames]
    published = np.array([pose is not None for pose in live])
    table["live_map_from_body"] = np.nan
    table["live_map_from_body"][published] = row_from_pose(np.array([p for p in live if p is not None]))
    return table


def latest_gyro(imu: np.ndarray, stamp_ns: int) -> np.ndarray:
    """Averaged over a rotor's turn or two."""
    recent = imu["gyro_rad_s"][np.searchsorted(imu["stamp_ns"], stamp_ns - _RATE_SPAN_NS) :]
    return recent.sum(axis=0) / max(len(recent), 1)


class Exposures:
    """Photos were taken off their drafts' stamps, by the error of the time offset that those were given."""

    def __init__(self, drafts: Sequence[Draft]):
        self._offsets_s, self._gyro = (
            np.array([d.offset_s for d in drafts]),
            np.array([d.gyro for d in drafts]),
        )

    def bodies(self, states: np.ndarray) -> tuple[Pose, np.ndarray]:
        """Their poses then, and (N, 6) how fast those change."""
        rates = np.hstack([self._gyro - states[:, GYRO_BIAS], states[:, VELOCITY]])
        changes = np.zeros((len(states), CHANGE))
        changes[:, :6] = rates * (states[:, OFFSET_S] - self._offsets_s)[:, None]
        return pose_of(changed(states, changes)), rates


def exposed_bodies(drafts: Sequence[Draft]) -> Pose:
    return Exposures(drafts).bodies(np.array([draft.state for draft in drafts]))[0]

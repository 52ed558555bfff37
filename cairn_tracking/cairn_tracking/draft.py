"""A keyframe while tracking still works on it."""

from dataclasses import dataclass

import numpy as np

from cairn_core.geometry import Pose, row_from_pose
from cairn_core.records import FRAME_POSE
from cairn_tracking.inertial import Delta


@dataclass
class FramePose:
    stamp_ns: int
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
    delta: Delta | None = None  # from the draft before
    index: int | None = None  # in the scan, once its pose is confirmed

    def frame_table(self) -> np.ndarray:
        table = np.empty(len(self.frames), FRAME_POSE)
        table["stamp_ns"] = [frame.stamp_ns for frame in self.frames]
        table["previous_from_body"] = row_from_pose(np.array([f.previous_from_body for f in self.frames]))
        live = [frame.live_map_from_body for frame in self.frames]
        published = np.array([pose is not None for pose in live])
        table["live_map_from_body"] = np.nan
        table["live_map_from_body"][published] = row_from_pose(np.array([p for p in live if p is not None]))
        return table

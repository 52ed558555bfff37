"""A frame's depth image, which was not taken at quite the same moment as its photo."""

from functools import cached_property

import numpy as np

from cairn_core import sensed_depth
from cairn_core.camera import Camera
from cairn_core.geometry import Pose, invert
from cairn_core.measurements import DepthImage, Frame
from cairn_core.sensed_depth import SensedDepth
from cairn_tracking.changes import nudged
from cairn_tracking.state import VELOCITY, rotation_of

_LONGEST_LAG_S = 0.1


class Shot:
    def __init__(self, frame: Frame, camera: Camera, mask: bytes):
        self._camera, self._mask = camera, mask
        depth = frame.depth
        if depth is None or abs((depth.stamp_ns - frame.stamp_ns) * 1e-9) > _LONGEST_LAG_S:
            depth = DepthImage(frame.stamp_ns, np.zeros(frame.grey.shape, np.float32))
        self.lag_s = (depth.stamp_ns - frame.stamp_ns) * 1e-9
        self._depth_m, self.empty = depth.depth_m, depth.empty
        self.photo_from_depth = np.eye(4)  # the camera's move between the two

    def set_rates(self, turn_rad_s: np.ndarray, velocity_m_s: np.ndarray) -> None:
        """Both in the camera's frame."""
        self.photo_from_depth = nudged(np.eye(4), self.lag_s * np.concatenate([turn_rad_s, velocity_m_s]))

    def follow(self, state: np.ndarray, turn_rad_s: np.ndarray, body_from_camera: Pose) -> None:
        """The same, from the body's state and its turn."""
        velocity_m_s = state[VELOCITY] @ rotation_of(state) + np.cross(turn_rad_s, body_from_camera[:3, 3])
        self.set_rates(turn_rad_s @ body_from_camera[:3, :3], velocity_m_s @ body_from_camera[:3, :3])

    @cached_property
    def as_taken(self) -> SensedDepth:
        return sensed_depth.sense(self._depth_m, self._camera, self._mask)

    @cached_property
    def on_time(self) -> SensedDepth:
        """From where the photo was taken. Only keyframes need this and what follows."""
        if self._on_time_m is self._depth_m:
            return self.as_taken
        return sensed_depth.sense(self._on_time_m, self._camera, self._mask)

    def packed(self) -> bytes:
        return b"" if self.empty else sensed_depth.pack(self._on_time_m)

    @cached_property
    def _on_time_m(self) -> np.ndarray:
        return sensed_depth.moved(self._depth_m, self._camera, invert(self.photo_from_depth))

"""Another estimator's nav_msgs/Odometry as outside poses. Only their jumps tell of its resets."""

import math
from collections import deque
from typing import Any

import cv2
import numpy as np

from cairn_core.decoding import decode_pose, stamp_ns
from cairn_core.geometry import Pose
from cairn_core.measurements import OutsidePose

# How far a pose may lie from where steady motion would put it. Each pair is in metres and in radians.
_NOISE = np.array([0.15, math.radians(5)])
_STALE_S = np.array([0.02, 0.1])  # MAVROS pairs each position with the last attitude that it had
_ACCELERATION = np.array([10.0, 10.0])  # per s2
_BASELINE_NS = 100_000_000  # motion is measured over this long, so that noise does not pass for it
_RESTART_NS = 1_000_000_000  # an estimator that sent no valid pose for this long has begun anew
_FARTHEST_M = 16_000.0  # float32 has steps of a millimetre there


def too_far(poses: Pose, source: str) -> str:
    """Why they cannot be mapped from, if they cannot."""
    if (farthest_m := np.abs(poses[..., :3, 3]).max()) <= _FARTHEST_M:
        return ""
    return (
        f"The poses in {source} lie up to {farthest_m / 1000:,.0f} km from their origin, where a "
        "map's 32-bit coordinates would be too coarse. Subtract a point of the site from them."
    )


class OutsideOdometry:
    def __init__(self, frames: tuple[str, str], child_from_body: Pose):
        """`frames` are the parent and the child that its messages name."""
        self.frames, self._child_from_body = frames, child_from_body
        self._recent: deque[tuple[int, Pose]] = deque()  # since the last reset
        self._motion: np.ndarray | None = None  # velocity and turn rate, in the child's frame
        self._resets = 0
        self._restarting = False
        self.too_far = ""  # of the first pose that was, while they are

    def decode(self, message: Any) -> OutsidePose | None:
        """None for a message with no valid pose, in other frames, or too far from their origin."""
        if frames_of(message) != self.frames:
            return None
        now_ns, odom_from_child = stamp_ns(message.header.stamp), decode_pose(message.pose.pose)
        since_ns = now_ns - self._recent[-1][0] if self._recent else 0
        if odom_from_child is not None:
            far = too_far(odom_from_child, f"the frame {self.frames[0]}")
            self.too_far = far and (self.too_far or far)
        if odom_from_child is None or self.too_far:
            self._restarting |= since_ns > _RESTART_NS
            return None
        if since_ns <= 0:  # tracking sorts out stamps that are out of order
            self._recent.clear()
        elif self._restarting or self._jumped(since_ns * 1e-9, odom_from_child):
            self._resets, self._restarting = self._resets + 1, False
            self._recent.clear()
        self._measure_motion(now_ns, odom_from_child)
        return OutsidePose(now_ns, odom_from_child @ self._child_from_body, self._resets)

    def _jumped(self, step_s: float, pose: Pose) -> bool:
        if self._motion is None:
            return False
        miss = np.linalg.norm(_step(self._recent[-1][1], pose) - self._motion * step_s, axis=1)
        reach = _ACCELERATION * step_s * (step_s + _BASELINE_NS * 1e-9) / 2
        return bool((miss > _NOISE + _STALE_S * np.linalg.norm(self._motion, axis=1) + reach).any())

    def _measure_motion(self, now_ns: int, pose: Pose) -> None:
        """Not from the message's twist, which publishers give in either frame, or leave at zero."""
        recent = self._recent
        recent.append((now_ns, pose))
        while len(recent) > 1 and recent[1][0] <= now_ns - _BASELINE_NS:
            recent.popleft()
        if (span_ns := now_ns - recent[0][0]) >= _BASELINE_NS:
            self._motion = _step(pose, recent[0][1]) / (-span_ns * 1e-9)


def frames_of(message: Any) -> tuple[str, str]:
    return message.header.frame_id.lstrip("/"), message.child_frame_id.lstrip("/")


def _step(start: Pose, end: Pose) -> np.ndarray:
    """The shift and the turn, as two rows in the frame of `start`."""
    rotation = start[:3, :3]
    return np.array(
        [(end[:3, 3] - start[:3, 3]) @ rotation, cv2.Rodrigues(rotation.T @ end[:3, :3])[0][:, 0]]
    )

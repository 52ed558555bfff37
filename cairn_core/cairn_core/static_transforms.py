"""The frames that /tf_static joins. A link serves either way round, and a frame may have several parents."""

from collections import defaultdict
from typing import Any

import numpy as np

from cairn_core.calibration_checks import RIGID_TOLERANCE
from cairn_core.camera import LINK_FROM_OPTICAL
from cairn_core.errors import InputError
from cairn_core.geometry import Pose, invert, pose_from_row

# Autopilots do not publish that their IMU is `base_link`, turned upside down: PX4's, and ArduPilot's.
_IMPLIED = {
    ("base_link", imu): np.array([0.0, 0, 0, 1, 0, 0, 0]) for imu in ("base_link_frd", "base_link_ned")
}


class StaticTransforms:
    def __init__(self) -> None:
        self._rows: dict[tuple[str, str], np.ndarray] = {}  # parent_from_child, by parent and child

    def add(self, tf_message: Any) -> None:
        for link in tf_message.transforms:
            parent, child = frame_name(link.header.frame_id), frame_name(link.child_frame_id)
            shift, turn = link.transform.translation, link.transform.rotation
            self._rows.pop((child, parent), None)
            self._rows[parent, child] = np.array([shift.x, shift.y, shift.z, turn.x, turn.y, turn.z, turn.w])

    def between(self, a: str, b: str) -> Pose | None:
        """`a_from_b`, if the two are joined. Only the links between them need to be sound."""
        reached_from, frame, frame_from_b = self._reach(a), frame_name(b), np.eye(4)
        if frame not in reached_from:
            return None
        while (nearer := reached_from[frame]) is not None:
            frame, frame_from_b = nearer, self._link(nearer, frame) @ frame_from_b
        return frame_from_b

    def joined(self, frame: str) -> list[str]:
        """The other frames that it is joined to, nearest first."""
        published = {name for pair in self._rows for name in pair} - {frame_name(frame)}
        return [other for other in self._reach(frame) if other in published]

    def optical(self, frame: str) -> str:
        """Drivers often name the camera's body in their images, though its optical frame hangs from that."""
        frame = frame_name(frame)
        for child in (child for parent, child in self._rows if parent == frame and "optical" in child):
            if np.allclose(self._link(frame, child)[:3, :3], LINK_FROM_OPTICAL, atol=RIGID_TOLERANCE):
                return child
        return frame

    def _reach(self, start: str) -> dict[str, str | None]:
        """Each frame's neighbour on the shortest way back to `start`. Published links come before implied."""
        reached: dict[str, str | None] = {frame_name(start): None}
        for pairs in (self._rows, _IMPLIED | self._rows):
            neighbours = defaultdict(list)
            for parent, child in pairs:
                neighbours[parent].append(child)
                neighbours[child].append(parent)
            for frame in (queue := list(reached)):
                new = [other for other in neighbours[frame] if other not in reached]
                reached |= dict.fromkeys(new, frame)
                queue += new
        return reached

    def _link(self, a: str, b: str) -> Pose:
        rows = self._rows if {(a, b), (b, a)} & self._rows.keys() else _IMPLIED
        if (a, b) not in rows:
            return invert(self._link(b, a))
        if not np.isfinite(rows[a, b]).all() or abs(np.linalg.norm(rows[a, b][3:]) - 1) > RIGID_TOLERANCE:
            raise InputError(
                f"The transform from {a!r} to {b!r} on /tf_static is not rigid: x y z qx qy qz qw are "
                f"{' '.join(f'{value:g}' for value in rows[a, b])}. Publish a unit quaternion."
            )
        return pose_from_row(rows[a, b])


def frame_name(frame_id: str) -> str:
    """ROS 1 allowed a leading slash."""
    return frame_id.strip().lstrip("/")

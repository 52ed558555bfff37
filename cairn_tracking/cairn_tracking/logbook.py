"""The keyframes that have been sent, and the table of their poses."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cairn_core.geometry import Pose
from cairn_core.records import DepthFrame, Key, Keyframe, KeyframePoses, Leg, ModelView
from cairn_core.rig import Rig
from cairn_tracking.draft import Draft
from cairn_tracking.settings import TrackingSettings
from cairn_tracking.state import MOTION, pose_of
from cairn_tracking.window import Window

Job = Callable[[], Any]


class Logbook:
    def __init__(self, rig: Rig, settings: TrackingSettings):
        self._camera, self.map_from_odom = rig.camera, np.eye(4)
        self.scan = self.segment = self.loops = 0
        self._unsent: list[Draft] = []
        self._sent: list[Draft] = []  # those that the window may still move
        self.poses = KeyframePoses.empty()

    def hold(self, drafts: Sequence[Draft]) -> None:
        """Keep drafts that are in metres until their poses are confirmed."""
        self._unsent += [d for d in drafts if d.index is None and d not in self._unsent]

    def end_segment(self) -> None:
        """What was never confirmed is left out, so that nothing wrong is fused."""
        self._unsent, self._sent = [], []
        self.segment += 1

    def bridge(self, lost_from_odom: Pose, at_m: np.ndarray, sigma_m: float, sigma_rad: float) -> None:
        """Where the IMU alone puts the new segment's `odom` in that of the one before, at a point of the new."""

    def learn(self, depth: DepthFrame | ModelView) -> bool:
        """Whether the poses moved."""
        return False

    def take_wanted_views(self) -> list[Key]:
        return []

    def take_job(self) -> Job | None:
        return None

    def accept(self, result: Any) -> bool:
        """Whether the poses moved."""
        return False

    def send(self, window: Window) -> list[tuple[Keyframe, Leg]]:
        """Number what was held, and bring the table up to date."""
        new, self._unsent, known = self._unsent, [], len(self.poses)
        for index, draft in enumerate(new, known):
            draft.index = index
        map_from_camera = np.concatenate([self.poses.map_from_camera, np.empty((len(new), 4, 4))])
        mount = window.body_from_camera
        for draft in self._sent + new:
            map_from_camera[draft.index] = pose_of(draft.state) @ mount
        self._sent = list(window.drafts)
        segments = np.concatenate([self.poses.segments, np.full(len(new), self.segment, np.int32)])
        self.poses = KeyframePoses(self.scan, self.poses.revision + 1, segments, map_from_camera)
        return [self._records(draft, index) for index, draft in enumerate(new, known)]

    def close(self) -> KeyframePoses:
        self.poses = replace(self.poses, revision=self.poses.revision + 1, closed=True)
        return self.poses

    def _records(self, draft: Draft, index: int) -> tuple[Keyframe, Leg]:
        key = Key(self.scan, self.segment, index)
        keyframe = Keyframe(key, draft.stamp_ns, self._camera, draft.photo, draft.observations)
        sensors = (draft.imu, draft.gnss, draft.pressure)
        return keyframe, Leg(
            draft.frame_table(), *sensors, draft.state[MOTION], draft.offset_s, draft.at_rest
        )

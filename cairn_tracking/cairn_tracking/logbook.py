"""The keyframes that have been sent, and the table of their poses. Jobs move `map` against `odom`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cairn_core.camera import Camera
from cairn_core.geometry import Pose, invert
from cairn_core.records import DepthFrame, Key, Keyframe, KeyframePoses, Leg, ModelView
from cairn_core.rig import Rig
from cairn_tracking.changes import upright
from cairn_tracking.corrections import READOUT_S
from cairn_tracking.draft import Draft, exposed_bodies, frame_table
from cairn_tracking.flights import APART_NS, on_timeline
from cairn_tracking.loops.atlas import Atlas, Job, Result
from cairn_tracking.loops.steps import Bridge
from cairn_tracking.loops.ties import Optics
from cairn_tracking.past import Past
from cairn_tracking.state import MOTION, VELOCITY
from cairn_tracking.window import Window

_APART = "This part is not joined to the map yet. Fly past wall that you have mapped, at the same range."
_REPEATS = (
    "This part is not joined to the map yet, because the wall repeats. Fly past a corner, a door or "
    "anything else that you have mapped and that is there only once."
)


class Logbook:
    def __init__(self, rig: Rig, outside_poses: bool, past: Past | None):
        self._camera, self.map_from_odom = rig.camera, np.eye(4)
        self.scan = 0
        self.segment = 0  # the stretch of unbroken tracking, as in a Key
        self.poses = KeyframePoses.empty()
        self._atlas = Atlas(rig.has_imu, outside=outside_poses)
        self._unsent: list[Draft] = []
        self._bridge: Bridge | None = None  # to this stretch, until it has a keyframe
        self._lost: Bridge | None = None  # to the stretch before
        self._past, self._shift_ns = past, 0
        self._may_join = bool(past) or not outside_poses  # nothing joins what their reset has parted
        self.sent_ns = 0  # the stamp of this flight's last keyframe
        if past:
            self.scan, self.segment, self.poses = past.poses.scan, past.last.key.segment + 1, past.poses
            self._atlas.resume(past)
        self._first = len(self.poses)

    @property
    def flown(self) -> bool:
        """Whether this flight has a keyframe."""
        return len(self.poses) > self._first

    @property
    def joined(self) -> bool:
        """Whether the present stretch is in the frame of the main map: the stored one, if there is one."""
        segments = self.poses.segments
        before = segments[: self._first or self._atlas.graph.nodes["stretch"].searchsorted(self.segment)]
        return not len(before) or bool(self._has_keyframes() and segments[-1] == np.bincount(before).argmax())

    @property
    def ambiguous(self) -> bool:
        """Whether a join was put off because the wall repeats."""
        return self._atlas.joins.ambiguous

    def advice(self) -> str:
        return "" if not self._may_join or self.joined else _REPEATS if self.ambiguous else _APART

    def progress(self) -> dict:
        loops = self._atlas.loops
        return {
            "loops": len(loops),
            "loop_ends": np.column_stack([loops["earlier"], loops["later"]]).tolist(),
            "ambiguous": self.ambiguous,
            "first_keyframe": self._first,
            "shift_ns": self._shift_ns,
            "earlier": [flight.progress for flight in self._past.flights] if self._past else [],
        }

    def hold(self, drafts: Sequence[Draft]) -> None:
        """Keep drafts that are in metres until their poses are confirmed."""
        self._unsent += [d for d in drafts if d.index is None and d not in self._unsent]

    def end_segment(self) -> None:
        """What was never confirmed is left out, so that nothing wrong is fused."""
        if self._has_keyframes():
            last = self._atlas.graph.nodes["odom_from_camera"][-1]
            self._bridge = Bridge(invert(last), last[:3, 3], 0.0, 0.0)
        self._unsent, self._lost, self._bridge, self.map_from_odom = [], self._bridge, None, np.eye(4)
        self.segment += 1

    def bridge(self, lost_from_odom: Pose, at_m: np.ndarray, sigma_m: float, sigma_rad: float) -> None:
        """Where the IMU alone puts the new segment's `odom` in that of the one before, at a point of the new.

        It comes before the segment's first keyframe is sent.
        """
        if self._lost and not self._has_keyframes():
            last_from_odom = self._lost.last_from_odom @ lost_from_odom
            self._bridge = Bridge(
                last_from_odom, at_m, self._lost.rad2 + sigma_rad**2, self._lost.m2 + sigma_m**2
            )
            self.map_from_odom = upright(self.poses.map_from_camera[-1] @ last_from_odom, at_m)

    def learn(self, depth: DepthFrame | ModelView) -> None:
        """It goes into a job, so nothing moves yet."""
        self._atlas.joins.learn(depth)

    def take_wanted_views(self) -> list[Key]:
        return self._atlas.joins.take_wanted_views()

    def take_job(self) -> Job | None:
        return self._atlas.take_job()

    def accept(self, result: Result) -> bool:
        """Whether the poses moved."""
        if moved := self._atlas.accept(result):
            self._tabulate()
            self._follow_graph()
        return moved

    def send(self, window: Window, mask: bytes, depth_noise: float) -> list[tuple[Keyframe, Leg]]:
        """Number what was held, and bring the table up to date."""
        new, self._unsent, sent = self._unsent, [], []
        camera = replace(self._camera, readout_s=float(window.corrections[READOUT_S]))
        self._revise(window)
        for index, draft in enumerate(new, len(self.poses)):
            draft.index, self.sent_ns = index, draft.stamp_ns
            sent.append(self._records(draft, index, camera, mask))
            poses = self.map_from_odom, exposed_bodies([draft])[0] @ window.body_from_camera
            optics = Optics(window.corrections.copy(), window.sigma, depth_noise, window.rig.has_imu)
            if self._past and index == self._first:
                self._shift_ns = int(self._past.end_ns + APART_NS - draft.stamp_ns)
            self._atlas.add(*on_timeline(*sent[-1], self._shift_ns), poses, optics, self._bridge)
        self._tabulate()
        return sent

    def locate(self, odom_from_camera: Pose) -> tuple[Key, Pose | None]:
        """The newest keyframe, and a camera's pose in its frame if both are of this stretch."""
        key = Key(self.scan, self.segment, max(len(self.poses) - 1, 0))
        if not self._has_keyframes():
            return key, None
        return key, invert(self.poses.map_from_camera[-1]) @ self.map_from_odom @ odom_from_camera

    def close(self) -> KeyframePoses:
        self._atlas.closed = True
        self.poses = replace(self.poses, revision=self.poses.revision + 1, closed=True)
        return self.poses

    def _has_keyframes(self) -> bool:
        return bool(self.segment in self._atlas.graph.nodes["stretch"][-1:])

    def _revise(self, window: Window) -> None:
        if indices := [draft.index for draft in window.drafts if draft.index is not None]:
            self._atlas.revise(indices, window.cameras()[: len(indices)])
            self._follow_graph()

    def _follow_graph(self) -> None:
        if self._has_keyframes():
            self.map_from_odom = self._atlas.graph.nodes["map_from_odom"][-1].copy()

    def _tabulate(self) -> None:
        graph, revision = self._atlas.graph, self.poses.revision + 1
        segments = graph.nodes["segment"].copy()
        self.poses = KeyframePoses(self.scan, revision, segments, graph.map_from_camera, self._atlas.closed)

    def _records(self, draft: Draft, index: int, camera: Camera, mask: bytes) -> tuple[Keyframe, Leg]:
        key = Key(self.scan, self.segment, index)
        keyframe = Keyframe(key, draft.stamp_ns, camera, draft.photo, draft.observations, mask, draft.depth)
        sensors, state = (draft.imu, draft.gnss, draft.pressure), draft.state.copy()
        state[VELOCITY] = self.map_from_odom[:3, :3] @ state[VELOCITY]
        return keyframe, Leg(
            frame_table(draft.frames), *sensors, state[MOTION], draft.offset_s, draft.at_rest
        )

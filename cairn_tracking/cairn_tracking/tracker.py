"""The tracking stage: measurements in; poses and keyframes out."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cairn_core.errors import InputError
from cairn_core.measurements import Frame, ImuSample, Measurement, OutsidePose
from cairn_core.records import (
    OBSERVATION,
    DepthFrame,
    Key,
    Keyframe,
    KeyframePoses,
    Leg,
    ModelView,
    Odometry,
    Sight,
)
from cairn_core.rig import Rig
from cairn_tracking.airframe import Airframe
from cairn_tracking.checkup.inspector import Inspector, Verdict
from cairn_tracking.coasting import Coasting
from cairn_tracking.freeze import Freeze
from cairn_tracking.intake import Intake
from cairn_tracking.journal import Journal
from cairn_tracking.keyframing import wants_keyframe
from cairn_tracking.logbook import Logbook
from cairn_tracking.odometer import Odometer
from cairn_tracking.outside import Outside
from cairn_tracking.past import Past
from cairn_tracking.plausibility import DISAGREE, RUNAWAY
from cairn_tracking.rgbd.depth_camera import DepthCamera
from cairn_tracking.rgbd.inertial import DepthInertial
from cairn_tracking.rgbd.visual import DepthVisual
from cairn_tracking.settings import TrackingSettings
from cairn_tracking.smears import Smears
from cairn_tracking.state import pose_of
from cairn_tracking.tracks import Tracks, shrink_factor
from cairn_tracking.trail import Trail
from cairn_tracking.visual_inertial import VisualInertial
from cairn_tracking.window import Window

_MIN_SIDE_PX = 96
_MISLEADING_SHARE = 0.2  # of the tracks, on the airframe: a start that had so many begins again
_TRACKS_A_FLIGHT = 2**32


@dataclass(frozen=True)
class Step:
    odometry: Odometry | None = None
    keyframes: list[tuple[Keyframe, Leg]] = field(default_factory=list)
    poses: KeyframePoses | None = None


class Tracker:
    def __init__(
        self, rig: Rig, settings: TrackingSettings, outside_poses: bool = False, past: Past | None = None
    ):
        """With a `past`, it goes on with that scan, in a new segment."""
        if min(size := (rig.camera.pinhole.width, rig.camera.pinhole.height)) < _MIN_SIDE_PX:
            raise InputError(
                f"Images of {size} px are too small to track. Record {_MIN_SIDE_PX} or more a side."
            )
        self._rig, self._settings, self._outside_poses = rig, settings, outside_poses
        self.past = past
        self._intake = Intake(rig.time_offset_s, outside_poses, rig.has_imu)
        self._depth = DepthCamera(rig.camera) if rig.has_depth else None
        self._tracks = Tracks(
            rig.camera, settings.corners, len(past.flights) * _TRACKS_A_FLIGHT if past else 0
        )
        mask = past.last.mask if past else b""
        self._feels_turns = rig.has_imu or outside_poses
        self._airframe = Airframe(rig.camera, settings.mask, self._feels_turns, mask)
        self._tracks.avoid(self._airframe.mask)
        self._smears, self._logbook = Smears(shrink_factor(rig.camera)), Logbook(rig, outside_poses, past)
        corrections = np.array(past.progress["corrections"]) if past else None
        self._odometer = self._new_odometer(Window(rig, corrections))
        self._trail, self._journal = Trail(self._intake, self._logbook), Journal()
        self.inspector = Inspector(rig, outside_poses)
        self._freeze = Freeze(self._intake.samples[ImuSample])
        self._coasting = Coasting(self._intake.samples[ImuSample], self._logbook)
        self._wanted_views: list[Key] = []

    def feed(self, measurement: Measurement, hurry: Callable[[Odometry], None] | None = None) -> list[Step]:
        """Sensors may interleave in any way: a frame waits until the IMU has reached its stamp.

        `hurry` gets each odometry in place of its step, before the work of a keyframe.
        """
        for each in self.inspector.convert(measurement):
            self._intake.add(each)
        return [self._track(frame, hurry) for frame in self._intake.ready(self._is_frozen)]

    def learn(self, depth: DepthFrame | ModelView) -> None:
        """What flows back from the depth and fusion stages. It may come late, or never."""
        if depth.key.scan == self._logbook.scan:
            self._odometer.learn(depth, self._tracks)
            self._logbook.learn(depth)

    def take_wanted_views(self) -> list[Key]:
        """The keyframes whose model views would help now."""
        wanted, self._wanted_views = self._wanted_views, []
        return wanted + self._logbook.take_wanted_views()

    def take_job(self) -> Callable[[], Any] | None:
        """Slow work, to be called on any thread. Accept its result before you take the next."""
        return self.take_check() or self._logbook.take_job()

    def take_check(self) -> Callable[[], Verdict] | None:
        """Those of the jobs that check the rig. They come before any keyframe, too."""
        return self.inspector.take_job(self._airframe.mask)

    def accept(self, result: Any) -> list[Step]:
        if isinstance(result, Verdict):
            return self._accept_verdict(result)
        return [Step(poses=self._logbook.poses)] if self._logbook.accept(result) else []

    def close(self) -> list[Step]:
        """End the last leg with a keyframe. Feeding may go on afterwards."""
        keyframes = self._make_keyframe() if self._trail.frames and self._odometer.confirmed else []
        self.inspector.end_segment(self._odometer.metric)
        return [Step(None, keyframes, self._logbook.close())] if self._logbook.flown else []

    def open_leg(self) -> tuple[int, np.ndarray] | None:
        return self._trail.if_long(self._odometer)

    def sight(self) -> Sight | None:
        """The newest frame, placed against a keyframe so that it stays right when that moves."""
        if (frame := self._intake.frame) is None:
            return None
        odometer = self._odometer
        key, pose = self._logbook.locate(pose_of(odometer.state) @ odometer.window.body_from_camera)
        picture = Keyframe(
            key, self._intake.stamp_ns, self._rig.camera, frame.photo(), np.empty(0, OBSERVATION)
        )
        return Sight(picture, pose)

    @property
    def advice(self) -> str:
        if self.inspector.units.holding:
            return "Waiting for the IMU's first second of samples."
        flying = self._intake.advice() or self._odometer.advice() or self._logbook.advice()
        return self.inspector.fault or f"{flying} {self.inspector.notice()}".strip()

    @property
    def flown(self) -> bool:
        """Whether this flight has a keyframe."""
        return self._logbook.flown

    @property
    def joined(self) -> bool:
        return self._logbook.joined

    @property
    def state(self) -> str:
        odometer = self._odometer
        if self._intake.frame is None:
            return "waiting"
        if odometer.metric and odometer.confirmed:
            return "tracking"
        if odometer.metric and not self._outside_poses and odometer.window.drafts:
            return "coasting"
        return "lost" if self._logbook.flown else "starting"

    def progress(self, frames_lost: int = 0, input_warnings: Sequence[str] = ()) -> dict:
        """The arguments tell what happened to the input before it came here."""
        intake, inertial = self._intake, self._rig.has_imu and not self._outside_poses
        return {
            "duration_s": self._journal.time_s(intake.frame.stamp_ns) if intake.frame else 0.0,
            "began_ns": self._journal.began_ns,
            "frames": intake.frames + frames_lost,
            "frames_dropped": intake.dropped + frames_lost,
            "imu_samples": intake.samples[ImuSample].received,
            "time_offset_s": self._odometer.window.offset_s,
            "epoch_ns": intake.frame.epoch_ns if intake.frame else 0,
            "corrections": self._odometer.window.corrections.tolist(),
            "imu_noise": self._odometer.window.vibration.measured if inertial else None,
            "depth_noise": self._depth_noise,
            **self._logbook.progress(),
            "outside_poses": self._outside_poses,
            "warnings": [
                *input_warnings,
                *self.inspector.warnings(),
                *self._journal.warnings(intake.frames),
                *(self._depth.warnings() if self._depth else []),
                *self._airframe.warnings(),
                *self._smears.warnings(),
                *intake.warnings(),
            ],
            "advice": self.advice,
            "fault": self.inspector.fault,
        }

    @property
    def _depth_noise(self) -> float:
        return self._depth.noise if self._depth else 0.0

    def _track(self, frame: Frame, hurry: Callable[[Odometry], None] | None) -> Step:
        odometer = self._odometer
        if not self._logbook.flown and self._journal.begins(frame.stamp_ns):
            self._logbook.scan = self._logbook.scan if len(self._logbook.poses) else frame.stamp_ns
        self.inspector.see(frame, odometer.metric)
        if not self._follow(frame):
            return self._lose("the start followed the airframe")
        odometer.correct(self._tracks)
        self._coasting.advance(self._intake.stamp_ns)
        if reason := odometer.loss():
            return self._lose(reason)
        if isinstance(odometer, DepthVisual):
            self._journal.note_frame(odometer.advice())
            if not odometer.confirmed:  # with no IMU there is no pose to give
                return Step()

        if odometer.parked or not odometer.window.drafts:
            self._forget_samples()
        if (odometry := self._trail.extend(odometer)) and hurry:
            hurry(odometry)
            odometry = None
        keyframes = self._make_keyframe() if self._wants_keyframe() else []
        self._intake.steer(odometer.window.offset_s)
        return Step(odometry, keyframes, self._logbook.poses if keyframes else None)

    def _follow(self, frame: Frame) -> bool:
        """Predict, and carry the tracks into this frame. False if the airframe has misled the start."""
        odometer, mount = self._odometer, self._rig.body_from_camera[:3, :3]
        previous_from_body = odometer.predict(self._intake.stamp_ns)
        camera_from_previous = mount.T @ previous_from_body.T @ mount
        self._tracks.follow(frame.grey, frame.stamp_ns, camera_from_previous)
        if self._airframe.watch(frame, camera_from_previous, self._tracks):
            misled = self._tracks.avoid(self._airframe.mask) > _MISLEADING_SHARE
            if misled and not odometer.metric:
                return False
        if self._depth:
            self._depth.take(frame, self._airframe.mask, self._tracks)
        self._tracks.turn_rate_rad_s = odometer.turn_rate_rad_s @ mount
        return True

    def _is_frozen(self, frame: Frame, stamp_ns: int) -> bool:
        # With a depth camera alone, the depth tells, once the frame is taken.
        can_tell = len(self._tracks) and self._feels_turns
        return self._freeze.holds(self._intake.frame if can_tell else None, frame, stamp_ns, self._odometer)

    def _wants_keyframe(self) -> bool:
        parallax_rad = math.radians(self._settings.keyframe_parallax_deg)
        return wants_keyframe(self._intake.stamp_ns, self._odometer, self._tracks, self._depth, parallax_rad)

    def _make_keyframe(self) -> list[tuple[Keyframe, Leg]]:
        """Returns the keyframes that can now be sent: none, this one, or all that waited for it."""
        odometer = self._odometer
        self._tracks.refresh()
        advice = "" if odometer.metric else odometer.advice()
        self._journal.note_start(advice)
        if self._tracks.bare and not odometer.confirmed:
            return []
        draft = self._trail.end(odometer, self._tracks.mark_keyframe())
        if self._depth:
            if self._outside_poses:
                self._depth.shot.follow(draft.state, odometer.turn_rate_rad_s, self._rig.body_from_camera)
            self._depth.attach(draft)
        odometer.add_keyframe(draft, self._tracks)
        self.inspector.add(draft, odometer.metric, DISAGREE in advice)
        if odometer.metric:
            assert self._intake.frame is not None
            self._smears.add(self._intake.frame.grey, draft.observations)
            self._coasting.end(odometer)
            self._logbook.hold(odometer.window.drafts)
        sent = []
        if odometer.confirmed:
            sent = self._logbook.send(odometer.window, self._airframe.mask, self._depth_noise)
        self._forget_samples()
        self._wanted_views = [keyframe.key for keyframe, _ in sent[-1:] if odometer.lacks_anchors]
        return sent

    def _forget_samples(self) -> None:
        since_ns = self._coasting.needs_samples_since_ns(self._intake.stamp_ns)
        self._intake.forget(ImuSample, OutsidePose, but_since_ns=None if self._odometer.parked else since_ns)

    def _accept_verdict(self, verdict: Verdict) -> list[Step]:
        """What is new in it has to be stored, which takes a step with poses."""
        said = self.inspector.warnings()
        if self.inspector.changes_units(verdict):
            self._intake.samples[ImuSample].scale("gyro_rad_s", math.radians(1))
            self._lose(DISAGREE)
            self._odometer.window.offset_s = self._rig.time_offset_s
        self.inspector.accept(verdict)
        return [Step(poses=self._logbook.poses)] * (self.flown and self.inspector.warnings() != said)

    def _lose(self, reason: str) -> Step:
        lost, self._trail.frames = self._odometer, []
        self.inspector.end_segment(lost.metric, reason)
        window, trusted = lost.window, lost.metric and reason not in (DISAGREE, RUNAWAY)
        self._odometer = self._new_odometer(
            Window(self._rig, window.corrections if trusted else window.believed, self._intake.offset_s)
        )
        if not lost.metric:
            return Step()
        self._coasting.begin(lost if trusted else None)
        self._journal.note_loss(self._intake.stamp_ns, reason)
        self._logbook.end_segment()
        return Step(poses=self._logbook.close() if self._logbook.flown else None)

    def _new_odometer(self, window: Window) -> Odometer:
        if self._outside_poses:
            return Outside(window, self._settings, self._intake.motion)
        origin_m = self._logbook.poses.map_from_camera[-1, :3, 3] if self._logbook.flown else np.zeros(3)
        if self._depth:
            self._depth.forget()
            if self._rig.has_imu:
                return DepthInertial(window, self._settings, self._intake.motion, self._depth, origin_m)
            return DepthVisual(window, self._settings, self._depth, origin_m)
        return VisualInertial(window, self._settings, self._intake.motion, origin_m)

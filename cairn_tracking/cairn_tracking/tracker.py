"""The tracking stage: measurements in; poses and keyframes out."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cairn_core.errors import InputError
from cairn_core.geometry import invert
from cairn_core.measurements import (
    Frame,
    GnssFix,
    ImuSample,
    Measurement,
    OutsidePose,
    Pressure,
)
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
from cairn_tracking.draft import MOST_RESTING_FRAMES, Draft, FramePose, frame_table
from cairn_tracking.flights import APART_NS
from cairn_tracking.intake import Intake
from cairn_tracking.logbook import Job, Logbook
from cairn_tracking.odometer import Odometer
from cairn_tracking.outside import Outside
from cairn_tracking.past import Past
from cairn_tracking.plausibility import AIMED_AWAY, DISAGREE, REMEDY
from cairn_tracking.rest import is_pushed
from cairn_tracking.rgbd.depth_camera import DepthCamera
from cairn_tracking.rgbd.inertial import DepthInertial
from cairn_tracking.rgbd.visual import DepthVisual
from cairn_tracking.settings import TrackingSettings
from cairn_tracking.smears import Smears
from cairn_tracking.state import POSITION, VELOCITY, pose_of, rotation_of
from cairn_tracking.tracks import Tracks, shrink_factor
from cairn_tracking.visual_inertial import VisualInertial
from cairn_tracking.window import Window

_MIN_SURVIVING_SHARE = 0.6
_MIN_KEYFRAME_STEP_S = 0.14
_START_KEYFRAME_STEP_S = 0.35  # before scale is known, the IMU needs short legs more than parallax
_BARE_KEYFRAME_STEP_S = 2.0  # each looks for corners again
_LONGEST_LEG_S = 20.0
_OPEN_LEG_NS, _OPEN_LEG_FRAMES = 1_000_000_000, 200
_MOST_HASTE = 3.0
_LONGEST_BRIDGE_NS = 40_000_000_000
_MAX_BRIDGE_SIGMA_M = 30.0
_MOVING_M_S = 0.2
_NOTABLE_FRAMES = 10
_MIN_SIDE_PX = 96
_MISLEADING_SHARE = 0.2  # of the tracks, on the airframe: a start that had so many begins again
_TRACKS_A_FLIGHT = 2**32
_APART = "This part is not joined to the map yet. Fly past wall that you have mapped, at the same range."
_REPEATS = (
    "This part is not joined to the map yet, because the wall repeats. Fly past a corner, a door or "
    "anything else that you have mapped and that is there only once."
)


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
        self._airframe = Airframe(rig.camera, settings.mask, rig.has_imu or outside_poses, mask)
        self._tracks.avoid(self._airframe.mask)
        self._smears, self._logbook = Smears(shrink_factor(rig.camera)), Logbook(rig, outside_poses, past)
        corrections = np.array(past.progress["corrections"]) if past else None
        self._odometer = self._new_odometer(Window(rig, corrections))
        self._lost: VisualInertial | None = None  # the last segment's, still reckoning
        self._wanted_views: list[Key] = []
        self._leg: list[FramePose] = []
        self._warnings: list[str] = []
        self._troubles = Counter[str]()  # frames by their advice, where there is no IMU
        self._began_ns: int | None = None  # the first frame's stamp
        self._frozen = False
        self._sent_ns = 0  # the stamp of the last keyframe that was sent

    def successor(self, past: Past | None) -> "Tracker":
        return Tracker(self._rig, self._settings, self._outside_poses, past)

    def feed(self, measurement: Measurement, hurry: Callable[[Odometry], None] | None = None) -> list[Step]:
        """Sensors may interleave in any way: a frame waits until the IMU has reached its stamp.

        `hurry` gets each odometry in place of its step, before the work of a keyframe.
        """
        self._intake.add(measurement)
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

    def take_job(self) -> Job | None:
        """Slow work, to be called on any thread. There is no other job until its result is accepted."""
        return self._logbook.take_job()

    def accept(self, result: Any) -> list[Step]:
        return [Step(poses=self._logbook.poses)] if self._logbook.accept(result) else []

    def close(self) -> list[Step]:
        """End the last leg with a keyframe. Feeding may go on afterwards."""
        keyframes = self._make_keyframe() if self._leg and self._odometer.confirmed else []
        return [Step(None, keyframes, self._logbook.close())] if self._logbook.flown else []

    def open_leg(self) -> tuple[int, np.ndarray] | None:
        """The last keyframe and FRAME_POSEs since, if that is long ago, as in a hover. They are thinned."""
        drafts, leg = self._odometer.window.drafts, self._leg
        if not (drafts and leg and self._odometer.confirmed) or drafts[-1].index is None:
            return None
        if leg[-1].stamp_ns - drafts[-1].stamp_ns < _OPEN_LEG_NS:
            return None
        return drafts[-1].index, frame_table(leg[:: -1 - len(leg) // _OPEN_LEG_FRAMES][::-1])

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
        return self._intake.advice() or self._odometer.advice() or self._join_advice()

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
        notable = min(_NOTABLE_FRAMES, 0.05 * intake.frames)
        return {
            "duration_s": (intake.frame.stamp_ns - (self._began_ns or 0)) * 1e-9 if intake.frame else 0.0,
            "began_ns": self._began_ns,
            "frames": intake.frames + frames_lost,
            "frames_dropped": intake.dropped + frames_lost,
            "imu_samples": intake.samples[ImuSample].received,
            "time_offset_s": self._odometer.window.offset_s,
            "corrections": self._odometer.window.corrections.tolist(),
            "imu_noise": self._odometer.window.vibration.measured if inertial else None,
            "depth_noise": self._depth.noise if self._depth else 0.0,
            **self._logbook.progress(),
            "outside_poses": self._outside_poses,
            "warnings": [
                *input_warnings,
                *self._warnings,
                *(f"In {n} frames: {why}" for why, n in self._troubles.items() if why and n >= notable),
                *(self._depth.warnings() if self._depth else []),
                *self._airframe.warnings(),
                *self._smears.warnings(),
                *intake.warnings(),
            ],
            "advice": self.advice,
        }

    def _join_advice(self) -> str:
        if self._outside_poses and not self.past:  # nothing joins what a reset has parted
            return ""
        return "" if self.joined else _REPEATS if self._logbook.ambiguous else _APART

    def _track(self, frame: Frame, hurry: Callable[[Odometry], None] | None) -> Step:
        odometer, mount = self._odometer, self._rig.body_from_camera[:3, :3]
        # A driver may stamp its first frame 0.
        if self._began_ns is None or (frame.stamp_ns > self._began_ns + APART_NS and not self._logbook.flown):
            self._began_ns = frame.stamp_ns
            self._logbook.scan = self._logbook.scan if len(self._logbook.poses) else frame.stamp_ns
        previous_from_body = odometer.predict(self._intake.stamp_ns)
        camera_from_previous = mount.T @ previous_from_body.T @ mount
        self._tracks.follow(frame.grey, frame.stamp_ns, camera_from_previous)
        if self._airframe.watch(frame, camera_from_previous, self._tracks):
            misled = self._tracks.avoid(self._airframe.mask) > _MISLEADING_SHARE
            if misled and not odometer.metric:
                return self._lose("the start followed the airframe")
        if self._depth:
            self._depth.take(frame, self._airframe.mask, self._tracks)
        self._tracks.turn_rate_rad_s = odometer.turn_rate_rad_s @ mount
        odometer.correct(self._tracks)
        self._coast()
        if reason := odometer.loss():
            return self._lose(reason)
        if isinstance(odometer, DepthVisual):
            self._troubles[odometer.advice()] += 1
            if not odometer.confirmed:  # with no IMU there is no pose to give
                return Step()

        if (odometry := self._note_pose()) and hurry:
            hurry(odometry)
            odometry = None
        keyframes = self._make_keyframe() if self._wants_keyframe() else []
        self._intake.steer(odometer.window.offset_s)
        return Step(odometry, keyframes, self._logbook.poses if keyframes else None)

    def _is_frozen(self, frame: Frame, stamp_ns: int) -> bool:
        """A stalled driver repeats its last picture, and every track then vouches for standing still."""
        last, odometer = self._intake.frame, self._odometer
        if last is None or not (len(self._tracks) and np.array_equal(last.grey[::8], frame.grey[::8])):
            self._frozen = False
        elif not self._rig.has_imu and not self._outside_poses:
            self._frozen = False  # the depth tells, once the frame is taken
        elif not self._frozen:
            moving = odometer.metric and bool(np.linalg.norm(odometer.state[VELOCITY]) > _MOVING_M_S)
            self._frozen = moving or is_pushed(
                self._intake.samples[ImuSample].between(stamp_ns - 10**9, stamp_ns)
            )
        return self._frozen

    def _note_pose(self) -> Odometry | None:
        odometer, drafts = self._odometer, self._odometer.window.drafts
        pose = pose_of(odometer.state)
        if not drafts:
            self._leg.clear()
        if odometer.parked:
            del self._leg[:-MOST_RESTING_FRAMES]
            self._intake.forget(GnssFix, Pressure)
        if odometer.parked or not drafts:
            self._forget_samples()
        previous_from_body = invert(pose_of(drafts[-1].state)) @ pose if drafts else np.eye(4)
        map_from_odom = self._logbook.map_from_odom
        live = map_from_odom @ pose if odometer.metric else None
        self._leg.append(FramePose(self._intake.stamp_ns, self._intake.offset_s, previous_from_body, live))
        if not odometer.metric:
            return None
        velocity_body = odometer.state[VELOCITY] @ rotation_of(odometer.state)
        segment = self._logbook.segment
        return Odometry(
            self._intake.stamp_ns, segment, map_from_odom, pose, velocity_body, odometer.turn_rate_rad_s
        )

    def _note_aim(self) -> None:
        starting = not (self._warnings or self._odometer.metric)
        if starting and (advice := self._odometer.advice()).startswith(AIMED_AWAY):
            self._warnings.append(f"{advice.split('.')[0].replace('faces', 'faced')} at the start.")

    def _wants_keyframe(self) -> bool:
        drafts = self._odometer.window.drafts
        since_s = (self._intake.stamp_ns - drafts[-1].stamp_ns) * 1e-9 if drafts else math.inf
        if self._odometer.keyframe_due:
            return True
        if since_s < _MIN_KEYFRAME_STEP_S or self._odometer.parked:
            return False
        if self._depth and drafts and self._odometer.metric:
            if self._depth.skipped:
                return False
            if self._has_new_depth(self._depth, since_s):
                return True
            if self._tracks.bare:
                return since_s > _BARE_KEYFRAME_STEP_S
            if isinstance(self._odometer, DepthVisual):  # its tracks cannot tell a turn from parallax
                return self._tracks.surviving_share() < _MIN_SURVIVING_SHARE or since_s > _LONGEST_LEG_S
        return (
            not drafts
            or (not self._odometer.metric and since_s > _START_KEYFRAME_STEP_S)
            or self._tracks.surviving_share() < _MIN_SURVIVING_SHARE
            or self._tracks.parallax_rad() > math.radians(self._settings.keyframe_parallax_deg)
        )

    def _has_new_depth(self, depth: DepthCamera, since_s: float) -> bool:
        window = self._odometer.window
        moved = invert(pose_of(window.drafts[-1].state)) @ pose_of(self._odometer.state)
        moved = invert(window.body_from_camera) @ moved @ window.body_from_camera
        stale = not self._outside_poses and depth.stale
        # A slow camera gets its keyframe early, since a loss would take the poses of its whole leg along.
        parallax_rad = math.radians(self._settings.keyframe_parallax_deg) / min(
            max(since_s, 1.0), _MOST_HASTE
        )
        return stale or depth.has_moved(moved, parallax_rad)

    def _make_keyframe(self) -> list[tuple[Keyframe, Leg]]:
        """Returns the keyframes that can now be sent: none, this one, or all that waited for it."""
        odometer = self._odometer
        self._tracks.refresh()
        self._note_aim()
        if self._tracks.bare and not odometer.confirmed:
            return []
        draft = self._draft()
        if self._depth:
            if self._outside_poses:
                self._depth.shot.follow(draft.state, odometer.turn_rate_rad_s, self._rig.body_from_camera)
            self._depth.attach(draft)
        odometer.add_keyframe(draft, self._tracks)
        self._leg = []
        if odometer.metric:
            assert self._intake.frame is not None
            self._smears.add(self._intake.frame.grey, draft.observations)
            self._bridge()
            self._logbook.hold(odometer.window.drafts)
        noise = self._depth.noise if self._depth else 0.0
        sent = self._logbook.send(odometer.window, self._airframe.mask, noise) if odometer.confirmed else []
        self._sent_ns = sent[-1][0].stamp_ns if sent else self._sent_ns
        self._forget_samples()
        self._wanted_views = [keyframe.key for keyframe, _ in sent[-1:] if odometer.lacks_anchors]
        return sent

    def _draft(self) -> Draft:
        assert self._intake.frame is not None
        odometer, stamp_ns = self._odometer, self._intake.stamp_ns
        since_ns = odometer.window.drafts[-1].stamp_ns if odometer.window.drafts else stamp_ns
        return Draft(
            stamp_ns,
            offset_s=self._leg[-1].offset_s,
            photo=self._intake.frame.photo(),
            observations=self._tracks.mark_keyframe(),
            frames=self._leg,
            imu=self._intake.samples[ImuSample].covering(since_ns, stamp_ns).copy(),
            gnss=self._intake.samples[GnssFix].take_new(),
            pressure=self._intake.samples[Pressure].take_new(),
            state=odometer.state,
        )

    def _forget_samples(self) -> None:
        """Those of a short loss stay, for finishing to bridge it."""
        recent = self._intake.stamp_ns - self._sent_ns < _LONGEST_BRIDGE_NS and not self._odometer.parked
        self._intake.forget(ImuSample, OutsidePose, but_since_ns=self._sent_ns if recent else None)

    def _lose(self, reason: str) -> Step:
        lost, self._leg = self._odometer, []
        window, trusted = lost.window, lost.metric and reason != DISAGREE
        self._odometer = self._new_odometer(
            Window(self._rig, window.corrections if trusted else window.believed, self._intake.offset_s)
        )
        if not lost.metric:
            return Step()
        self._lost = lost if trusted and isinstance(lost, VisualInertial) else None
        remedy = f" {REMEDY}" if reason == DISAGREE else ""
        at_s = (self._intake.stamp_ns - (self._began_ns or 0)) * 1e-9
        self._warnings.append(f"Tracking was lost {at_s:.1f} s into the flight: {reason}.{remedy}")
        self._logbook.end_segment()
        return Step(poses=self._logbook.close() if self._logbook.flown else None)

    def _coast(self) -> None:
        if self._lost:
            self._lost.predict(self._intake.stamp_ns)
            self._lost = self._lost if self._lost.sigmas()[0] < _MAX_BRIDGE_SIGMA_M else None

    def _bridge(self) -> None:
        """Once a new segment is in metres, say where the IMU puts it."""
        if lost := self._lost:
            state, self._lost = self._odometer.state, None
            lost_from_odom = pose_of(lost.state) @ invert(pose_of(state))
            self._logbook.bridge(lost_from_odom, state[POSITION], *lost.sigmas())
            first = self._odometer.window.drafts[0]
            across = self._intake.samples[ImuSample].covering(self._sent_ns, first.stamp_ns)
            first.imu = across.copy() if across["stamp_ns"][0] <= self._sent_ns else first.imu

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

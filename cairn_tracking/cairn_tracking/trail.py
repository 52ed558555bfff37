"""The frames since the last keyframe, and the draft that ends them."""

import numpy as np

from cairn_core.geometry import invert
from cairn_core.measurements import GnssFix, ImuSample, Pressure
from cairn_core.records import Odometry
from cairn_tracking.draft import MOST_RESTING_FRAMES, Draft, FramePose, frame_table
from cairn_tracking.intake import Intake
from cairn_tracking.jitter import stamp_jitter_s
from cairn_tracking.logbook import Logbook
from cairn_tracking.odometer import Odometer
from cairn_tracking.state import VELOCITY, pose_of, rotation_of

_LONG_NS, _THINNED_FRAMES = 1_000_000_000, 200


class Trail:
    def __init__(self, intake: Intake, logbook: Logbook):
        self._intake, self._logbook = intake, logbook
        self.frames: list[FramePose] = []

    def extend(self, odometer: Odometer) -> Odometry | None:
        """By the newest frame. Returns its odometry, if that is in metres."""
        intake, logbook, drafts = self._intake, self._logbook, odometer.window.drafts
        pose = pose_of(odometer.state)
        if not drafts:
            self.frames.clear()
        if odometer.parked:
            del self.frames[:-MOST_RESTING_FRAMES]
            intake.forget(GnssFix, Pressure)
        previous_from_body = invert(pose_of(drafts[-1].state)) @ pose if drafts else np.eye(4)
        live = logbook.map_from_odom @ pose if odometer.metric else None
        self.frames.append(FramePose(intake.stamp_ns, intake.offset_s, previous_from_body, live))
        if not odometer.metric:
            return None
        motion = odometer.state[VELOCITY] @ rotation_of(odometer.state), odometer.turn_rate_rad_s
        return Odometry(intake.stamp_ns, logbook.segment, logbook.map_from_odom, pose, *motion)

    def end(self, odometer: Odometer, observations: np.ndarray) -> Draft:
        """At the newest frame."""
        intake, drafts, frames, self.frames = self._intake, odometer.window.drafts, self.frames, []
        assert intake.frame is not None
        since_ns = drafts[-1].stamp_ns if drafts else intake.stamp_ns
        return Draft(
            intake.stamp_ns,
            offset_s=frames[-1].offset_s,
            photo=intake.frame.photo(),
            observations=observations,
            frames=frames,
            imu=intake.samples[ImuSample].covering(since_ns, intake.stamp_ns).copy(),
            gnss=intake.samples[GnssFix].take_new(),
            pressure=intake.samples[Pressure].take_new(),
            state=odometer.state,
            jitter_s=stamp_jitter_s(np.array(intake.recent_ns)),
        )

    def if_long(self, odometer: Odometer) -> tuple[int, np.ndarray] | None:
        """The last keyframe and FRAME_POSEs since, if that is long ago, as in a hover. They are thinned."""
        drafts, frames = odometer.window.drafts, self.frames
        if not (drafts and frames and odometer.confirmed) or drafts[-1].index is None:
            return None
        if frames[-1].stamp_ns - drafts[-1].stamp_ns < _LONG_NS:
            return None
        return drafts[-1].index, frame_table(frames[:: -1 - len(frames) // _THINNED_FRAMES][::-1])

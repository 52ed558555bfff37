"""Measurements as they arrive, put in order: each frame gets a stamp on the IMU's clock, and waits for it."""

import math
from collections import Counter, deque
from collections.abc import Callable, Iterator

from cairn_core.measurements import (
    GNSS,
    IMU,
    PRESSURE,
    Frame,
    GnssFix,
    ImuSample,
    Measurement,
    OutsidePose,
    Pressure,
)
from cairn_tracking.outside import OUTSIDE_POSE
from cairn_tracking.samples import STRAY_NS, Samples

_MOST_WAITING_FRAMES = 60  # for the IMU to catch up
_RECENT_FRAMES = 100
_CAMERA_SILENCE_NS = 5_000_000_000
_LONGEST_POSE_GAP_NS = 600_000_000
_KEPT_NS = 1_400_000_000  # of samples, before a keyframe or while parked
_MAX_SLEW = 0.3  # of the time offset, as a share of the time that passes, so that stamps keep their order
_MAX_READING = 1000.0  # rad/s or m/s2: beyond any IMU's range
_NOTABLE_GAP_NS = 250_000_000

_DISORDERED = "their stamps repeat, go back or stray"
_FROZEN = "the camera's driver repeated a picture while the rig moved"
_UNREACHED = "the {} had stopped, or came too late"
_UNCOVERED = "the {} had not begun, or had a gap"


class Intake:
    def __init__(self, offset_s: float, outside_poses: bool, has_imu: bool = True):
        kinds = {ImuSample: IMU, GnssFix: GNSS, Pressure: PRESSURE, OutsidePose: OUTSIDE_POSE}
        self.samples: dict[type, Samples] = {sensor: Samples(kind) for sensor, kind in kinds.items()}
        self.motion = self.samples[OutsidePose if outside_poses else ImuSample]
        self._outside_poses = outside_poses
        self._waits = outside_poses or has_imu  # for `motion`
        self._waiting: deque[Frame] = deque(maxlen=_MOST_WAITING_FRAMES)
        self.offset_s = offset_s  # what frames are stamped with
        self.frame: Frame | None = None  # the newest that was let through
        self.recent_ns = deque[int](maxlen=_RECENT_FRAMES)  # their stamps, as they came
        self.stamp_ns = self.frames = self._step_ns = 0
        self._left_out = Counter[str]()  # frames, by the reason
        self._impossible = self._began_ns = self._gap_ns = self._gap_at_ns = 0

    @property
    def dropped(self) -> int:
        return self._left_out.total() + (len(self._waiting) if self._is_starved() else 0)

    def add(self, measurement: Measurement) -> None:
        if isinstance(measurement, Frame):
            self._queue(measurement)
        elif isinstance(measurement, ImuSample) and not _is_possible(measurement):
            self._impossible += 1
        else:
            self.samples[type(measurement)].append(measurement)

    def ready(self, is_frozen: Callable[[Frame, int], bool]) -> Iterator[Frame]:
        """The frames that the samples have reached."""
        while self._waiting:
            stamp_ns = self._waiting[0].stamp_ns + round(self.offset_s * 1e9)
            if self._waits and not self.motion.reach(stamp_ns):
                return
            frame = self._waiting.popleft()
            if why := self._flaw(frame, stamp_ns) or _FROZEN * is_frozen(frame, stamp_ns):
                self._left_out[why] += 1
                continue
            self._step_ns = frame.stamp_ns - (self.frame or frame).stamp_ns
            self.frame, self.stamp_ns, self._began_ns = frame, stamp_ns, self._began_ns or stamp_ns
            self.recent_ns.append(frame.stamp_ns)
            yield frame

    def steer(self, offset_s: float) -> None:
        """Stamp the next frame with that offset, or with a step towards it."""
        slew_s = _MAX_SLEW * self._step_ns * 1e-9
        self.offset_s += min(max(offset_s - self.offset_s, -slew_s), slew_s)

    def forget(self, *sensors: type, but_since_ns: int | None = None) -> None:
        """All but their latest samples, or but those since a moment."""
        for sensor in sensors:
            self.samples[sensor].forget_before(min(self.stamp_ns - _KEPT_NS, but_since_ns or self.stamp_ns))

    def advice(self) -> str:
        if not self.frames:
            return "No image has arrived. Check the camera's topic."
        if self.frame and not self._is_starved():
            return ""
        imu = self.samples[ImuSample]
        if self._impossible > imu.received:
            return "The IMU's samples hold NaN or absurd values. Check its driver."
        if imu.refused == imu.received - 1 > _MOST_WAITING_FRAMES:
            return "The IMU's stamps do not advance. Have its driver fill them in."
        source, samples = ("odometry", "poses") if self._outside_poses else ("IMU", "IMU samples")
        return f"Images have no {samples} at their time. Check that the {source} is on, on their clock."

    def warnings(self) -> list[str]:
        imu, source = self.samples[ImuSample], "odometry" if self._outside_poses else "IMU"
        frames = self._left_out + Counter({_UNREACHED: self.dropped - self._left_out.total()})
        left_out = {
            "IMU samples were left out: they hold NaN or absurd values.": self._impossible,
            f"IMU samples were left out: {_DISORDERED}.": imu.refused,
            **{f"frames were left out: {why.format(source)}.": count for why, count in frames.items()},
        }
        warnings = [f"{count} {why}" for why, count in left_out.items() if count]
        if self._gap_ns > _NOTABLE_GAP_NS:
            gap_s, at_s = self._gap_ns * 1e-9, (self._gap_at_ns - self._began_ns) * 1e-9
            warnings.append(f"The IMU's longest gap was {gap_s:.1f} s, {at_s:.0f} s in. Check its link.")
        if self.frame and not self._waiting and imu.reach(self.stamp_ns + _CAMERA_SILENCE_NS):
            warnings.append(
                "The images stopped while the IMU went on, so the end of the flight is not mapped."
            )
        return warnings

    def _is_starved(self) -> bool:
        return len(self._waiting) == _MOST_WAITING_FRAMES

    def _queue(self, frame: Frame) -> None:
        self.frames += 1
        while self._waiting and self._waiting[-1].stamp_ns > frame.stamp_ns + STRAY_NS:
            self._waiting.pop()
            self._left_out[_DISORDERED] += 1
        self._left_out[_UNREACHED] += self._is_starved()
        self._waiting.append(frame)

    def _flaw(self, frame: Frame, stamp_ns: int) -> str:
        if self.frame and (frame.stamp_ns <= self.frame.stamp_ns or stamp_ns <= self.stamp_ns):
            return _DISORDERED
        if not self._waits:
            return ""
        before_ns, after_ns = self.motion.covering(stamp_ns, stamp_ns)["stamp_ns"][[0, -1]].tolist()
        if before_ns > stamp_ns or (self._outside_poses and after_ns - before_ns > _LONGEST_POSE_GAP_NS):
            return _UNCOVERED
        if not self._outside_poses and self.frame and after_ns - before_ns > self._gap_ns:
            self._gap_ns, self._gap_at_ns = after_ns - before_ns, before_ns
        return ""


def _is_possible(sample: ImuSample) -> bool:
    return math.hypot(*sample.gyro_rad_s, *sample.accel_m_s2) < _MAX_READING  # NaN fails too

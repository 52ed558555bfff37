"""The rig's topics as a stream of measurements, which starts once the calibration is whole."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from rclpy.clock import Clock, ClockType

from cairn_core import decoding
from cairn_core.errors import InputError
from cairn_core.lens_doubts import lens_warnings
from cairn_core.limits import MOST_IMAGE_HZ, MOST_IMU_HZ, RateCheck
from cairn_core.measurements import Measurement
from cairn_core.outside_odometry import OutsideOdometry, frames_of
from cairn_core.rig import Rig
from cairn_core.ros import parameters, qos
from cairn_core.ros.feeder import Feeder
from cairn_core.ros.inlet import Inlet
from cairn_core.ros.rig_inlets import FRAME_QUEUE, PATIENCE_S, RigInlets
from cairn_core.ros.running import CairnNode

_IMU_PATIENCE_S = 0.5  # outside poses and depth need no IMU, so a silent one is not waited for any longer
_NOT_READY = "The odometry has no valid pose yet. Wait until its estimator is ready."

Arrived = tuple[Inlet, Any, int]


class Sensors:
    def __init__(self, node: CairnNode, on_rig: Callable[[Rig], None], feed: Callable[[Measurement], bool]):
        """`feed` returns whether the measurement let a frame be tracked."""
        self.inlets = RigInlets(node, self._on_message)
        self.feeder: Feeder | None = None  # once the rig is calibrated
        self.mapping = False  # while a scan is being written, its sensors cannot change
        self.trouble = ""
        self._node, self._on_rig, self._feed = node, on_rig, feed
        self._paused = False
        self._camera_frame: str | None = None
        self._odometry_frames: tuple[str, str] | None = None
        self._early_images: deque[Arrived] = deque(maxlen=FRAME_QUEUE)
        self._early_samples: deque[Arrived] = deque(maxlen=qos.SAMPLES.depth)
        self._image_rate, self._imu_rate = RateCheck("camera", MOST_IMAGE_HZ), RateCheck("IMU", MOST_IMU_HZ)
        self._ticks = self._frames_unkept = self._frames_lost_before = self._imu_lost_before = 0
        self._streaming_since_s = float("inf")
        node.create_timer(0.25, self._tick, clock=Clock(clock_type=ClockType.STEADY_TIME))  # not a bag's

    @property
    def rig(self) -> Rig | None:
        return self.feeder.rig if self.feeder else None

    @property
    def outside(self) -> OutsideOdometry | None:
        """If poses come from `odometry_in`."""
        return self.feeder.outside if self.feeder else None

    @property
    def paused(self) -> bool:
        return self._paused

    @paused.setter
    def paused(self, paused: bool) -> None:
        self._paused = paused
        if self.feeder:
            self.feeder.paused = paused

    @property
    def frames_dropped(self) -> int:
        unusable = self.feeder.frames.unusable if self.feeder else 0
        return self.inlets.image.lost - self._frames_lost_before + self._frames_unkept + unusable

    def warnings(self) -> list[str]:
        imu = self.inlets.imu
        counts = {
            "IMU samples were lost on their way to tracking.": imu.lost - self._imu_lost_before,
            "frames were dropped before tracking could take them.": self.frames_dropped,
        }
        mended = [*lens_warnings(self.feeder.rig.camera), *self.feeder.warnings()] if self.feeder else []
        return [
            *mended,
            *(f"{count} {why}" for why, count in counts.items() if count),
            *imu.decoder.warnings(),
        ]

    def begin_afresh(self) -> None:
        """What went wrong so far, and what the clocks did, is no part of the next scan."""
        self.inlets.imu.decoder.count_afresh()
        self._frames_lost_before, self._imu_lost_before = self.inlets.image.lost, self.inlets.imu.lost
        self._frames_unkept, self._paused, self.mapping = 0, False, False
        if self.feeder:
            self._start(self.feeder.rig, self.feeder.outside)

    def flush(self) -> None:
        """Take all that has come."""
        if self.feeder:
            self.feeder.flush()

    def _tick(self) -> None:
        self._ticks += 1
        if not self.feeder or self._ticks % 4 == 0:
            self.inlets.connect()
        troubles = {"source": self._choose_source()}
        self.inlets.drain()
        troubles["late"] = self._admit_late_sensors()
        silences = self.inlets.silences(self._needs_motion())
        troubles |= dict.fromkeys(silences, "") if self._paused else silences
        troubles["stream"] = self.feeder.trouble() if self.feeder else self._calibrate()
        self.trouble = " ".join(filter(None, troubles.values()))
        for subject, sentence in (troubles | (self.feeder.notes() if self.feeder else {})).items():
            self._node.warn_once(sentence, subject)

    def _choose_source(self) -> str:
        """A publisher on `odometry_in` asks for outside poses too."""
        if self.inlets.motion is self.inlets.imu and self.inlets.odometry.offered:
            if self.mapping:
                return (
                    f"{self.inlets.odometry.topic} appeared after mapping had begun from the IMU, and is "
                    "ignored. Call new_scan to map from it."
                )
            self.feeder = None
            self.inlets.move_by_odometry()
        return ""

    def _needs_motion(self) -> bool:
        """A depth camera does without an IMU, unless one was named or is in the bag."""
        inlets = self.inlets
        if inlets.motion is inlets.odometry or not inlets.depth.wanted:
            return True
        if self.rig:
            return self.rig.has_imu
        return parameters.remapped(self._node, "imu") or (inlets.replayed and inlets.imu.offered)

    def _admit_late_sensors(self) -> str:
        """The rig is calibrated again, unless it is in use."""
        if not (rig := self.rig):
            return ""
        depth, imu = self.inlets.depth, self.inlets.imu
        late = [depth.images.topic] * (depth.wanted and not rig.has_depth)
        late += [imu.topic] * (imu.received > 0 and not (rig.has_imu or self.outside))
        if late and self.mapping:
            return f"{late[0]} began after mapping had, and is ignored. Call new_scan to use it."
        self.feeder = None if late else self.feeder
        return ""

    def _calibrate(self) -> str:
        """Start the stream if nothing is missing; else say what is, once it is overdue."""
        inlets = self.inlets
        inlets.calibration.poll()
        outside, frames = inlets.motion is inlets.odometry, self._odometry_frames
        moving = (frames if outside else inlets.imu.frame) is not None or not self._needs_motion()
        if self._camera_frame is None or not moving or (inlets.depth.wanted and inlets.depth.frame is None):
            return _NOT_READY if outside and inlets.odometry.received and not frames else ""
        self._streaming_since_s = min(self._streaming_since_s, time.monotonic())
        waited_s = time.monotonic() - self._streaming_since_s
        if inlets.imu.frame is None and inlets.imu.offered and waited_s < _IMU_PATIENCE_S:
            return ""
        if inlets.calibration.awaits_files and waited_s < PATIENCE_S:
            return ""
        try:
            calibrated = self._calibrated(self._camera_frame)
        except InputError as error:
            return f"{error}{inlets.calibration.hint()}" if waited_s > PATIENCE_S else ""
        inlets.calibration.info.close()
        self._start(*calibrated)
        return ""

    def _calibrated(self, camera_frame: str) -> tuple[Rig, OutsideOdometry | None]:
        inlets, frames = self.inlets, self._odometry_frames
        calibration = inlets.calibration.gathered(inlets.image.topic)
        rig = calibration.rig(camera_frame, inlets.imu.frame)
        if inlets.depth.wanted:
            inlets.depth.calibrate(calibration, rig.camera, camera_frame)
            rig = replace(rig, has_depth=True)
        if not frames:
            return rig, None
        return rig, OutsideOdometry(
            frames, calibration.child_from_body(frames[1], camera_frame, inlets.imu.frame)
        )

    def _start(self, rig: Rig, outside: OutsideOdometry | None) -> None:
        self.feeder = feeder = Feeder(self.inlets, rig, outside, self._feed)
        feeder.paused = self._paused
        for warning in lens_warnings(rig.camera):
            self._node.warn_once(warning)
        self._on_rig(rig)
        for early in (self._early_samples, self._early_images):
            while early:
                feeder.take(*early.popleft())

    def _on_message(self, inlet: Inlet, message: Any) -> None:
        inlets = self.inlets
        if inlet is inlets.imu:
            self._imu_rate.add(message.stamp_ns)
        elif inlet is inlets.image:
            if decoding.holds_no_pixels(message):
                return
            self._image_rate.add(decoding.stamp_ns(message.header.stamp))
        if self.feeder:
            self.feeder.take(inlet, message, inlet.steady_ns)
        elif inlet is inlets.image:
            self._camera_frame = message.header.frame_id
            self._frames_unkept += len(self._early_images) == FRAME_QUEUE
            self._early_images.append((inlet, message, inlet.steady_ns))
        elif inlet is not inlets.odometry:
            self._early_samples.append((inlet, message, inlet.steady_ns))
        elif inlet is inlets.motion and decoding.decode_pose(message.pose.pose) is not None:
            self._odometry_frames = frames_of(message)
            self._early_samples.append((inlet, message, inlet.steady_ns))

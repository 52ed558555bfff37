"""The rig's topics as a stream of measurements, which starts once the calibration is whole."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from nav_msgs.msg import Odometry
from rclpy.clock import Clock, ClockType
from sensor_msgs.msg import CompressedImage, FluidPressure, Image, NavSatFix

from cairn_core import decoding
from cairn_core.calibration_checks import check_image_size
from cairn_core.clock_watch import ClockWatch
from cairn_core.depth_images import DepthTally
from cairn_core.errors import InputError
from cairn_core.lens_doubts import lens_warnings
from cairn_core.measurements import DepthImage, ImuSample, Measurement
from cairn_core.outside_odometry import OutsideOdometry, frames_of
from cairn_core.pixel_formats import BitDepth
from cairn_core.rig import Rig
from cairn_core.ros import parameters, qos
from cairn_core.ros.calibration_inlet import CalibrationInlet
from cairn_core.ros.depth_inlet import DepthInlet
from cairn_core.ros.imu_inlet import ImuInlet
from cairn_core.ros.inlet import Inlet
from cairn_core.ros.running import CairnNode

_PATIENCE_S = 3.0  # before silence or missing calibration is reported
_IMU_PATIENCE_S = 0.5  # outside poses and depth need no IMU, so a silent one is not waited for any longer
_FRAME_QUEUE = 30  # frames that may wait for a busy tracker; beyond that the oldest are dropped
_ODOMETRY_QUEUE = 1000
_AWAITED_SAMPLES = 40  # a frame that is still not tracked after these is left for the next to bring along
_NOT_READY = "The odometry has no valid pose yet. Wait until its estimator is ready."
_LOOPED = "The images repeat, as from a bag that loops, and are left out. Call new_scan to map them again."


class Sensors:
    def __init__(
        self,
        node: CairnNode,
        on_rig: Callable[[Rig], None],
        feed: Callable[[Measurement], bool],
        on_new_clock: Callable[[], None] = lambda: None,
    ):
        """`feed` returns whether the measurement let a frame be tracked.

        `on_new_clock` is called when stamps have gone back for good, to a time that was not played before.
        """
        self.rig: Rig | None = None
        self.outside: OutsideOdometry | None = None  # with the rig, if poses come from `odometry_in`
        self.mapping = False  # while a scan is being written, its source of poses cannot change
        self.trouble = ""
        self.replayed = False  # a replay is silent while it waits for the nodes, and speaks for itself
        self.paused = False  # frames are left out; the other sensors go on, and bridge a short pause
        self._node, self._on_rig, self._feed, self._on_new_clock = node, on_rig, feed, on_new_clock
        self._clock = ClockWatch()
        self._notes: dict[str, None] = {}  # of what was converted or is doubted, each once
        self._camera_frame: str | None = None
        self._bit_depth = BitDepth()
        self._odometry_frames: tuple[str, str] | None = None
        self._invalid_poses = False
        self._early_odometry: deque[Odometry] = deque(maxlen=_ODOMETRY_QUEUE)
        self._early_images: deque[Any] = deque(maxlen=_FRAME_QUEUE)
        self._early_samples: deque[Measurement] = deque(maxlen=qos.SAMPLES.depth)
        self._frames_used = self._awaited = self._ticks = 0
        self._dropped_before = self._imu_lost_before = self._poses_refused = 0
        self._unusable = ""
        self._subscribe()
        # The inlet that frames wait for. To remap `odometry_in` is to ask for outside poses.
        self.motion = self.odometry if parameters.remapped(node, "odometry_in") else self.imu
        watched = self.image, self.imu, self.odometry, self.depth.images
        self._heard = {inlet: (0, time.monotonic()) for inlet in watched}
        self._streaming_since_s = float("inf")
        node.create_timer(0.25, self._tick, clock=Clock(clock_type=ClockType.STEADY_TIME))  # not a bag's

    @property
    def frames_dropped(self) -> int:
        seen = self.image.lost + self.image.received
        return seen - self._frames_used - len(self._early_images) - self.depth.waiting - self._dropped_before

    def warnings(self) -> list[str]:
        counts = {
            "IMU samples were lost on their way to tracking.": self.imu.lost - self._imu_lost_before,
            "frames were dropped before tracking could take them.": self.frames_dropped,
            "odometry messages were left out for an invalid pose or other frames.": self._poses_refused,
        }
        counted = [f"{count} {why}" for why, count in counts.items() if count]
        counted += self.imu.decoder.warnings() + self.depth.tally.warnings()
        return [*self._notes, *filter(None, [self._unusable]), *counted]

    def count_afresh(self) -> None:
        """What went wrong so far is no part of the next scan."""
        self._dropped_before += self.frames_dropped
        self.depth.tally, self._clock = DepthTally(), ClockWatch()
        self.imu.decoder.count_afresh()
        self._imu_lost_before, self._poses_refused, self._unusable = self.imu.lost, 0, ""

    def drain(self) -> None:
        """Take all the samples that have come."""
        for inlet in self._samples:
            inlet.drain()

    def flush(self) -> None:
        """Take all that has come, and let no frame wait for its depth any longer."""
        self.depth.flush()
        self.drain()

    def _subscribe(self) -> None:
        node, names = self._node, partial(parameters.rig_topics, self._node)
        images = [name + transport for name in names("image") for transport in ("", "/compressed")]
        self.image = Inlet(node, images, (Image, CompressedImage), _FRAME_QUEUE, self._on_image)
        self.depth = DepthInlet(node, self._on_pair)
        self.imu = ImuInlet(node, names("imu"), self._on_imu)
        self._calibration = CalibrationInlet(node, names("image"))
        pressure = Inlet(node, names("pressure"), [FluidPressure], 500, self._on_pressure)
        gnss = Inlet(node, names("gnss"), [NavSatFix], 500, self._on_gnss)
        poses = [node.resolve_topic_name("odometry_in")]
        self.odometry = Inlet(node, poses, [Odometry], _ODOMETRY_QUEUE, self._on_odometry)
        self._samples = (pressure, gnss, self.imu, self.odometry)
        for inlet in self._samples:
            inlet.gate.open = False

    def _connect(self) -> None:
        namespace = self._node.get_namespace()
        if not self.replayed and ("replay", namespace) in self._node.get_node_names_and_namespaces():
            self.replayed = True  # so a live rig that the settings name is not listened to
            for inlet in (*self._samples, self.image, self.depth, self._calibration.info):
                inlet.confine(f"{namespace}/")
        self.depth.connect()
        for inlet in (*self._samples, self.image):
            inlet.connect()

    def _tick(self) -> None:
        self._ticks += 1
        if not self.rig or self._ticks % 4 == 0:
            self._connect()
        troubles = {"source": self._choose_source()}
        self.drain()
        troubles["image"] = self._silence(self.image, "image")
        troubles["loop"] = _LOOPED * self._clock.looping
        troubles["late"] = self._admit_late_sensors()
        if self.depth.wanted:
            troubles["depth"] = self._silence(self.depth.images, "depth_image") or self.depth.trouble()
        if self._needs_motion():
            troubles["motion"] = self._silence(
                self.motion, "imu" if self.motion is self.imu else "odometry_in"
            )
        troubles["calibration"] = "" if self.rig else self._calibrate()
        self.trouble = " ".join(filter(None, troubles.values()))
        for subject, trouble in troubles.items():
            self._node.warn_once(trouble, subject)

    def _choose_source(self) -> str:
        """A publisher on `odometry_in` asks for outside poses too."""
        if self.motion is self.imu and self.odometry.offered:
            if self.mapping:
                return (
                    f"{self.odometry.topic} appeared after mapping had begun from the IMU, and is ignored. "
                    "Call new_scan to map from it."
                )
            self.motion, self.rig, self.imu.gate.open = self.odometry, None, False
            self._heard[self.odometry] = self.odometry.received, time.monotonic()
        return ""

    def _needs_motion(self) -> bool:
        """A depth camera does without an IMU, unless one was named or is in the bag."""
        if self.motion is self.odometry or not self.depth.wanted:
            return True
        if self.rig:
            return self.rig.has_imu
        return parameters.remapped(self._node, "imu") or (self.replayed and self.imu.offered)

    def _admit_late_sensors(self) -> str:
        """The rig is calibrated again, unless it is in use."""
        if not self.rig:
            return ""
        late = [self.depth.images.topic] * (self.depth.wanted and not self.rig.has_depth)
        late += [self.imu.topic] * (self.imu.received > 0 and not (self.rig.has_imu or self.outside))
        if late and self.mapping:
            return f"{late[0]} began after mapping had, and is ignored. Call new_scan to use it."
        self.rig = None if late else self.rig
        return ""

    def _silence(self, inlet: Inlet, argument: str) -> str:
        received, since_s = self._heard[inlet]
        if inlet.heard != received:
            self._heard[inlet] = inlet.heard, time.monotonic()
        elif time.monotonic() > since_s + _PATIENCE_S and not (self.paused or self.replayed):
            return inlet.why_silent(argument)
        return ""

    def _calibrate(self) -> str:
        """Start the stream if nothing is missing; else say what is, once it is overdue."""
        self._calibration.poll()
        outside, frames = self.motion is self.odometry, self._odometry_frames
        moving = (frames if outside else self.imu.frame) is not None or not self._needs_motion()
        if self._camera_frame is None or not moving or (self.depth.wanted and self.depth.frame is None):
            return _NOT_READY if self._invalid_poses and not frames else ""
        self._streaming_since_s = min(self._streaming_since_s, time.monotonic())
        waited_s = time.monotonic() - self._streaming_since_s
        if self.imu.frame is None and self.imu.offered and waited_s < _IMU_PATIENCE_S:
            return ""
        if self._calibration.awaits_files and waited_s < _PATIENCE_S:
            return ""
        try:
            calibration = self._calibration.gathered(self.image.topic)
            rig = calibration.rig(self._camera_frame, self.imu.frame)
            if self.depth.wanted:
                self.depth.calibrate(calibration, rig.camera, self._camera_frame)
                rig = replace(rig, has_depth=True)
            if frames:
                child_from_body = calibration.child_from_body(frames[1], self._camera_frame, self.imu.frame)
                self.outside = OutsideOdometry(frames, child_from_body)
        except InputError as error:
            return f"{error}{self._calibration.hint()}" if waited_s > _PATIENCE_S else ""
        self._start(rig)
        return ""

    def _start(self, rig: Rig) -> None:
        self.rig = rig
        self._calibration.info.close()
        self._note(*lens_warnings(rig.camera))
        self._on_rig(rig)
        while self._early_odometry:
            self._on_odometry(self._early_odometry.popleft())
        while self._early_samples:
            self._feed(self._early_samples.popleft())
        while self._early_images:
            self._on_image(self._early_images.popleft())

    def _on_image(self, message: Image | CompressedImage) -> None:
        if decoding.holds_no_pixels(message):
            self._frames_used += 1
        elif not self.rig:
            self._camera_frame = message.header.frame_id
            self._early_images.append(message)
        elif self.rig.has_depth:
            self.depth.add_image(message)
        else:
            self._on_pair(message, None)

    def _on_pair(self, message: Image | CompressedImage, depth: DepthImage | None) -> None:
        if not self.rig:
            return
        verdict = self._clock.judge(decoding.stamp_ns(message.header.stamp))
        if verdict == "new clock":
            self._change_clock()
        if self.paused or verdict == "seen":
            self._frames_used += 1
            return
        try:
            frame = replace(decoding.decode_frame(message, self._bit_depth), depth=depth)
            check_image_size(frame, self.rig.camera)
        except InputError as error:
            self._unusable = self._unusable or f"Unusable images were skipped. {error}"
            self._node.warn_once(self._unusable)
            return
        self.drain()
        self._frames_used += 1
        self._await(0 if self._feed(frame) else _AWAITED_SAMPLES)

    def _change_clock(self) -> None:
        """The frame in hand is not dropped; and what was seen stays so, though the callback counts afresh."""
        self.drain()
        clock, self._frames_used = self._clock, self._frames_used + 1
        self._on_new_clock()
        self._clock, self._frames_used = clock, self._frames_used - 1

    def _await(self, samples: int) -> None:
        """Samples wake the node only while a frame waits for them."""
        self._awaited, self.motion.gate.open = samples, samples > 0

    def _on_imu(self, sample: ImuSample) -> None:
        tracked = self._take(sample)
        if self.motion is self.imu:
            self._await(0 if tracked else self._awaited - 1)

    def _on_odometry(self, message: Odometry) -> None:
        if self.outside:
            pose = self.outside.decode(message)
            self._poses_refused += pose is None
            self._await(0 if pose and self._feed(pose) else self._awaited - 1)
        elif self.motion is self.odometry:
            self._invalid_poses = decoding.decode_pose(message.pose.pose) is None
            if not self._invalid_poses:
                self._odometry_frames = frames_of(message)
                self._early_odometry.append(message)

    def _on_pressure(self, message: FluidPressure) -> None:
        if decoding.in_hectopascals(message.fluid_pressure):
            self._note(decoding.HECTOPASCALS)
        self._take(decoding.decode_pressure(message))

    def _on_gnss(self, message: NavSatFix) -> None:
        if fix := decoding.decode_gnss(message):
            self._take(fix)

    def _note(self, *sentences: str) -> None:
        for sentence in sentences:
            self._notes[sentence] = None
            self._node.warn_once(sentence)

    def _take(self, sample: Measurement) -> bool:
        if self.rig:
            # An IMU that came after the start is not calibrated.
            return (self.rig.has_imu or not isinstance(sample, ImuSample)) and self._feed(sample)
        self._early_samples.append(sample)
        return False

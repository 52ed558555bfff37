"""The rig's topics as a stream of measurements, which starts once the calibration is whole."""

import time
from collections import deque
from collections.abc import Callable
from typing import Any

from rclpy.serialization import deserialize_message
from sensor_msgs.msg import CameraInfo, CompressedImage, FluidPressure, Image, Imu, NavSatFix
from tf2_msgs.msg import TFMessage

from cairn_core.calibration import Calibration
from cairn_core.calibration_checks import check_image_size
from cairn_core.decoding import decode_frame, decode_gnss, decode_pressure, decode_serialized_imu
from cairn_core.errors import InputError
from cairn_core.measurements import Measurement
from cairn_core.rig import Rig
from cairn_core.ros import parameters, qos
from cairn_core.ros.inlet import Inlet
from cairn_core.ros.running import CairnNode

_PATIENCE_S = 3.0  # before silence or missing calibration is reported
_FRAME_QUEUE = 30  # frames that may wait for a busy tracker; beyond that the oldest are dropped
_AWAITED_SAMPLES = 40  # a frame that is still not tracked after these is left for the next to bring along


class Sensors:
    def __init__(self, node: CairnNode, on_rig: Callable[[Rig], None], feed: Callable[[Measurement], bool]):
        """`feed` returns whether the measurement let a frame be tracked."""
        self.rig: Rig | None = None
        self.trouble = ""
        self.replayed = False  # a replay is silent while it waits for the nodes, and speaks for itself
        self.paused = False  # frames are left out; the other sensors go on, and bridge a short pause
        self._node, self._on_rig, self._feed = node, on_rig, feed
        self._files = parameters.calibration_files(node)
        Calibration(self._files)  # a bad file is refused now, not when the first image comes
        # A replay sets this. It tells whether images are rectified, and which camera of a file they are.
        node.declare_parameter("recorded_image_topic", "")
        self._camera_info: CameraInfo | None = None
        self._transforms = TFMessage()
        self._camera_frame: str | None = None
        self._imu_frame: str | None = None
        self._early_images: deque[Any] = deque(maxlen=_FRAME_QUEUE)
        self._early_samples: deque[Measurement] = deque(maxlen=qos.SAMPLES.depth)
        self._frames_used = self._awaited = self._ticks = 0
        self._unusable = ""
        self._subscribe()
        self._heard = {inlet: (0, time.monotonic()) for inlet in (self.image, self.imu)}
        self._whole_by_s = float("inf")
        node.create_timer(0.25, self._tick)

    @property
    def frames_dropped(self) -> int:
        return self.image.lost + self.image.received - self._frames_used - len(self._early_images)

    def warnings(self) -> list[str]:
        lost = f"{self.imu.lost} IMU samples were lost on their way to tracking."
        dropped = f"{self.frames_dropped} frames were dropped before tracking could take them."
        counted = [lost] * bool(self.imu.lost) + [dropped] * bool(self.frames_dropped)
        return [self._unusable] * bool(self._unusable) + counted

    def drain(self) -> None:
        """Take all the samples that have come."""
        for inlet in self._samples:
            inlet.drain()

    def _subscribe(self) -> None:
        node, full = self._node, self._node.resolve_topic_name
        image = full("image")
        beside = image.removesuffix("/compressed").rpartition("/")[0] + "/camera_info"
        kinds = (Image, CompressedImage)
        self.image = Inlet(node, (image, image + "/compressed"), kinds, _FRAME_QUEUE, self._on_image)
        self.imu = Inlet(node, [full("imu")], [Imu], qos.SAMPLES.depth, self._on_imu, raw=True)
        self._info = Inlet(node, (full("camera_info"), beside), [CameraInfo], 1, self._on_camera_info)
        pressure = Inlet(node, [full("pressure")], [FluidPressure], 500, self._on_pressure)
        gnss = Inlet(node, [full("gnss")], [NavSatFix], 500, self._on_gnss)
        self._samples = (pressure, gnss, self.imu)
        for inlet in (self._info, *self._samples):
            inlet.gate.open = False
        node.create_subscription(TFMessage, "/tf_static", self._on_transforms, qos.STATIC_TF)

    def _tick(self) -> None:
        self._ticks += 1
        if not self.rig or self._ticks % 4 == 0:
            self.replayed |= (
                "replay",
                self._node.get_namespace(),
            ) in self._node.get_node_names_and_namespaces()
            for inlet in (*self._samples, self.image):
                inlet.connect()
        self.drain()
        troubles = {"image": self._silence(self.image, "image"), "imu": self._silence(self.imu, "imu")}
        troubles["calibration"] = "" if self.rig else self._calibrate()
        self.trouble = " ".join(filter(None, troubles.values()))
        for subject, trouble in troubles.items():
            self._node.warn_once(trouble, subject)

    def _silence(self, inlet: Inlet, argument: str) -> str:
        received, since_s = self._heard[inlet]
        if inlet.received != received:
            self._heard[inlet] = inlet.received, time.monotonic()
        elif time.monotonic() > since_s + _PATIENCE_S and not (self.paused or self.replayed):
            return inlet.why_silent(argument)
        return ""

    def _calibrate(self) -> str:
        """Start the stream if nothing is missing; else say what is, once it is overdue."""
        self._info.connect()
        self._info.drain()
        if self._camera_frame is None or self._imu_frame is None:
            return ""
        self._whole_by_s = min(self._whole_by_s, time.monotonic() + _PATIENCE_S)
        topic = self._node.get_parameter("recorded_image_topic").value or self.image.topic
        calibration = Calibration(self._files, topic)
        calibration.add_camera_info(self._camera_info)
        calibration.add_transforms(self._transforms)
        try:
            self.rig = calibration.rig(self._camera_frame, self._imu_frame)
        except InputError as error:
            where = (
                "" if self._camera_info else f" No CameraInfo came on {self._info.topic}; see camera_info:=."
            )
            return f"{error}{where}" if time.monotonic() > self._whole_by_s else ""
        self._info.close()
        self._on_rig(self.rig)
        while self._early_samples:
            self._feed(self._early_samples.popleft())
        while self._early_images:
            self._on_image(self._early_images.popleft())
        return ""

    def _on_image(self, message: Image | CompressedImage) -> None:
        if not self.rig:
            self._camera_frame = message.header.frame_id
            self._early_images.append(message)
            return
        if self.paused:
            self._frames_used += 1
            return
        try:
            frame = decode_frame(message)
            check_image_size(frame, self.rig.camera)
        except InputError as error:
            self._unusable = self._unusable or f"Unusable images were skipped. {error}"
            self._node.warn_once(self._unusable)
            return
        self.drain()
        self._frames_used += 1
        # The IMU wakes the node only while a frame waits for it.
        self._awaited = 0 if self._feed(frame) else _AWAITED_SAMPLES
        self.imu.gate.open = self._awaited > 0

    def _on_imu(self, cdr: bytes) -> None:
        if self._imu_frame is None:
            self._imu_frame = deserialize_message(cdr, Imu).header.frame_id
        self._awaited = 0 if self._take(decode_serialized_imu(cdr)) else self._awaited - 1
        self.imu.gate.open = self._awaited > 0

    def _on_pressure(self, message: FluidPressure) -> None:
        self._take(decode_pressure(message))

    def _on_gnss(self, message: NavSatFix) -> None:
        if fix := decode_gnss(message):
            self._take(fix)

    def _take(self, sample: Measurement) -> bool:
        if self.rig:
            return self._feed(sample)
        self._early_samples.append(sample)
        return False

    def _on_camera_info(self, message: CameraInfo) -> None:
        self._camera_info = message

    def _on_transforms(self, message: TFMessage) -> None:
        if not self.rig:
            self._transforms.transforms += message.transforms

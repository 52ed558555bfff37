"""The IMU's topic, or the two topics of its halves, as samples."""

from collections.abc import Callable, Sequence

from rclpy.node import Node

from cairn_core import px4
from cairn_core.imu_decoding import IMU, ImuDecoder, accel_beside, imu_frame, imu_names
from cairn_core.measurements import ImuSample
from cairn_core.ros import qos
from cairn_core.ros.inlet import Inlet


class ImuInlet(Inlet):
    """Its counts are the gyro's. The accelerometer's own topic never wakes the node."""

    def __init__(self, node: Node, topics: Sequence[str], on_sample: Callable[[ImuSample], None]):
        names = [name for topic in topics for name in imu_names(topic)]
        super().__init__(node, names, [IMU, px4.MSGTYPE], qos.SAMPLES.depth, self._on_message, raw=True)
        self.frame: str | None = None  # once a message has come
        self.decoder, self._on_sample = ImuDecoder(), on_sample
        self._accel: Inlet | None = None

    def connect(self) -> None:
        super().connect()
        if self._accel and self._accel.topic != accel_beside(self.topic):
            self._accel.close()
            self._accel = None
        if self.offered and (accel := accel_beside(self.topic)):
            if not self._accel:
                self._accel = Inlet(self._node, [accel], [IMU], qos.SAMPLES.depth, self._on_accel, raw=True)
                self._accel.gate.open = False
            self._accel.connect()

    def drain(self) -> None:
        if self._accel:
            self._accel.drain()
        super().drain()

    @property
    def heard(self) -> int:
        return self._accel.received if self._accel and self.received else self.received

    def why_silent(self, argument: str) -> str:
        if self._accel and self.received and self._node.count_publishers(self.topic):
            return f"{self._accel.topic} is silent. Enable the accelerometer as well as the gyro."
        return super().why_silent(argument)

    def _on_message(self, cdr: bytes) -> None:
        if self.frame is None:
            self.frame = imu_frame(self.msgtype, cdr)
        if self._accel and self.gate.open:
            self._accel.drain()
        for sample in self.decoder.for_topic(self.topic, self.msgtype)(cdr):
            self._on_sample(sample)

    def _on_accel(self, cdr: bytes) -> None:
        for sample in self.decoder.for_topic(accel_beside(self.topic), IMU)(cdr):
            self._on_sample(sample)

"""An IMU's serialized messages to samples, also where gyro and accelerometer have times of their own."""

import struct
from collections import deque
from collections.abc import Callable

from cairn_core import px4
from cairn_core.decoding import decode_serialized_imu, serialized_frame
from cairn_core.errors import InputError
from cairn_core.measurements import ImuSample, Vector

IMU = "sensor_msgs/msg/Imu"
_GYRO, _ACCEL = "gyro/sample", "accel/sample"  # a RealSense publishes each half as an Imu
_PX4_LAYOUTS = {b"\0\0": struct.Struct(">4xQ3f4xi3f"), b"\0\1": struct.Struct("<4xQ3f4xi3f")}
_PX4_CLIPPING = slice(48, 50)
_PX4_INVALID = 0x7FFFFFFF
_WAITING = 5000  # of either half, for the other
_LONGEST_GAP_NS = 100_000_000  # between two accelerations, to interpolate
_JUMP_NS = 500_000_000  # a step back that is longer is the clock's, and no stray stamp


def accel_beside(topic: str) -> str:
    """The other half's topic, if this one is a gyro's alone."""
    return topic.removesuffix(_GYRO) + _ACCEL if topic.endswith(_GYRO) else ""


def is_accel_alone(topic: str) -> bool:
    return topic.endswith(_ACCEL)


def imu_names(topic: str) -> list[str]:
    """Where to look for an IMU that was named. A RealSense has `imu` only if told to unite its halves."""
    return [topic, topic.removesuffix("imu") + _GYRO] if topic.endswith("/imu") else [topic]


def imu_frame(msgtype: str, cdr: bytes) -> str:
    return px4.FRAME if msgtype == px4.MSGTYPE else serialized_frame(cdr)


def serialize_imu(sample: ImuSample, frame: str) -> bytes:
    """As a sensor_msgs/Imu, whose first covariance of -1 says that it has no orientation."""
    name = frame.encode() + b"\0"
    header = struct.pack("<iII", *divmod(sample.stamp_ns, 1_000_000_000), len(name)) + name
    rest = struct.pack("<24x2d64x3d72x3d72x", 1.0, -1.0, *sample.gyro_rad_s, *sample.accel_m_s2)
    return b"\0\1\0\0" + header + bytes(-len(header) % 8) + rest


class ImuDecoder:
    """Samples have the gyro's stamps, and the axes in which they came."""

    def __init__(self) -> None:
        self._gyros: deque[tuple[int, Vector]] = deque(maxlen=_WAITING)
        self._accels: deque[tuple[int, Vector]] = deque(maxlen=_WAITING)
        self._clipped = self._unpaired = 0

    def for_topic(self, name: str, msgtype: str) -> Callable[[bytes], list[ImuSample]]:
        if msgtype == px4.MSGTYPE:
            return self._px4
        if is_accel_alone(name):
            return self._accel
        return self._gyro if accel_beside(name) else lambda cdr: [decode_serialized_imu(cdr)]

    def warnings(self) -> list[str]:
        counts = {
            "IMU samples were clipped, so scale may be off. Balance the propellers, and mount the autopilot "
            "on dampers.": self._clipped,
            "gyro samples were left out, since the accelerometer was silent at their time.": self._unpaired,
        }
        return [f"{count} {why}" for why, count in counts.items() if count]

    def count_afresh(self) -> None:
        self._clipped = self._unpaired = 0

    def _px4(self, cdr: bytes) -> list[ImuSample]:
        try:
            time_us, gx, gy, gz, later_us, ax, ay, az = _PX4_LAYOUTS[cdr[:2]].unpack_from(cdr)
        except (KeyError, struct.error) as error:
            raise InputError("An IMU message is damaged. Check the recording, or px4_msgs.") from error
        self._clipped += any(cdr[_PX4_CLIPPING])
        if later_us != _PX4_INVALID:
            self._add_accel((time_us + later_us) * 1000, (ax, ay, az))
        return self._add_gyro(time_us * 1000, (gx, gy, gz))

    def _gyro(self, cdr: bytes) -> list[ImuSample]:
        stamp_ns, gyro, _ = decode_serialized_imu(cdr)
        return self._add_gyro(stamp_ns, gyro)

    def _accel(self, cdr: bytes) -> list[ImuSample]:
        stamp_ns, _, accel = decode_serialized_imu(cdr)
        self._add_accel(stamp_ns, accel)
        return self._joined()

    def _add_gyro(self, stamp_ns: int, gyro: Vector) -> list[ImuSample]:
        while self._gyros and self._gyros[-1][0] > stamp_ns + _JUMP_NS:  # it would wait for ever
            self._gyros.pop()
        self._unpaired += len(self._gyros) == _WAITING
        self._gyros.append((stamp_ns, gyro))
        return self._joined()

    def _add_accel(self, stamp_ns: int, accel: Vector) -> None:
        accels = self._accels
        while accels and accels[-1][0] > stamp_ns + _JUMP_NS:
            accels.pop()
        if not accels or stamp_ns > accels[-1][0]:
            accels.append((stamp_ns, accel))

    def _joined(self) -> list[ImuSample]:
        gyros, accels, samples = self._gyros, self._accels, []
        while gyros and accels and gyros[0][0] <= accels[-1][0]:
            stamp_ns, gyro = gyros.popleft()
            while len(accels) > 1 and accels[1][0] <= stamp_ns:
                accels.popleft()
            before_ns, before = accels[0]
            if before_ns == stamp_ns:
                samples.append(ImuSample(stamp_ns, gyro, before))
            elif before_ns < stamp_ns and (gap_ns := accels[1][0] - before_ns) <= _LONGEST_GAP_NS:
                share = (stamp_ns - before_ns) / gap_ns
                x, y, z = (a + share * (b - a) for a, b in zip(before, accels[1][1], strict=True))
                samples.append(ImuSample(stamp_ns, gyro, (x, y, z)))
            else:
                self._unpaired += before_ns < stamp_ns  # not those before its first, nor stray ones
        return samples

"""The quality of service of Cairn's own topics, for both of their ends."""

from rclpy.qos import DurabilityPolicy, QoSProfile


def _latched(depth: int) -> QoSProfile:
    return QoSProfile(depth=depth, durability=DurabilityPolicy.TRANSIENT_LOCAL)


# All are reliable: RViz's displays show nothing from a best-effort publisher.
STREAM = QoSProfile(depth=100)
SAMPLES = QoSProfile(depth=5000)  # the most that Fast DDS keeps: 25 s of an IMU at 200 Hz
PICTURE = QoSProfile(depth=2)
LATEST = _latched(1)
STATIC_TF = _latched(100)
# A late node gets the end of these, and so learns what it has missed.
KEYFRAMES = _latched(32)
MAP_UPDATES = _latched(2)

"""What each layout of recording has to offer."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from cairn_core.measurements import Frame, GnssFix, ImuSample, Pressure
from cairn_core.rig import Rig

DEPTH_UNUSED = "The recording has depth images, which Cairn does not use yet."


class Shot(NamedTuple):
    """A frame that has not been decoded, and may never need to be."""

    stamp_ns: int
    decode: Callable[[], Frame]  # raises InputError


Sample = Shot | ImuSample | GnssFix | Pressure


@dataclass(frozen=True)
class Source:
    rig: Rig
    frame_count: int
    shots: Callable[[], Iterator[Shot]]
    samples: Callable[[], Iterator[Sample]]  # the shots and all else, in the order of recording
    warnings: list[str]


def no_imu_message(where: object) -> str:
    return (
        f"{where} has no IMU to read, so nothing gives the map its scale. Record the IMU (in a bag, as "
        "sensor_msgs/Imu with gyro and accelerometer together), "
        "or give the camera's poses with --poses FILE.tum."
    )

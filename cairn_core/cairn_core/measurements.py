"""What sensors and recordings hand to tracking, in SI units."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cairn_core.geometry import Pose

Vector = tuple[float, float, float]
AIR_PA = (30_000.0, 115_000.0)  # from above Everest to below the Dead Sea


class DepthImage(NamedTuple):
    stamp_ns: int  # on the camera's clock
    depth_m: np.ndarray  # (H, W) float32, along z; 0 where unknown

    @property
    def empty(self) -> bool:
        return not self.depth_m[::4, ::4].any()


@dataclass(frozen=True)
class Frame:
    stamp_ns: int  # on the camera's clock
    grey: np.ndarray  # (H, W) uint8, contiguous
    photo: Callable[[], bytes]  # the picture as JPEG or PNG; lazy, since most frames never need it
    # The nearest in time, within a frame or so. It has the size of `grey`, and its lens, distortion included.
    depth: DepthImage | None = None
    epoch_ns: int = 0  # what was added to its stamp, if the camera counts from another epoch than the IMU


class Shot(NamedTuple):
    """A frame that has not been decoded, and may never need to be."""

    stamp_ns: int
    decode: Callable[[], Frame]  # raises InputError
    depth: Callable[[], DepthImage] | None = None  # the same


class ImuSample(NamedTuple):
    stamp_ns: int
    gyro_rad_s: Vector
    accel_m_s2: Vector  # specific force: +9.8 upwards at rest


class GnssFix(NamedTuple):
    stamp_ns: int
    latitude_deg: float
    longitude_deg: float
    altitude_m: float
    sigma_m: Vector  # east, north, up; NaN if unknown


class Pressure(NamedTuple):
    stamp_ns: int
    pressure_pa: float


class OutsidePose(NamedTuple):
    """The body's pose according to something other than Cairn."""

    stamp_ns: int
    odom_from_body: Pose
    resets: int = 0  # of its estimator so far; poses with different counts cannot be compared


Measurement = Frame | ImuSample | GnssFix | Pressure | OutsidePose

# The same samples as tables, for the scan. `np.array(samples, IMU)` makes one.
IMU = np.dtype([("stamp_ns", "<i8"), ("gyro_rad_s", "<f8", 3), ("accel_m_s2", "<f8", 3)])
GNSS = np.dtype(
    [
        ("stamp_ns", "<i8"),
        ("latitude_deg", "<f8"),
        ("longitude_deg", "<f8"),
        ("altitude_m", "<f8"),
        ("sigma_m", "<f4", 3),
    ]
)
PRESSURE = np.dtype([("stamp_ns", "<i8"), ("pressure_pa", "<f8")])

"""What is simulated. Times count in seconds from the moment the drone is switched on, by the IMU's clock."""

import zlib
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from cairn_bringup.simulator.checks import Checked, within
from cairn_bringup.simulator.faults import (
    Barometer,
    ClockDrift,
    DepthCamera,
    Gnss,
    Imaging,
    Imu,
    Miscalibration,
    Outages,
    Route,
    Scenery,
)

EPOCH_NS = 1_800_000_000 * 10**9
_CLOSE_M = 3.0
_OF_THE_PLACE = ("facade", "side", "obstacle", "sun", "materials", "depth warp")
_UNSEEN = (
    "start_s",
    "time_offset_s",
    "vibration_m_s2",
    "storage",
    "clock_drift",
    "miscalibration",
    "depth_camera",
    "imu",
    "gnss",
    "barometer",
    "outages",
)


@dataclass(frozen=True)
class FlightPlan(Checked):
    seed: int = within(0, 0)  # chooses the building, the sun, the gusts and all noise
    battery: int = within(0, 0)  # another flies the same building in other gusts, and with other noise
    wall_width_m: float = within(16.0, 8.0)
    wall_height_m: float = within(11.0, 4.5)
    identical_bays: bool = False  # in shape and texture, and with no door
    distance_m: float = within(7.5, 2.0)  # from the wall's main plane
    rows: int = within(2, 0)  # with none, the drone stays on the ground
    speed_m_s: float = within(1.3, 0.1)
    rest_s: float = within(2.0, 0.0)  # on the ground, before take-off
    image_size: tuple[int, int] = within((640, 480), 16)  # width and height; the view stays as wide
    image_rate_hz: float = within(15.0, 1.0)
    start_s: float = within(0.0, 0.0)  # the recording leaves out what came before
    time_offset_s: float = 0.0  # IMU clock minus camera clock, at switch-on
    vibration_m_s2: float = within(0.6, 0.0)  # RMS of the rotors' tones on each accelerometer axis
    raw_images: bool = False  # rgb8 instead of JPEG
    storage: Literal["mcap", "sqlite3"] = "mcap"
    scenery: Scenery = field(default_factory=Scenery)
    route: Route = field(default_factory=Route)
    imaging: Imaging = field(default_factory=Imaging)
    depth_camera: DepthCamera | None = None
    clock_drift: ClockDrift = field(default_factory=ClockDrift)
    miscalibration: Miscalibration = field(default_factory=Miscalibration)
    imu: Imu = field(default_factory=Imu)
    gnss: Gnss | None = field(default_factory=Gnss)
    barometer: Barometer | None = field(default_factory=Barometer)
    outages: Outages = field(default_factory=Outages)

    @property
    def close(self) -> bool:
        """Too close for a portico to fit, and for texels of a centimetre to look sharp."""
        return self.distance_m < _CLOSE_M

    def filmed(self) -> "FlightPlan":
        """Without the faults that leave its pictures alone. Plans for which this is equal can share them."""
        return replace(self, **{name: getattr(DEMO, name) for name in _UNSEEN})

    def random(self, purpose: str, *index: int) -> np.random.Generator:
        """A stream for each purpose, so that changing one part of a flight leaves the others as they were."""
        battery = 0 if purpose in _OF_THE_PLACE else self.battery
        return np.random.default_rng([self.seed, zlib.crc32(purpose.encode(), battery), *index])


DEMO = FlightPlan()
SHORT = FlightPlan(wall_width_m=12.0, wall_height_m=7.0, distance_m=6.0, rows=1, speed_m_s=1.2, rest_s=1.5)


def stamp_ns(time_s: float) -> int:
    return EPOCH_NS + round(float(time_s) * 1e9)

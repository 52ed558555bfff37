"""What is simulated. Times count in seconds from the moment the drone is switched on, by the IMU's clock."""

import zlib
from dataclasses import dataclass
from typing import Literal

import numpy as np

from cairn_core.errors import InputError

EPOCH_NS = 1_800_000_000 * 10**9

_LEAST = {
    "seed": 0,
    "wall_width_m": 8.0,
    "wall_height_m": 4.5,
    "distance_m": 3.0,  # clears the portico and its steps
    "rows": 0,
    "speed_m_s": 0.1,
    "rest_s": 0.0,
    "image_size": 16,
    "image_rate_hz": 1.0,
    "start_s": 0.0,
    "vibration_m_s2": 0.0,
}


@dataclass(frozen=True)
class FlightPlan:
    seed: int = 0  # chooses the building, the sun, the gusts and all noise
    wall_width_m: float = 16.0
    wall_height_m: float = 11.0
    distance_m: float = 7.5  # from the wall's main plane
    rows: int = 2  # with none, the drone stays on the ground
    speed_m_s: float = 1.3
    rest_s: float = 2.0  # on the ground, before take-off
    image_size: tuple[int, int] = (640, 480)  # width and height; the horizontal field of view stays
    image_rate_hz: float = 15.0
    start_s: float = 0.0  # the recording leaves out what came before
    time_offset_s: float = 0.0  # IMU clock minus camera clock
    vibration_m_s2: float = 0.6  # RMS on each accelerometer axis, in flight
    raw_images: bool = False  # rgb8 instead of JPEG
    storage: Literal["mcap", "sqlite3"] = "mcap"

    def __post_init__(self) -> None:
        for name, least in _LEAST.items():
            if not np.min(value := getattr(self, name)) >= least:
                raise InputError(f"A flight's {name} cannot be {value}. Give {least} or more.")

    def random(self, purpose: str, *index: int) -> np.random.Generator:
        """A stream for each purpose, so that changing one part of a flight leaves the others as they were."""
        return np.random.default_rng([self.seed, zlib.crc32(purpose.encode()), *index])


DEMO = FlightPlan()
SHORT = FlightPlan(wall_width_m=12.0, wall_height_m=7.0, distance_m=6.0, rows=1, speed_m_s=1.2, rest_s=1.5)


def stamp_ns(time_s: float) -> int:
    return EPOCH_NS + round(float(time_s) * 1e9)

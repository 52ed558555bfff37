"""GNSS and barometer samples as positions in metres, and the flown path to hold them against."""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicHermiteSpline, make_interp_spline

from cairn_core.earth import ecef_from_place, local_from_place, place_from_ecef
from cairn_core.geometry import Pose
from cairn_core.measurements import AIR_PA

_USUAL_SIGMA_M = (2.5, 5.0)  # across and up, for a receiver that declares none
_LEAST_SIGMA_M = 0.01
_MOST_RTK_SIGMA_M, _LEAST_PLAIN_SIGMA_M = 0.1, (1.5, 3.0)  # receivers without RTK flatter themselves
_BAROMETER_SIGMA_M = 0.5
_SPEED_M_S, _SWERVE_M_S2 = 1.0, 0.1  # what a drone may do unseen between two nodes


@dataclass(frozen=True)
class Readings:
    """One sensor's east and north, or its height."""

    stamps_ns: np.ndarray
    values_m: np.ndarray  # (N, 2) or (N, 1)
    sigma_m: np.ndarray  # (N,), as declared
    least_plain_m: float = 0.0
    barometric: bool = False

    def believed_m(self, declared_m: float) -> float:
        return declared_m if declared_m <= _MOST_RTK_SIGMA_M else max(declared_m, self.least_plain_m)


def read_gnss(gnss: np.ndarray) -> tuple[np.ndarray, Readings, Readings] | None:
    """A place amid the fixes, their east and north from there, and their altitudes."""
    gnss = gnss[(abs(gnss["latitude_deg"]) <= 90) & (abs(gnss["longitude_deg"]) <= 360)]
    gnss = _fresh(gnss, "latitude_deg", "longitude_deg")
    if not len(gnss):
        return None
    high = abs(gnss["altitude_m"]) < 20_000
    altitude_m = np.median(gnss["altitude_m"][high]) if high.any() else 0.0
    places = np.column_stack([gnss["latitude_deg"], gnss["longitude_deg"], np.full(len(gnss), altitude_m)])
    centre = place_from_ecef(np.median(ecef_from_place(places), axis=0))
    sigma_m = np.column_stack([gnss["sigma_m"][:, :2].max(axis=1), gnss["sigma_m"][:, 2]])
    sigma_m = np.where(sigma_m > 0, sigma_m.clip(_LEAST_SIGMA_M, 1000.0), _USUAL_SIGMA_M)
    stamps_ns, (least_across_m, least_up_m) = gnss["stamp_ns"], _LEAST_PLAIN_SIGMA_M
    across = Readings(stamps_ns, local_from_place(places, centre)[:, :2], sigma_m[:, 0], least_across_m)
    up = Readings(stamps_ns[high], gnss["altitude_m"][high, None], sigma_m[high, 1], least_up_m)
    return centre, across, up


def read_barometer(pressure: np.ndarray) -> Readings:
    """Heights in the standard atmosphere."""
    low_pa, high_pa = AIR_PA
    pressure = pressure[(pressure["pressure_pa"] > low_pa) & (pressure["pressure_pa"] < high_pa)]
    pressure = _fresh(pressure, "pressure_pa")
    heights_m = 44_330.8 * (1 - (pressure["pressure_pa"] / 101_325.0) ** 0.190263)
    sigma_m = np.full(len(pressure), _BAROMETER_SIGMA_M)
    return Readings(pressure["stamp_ns"], heights_m[:, None], sigma_m, barometric=True)


def _fresh(table: np.ndarray, *fields: str) -> np.ndarray:
    """In time order, without the samples that a frozen sensor or its driver only repeats."""
    table = table[np.unique(table["stamp_ns"], return_index=True)[1]]
    return table[np.any([np.diff(table[field], prepend=np.inf) != 0 for field in fields], axis=0)]


class FlownPath:
    """A smooth curve through two or more nodes. Times and positions count from the first."""

    def __init__(self, stamps_ns: np.ndarray, map_from_body: Pose):
        stamps_ns, self.nodes = np.unique(stamps_ns, return_index=True)
        poses = map_from_body[self.nodes]
        self.start_ns, self.start_m = stamps_ns[0], poses[0, :3, 3]
        self.times_s, self.positions_m = (stamps_ns - self.start_ns) * 1e-9, poses[:, :3, 3] - self.start_m
        velocities = np.gradient(self.positions_m, self.times_s, axis=0)
        self.position = CubicHermiteSpline(self.times_s, self.positions_m, velocities)
        self.rotation = make_interp_spline(self.times_s, poses[:, :3, :3], k=1)
        # Across a hole the path is unknown, and no shorter than a slow drift.
        steps_m = np.linalg.norm(np.diff(self.positions_m, axis=0), axis=1) + 0.1 * np.diff(self.times_s)
        self.flown_m = np.concatenate([[0.0], steps_m.cumsum()])

    def velocity(self, times_s: np.ndarray) -> np.ndarray:
        return self.position(times_s.clip(0, self.times_s[-1]), 1)

    def doubt_m(self, times_s: np.ndarray) -> np.ndarray:
        """How far the body may have been from the curve. Infinite beyond its ends."""
        after = np.searchsorted(self.times_s, times_s).clip(1, len(self.times_s) - 1)
        since_s, until_s = times_s - self.times_s[after - 1], self.times_s[after] - times_s
        nearest_s = np.minimum(since_s, until_s)
        doubt_m = np.minimum(_SWERVE_M_S2 * since_s * until_s, _SPEED_M_S * nearest_s)
        return np.where(nearest_s >= 0, doubt_m, np.inf)

"""A GNSS receiver and a barometer. The world's origin lies at `ORIGIN` on Earth."""

import numpy as np
from scipy.signal import lfilter
from scipy.spatial.transform import Rotation

from cairn_bringup.simulator.checks import during
from cairn_bringup.simulator.motion import Motion
from cairn_bringup.simulator.plan import FlightPlan, stamp_ns
from cairn_core.measurements import GnssFix, Pressure

ORIGIN = (48.0, 11.0, 500.0)  # latitude and longitude in degrees, altitude in metres
_METRES_PER_DEGREE = (111_199.0, 74_631.0)  # north and east, on WGS 84 at the origin
_RATE_HZ = 5.0
_DRIFT_S = 30.0  # how long an error lasts
_GNSS_JITTER = 0.1  # of its sigma
_PRESSURE_DRIFT_PA = 3.0
_PRESSURE_JITTER_PA = 1.5


def simulate_gnss(plan: FlightPlan, motion: Motion) -> list[GnssFix]:
    if not (gnss := plan.gnss):
        return []
    times_s, rng = _times_s(motion), plan.random("gnss")
    errors = _drift(rng, len(times_s), 3) + rng.normal(0.0, _GNSS_JITTER, (len(times_s), 3))
    world_from_body = motion.pose(np.maximum(times_s - gnss.latency_s, 0.0))
    antenna_m = world_from_body[:, :3, 3] + world_from_body[:, :3, :3] @ gnss.antenna_m
    antenna_m = Rotation.from_euler("z", gnss.heading_deg, degrees=True).apply(antenna_m)
    antenna_m[during(gnss.multipath_s, times_s)] += gnss.multipath_m
    east_m, north_m, up_m = (antenna_m + errors * gnss.sigma_m).T
    places = np.column_stack([north_m / _METRES_PER_DEGREE[0], east_m / _METRES_PER_DEGREE[1], up_m]) + ORIGIN
    return [
        GnssFix(stamp_ns(time_s), latitude, longitude, altitude, gnss.sigma_m)
        for time_s, (latitude, longitude, altitude) in zip(times_s, places.tolist(), strict=True)
        if time_s >= plan.start_s
    ]


def simulate_barometer(plan: FlightPlan, motion: Motion) -> list[Pressure]:
    if not (barometer := plan.barometer):
        return []
    times_s, rng = _times_s(motion), plan.random("barometer")
    altitudes_m = ORIGIN[2] + motion.pose(times_s)[:, 2, 3]
    pressures_pa = 101_325.0 * (1 - 2.25577e-5 * altitudes_m) ** 5.25588  # the standard atmosphere
    pressures_pa += _PRESSURE_DRIFT_PA * _drift(rng, len(times_s), 1)[:, 0]
    pressures_pa += rng.normal(0.0, _PRESSURE_JITTER_PA, len(times_s))
    pressures_pa += barometer.drift_pa_s * times_s + barometer.wash_pa * motion.throttle(times_s)
    rows = zip(times_s, pressures_pa.tolist(), strict=True)
    return [Pressure(stamp_ns(time_s), pressure_pa) for time_s, pressure_pa in rows if time_s >= plan.start_s]


def _times_s(motion: Motion) -> np.ndarray:
    return np.arange(0.0, motion.duration_s, 1 / _RATE_HZ)


def _drift(rng: np.random.Generator, count: int, axes: int) -> np.ndarray:
    """A first-order Gauss-Markov process of unit variance."""
    kept = np.exp(-1 / (_RATE_HZ * _DRIFT_S))
    kicks = rng.normal(size=(count, axes))
    kicks[1:] *= np.sqrt(1 - kept**2)
    return lfilter([1.0], [1.0, -kept], kicks, axis=0)

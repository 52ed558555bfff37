"""A drone's MEMS IMU: white noise, wandering biases, and the propellers' vibration."""

import numpy as np

from cairn_bringup.simulator.body import MovingBody
from cairn_bringup.simulator.checks import during
from cairn_bringup.simulator.plan import FlightPlan, stamp_ns
from cairn_core.measurements import ImuSample
from cairn_core.rig import ImuNoise

NOISE = ImuNoise(
    gyro_rad_s_rthz=2e-4, accel_m_s2_rthz=2e-3, gyro_walk_rad_s2_rthz=2e-5, accel_walk_m_s3_rthz=1e-3
)
_GYRO_BIAS_RAD_S = 0.003  # sigma at switch-on
_ACCEL_BIAS_M_S2 = 0.05
_ROTORS = 4
_ROTOR_HZ = (65.0, 90.0)
_GYRO_SHARE = 0.03  # rad/s of vibration for each m/s^2
_DENSITIES = np.repeat([NOISE.gyro_rad_s_rthz, NOISE.accel_m_s2_rthz], 3)


def sample_times_s(plan: FlightPlan, motion: MovingBody) -> np.ndarray:
    """When the IMU truly measures, whether or not it is recorded."""
    return np.arange(int(motion.duration_s * plan.imu.rate_hz) + 1) / plan.imu.rate_hz


def simulate_imu(plan: FlightPlan, motion: MovingBody) -> list[ImuSample]:
    imu, times_s = plan.imu, sample_times_s(plan, motion)
    gyro, accel = _readings(plan, motion, times_s)
    stamps_s = times_s + plan.random("jitter").uniform(-imu.jitter_s, imu.jitter_s, len(times_s))
    kept = (times_s >= plan.start_s) & ~during(plan.outages.imu_s, times_s)
    columns = ((stamps_s, imu.stamp_step_s), (gyro, imu.gyro_step_rad_s), (accel, imu.accel_step_m_s2))
    rows = zip(*(_rounded(values[kept], step).tolist() for values, step in columns), strict=True)
    return [ImuSample(stamp_ns(t), tuple(g), tuple(a)) for t, g, a in rows]


def _readings(plan: FlightPlan, motion: MovingBody, times_s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    imu, rng, count = plan.imu, plan.random("imu"), len(times_s)

    def errors(bias: float, walk: float, density: float) -> np.ndarray:
        drift = rng.normal(0.0, walk / np.sqrt(imu.rate_hz), (count, 3)).cumsum(axis=0)
        return rng.normal(0.0, bias, 3) + drift + rng.normal(0.0, density * np.sqrt(imu.rate_hz), (count, 3))

    throttle = motion.throttle(times_s)[:, None]
    shaking = plan.vibration_m_s2 * throttle * _vibration(rng, times_s, imu.rate_hz)
    hiss = throttle * plan.random("broadband").normal(
        0.0, imu.broadband * _DENSITIES * np.sqrt(imu.rate_hz), (count, 6)
    )
    way = plan.random("warming").normal(size=3)
    warming = np.outer(-np.expm1(-times_s / imu.warming_s), imu.warming_rad_s * way / np.linalg.norm(way))
    gyro = motion.turn_rate_rad_s(times_s) + _GYRO_SHARE * shaking[:, :3] + hiss[:, :3] + warming
    gyro += errors(_GYRO_BIAS_RAD_S, NOISE.gyro_walk_rad_s2_rthz, NOISE.gyro_rad_s_rthz)
    accel = motion.specific_force_m_s2(times_s) + shaking[:, 3:] + hiss[:, 3:]
    accel += errors(_ACCEL_BIAS_M_S2, NOISE.accel_walk_m_s3_rthz, NOISE.accel_m_s2_rthz)
    return gyro, accel


def _rounded(values: np.ndarray, step: float) -> np.ndarray:
    return np.rint(values / step) * step if step else values


def _vibration(rng: np.random.Generator, times_s: np.ndarray, rate_hz: float) -> np.ndarray:
    """(N, 6), each of unit RMS: a tone from each rotor, whose speed wanders."""
    wander_hz = 3.0 * np.sin(times_s[:, None] * rng.uniform(0.5, 2.0, _ROTORS))
    angles = 2 * np.pi * (rng.uniform(*_ROTOR_HZ, _ROTORS) + wander_hz).cumsum(axis=0) / rate_hz
    tones = np.sin(angles[:, :, None] + rng.uniform(0.0, 2 * np.pi, (_ROTORS, 6)))
    return tones.sum(axis=1) * np.sqrt(2 / _ROTORS)

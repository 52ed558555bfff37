"""A drone's MEMS IMU: white noise, wandering biases, and the propellers' vibration."""

import numpy as np

from cairn_bringup.simulator.motion import Motion
from cairn_bringup.simulator.plan import FlightPlan, stamp_ns
from cairn_core.measurements import ImuSample
from cairn_core.rig import ImuNoise

RATE_HZ = 200.0
NOISE = ImuNoise(
    gyro_rad_s_rthz=2e-4, accel_m_s2_rthz=2e-3, gyro_walk_rad_s2_rthz=2e-5, accel_walk_m_s3_rthz=1e-3
)
_GYRO_BIAS_RAD_S = 0.003  # sigma at switch-on
_ACCEL_BIAS_M_S2 = 0.05
_ROTORS = 4
_ROTOR_HZ = (65.0, 90.0)
_GYRO_SHARE = 0.03  # rad/s of vibration for each m/s^2


def simulate_imu(plan: FlightPlan, motion: Motion) -> list[ImuSample]:
    times_s = np.arange(int(motion.duration_s * RATE_HZ) + 1) / RATE_HZ
    rng, count = plan.random("imu"), len(times_s)
    shaking = plan.vibration_m_s2 * motion.throttle(times_s)[:, None] * _vibration(rng, times_s)
    gyro = motion.turn_rate_rad_s(times_s) + _GYRO_SHARE * shaking[:, :3]
    gyro += _errors(rng, count, _GYRO_BIAS_RAD_S, NOISE.gyro_walk_rad_s2_rthz, NOISE.gyro_rad_s_rthz)
    accel = motion.specific_force_m_s2(times_s) + shaking[:, 3:]
    accel += _errors(rng, count, _ACCEL_BIAS_M_S2, NOISE.accel_walk_m_s3_rthz, NOISE.accel_m_s2_rthz)
    rows = zip(times_s, gyro.tolist(), accel.tolist(), strict=True)
    return [ImuSample(stamp_ns(t), tuple(g), tuple(a)) for t, g, a in rows if t >= plan.start_s]


def _errors(rng: np.random.Generator, count: int, bias: float, walk: float, density: float) -> np.ndarray:
    drift = rng.normal(0.0, walk / np.sqrt(RATE_HZ), (count, 3)).cumsum(axis=0)
    return rng.normal(0.0, bias, 3) + drift + rng.normal(0.0, density * np.sqrt(RATE_HZ), (count, 3))


def _vibration(rng: np.random.Generator, times_s: np.ndarray) -> np.ndarray:
    """(N, 6), each of unit RMS: a tone from each rotor, whose speed wanders."""
    wander_hz = 3.0 * np.sin(times_s[:, None] * rng.uniform(0.5, 2.0, _ROTORS))
    angles = 2 * np.pi * (rng.uniform(*_ROTOR_HZ, _ROTORS) + wander_hz).cumsum(axis=0) / RATE_HZ
    tones = np.sin(angles[:, :, None] + rng.uniform(0.0, 2 * np.pi, (_ROTORS, 6)))
    return tones.sum(axis=1) * np.sqrt(2 / _ROTORS)

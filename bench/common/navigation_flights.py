"""Flights without pictures: drifting odometry, a receiver and a barometer with faults, and a pose graph."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse
import scipy.sparse.linalg
from scipy.signal import lfilter
from scipy.spatial.transform import Rotation

from cairn_core.earth import place_from_local
from cairn_core.geometry import make_pose
from cairn_core.measurements import GNSS, PRESSURE
from cairn_tracking.navigation.factors import Navigation

EPOCH_NS = 1_700_000_000 * 10**9
RATE_HZ = 5.0
NO_GNSS, NO_PRESSURE = np.empty(0, GNSS), np.empty(0, PRESSURE)


@dataclass
class Flight:
    """Rows along a wall, climbing. The odometry errs in scale, in yaw and at each step."""

    seed: int
    duration_s: float = 60.0
    width_m: float = 18.0
    climb_m: float = 8.0
    drift: float = 1.0  # 1 is a scale error of 1 %
    origin: tuple = (48.0, 11.0, 500.0)
    hole_s: tuple = (0.0, 0.0)

    def __post_init__(self):
        rng = self.rng = np.random.default_rng(self.seed)
        self.yaw = rng.uniform(-np.pi, np.pi)
        self.sample_s = np.arange(0.07, self.duration_s, 1 / RATE_HZ)
        times_s = np.cumsum([0, *rng.uniform(0.15, 1.2, int(self.duration_s * 3))])
        times_s = times_s[(times_s < self.duration_s) & ~self.during(*self.hole_s, times_s)]
        self.stamps_ns, self.truth = stamps(times_s), self.pose(times_s)
        steps_m = np.diff(self.truth[:, :3, 3], axis=0)
        self.step_sigma_m = 0.01 * self.drift * np.sqrt(np.linalg.norm(steps_m, axis=1) + 0.01)
        self.turn_sigma = 5e-4 * self.drift * np.sqrt(np.diff(times_s))
        turns = about_z(np.cumsum([0, *rng.normal(0, self.turn_sigma)]))
        steps_m = turns[1:].apply(steps_m) * (1 + rng.normal(0, 0.01 * self.drift))
        steps_m += rng.normal(size=steps_m.shape) * self.step_sigma_m[:, None]
        positions_m = np.vstack([np.zeros(3), steps_m.cumsum(axis=0)])
        self.odometry = make_pose(turns.as_matrix() @ self.truth[:, :3, :3], positions_m)

    def pose(self, times_s):
        along = np.sin(times_s * 0.2) / 2 + np.sin(times_s * 0.9) / 40
        up_m = self.climb_m * (1 - np.cos(np.pi * times_s / self.duration_s)) / 2
        positions_m = np.column_stack([self.width_m * along, self.width_m * np.sin(times_s * 0.05) / 6, up_m])
        angles = np.column_stack([np.sin(times_s * 0.13), np.sin(times_s * 0.9) / 10, np.sin(times_s) / 20])
        return make_pose(Rotation.from_euler("ZYX", angles).as_matrix(), positions_m)

    def during(self, start_s, end_s, times_s=None):
        times_s = self.sample_s if times_s is None else times_s
        return (times_s > start_s) & (times_s < end_s)

    def wander(self, sigma_m, memory_s=30.0, smooth_s=0.0):
        """(samples, 3) of Gauss-Markov error."""
        kicks = self.rng.normal(size=(len(self.sample_s) + 500, 3))
        kept = np.exp(-1 / (RATE_HZ * memory_s))
        kicks[1:] *= np.sqrt(1 - kept**2)
        return lagged(lfilter([1.0], [1.0, -kept], kicks, axis=0), smooth_s)[500:] * sigma_m * [1, 1, 2]

    def white(self, sigma_m):
        return self.wander(sigma_m, 1e-3)

    def gnss(self, errors_m, declared_m, lag_s=0.1, smooth_s=0.0, follows=1.0):
        poses = self.pose(self.sample_s - lag_s)
        antenna_m = lagged(poses[:, :3, 3] + poses[:, :3, :3] @ [-0.15, 0.1, 0.2], smooth_s) * follows
        places = place_from_local(about_z(self.yaw).apply(antenna_m) + errors_m, np.array(self.origin))
        table = np.zeros(len(places), GNSS)
        table["stamp_ns"], table["sigma_m"] = stamps(self.sample_s), np.outer(declared_m, [1, 1, 2])
        table["latitude_deg"], table["longitude_deg"], table["altitude_m"] = places.T
        return table

    def pressure(self, errors_m, warmth=0.96, lag_s=0.3):
        heights_m = 300 + self.pose(self.sample_s - lag_s)[:, 2, 3] * warmth + errors_m
        table = np.zeros(len(heights_m), PRESSURE)
        table["stamp_ns"], table["pressure_pa"] = stamps(self.sample_s), 101_325 * np.exp(-heights_m / 8400)
        return table

    def adjusted(self, gnss, pressure):
        """The best positions, given the odometry with its true sigmas, and the sensors.

        The odometry's unknowns are a move of each node, a yaw at each, and one scale.
        """
        navigation = Navigation(self.stamps_ns, self.odometry, gnss, pressure)
        count, own = len(self.odometry), len(navigation.unknowns)
        eye, diagonal, kron = scipy.sparse.eye_array, scipy.sparse.diags_array, scipy.sparse.kron
        steps_m, change = np.diff(self.odometry[:, :3, 3], axis=0), eye(count) - eye(count, k=-1)
        steps_m = np.vstack([np.zeros(3), steps_m])
        swing = diagonal(np.cross([0, 0, 1], steps_m).ravel()) @ kron(eye(count), np.ones((3, 1)))
        rows = [
            [kron(change, eye(3)), -swing, scipy.sparse.csr_array(-steps_m.reshape(-1, 1)), None],
            [None, change, None, None],
            [None, None, eye(1), scipy.sparse.csr_array((1, own))],
        ]
        sigmas = [*np.repeat([1e-4, *self.step_sigma_m], 3), 1e-5, *self.turn_sigma, 0.01 * self.drift]
        odometry = diagonal(1 / np.array(sigmas)) @ scipy.sparse.block_array(rows)
        moves = kron(eye(count), eye(6, 3, k=-3))
        spread = scipy.sparse.block_diag([moves, scipy.sparse.csr_array((0, count + 1)), eye(own)], "csr")
        poses, found = self.odometry.copy(), np.concatenate([np.zeros(4 * count + 1), navigation.unknowns])
        for _ in range(3):
            _, residuals, jacobian = navigation.compare(poses, found[4 * count + 1 :])
            whole = scipy.sparse.vstack([odometry, jacobian @ spread])
            gradient = whole.T @ np.concatenate([odometry @ found, residuals])
            found -= scipy.sparse.linalg.spsolve((whole.T @ whole).tocsc(), gradient, "MMD_AT_PLUS_A")
            poses[:, :3, 3] = self.odometry[:, :3, 3] + found[: 3 * count].reshape(-1, 3)
        return poses

    def error_m(self, poses):
        """RMS, after the best rigid alignment."""
        found_m, true_m = (p[:, :3, 3] - p[:, :3, 3].mean(axis=0) for p in (poses, self.truth))
        return Rotation.align_vectors(true_m, found_m)[1] / np.sqrt(len(poses))


def stamps(times_s):
    return EPOCH_NS + (times_s * 1e9).astype(np.int64)


def about_z(angles):
    return Rotation.from_rotvec(np.multiply.outer(angles, [0, 0, 1]))


def lagged(values, time_constant_s):
    """Through a first-order low-pass filter."""
    kept = time_constant_s / (time_constant_s + 1 / RATE_HZ)
    return values[0] + lfilter([1 - kept], [1, -kept], values - values[0], axis=0)


def plain(f):
    return f.wander(0.8) + f.white(0.08)


def rtk(f):
    return f.wander(0.01) + f.white(0.01)


def multipath(f):
    jumps_m = np.outer(f.during(12, 21), [4, -3, 6]) + np.outer(f.during(45, np.inf), [-2, 1, 3])
    return jumps_m + f.white(20.0) * (f.rng.random((len(jumps_m), 1)) < 0.04)


def frozen(f):
    """Each fix comes three times, and one stays for a third of a minute."""
    gnss, held = f.gnss(plain(f), 0.8), np.arange(len(f.sample_s)) // 3 * 3
    held[f.during(20, 40)] = 99
    gnss = gnss[held]
    gnss["stamp_ns"] = stamps(f.sample_s)
    return gnss


def rtk_lost(f):
    lost = f.during(20, 40)
    return f.gnss(rtk(f) + plain(f) * lost[:, None], np.where(lost, 0.8, 0.015))


RECEIVERS = {
    "plain": lambda f: f.gnss(plain(f), 0.8),
    "undeclared": lambda f: f.gnss(plain(f), np.nan),
    "optimistic": lambda f: f.gnss(plain(f), 0.02),
    "smoothing": lambda f: f.gnss(f.wander(1.5, 100.0, smooth_s=10.0), 0.5, smooth_s=1.0),
    "slow": lambda f: f.gnss(f.wander(2.0, 600.0) + f.white(0.05), 2.0),
    "multipath": lambda f: f.gnss(plain(f) + multipath(f), 0.8),
    "frozen": frozen,
    "bad altitude": lambda f: f.gnss(plain(f) * [1, 1, 10], 0.8),
    "indoors": lambda f: f.gnss(f.wander(10.0, smooth_s=3.0), 1.0, follows=0.0),
    "held still": lambda f: f.gnss(f.white(0.02), 0.5, follows=0.05),
    "rtk float": lambda f: f.gnss(f.wander(0.2, smooth_s=5.0) + f.white(0.01), 0.02),
    "rtk": lambda f: f.gnss(rtk(f), 0.015),
    "rtk late": lambda f: f.gnss(rtk(f), 0.015, lag_s=0.6),
    "rtk undeclared": lambda f: f.gnss(rtk(f), np.nan),
    "rtk multipath": lambda f: f.gnss(rtk(f) + multipath(f), 0.015),
    "rtk lost": rtk_lost,
}
BAROMETERS = {
    "barometer": lambda f: f.pressure((f.wander(0.25) + f.white(0.12))[:, 0]),
    "prop wash": lambda f: f.pressure(
        (f.wander(0.1) + f.white(0.1))[:, 0] + 2.0 * f.during(4, np.inf) + 0.01 * f.sample_s, 1.08, 1.0
    ),
    "quiet barometer": lambda f: f.pressure((f.wander(0.05, 300.0) + f.white(0.05))[:, 0]),
}


def sensors(name, flight):
    if name in RECEIVERS:
        return RECEIVERS[name](flight), NO_PRESSURE
    return NO_GNSS, BAROMETERS[name](flight)

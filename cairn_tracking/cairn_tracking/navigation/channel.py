"""Fits one sensor to the flown path: its mounting and timing, which readings to use, and their noise."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse

from cairn_tracking.navigation.readings import FlownPath, Readings
from cairn_tracking.navigation.screening import FEWEST_ROWS, find_levels, sample_weights
from cairn_tracking.navigation.wander import DRIFT_M2_PER_M, Fit, Misfits, Noise, measure_noise

# The basis begins with what the poses may have wrong; the sensor's own unknowns follow.
YAW, SCALE, OWN = 0, 1, 8
LAG, OFFSET = OWN, OWN + 1

_SPACING_S, _MOST_ROWS = 1.5, 300
_MOST_DOUBT_M = 0.5
_SLACKS = (0.3, 0.03, 0.01)  # one for each round of the fit
_SCALE_SIGMA, _WRONG_SCALE = 0.01, 0.5
_YAW_DRIFT_RAD_PER_ROOT_S = 5e-4
_FREE_M = 100.0


@dataclass(frozen=True)
class Channel:
    """Says that `view(yaw) @ position of node + basis[..., OWN:] @ own unknowns + noise = targets_m`.

    Positions count from the path's start.
    """

    nodes: np.ndarray  # (M,)
    targets_m: np.ndarray  # (M, axes), from `zero_m`
    zero_m: np.ndarray  # (axes,)
    yaw_rad: float  # of the map's x axis, anticlockwise from east
    misfits: Misfits
    priors: np.ndarray  # a sigma for each column of the basis
    believed_m: float  # the usual sigma, as far as the declared one can be believed
    jumped_m: float  # how far off the commonest level may be
    noise: Noise
    fit: Fit


def view(axes: int, yaw_rad: float) -> np.ndarray:
    """(axes, 3): what a sensor reads of a vector in the map."""
    cos, sin = np.cos(yaw_rad), np.sin(yaw_rad)
    return np.array([[cos, -sin, 0.0], [sin, cos, 0.0]] if axes == 2 else [[0.0, 0.0, 1.0]])


def fit_channel(path: FlownPath, readings: Readings) -> Channel | None:
    """None if there are too few readings, or they do not follow the flight."""
    channel = None
    for slack in _SLACKS:
        channel = _refit(path, readings, channel, slack)
        if channel is None:
            return None
    assert channel
    return None if _stands_still(channel) else channel


def _stands_still(channel: Channel) -> bool:
    """A sensor that stays put while the drone flies looks only noisy, but would shrink the map."""
    moved_m = np.linalg.norm(channel.misfits.basis[..., SCALE].std(axis=0))
    if moved_m < 5 * np.sqrt(DRIFT_M2_PER_M * channel.misfits.flown_m[-1]):
        return False  # the poses' move may be their own drift
    priors = channel.priors.copy()
    priors[SCALE] = 10.0
    # Over long strides, since over short ones a slow move is lost in the poses' own jitter.
    fit = channel.misfits[:: 1 + len(channel.nodes) // 50].fit(channel.noise, priors)
    return abs(fit.unknowns[SCALE]) > max(_WRONG_SCALE, 3 * np.sqrt(fit.covariance[SCALE, SCALE]))


def _refit(path: FlownPath, readings: Readings, last: Channel | None, slack: float) -> Channel | None:
    """One round, made linear about the last one's yaw and lag."""
    lag_s = float(last.fit.unknowns[LAG]) if last else 0.0
    times_s = (readings.stamps_ns - path.start_ns) * 1e-9 - lag_s
    near = path.doubt_m(times_s) < _MOST_DOUBT_M
    if near.sum() < FEWEST_ROWS:
        return None
    times_s, values_m, sigma_m = times_s[near], readings.values_m[near], readings.sigma_m[near]
    positions_m, doubt_m = path.position(times_s), path.doubt_m(times_s)
    yaw_rad = last.yaw_rad + last.fit.unknowns[YAW] if last else _rough_yaw(times_s, positions_m, values_m)
    seen = view(values_m.shape[1], yaw_rad)
    basis, priors = _sensor_basis(path, times_s, seen, readings.barometric)
    misfit_m = values_m - positions_m @ seen.T
    zero_m = np.median(misfit_m, axis=0)
    misfit_m += basis[..., 0] * lag_s - zero_m  # so that the unknown stays the whole lag
    known = last.fit.unknowns[OWN : OWN + len(priors)] if last else np.zeros(len(priors))

    # In powers of two, since a sigma that only flickers says nothing.
    declared_m = float(np.quantile(sigma_m, 0.5, method="lower"))
    grade = 2.0 ** np.log2(sigma_m / declared_m).round()
    weights = sample_weights(misfit_m - basis @ known, grade, doubt_m)
    nodes, mean = _gather(path, times_s, weights)
    if len(nodes) < FEWEST_ROWS:
        return None
    basis = (mean @ basis.reshape(len(basis), -1)).reshape(-1, *basis.shape[1:])
    grade = 2.0 ** np.log2(mean @ grade).round()
    misfits = Misfits(path.times_s[nodes], path.flown_m[nodes], grade, mean @ doubt_m, mean @ misfit_m, basis)

    levels, jumped_m = find_levels(replace(misfits, values_m=misfits.values_m - basis @ known), slack)
    used = levels >= 0
    if not used.any():
        return None
    misfits, nodes, levels, jumped_m = misfits[used], nodes[used], levels[used], jumped_m[used]
    values_m = misfits.values_m - jumped_m
    centre_m = np.median(values_m, axis=0)
    steps = np.kron((levels[:, None] == np.arange(1, levels.max() + 1))[:, None], np.eye(len(seen)))
    drifts, drift_priors = _drift_basis(path, seen)
    basis = np.concatenate([drifts[nodes], misfits.basis, steps], axis=2)
    priors = np.concatenate([drift_priors, priors, np.full(steps.shape[2], _FREE_M)])
    misfits = replace(misfits, values_m=values_m - centre_m, basis=basis)

    # A jump that never comes back leaves it open which side was right.
    sizes_m2 = (jumped_m**2).mean(axis=1)
    believed_m, jump_m2 = readings.believed_m(declared_m), max(sizes_m2.mean(), sizes_m2[0], sizes_m2[-1])
    noise = measure_noise(misfits, priors, min(believed_m, _most_wander_m(misfits, known)))
    targets_m = misfits.values_m + path.positions_m[nodes] @ seen.T
    return Channel(
        path.nodes[nodes], targets_m, zero_m + centre_m, yaw_rad, misfits, priors, believed_m,
        float(np.sqrt(jump_m2)), noise, misfits.fit(noise, priors),
    )  # fmt: skip


def _rough_yaw(times_s: np.ndarray, positions_m: np.ndarray, values_m: np.ndarray) -> float:
    """From the moves of each five seconds. One that the two measure differently counts for little."""
    if values_m.shape[1] == 1:
        return 0.0
    later = np.searchsorted(times_s, times_s + 5.0).clip(max=len(times_s) - 1)
    flown, read = ((points[later, :2] - points[:, :2]) @ [1, 1j] for points in (positions_m, values_m))
    return float(np.angle(np.sum(read * flown.conj() / (1 + (abs(read) - abs(flown)) ** 2))))


def _sensor_basis(
    path: FlownPath, times_s: np.ndarray, seen: np.ndarray, barometric: bool
) -> tuple[np.ndarray, np.ndarray]:
    """How the readings change with each of the sensor's unknowns, (N, axes, K); and a sigma for each."""
    velocity = path.velocity(times_s)
    acceleration = path.velocity(times_s + 0.5) - path.velocity(times_s - 0.5)
    terms = [
        (seen @ -velocity[..., None], 0.3),  # lag, s
        (np.tile(np.eye(len(seen)), (len(times_s), 1, 1)), _FREE_M),  # offset
        (seen @ path.rotation(times_s), 0.25),  # lever arm, m
        (seen @ acceleration[..., None], 0.3),  # a filter rounds corners off, s^2
    ]
    if barometric:
        terms += [
            (path.position(times_s)[:, 2:, None], 0.1),  # air 30 K from the standard's temperature
            (times_s[:, None, None], 0.005),  # weather and warming, m/s
            ((velocity**2).sum(axis=1)[:, None, None], 0.03),  # up to 1 / 2g of airspeed squared
        ]
    return np.concatenate([t for t, _ in terms], axis=2), np.concatenate([[s] * t.shape[2] for t, s in terms])


def _drift_basis(path: FlownPath, seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The same for the poses' yaw and scale, and for three slow waves in each: (nodes, axes, OWN)."""
    duration_s, orders = path.times_s[-1], np.arange(OWN // 2)
    steps_m = np.diff(path.positions_m, axis=0, prepend=0.0)
    moves_m = np.stack([np.cross([0.0, 0.0, 1.0], steps_m), steps_m], axis=2)
    waves = np.cos(np.pi * np.outer(path.times_s / duration_s, orders))
    basis = np.einsum("ai,nik,nw->nawk", seen, moves_m, waves).cumsum(axis=0)
    wave_rad = _YAW_DRIFT_RAD_PER_ROOT_S * np.sqrt(2 * duration_s) / np.pi
    priors = [(np.pi, _SCALE_SIGMA), *((wave_rad / order, 0.003 / order) for order in orders[1:])]
    return basis.reshape(len(basis), len(seen), OWN), np.ravel(priors)


def _gather(
    path: FlownPath, times_s: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, scipy.sparse.csr_array]:
    """Some of the path's nodes, and the matrix that averages the samples round each."""
    spacing_s = max(_SPACING_S, path.times_s[-1] / _MOST_ROWS)
    nodes = np.unique(path.times_s // spacing_s, return_index=True)[1]
    samples = np.flatnonzero(weights)
    nearest = np.searchsorted((path.times_s[nodes[1:]] + path.times_s[nodes[:-1]]) / 2, times_s[samples])
    used, rows = np.unique(nearest, return_inverse=True)
    shares = weights[samples] / np.bincount(rows, weights[samples])[rows]
    return nodes[used], scipy.sparse.csr_array((shares, (rows, samples)), (len(used), len(times_s)))


def _most_wander_m(misfits: Misfits, known: np.ndarray) -> float:
    """A sensor that follows the poses closely is good, whatever it declares."""
    left_m = misfits.values_m - misfits.basis[..., OWN : OWN + len(known)] @ known
    left_m = (left_m - np.median(left_m, axis=0)) / misfits.grade[:, None]
    shown = np.sqrt(1 - np.exp(-np.ptp(misfits.times_s) / 180.0))  # a short flight shows little of it
    return max(2 * float(np.sqrt((left_m**2).mean()) / shown), 0.01)

"""In a steady glide or climb the IMU cannot see scale. GNSS or a barometer can, once the way is long."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cairn_tracking.adjustment import Estimate, Prior
from cairn_tracking.corrections import CORRECTIONS
from cairn_tracking.draft import Draft
from cairn_tracking.navigation.readings import Readings, read_barometer, read_gnss
from cairn_tracking.state import POSITION, VELOCITY

_LEAST_READINGS = 6
_SCATTER_SIGMAS = 3.0  # a jump shows as scatter about the path
_SPEED = slice(CORRECTIONS + 6, CORRECTIONS + 9)  # the first node's velocity, in a Prior


def measure(drafts: Sequence[Draft]) -> tuple[float, float]:
    """By the surest sensor: a sigma, as a share, and how many times longer the path is than it stands."""
    stamps_ns = np.array([draft.stamp_ns for draft in drafts])
    x, y, z = np.array([draft.state[POSITION] for draft in drafts]).T
    pairs = [(read_barometer(np.concatenate([draft.pressure for draft in drafts])), z)]
    if fixes := read_gnss(np.concatenate([draft.gnss for draft in drafts])):
        pairs += [(fixes[1], x + 1j * y), (fixes[2], z)]
    return min(_fit(readings, stamps_ns, path) for readings, path in pairs)


def stretched(estimate: Estimate, prior: Prior, sigma: float, factor: float) -> tuple[Estimate, Prior]:
    """The prior then holds the first speed, which the IMU carries on."""
    states, about, hessian = estimate.states.copy(), prior.about.states.copy(), prior.hessian.copy()
    states[:, POSITION] += (factor - 1) * (states[:, POSITION] - states[0, POSITION])
    states[:, VELOCITY] *= factor
    about[0, VELOCITY] = velocity = states[0, VELOCITY]
    hessian[_SPEED, _SPEED] += np.outer(velocity, velocity) / (sigma * velocity @ velocity) ** 2
    return replace(estimate, states=states), Prior(
        replace(prior.about, states=about), hessian, prior.gradient
    )


def _fit(readings: Readings, stamps_ns: np.ndarray, path: np.ndarray) -> tuple[float, float]:
    """A level path is in complex numbers, so that one factor both stretches and turns it."""
    during = (readings.stamps_ns >= stamps_ns[0]) & (readings.stamps_ns <= stamps_ns[-1])
    if np.count_nonzero(during) < _LEAST_READINGS:
        return np.inf, 1.0
    read_m = readings.values_m[during] @ np.array([1, 1j])[: readings.values_m.shape[1]]
    flown = np.interp(readings.stamps_ns[during] - stamps_ns[0], stamps_ns - stamps_ns[0], path)
    read_m, flown = read_m - read_m.mean(), flown - flown.mean()
    factor = np.vdot(flown, read_m) / max(np.vdot(flown, flown).real, 1e-12)
    wander_m = readings.believed_m(float(np.median(readings.sigma_m[during])))
    doubt_m = max(wander_m, _SCATTER_SIGMAS * (read_m - factor * flown).std())
    return float(doubt_m / max(abs(factor * (flown[-1] - flown[0])), 1e-6)), float(abs(factor))

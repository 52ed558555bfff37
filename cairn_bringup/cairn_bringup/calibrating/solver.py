"""Levenberg-Marquardt on a chain of frames with a few shared numbers, and how sure its answer is."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from scipy.linalg import solveh_banded

from cairn_bringup.calibrating.estimate import Estimate

_SETTLED = 2e-4  # the share of the cost that a step must still gain
_DAMPINGS = (1e-9, 1e-6, 1e-4, 1e-2, 1.0)
_STRETCHES = 16


class Rows(NamedTuple):
    """Whitened residuals, in groups. Group k depends on frame k's state, and may reach into the next."""

    table: np.ndarray  # (groups, columns, rows): slopes by the states, then by `shared`, then the residuals
    shared: slice

    @property
    def reach(self) -> int:
        return self.table.shape[1] - 1 - (self.shared.stop - self.shared.start)


class Evidence(Protocol):
    def linearise(self, estimate: Estimate) -> Rows:
        """Also weighs each residual afresh."""

    def residuals(self, estimate: Estimate) -> np.ndarray:
        """With those weights."""


def refine(estimate: Estimate, evidence: Sequence[Evidence], steps: int) -> Estimate:
    for _ in range(steps):
        rows = [kind.linearise(estimate) for kind in evidence]
        before, equations = _cost(estimate, rows), _Equations(estimate, rows)
        for damping in _DAMPINGS:
            tried = estimate.stepped(*equations.step(damping))
            if not (after := _try(tried, evidence, rows)) < before:
                # Focal length and distance trade along a curved valley. The same slopes lead back into it.
                tried = tried.stepped(*_Equations(tried, rows).step(damping))
                after = _try(tried, evidence, rows)
            if after < before:
                break
        else:
            break
        estimate = tried
        if before - after < _SETTLED * before:
            break
    return estimate


def _try(estimate: Estimate, evidence: Sequence[Evidence], rows: Sequence[Rows]) -> float:
    """Its cost. Its residuals take the place of those in `rows`."""
    for kind, part in zip(evidence, rows, strict=True):
        part.table[:, -1] = kind.residuals(estimate).reshape(len(part.table), -1)
    return _cost(estimate, rows)


def _cost(estimate: Estimate, rows: Sequence[Rows]) -> float:
    free = estimate.spread > 0
    strain = (estimate.shared - estimate.expected)[free] / estimate.spread[free]
    return float(strain @ strain + sum(np.square(part.table[:, -1]).sum() for part in rows))


def covariance(estimate: Estimate, evidence: Sequence[Evidence]) -> np.ndarray:
    """Of `shared`. Errors are seldom independent, so it grows to what parts of the evidence disagree by.

    The parts are stretches of time; and the rows of the first evidence, such as one corner in all frames.
    """
    rows = [kind.linearise(estimate) for kind in evidence]
    equations = _Equations(estimate, rows)
    formal, following, _ = equations.eliminate(0.0)
    frames, size = estimate.states.shape
    by_frame, by_row = np.zeros((frames, len(formal))), []
    for part in rows:
        states = size * np.arange(len(part.table))[:, None] + np.arange(part.reach)
        slopes = -part.table[:, : part.reach].swapaxes(1, 2) @ following[states, :-1]
        slopes[..., part.shared] += part.table[:, part.reach : -1].swapaxes(1, 2)
        pulls = slopes * part.table[:, -1, :, None]
        by_frame[: len(pulls)] += pulls.sum(axis=1)
        by_row.append(pulls.sum(axis=0))
    by_stretch = np.array([stretch.sum(axis=0) for stretch in np.array_split(by_frame, _STRETCHES)])
    seen = sum(len(pulls) * (pulls @ formal).var(axis=0, ddof=1) for pulls in (by_stretch, by_row[0]))
    told = np.diag(formal)
    growth = np.sqrt(np.maximum(seen / np.where(told > 0, told, np.inf), 1.0))
    return formal * np.outer(growth, growth)


class _Equations:
    """The normal equations. The gradient rides along as a last column."""

    def __init__(self, estimate: Estimate, rows: Sequence[Rows]):
        self._shape, self._free = estimate.states.shape, np.flatnonzero(estimate.spread)
        (frames, size), count = self._shape, len(estimate.shared)
        self._band = np.zeros((max(part.reach for part in rows), frames * size))  # LAPACK's lower form
        self._border, self._corner = np.zeros((frames * size, count + 1)), np.zeros((count + 1, count + 1))
        for part in rows:
            products, reach = part.table @ part.table.swapaxes(1, 2), part.reach
            columns = np.append(np.arange(count)[part.shared], count)
            self._corner[np.ix_(columns, columns)] += products[:, reach:, reach:].sum(axis=0)
            for state in range(reach):
                each = slice(state, state + size * len(products), size)
                self._band[: reach - state, each] += products[:, state, state:reach].T
                self._border[each, columns] += products[:, state, reach:]
        weights = estimate.spread[self._free] ** -2
        self._corner[self._free, self._free] += weights
        self._corner[self._free, -1] += weights * (estimate.shared - estimate.expected)[self._free]

    def eliminate(self, damping: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The shared numbers' covariance; how the states follow them; and their gradient."""
        band, free = self._band.copy(), np.ix_(self._free, self._free)
        band[0] = band[0] * (1 + max(damping, 1e-12)) + 1e-4  # a frame with no links has no velocity
        following = solveh_banded(band, self._border, lower=True, check_finite=False)
        reduced = self._corner - self._border.T @ following + damping * np.diag(np.diag(self._corner))
        units = np.sqrt(np.outer(*[abs(np.diag(reduced[free]))] * 2))
        inverse = np.zeros_like(reduced[:-1, :-1])
        inverse[free] = np.linalg.inv(reduced[free] / units) / units
        return inverse, following, reduced[:-1, -1]

    def step(self, damping: float) -> tuple[np.ndarray, np.ndarray]:
        inverse, following, gradient = self.eliminate(damping)
        step = -inverse @ gradient
        return step, -(following @ np.append(step, 1.0)).reshape(self._shape)

"""The joint adjustment of keyframes' states and the rig's corrections. Start, window and finish all use it.

The unknowns are the corrections, and then a 16-number change for each node. Those of GNSS and barometer
follow, where they take part.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from cairn_tracking.corrections import (
    CORRECTIONS,
    DISTORTION,
    FOCAL,
    LENS,
    LENS_SIGMAS,
    MOUNT_TURN_RAD,
    OFFSET_SIGMA_S,
    SIGMAS,
    corrected_mount,
)
from cairn_tracking.draft import Draft, Exposures
from cairn_tracking.inertial import Delta
from cairn_tracking.linear import Solver
from cairn_tracking.links import compare
from cairn_tracking.navigation.factors import Navigation
from cairn_tracking.reprojection import Anchors, Reprojection
from cairn_tracking.state import (
    BIASES,
    CHANGE,
    POSITION,
    VELOCITY,
    change_between,
    changed,
    pose_of,
    rotation_of,
)

OUTLIER_SIGMAS = 4.0

_REST_SIGMA_M_S = 0.01
_MOST_DENSE_NODES = 60


@dataclass(frozen=True)
class Estimate:
    corrections: np.ndarray
    states: np.ndarray  # (nodes, 22)
    sensors: np.ndarray = field(default_factory=lambda: np.empty(0))  # Navigation's unknowns

    def moved(self, step: np.ndarray) -> "Estimate":
        end = len(step) - len(self.sensors)
        states = changed(self.states, step[CORRECTIONS:end].reshape(-1, CHANGE))
        return Estimate(self.corrections + step[:CORRECTIONS], states, self.sensors + step[end:])


@dataclass(frozen=True)
class Prior:
    """A quadratic cost on the corrections and the first nodes."""

    about: Estimate
    hessian: np.ndarray
    gradient: np.ndarray

    @staticmethod
    def at_start(state: np.ndarray, corrections: np.ndarray, free_lens: np.ndarray | bool = False) -> "Prior":
        """Pins what nothing can observe, position and heading, and says what biases and rigs are usual."""
        sigmas = np.array([*SIGMAS, *np.repeat([np.inf, 1e-3, np.inf, 0.05, 0.15], 3), OFFSET_SIGMA_S])
        sigmas[LENS] = np.where(free_lens, LENS_SIGMAS, sigmas[LENS])
        hessian = np.diag(sigmas**-2.0)
        up_body = rotation_of(state)[2]
        hessian[CORRECTIONS : CORRECTIONS + 3, CORRECTIONS : CORRECTIONS + 3] = (
            np.outer(up_body, up_body) / 1e-3**2
        )
        unbiased = state.copy()
        unbiased[BIASES] = 0.0
        return Prior(Estimate(corrections, unbiased[None]), hessian, np.zeros(len(hessian)))

    def offset(self, estimate: Estimate) -> np.ndarray:
        states = change_between(self.about.states, estimate.states[: len(self.about.states)])
        return np.concatenate([estimate.corrections - self.about.corrections, states.ravel()])


class Sigmas(NamedTuple):
    scale: float  # of the path's size, as a share of it
    offset_s: float  # at the newest node
    focal: float
    distortion: float


@dataclass(frozen=True)
class Linearised:
    estimate: Estimate
    cost: float
    hessian: Any  # dense for a window, sparse for a flight
    gradient: np.ndarray
    anchors: Anchors
    imu_misfit: float  # the IMU's residuals in sigmas, RMS
    factor: Any = None  # of a flight's Hessian, as it was in the first round

    def sigmas(self) -> Sigmas:
        path_m = self.estimate.states[:, POSITION]
        growth, directions = np.zeros((len(path_m), CHANGE)), np.zeros((len(self.gradient), 4))
        growth[:, 3:6] = path_m - path_m.mean(axis=0)
        end = CORRECTIONS + growth.size
        directions[CORRECTIONS:end, 0] = growth.ravel() / max(np.sum(growth**2), 1e-12)
        directions[end - 1, 1] = directions[FOCAL, 2] = directions[DISTORTION, 3] = 1.0
        spread = (
            self.factor.solve(directions) if self.factor else Solver().solve(self.hessian, directions, 0.0)
        )
        return Sigmas(
            *np.full(4, np.inf) if spread is None else np.sqrt(np.abs((directions * spread).sum(axis=0)))
        )

    def without_first_node(self) -> Prior:
        """What the rest must remember of it."""
        gone = np.zeros(len(self.gradient), bool)
        gone[CORRECTIONS : CORRECTIONS + CHANGE] = True
        link = self.hessian[gone][:, ~gone]
        gain = np.linalg.solve(self.hessian[gone][:, gone], link).T
        hessian = self.hessian[~gone][:, ~gone] - gain @ link
        rest = Estimate(self.estimate.corrections, self.estimate.states[1:])
        return Prior(rest, (hessian + hessian.T) / 2, self.gradient[~gone] - gain @ self.gradient[gone])


class Adjustment:
    def __init__(
        self,
        prior: Prior,
        drafts: Sequence[Draft],
        deltas: Sequence[Delta],
        vision: Reprojection,
        links: np.ndarray,
    ):
        """`deltas[n]` joins node n to the next. They may stop short of the last node; so does rest, then."""
        self._prior, self._deltas, self._vision = prior, deltas, vision
        self._links = links
        self._exposures = Exposures(drafts)
        resting = drafts if len(deltas) == len(drafts) - 1 else drafts[: len(deltas)]
        self._resting = np.flatnonzero([draft.at_rest for draft in resting])
        self._whitening = np.array([delta.whitening for delta in deltas])

        firsts = CORRECTIONS + CHANGE * np.arange(vision.nodes)
        # A node's pose and offset. The corrections' block is padded with zeros, which may land anywhere.
        self._vision_columns = np.vstack([np.arange(7) % 6, firsts[:, None] + [*range(6), CHANGE - 1]])
        self._imu_columns = firsts[: len(deltas), None] + np.arange(2 * CHANGE)
        self._rest_columns = (firsts[self._resting, None] + np.arange(6, 9)).reshape(-1, 1)
        self._prior_columns = np.arange(len(prior.gradient))[None]
        mounts = np.tile(np.arange(CORRECTIONS)[MOUNT_TURN_RAD], (len(links), 1))
        ends = (self._vision_columns[1 + links[end]] for end in ("earlier", "later"))
        self._link_columns = np.hstack([mounts, *ends])
        self._size = CORRECTIONS + CHANGE * vision.nodes
        self._columns = self._imu_columns, self._rest_columns, self._prior_columns, self._link_columns
        squares = [(columns, columns) for columns in self._columns]
        pairs = [tuple(self._vision_columns[vision.pairs.T]), *squares]
        self._cells = np.concatenate([(r[:, :, None] * self._size + c[:, None, :]).ravel() for r, c in pairs])
        # The Hessian is built as U + U', so blocks that are their own mirror image count half.
        self._vision_share = np.where(vision.pairs[:, 0] == vision.pairs[:, 1], 0.5, 1.0)[:, None, None]

    @cached_property
    def _places(self) -> tuple[np.ndarray, ...]:
        return tuple(axis.astype(np.int32) for axis in divmod(self._cells, self._size))

    def linearise(self, estimate: Estimate) -> Linearised:
        states, prior = estimate.states, self._prior
        bodies, rates = self._exposures.bodies(states)
        seen = self._vision.reduce(bodies, estimate.corrections)
        # A change of the offset moves a camera along its path.
        by_change = np.tile(np.eye(6, 7), (len(states) + 1, 1, 1))
        by_change[1:, :, 6] = rates
        left, right = by_change[self._vision.pairs.T]
        blocks = left.swapaxes(1, 2) @ (seen.blocks * self._vision_share) @ right
        felt = self._whitening @ np.array([d.compare(*states[n : n + 2]) for n, d in enumerate(self._deltas)])
        felt = felt.swapaxes(1, 2) @ felt
        creep = states[self._resting, VELOCITY].ravel() / _REST_SIGMA_M_S
        offset = prior.offset(estimate)
        pull = prior.gradient + prior.hessian @ offset

        cost = seen.cost + felt[:, -1, -1].sum() + creep @ creep + offset @ (prior.gradient + pull)
        linked = np.empty((0, 18, 18))
        if len(self._links):
            mount = corrected_mount(self._vision.body_from_camera, estimate.corrections)
            link_cost, rows = compare(self._links, bodies, by_change[1:], mount)
            cost, linked = cost + link_cost, rows.swapaxes(1, 2) @ rows
        columns = (self._vision_columns, *self._columns)
        slopes = (seen.gradient[:, None] @ by_change, felt[:, :-1, -1], creep / _REST_SIGMA_M_S, pull)
        gradient = np.bincount(_joined(columns), _joined((*slopes, linked[:, :-1, -1])), self._size)
        rest = np.full(len(creep), 0.5 / _REST_SIGMA_M_S**2)
        values = _joined((blocks, felt[:, :-1, :-1] / 2, rest, prior.hessian / 2, linked[:, :-1, :-1] / 2))
        if len(states) <= _MOST_DENSE_NODES:
            upper = np.bincount(self._cells, values, self._size**2).reshape(self._size, self._size)
        else:
            upper = scipy.sparse.csc_array((values, self._places), (self._size, self._size))
        return Linearised(
            estimate, cost, upper + upper.T, gradient, seen.anchors, np.sqrt(felt[:, -1, -1].mean() / 9)
        )


def with_navigation(solved: Linearised, navigation: Navigation) -> Linearised:
    estimate, own = solved.estimate, len(solved.estimate.sensors)
    cost, residuals, jacobian = navigation.compare(pose_of(estimate.states), estimate.sensors)
    pose_columns = CORRECTIONS + CHANGE * np.arange(len(estimate.states))[:, None] + np.arange(6)
    size = len(solved.gradient) + own
    columns = np.r_[pose_columns.ravel(), size - own : size]
    jacobian = scipy.sparse.csr_array(
        (jacobian.data, columns[jacobian.indices], jacobian.indptr), (len(residuals), size)
    )
    hessian = scipy.sparse.csc_array(solved.hessian)
    hessian.resize(size, size)
    gradient = np.pad(solved.gradient, (0, own)) + jacobian.T @ residuals
    return replace(
        solved, cost=solved.cost + cost, hessian=hessian + jacobian.T @ jacobian, gradient=gradient
    )


def solve(linearise: Callable[[Estimate], Linearised], estimate: Estimate, rounds: int) -> Linearised:
    """Levenberg-Marquardt, until a step promises to lower the cost by less than one."""
    best, damping, solver = linearise(estimate), 1e-10, Solver()
    for _ in range(rounds):
        step = solver.solve(best.hessian, -best.gradient, damping)
        if step is not None and -step @ best.gradient < 1.0:
            break
        trial = None if step is None else linearise(best.estimate.moved(step))
        if trial is not None and trial.cost < best.cost:
            best, damping = trial, damping / 10
        else:
            damping = max(damping * 30, 1e-7)
    return replace(best, factor=solver.first)


def _joined(arrays: Sequence[np.ndarray]) -> np.ndarray:
    return np.concatenate(arrays, axis=None)

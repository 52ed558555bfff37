"""The joint adjustment of keyframes' states and the rig's corrections. Start, window and finish all use it.

The unknowns are the corrections, and then a 16-number change for each node. Those of GNSS and barometer
follow, where they take part.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import scipy.sparse

from cairn_tracking.cholesky import Cholesky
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
from cairn_tracking.hessian import Blocks, Hessian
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
    hessian: Hessian
    gradient: np.ndarray
    anchors: Anchors
    imu_misfit: float  # the IMU's residuals in sigmas, RMS
    factor: Cholesky | None = None  # of a flight's Hessian, as it was in an earlier round

    def sigmas(self) -> Sigmas:
        path_m = self.estimate.states[:, POSITION]
        growth, directions = np.zeros((len(path_m), CHANGE)), np.zeros((len(self.gradient), 4))
        growth[:, 3:6] = path_m - path_m.mean(axis=0)
        end = CORRECTIONS + growth.size
        directions[CORRECTIONS:end, 0] = growth.ravel() / max(np.sum(growth**2), 1e-12)
        directions[end - 1, 1] = directions[FOCAL, 2] = directions[DISTORTION, 3] = 1.0
        factor = self.factor
        spread = factor.solve(directions) if factor else Solver().solve(self.hessian.damped(0.0), directions)
        if spread is None:
            return Sigmas(*np.full(4, np.inf))
        return Sigmas(*np.sqrt(np.abs((directions * spread).sum(axis=0))))

    def without_first_node(self) -> Prior:
        """What the rest must remember of it."""
        whole, gone = self.hessian.dense(), np.zeros(len(self.gradient), bool)
        gone[CORRECTIONS : CORRECTIONS + CHANGE] = True
        link = whole[gone][:, ~gone]
        gain = np.linalg.solve(whole[gone][:, gone], link).T
        hessian = whole[~gone][:, ~gone] - gain @ link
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
        mounts = np.tile(np.arange(CORRECTIONS)[MOUNT_TURN_RAD], (len(links), 1))
        ends = (self._vision_columns[1 + links[end]] for end in ("earlier", "later"))
        self._link_columns = np.hstack([mounts, *ends])
        self._size = CORRECTIONS + CHANGE * vision.nodes
        self._pair_rows, self._pair_columns = (self._vision_columns[blocks] for blocks in vision.pairs.T)

    def linearise(self, estimate: Estimate) -> Linearised:
        states, prior = estimate.states, self._prior
        bodies, rates = self._exposures.bodies(states)
        seen = self._vision.reduce(bodies, estimate.corrections)
        # A change of the offset moves a camera along its path.
        by_change = np.tile(np.eye(6, 7), (len(states) + 1, 1, 1))
        by_change[1:, :, 6] = rates
        felt = self._whitening @ np.array([d.compare(*states[n : n + 2]) for n, d in enumerate(self._deltas)])
        imu_cost = np.sum(felt[:, :, -1] ** 2)
        creep = states[self._resting, VELOCITY].reshape(-1, 1, 1) / _REST_SIGMA_M_S
        offset = prior.offset(estimate)
        pull = prior.gradient + prior.hessian @ offset
        cost = seen.cost + imu_cost + np.sum(creep**2) + offset @ (prior.gradient + pull)

        whitened = [(self._imu_columns, felt)]
        if len(creep):
            whitened.append(
                (self._rest_columns, np.dstack([np.full_like(creep, 1 / _REST_SIGMA_M_S), creep]))
            )
        if len(self._links):
            mount = corrected_mount(self._vision.body_from_camera, estimate.corrections)
            link_cost, rows = compare(self._links, bodies, by_change[1:], mount)
            cost += link_cost
            whitened.append((self._link_columns, rows))

        blocks = _with_offsets(seen.blocks, *by_change[:, :, 6][self._vision.pairs.T])
        known = np.arange(len(pull))[None]
        parts = [
            Blocks(self._pair_rows, self._pair_columns, blocks),
            Blocks(known, known, prior.hessian[None]),
        ]
        gradient = np.zeros(self._size)
        gradient[: len(pull)] = pull
        np.add.at(gradient, self._vision_columns, (seen.gradient[:, None] @ by_change)[:, 0])
        for columns, rows in whitened:  # each row is a Jacobian and then its residual
            jacobians = rows[:, :, :-1]
            parts.append(Blocks(columns, columns, jacobians.swapaxes(1, 2) @ jacobians))
            np.add.at(gradient, columns, np.einsum("nij,ni->nj", jacobians, rows[:, :, -1]))
        imu_misfit = np.sqrt(imu_cost / len(felt) / 9)
        return Linearised(estimate, cost, Hessian(self._size, parts), gradient, seen.anchors, imu_misfit)


def _with_offsets(blocks: np.ndarray, row_rates: np.ndarray, column_rates: np.ndarray) -> np.ndarray:
    """(N, 7, 7) for two nodes' poses and offsets, from (N, 6, 6) for their poses alone."""
    wider = np.empty((len(blocks), 7, 7))
    wider[:, :6, :6], wider[:, :6, 6] = blocks, np.einsum("nij,nj->ni", blocks, column_rates)
    wider[:, 6] = np.einsum("ni,nij->nj", row_rates, wider[:, :6])
    return wider


def with_navigation(solved: Linearised, navigation: Navigation) -> Linearised:
    estimate, own = solved.estimate, len(solved.estimate.sensors)
    cost, residuals, jacobian = navigation.compare(pose_of(estimate.states), estimate.sensors)
    pose_columns = CORRECTIONS + CHANGE * np.arange(len(estimate.states))[:, None] + np.arange(6)
    size = len(solved.gradient) + own
    columns = np.r_[pose_columns.ravel(), size - own : size]
    jacobian = scipy.sparse.csr_array(
        (jacobian.data, columns[jacobian.indices], jacobian.indptr), (len(residuals), size)
    )
    upper = scipy.sparse.triu(jacobian.T @ jacobian, format="coo")
    hessian = Hessian(size, [*solved.hessian.parts, Blocks.of_cells(upper.row, upper.col, upper.data)])
    gradient = np.pad(solved.gradient, (0, own)) + jacobian.T @ residuals
    return replace(solved, cost=solved.cost + cost, hessian=hessian, gradient=gradient)


def solve(linearise: Callable[[Estimate], Linearised], estimate: Estimate, rounds: int) -> Linearised:
    """Levenberg-Marquardt, until a step promises to lower the cost by less than one."""
    best, damping, solver = linearise(estimate), 1e-10, Solver()
    for _ in range(rounds):
        step = solver.solve(best.hessian.damped(damping), -best.gradient)
        if step is not None and -step @ best.gradient < 1.0:
            break
        trial = None if step is None else linearise(best.estimate.moved(step))
        if trial is not None and trial.cost < best.cost:
            best, damping = trial, damping / 10
        else:
            damping = max(damping * 30, 1e-7)
    return replace(best, factor=solver.factor)

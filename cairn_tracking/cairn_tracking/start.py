"""Finding gravity, biases and metric scale from the first keyframes, at rest or in mid-air."""

import itertools

import numpy as np
import scipy.linalg
from scipy.spatial.transform import Rotation

from cairn_core.geometry import make_pose
from cairn_tracking.adjustment import Estimate, Linearised, Prior
from cairn_tracking.corrections import CORRECTIONS
from cairn_tracking.plausibility import objection
from cairn_tracking.state import CHANGE, GYRO_BIAS, POSITION, make_state
from cairn_tracking.window import Window

_MIN_KEYFRAMES = 5
_MIN_PARALLAX_RAD = 0.04
_GUESSED_DEPTH_M = 5.0
_MIN_ANCHORS = 20


class Start:
    """Each attempt adjusts the whole window from a rough guess; the result's covariance judges it."""

    def __init__(self, window: Window, origin_m: np.ndarray, scale_sigma: float):
        self._window, self._origin_m, self._scale_sigma = window, origin_m, scale_sigma
        self.moved, self._objections = False, 0
        self._path_m: dict[int, np.ndarray] = {}  # of the last attempt, by stamp
        self._gyro_bias = np.zeros(3)

    def attempt(self) -> tuple[Prior, Linearised] | None:
        window = self._window
        if len(window.drafts) < _MIN_KEYFRAMES:
            return None
        # Always afresh: while scale cannot be seen, a solution that is carried on shrinks and looks certain.
        guess = self._guess()
        window.accept(guess)
        if np.ptp(guess.states[:, POSITION], axis=0).max() < _MIN_PARALLAX_RAD * _GUESSED_DEPTH_M:
            return None
        self.moved = True
        prior = Prior.at_start(guess.states[0], window.believed)
        for rounds in (6, 12):  # in between, the IMU is integrated again with better biases
            solved = window.adjust(prior, rounds)
            window.accept(solved.estimate)
            window.measure_noise(solved.anchors)

        self._objections = self._objections + 1 if objection(solved, starting=True) else 0
        anchored = solved.anchors.have_depth() & (window.sightings["node"] == len(window.drafts) - 1)
        fits, repeated = not self._objections and anchored.sum() >= _MIN_ANCHORS, self._repeats_the_last()
        if fits and repeated and scale_sigma(solved) < self._scale_sigma:
            return prior, solved
        self._gyro_bias = solved.estimate.states[-1, GYRO_BIAS] if fits else np.zeros(3)
        window.corrections = window.believed
        return None

    @property
    def contradicted(self) -> bool:
        """One attempt may just have begun from a poor guess."""
        return self._objections >= 3

    def _repeats_the_last(self) -> bool:
        """A false minimum is as sure of its scale as the true one, but seldom comes twice alike."""
        last, self._path_m = self._path_m, {d.stamp_ns: d.state[POSITION] for d in self._window.drafts}
        if len(shared := [stamp_ns for stamp_ns in last if stamp_ns in self._path_m]) < 2:
            return False
        before, now = (
            np.linalg.norm(np.std([path[s] for s in shared], axis=0)) for path in (last, self._path_m)
        )
        return bool(abs(now - before) < 3 * self._scale_sigma * now)

    def _guess(self) -> Estimate:
        """Turns from the gyro, up from the mean force, and steps as if the scene were all at one depth."""
        window, motion = self._window, np.concatenate([np.zeros(3), self._gyro_bias, np.zeros(3)])
        for draft in window.drafts:
            if draft.at_rest and len(draft.imu):
                motion[3:6] = draft.imu["gyro_rad_s"].mean(axis=0)
        for draft in window.drafts:
            draft.state = make_state(np.eye(4), motion)
        deltas = window.deltas()
        turns = np.array(
            list(itertools.accumulate((d.rotation for d in deltas), np.matmul, initial=np.eye(3)))
        )
        up = np.einsum("nij,nj->i", turns[:-1], np.array([delta.shift[3:] for delta in deltas]))
        mount = window.rig.body_from_camera[:3, :3]
        turns = _level(up, mount[:, 2]) @ turns

        steps_m = [self._step(node, turns @ mount) for node in range(len(deltas))]
        path_m = self._origin_m + np.cumsum([np.zeros(3), *steps_m], axis=0)
        velocities = np.gradient(path_m, np.cumsum([0.0, *(delta.duration_s for delta in deltas)]), axis=0)
        poses = make_pose(turns, path_m)
        states = [
            make_state(pose, np.concatenate([v, motion[3:]]))
            for pose, v in zip(poses, velocities, strict=True)
        ]
        return Estimate(window.believed, np.array(states))

    def _step(self, node: int, odom_from_cameras: np.ndarray) -> np.ndarray:
        sightings = self._window.sightings
        pairs = (np.diff(sightings["track"]) == 0) & (sightings["node"][:-1] == node)
        before, after = sightings["point"][:-1][pairs], sightings["point"][1:][pairs]
        camera = odom_from_cameras[node + 1]
        turned = np.column_stack([before, np.ones(len(before))]) @ (camera.T @ odom_from_cameras[node]).T
        by_step = np.concatenate([np.tile(-np.eye(2), (len(after), 1, 1)), after[:, :, None]], axis=2)
        flow = after - turned[:, :2] / turned[:, 2:]
        return (
            _GUESSED_DEPTH_M * camera @ np.linalg.lstsq(by_step.reshape(-1, 3), flow.ravel(), rcond=None)[0]
        )


def scale_sigma(solved: Linearised) -> float:
    """The uncertainty of the path's size, as a share of it."""
    path_m = solved.estimate.states[:, POSITION]
    stretch = np.zeros((len(path_m), CHANGE))
    stretch[:, 3:6] = path_m - path_m.mean(axis=0)
    direction = np.concatenate([np.zeros(CORRECTIONS), stretch.ravel()]) / max(np.sum(stretch**2), 1e-12)
    try:
        factor = scipy.linalg.cho_factor(solved.hessian, check_finite=False)
    except np.linalg.LinAlgError:
        return np.inf
    return float(np.sqrt(direction @ scipy.linalg.cho_solve(factor, direction, check_finite=False)))


def _level(up_body: np.ndarray, ahead_body: np.ndarray) -> np.ndarray:
    """odom_from_body's rotation, with the camera looking along x as far as it can."""
    tilt = Rotation.align_vectors([[0.0, 0.0, 1.0]], [up_body + 1e-9])[0]
    ahead = tilt.apply(ahead_body.copy())
    return (Rotation.from_rotvec([0.0, 0.0, -np.arctan2(ahead[1], ahead[0])]) * tilt).as_matrix()

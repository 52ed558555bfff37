"""The evidence of the pictures: where each corner should have appeared, at the time of its own row."""

from collections.abc import Callable

import numpy as np
from scipy.spatial.transform import Rotation

from cairn_bringup.calibrating import board
from cairn_bringup.calibrating.estimate import (
    LENS,
    OPTICAL,
    PLACE,
    POSE_SIZE,
    READOUT_S,
    SHAPE,
    SHAPES,
    TURN_RAD,
    Estimate,
    rotations,
)
from cairn_bringup.calibrating.solver import Rows
from cairn_core.camera import Camera
from cairn_core.geometry import Pose, invert, make_pose

ROW_SHARES = np.linspace(-0.5, 0.5, 9)  # between these the camera is taken to move evenly
# For a readout: (frames, len(ROW_SHARES)) poses of the camera, in its frame at the middle row. In squares.
Sweep = Callable[[Estimate, float], Pose]

_NUDGE = 1e-6
_OUTLIER_SIGMAS = 3.5
_NEIGHBOURS, _NEIGHBOURS_S = 5, 0.9


def no_sweep(estimate: Estimate, readout_s: float) -> Pose:
    return np.broadcast_to(np.eye(4), (len(estimate.states), len(ROW_SHARES), 4, 4))


def sweep_by_neighbours(times_s: np.ndarray) -> Sweep:
    """Along a polynomial through the nearest frames. One that has none so near is taken to stand still."""
    windows = np.lib.stride_tricks.sliding_window_view(np.arange(len(times_s)), _NEIGHBOURS)
    choices = np.clip(np.arange(len(times_s))[:, None] - np.arange(_NEIGHBOURS), 0, len(windows) - 1)
    nearness = np.square(times_s[windows[choices]] - times_s[:, None, None]).sum(axis=2)
    near = windows[choices[np.arange(len(times_s)), nearness.argmin(axis=1)]]
    gaps_s, powers = times_s[near] - times_s[:, None], np.arange(_NEIGHBOURS)
    fitting = (
        np.linalg.pinv(gaps_s[..., None] ** powers) * (np.ptp(gaps_s, axis=1) < _NEIGHBOURS_S)[:, None, None]
    )

    def sweep(estimate: Estimate, readout_s: float) -> Pose:
        poses = estimate.board_from_camera
        others = invert(poses)[:, None] @ poses[near]
        turns = (
            Rotation.from_matrix(others[..., :3, :3].reshape(-1, 3, 3)).as_rotvec().reshape(*near.shape, 3)
        )
        mixing = (readout_s * ROW_SHARES[:, None]) ** powers @ fitting
        return make_pose(rotations(mixing @ turns), mixing @ others[..., :3, 3])

    return sweep


class Optics:
    """Arrays are (frames, coordinates, corners). The sweep is held while a step is tried."""

    def __init__(self, pixels: np.ndarray, height: int, sweep: Sweep = no_sweep):
        self.sweep, self.seen = sweep, np.isfinite(pixels[:, :, 0])
        self._pixels = np.nan_to_num(pixels).swapaxes(1, 2)
        gaps = (self._pixels[:, 1:] + 0.5) / height - 0.5 - ROW_SHARES[:, None]
        self._mixing = np.maximum(1 - abs(gaps) * (len(ROW_SHARES) - 1), 0.0)

    def misses_px(self, estimate: Estimate) -> np.ndarray:
        """(frames, corners, 2); NaN where unseen."""
        points = _moved(self._rolled(estimate, estimate.shared[READOUT_S]), self._points(estimate))
        misses = _projected(estimate.camera, points) - self._pixels
        return np.where(self.seen[:, None], misses, np.nan).swapaxes(1, 2)

    def frame_errors_px(self, estimate: Estimate) -> np.ndarray:
        return self._frame_errors(np.square(np.nan_to_num(self.misses_px(estimate))).sum(axis=2))

    def residuals(self, estimate: Estimate) -> np.ndarray:
        rolled = self._held + (estimate.shared[READOUT_S] - self._held_s) * self._rate
        return self._weights * (
            _projected(estimate.camera, _moved(rolled, self._points(estimate))) - self._pixels
        )

    def linearise(self, estimate: Estimate) -> Rows:
        camera, self._held_s = estimate.camera, estimate.shared[READOUT_S]
        self._held = self._rolled(estimate, self._held_s)
        self._rate = (self._rolled(estimate, self._held_s + _NUDGE) - self._held) / _NUDGE
        at_middle = self._points(estimate)
        points = _moved(self._held, at_middle)
        pixels = _projected(camera, points)
        self._weigh(np.square(pixels - self._pixels).sum(axis=1) * self.seen)

        by_point = np.stack(
            [_projected(camera, points + nudge[:, None]) - pixels for nudge in _NUDGE * np.eye(3)], 1
        )
        by_point *= self._weights[:, None] / _NUDGE
        by_middle = np.einsum("fipc,fijc->fjpc", by_point, self._held[:, :, :3])
        by_board = np.einsum("fij,fjpc->fipc", estimate.attitudes, by_middle)
        table = np.zeros((len(pixels), POSE_SIZE + OPTICAL.stop + 1, *pixels.shape[1:]))
        table[:, TURN_RAD] = np.cross(by_middle, at_middle[:, :, None], axis=1)
        table[:, PLACE], by_shared = -by_board, table[:, POSE_SIZE:-1]
        for index in np.flatnonzero(estimate.spread[LENS]).tolist():
            moved = _projected(estimate.nudged(index, _NUDGE).camera, points) - pixels
            by_shared[:, index] = moved * (self._weights / _NUDGE)
        by_shared[:, READOUT_S] = np.einsum("fipc,fic->fpc", by_point, _moved(self._rate, at_middle))
        for axis, shape in zip(*np.nonzero(SHAPES.any(axis=0)), strict=True):
            by_shared[:, SHAPE.start + shape] += by_board[:, axis] * SHAPES[:, axis, shape]
        table[:, -1] = self._weights * (pixels - self._pixels)
        return Rows(table.reshape(*table.shape[:2], -1), OPTICAL)

    def _weigh(self, squares: np.ndarray) -> None:
        """A smeared frame counts for less, and so does a stray corner."""
        errors = self._frame_errors(squares)
        sigmas = np.maximum(errors, 0.8 * np.median(errors))[:, None] / np.sqrt(2)
        strays = np.maximum(squares / (_OUTLIER_SIGMAS * sigmas) ** 2, 1.0)
        self._weights = (self.seen / (sigmas * strays))[:, None]

    def _frame_errors(self, squares: np.ndarray) -> np.ndarray:
        """Root mean square, with strays cut down to size."""
        counts = self.seen.sum(axis=1)
        medians = np.take_along_axis(np.sort(squares), -1 - counts[:, None] // 2, axis=1)
        return np.sqrt(np.minimum(squares, 10 * medians).sum(axis=1) / (counts - POSE_SIZE / 2))

    def _points(self, estimate: Estimate) -> np.ndarray:
        """In the camera's frame at the middle row. Unseen ones are put straight ahead, out of harm's way."""
        sheet = (board.CORNERS + SHAPES @ estimate.shared[SHAPE]).T
        points = estimate.attitudes.swapaxes(1, 2) @ (sheet - estimate.states[:, PLACE, None])
        return np.where(self.seen[:, None], points, [[0.0], [0.0], [100.0]])

    def _rolled(self, estimate: Estimate, readout_s: float) -> np.ndarray:
        """(frames, 3, 4, corners): from the camera at the middle row to the camera at each corner's."""
        rows = invert(self.sweep(estimate, readout_s))[..., :3, :].reshape(len(self.seen), -1, 12)
        return (rows.swapaxes(1, 2) @ self._mixing).reshape(len(rows), 3, 4, -1)


def _moved(poses: np.ndarray, points: np.ndarray) -> np.ndarray:
    return np.einsum("fijc,fjc->fic", poses[:, :, :3], points) + poses[:, :, 3]


def _projected(camera: Camera, points: np.ndarray) -> np.ndarray:
    pixels = camera.project(points.swapaxes(0, 1).reshape(3, -1).T)
    return np.ascontiguousarray(pixels.reshape(len(points), -1, 2).swapaxes(1, 2))

"""All that the fit adjusts: numbers that the whole recording shares, and a few for each frame."""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
from scipy.spatial.transform import Rotation

from cairn_bringup.calibrating import board
from cairn_core.camera import Camera, Pinhole
from cairn_core.geometry import Pose, make_pose

# Shared, and seen in the pictures.
FOCAL_PX, CENTRE_PX, TERMS, LENS = slice(0, 2), slice(2, 4), slice(4, 9), slice(0, 9)
READOUT_S = 9
SHAPE = slice(10, 32)  # of the sheet, in squares: see SHAPES
OPTICAL = slice(0, 32)
# Shared, and felt by the IMU.
MOUNT_TURN_RAD, LEVER_M = slice(32, 35), slice(35, 38)
OFFSET_S, SQUARE_M = 38, 39
GRAVITY_TURN_RAD = slice(40, 42)
GYRO_ERRORS, ACCEL_ERRORS = slice(42, 48), slice(48, 57)  # of gains and axes
ACCEL_LAG_S = 57  # behind the gyro; autopilots filter it harder
CLOCK_DRIFT = 58  # what the offset gains in a second; it holds in the middle of the recording
INERTIAL = slice(32, 59)
# Each frame's, at the moment when its middle row was taken: the camera's pose in the board's frame,
TURN_RAD, PLACE = slice(0, 3), slice(3, 6)
POSE_SIZE = 6
# and with an IMU, its velocity in that frame, its biases, and how much later than stamped that moment was.
VELOCITY_M_S, BIASES, LATE_S = slice(6, 9), slice(9, 15), 15
STATE_SIZE = 16


def _shapes() -> tuple[np.ndarray, np.ndarray]:
    """(corners, 3, 22), and a sigma for each: a printer's stretch and shear, its uneven feed, and bends."""
    x, y, zero = (board.CORNERS / board.CORNERS.max()).T
    powers = [x**power * y ** (order - power) for order in (2, 3, 4) for power in range(order + 1)]
    # A tenth of a millimetre of these looks like perspective, and would move the lens's centre by pixels.
    feeds = [(term, zero, zero) for term in (*powers[:3], x**3)]
    feeds += [(zero, term, zero) for term in (*powers[:3], y**3)]
    shapes = [(x, -y, zero), (y, x, zero), *feeds, *((zero, zero, term) for term in powers)]
    return np.transpose(shapes, (2, 1, 0)), np.repeat([0.05, 0.01, 0.2, 0.1], [2, 8, 3, 9])


SHAPES, SHAPE_SIGMAS = _shapes()


def rotations(turns_rad: np.ndarray) -> np.ndarray:
    return Rotation.from_rotvec(turns_rad.reshape(-1, 3)).as_matrix().reshape(*turns_rad.shape, 3)


@dataclass(frozen=True)
class Estimate:
    """A turn is about its rotation's own axes, and is zero except while a change is being tried."""

    size: tuple[int, int]
    model: Literal["radtan", "equidistant"]
    shared: np.ndarray
    expected: np.ndarray  # the prior on `shared`
    spread: np.ndarray  # its sigmas; 0 holds a number as it is
    states: np.ndarray  # (frames, POSE_SIZE or STATE_SIZE)
    attitudes: np.ndarray  # (frames, 3, 3): board_from_camera
    mounting: np.ndarray = field(default_factory=lambda: np.eye(3))  # imu_from_camera
    upright: np.ndarray = field(default_factory=lambda: np.eye(3))  # board_from_world

    @property
    def camera(self) -> Camera:
        fx, fy, cx, cy, *terms = self.shared[LENS].tolist()
        count = 5 if self.spread[TERMS][-1] else 4
        pinhole = Pinhole(*self.size, fx, fy, cx, cy)
        return Camera(pinhole, self.model, tuple(terms[:count]), float(self.shared[READOUT_S]))

    @property
    def board_from_camera(self) -> Pose:
        """In squares."""
        return make_pose(self.attitudes, self.states[:, PLACE])

    @property
    def imu_from_camera(self) -> Pose:
        return make_pose(self.mounting @ rotations(self.shared[MOUNT_TURN_RAD]), self.shared[LEVER_M])

    @property
    def board_from_world(self) -> np.ndarray:
        return self.upright @ rotations(np.append(self.shared[GRAVITY_TURN_RAD], 0.0))

    def expecting(
        self, which: int | slice, value: float | np.ndarray, sigma: float | np.ndarray
    ) -> "Estimate":
        """With those shared numbers set to `value`, and free to move by about `sigma`."""
        shared, expected, spread = self.shared.copy(), self.expected.copy(), self.spread.copy()
        shared[which], expected[which], spread[which] = value, value, sigma
        return replace(self, shared=shared, expected=expected, spread=spread)

    def nudged(self, index: int, by: float) -> "Estimate":
        return replace(self, shared=self.shared + by * (np.arange(len(self.shared)) == index))

    def of_frames(self, frames: np.ndarray | slice) -> "Estimate":
        """Their poses alone."""
        return replace(self, states=self.states[frames, :POSE_SIZE], attitudes=self.attitudes[frames])

    def stepped(self, shared_step: np.ndarray, states_step: np.ndarray) -> "Estimate":
        moved = replace(self, shared=self.shared + shared_step, states=self.states + states_step)
        attitudes = self.attitudes @ rotations(moved.states[:, TURN_RAD])
        mounting, upright = moved.imu_from_camera[:3, :3], moved.board_from_world
        moved.states[:, TURN_RAD] = moved.shared[MOUNT_TURN_RAD] = moved.shared[GRAVITY_TURN_RAD] = 0.0
        return replace(moved, attitudes=attitudes, mounting=mounting, upright=upright)

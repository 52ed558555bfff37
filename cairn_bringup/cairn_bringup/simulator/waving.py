"""A rig that is waved by hand before the calibration board, which hangs on a wall at the world's origin."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.spatial.transform import Rotation

from cairn_bringup.simulator import camera
from cairn_bringup.simulator.body import MovingBody
from cairn_bringup.simulator.checks import Checked, within
from cairn_bringup.simulator.faults import Imaging
from cairn_bringup.simulator.plan import FlightPlan
from cairn_core.camera import Camera
from cairn_core.geometry import GRAVITY_M_S2, Pose, invert, make_pose
from cairn_core.rig import Rig

_TONES = 5
# Of wandering round the board, of swinging and pushing, and of the hand's tremor.
_BANDS_HZ = ((0.04, 0.22), (0.3, 1.1), (7.0, 12.0))
_TREMOR_RAD = 0.0007
_STEP_S = 1e-3
_PROMPTED_S = np.array([5, 11, 17, 23, 27, 31, 35, 48, 62])  # six swings, then going round and aiming past


@dataclass(frozen=True)
class Hand(Checked):
    """Each share is of what a person does who follows the instructions."""

    distance_m: float = within(0.42, 0.1, 5.0)
    tilt: float = within(1.0, 0.0, 2.0)
    turn: float = within(1.0, 0.0, 2.0)
    roll: float = within(1.0, 0.0, 2.0)
    push: float = within(1.0, 0.0, 2.0)
    slant: float = within(1.0, 0.0, 1.5)  # going round to see the board from the side, above and below
    reach: float = within(1.0, 0.0, 1.5)  # aiming past the board, so that it goes to the picture's edges
    pace: float = within(1.0, 0.1, 5.0)
    prompted: bool = False  # one motion at a time, as the live prompts ask for them in 65 s


@dataclass(frozen=True)
class Sheet(Checked):
    square_m: float = within(0.02, 0.005, 0.2)
    stretch: float = within(0.002, -0.05, 0.05)  # along the rows, as a printer's feed does it
    bend_m: float = within(0.001, 0.0, 0.02)  # at the edges
    lean_deg: float = within(4.0, -90.0, 90.0)  # back from upright; at 90 it lies on the floor
    defocus_m: float = within(0.0026, 0.0, 0.02)  # focused far away, a lens blurs it by its aperture's width
    light: float = within(1.0, 0.02, 4.0)


@dataclass(frozen=True)
class Waving(Checked):
    """Of `flight`, only the seed and what describes the camera and the IMU count."""

    flight: FlightPlan = field(default_factory=lambda: FlightPlan(imaging=Imaging(False, 0.017, 0.004)))
    duration_s: float = within(60.0, 1.0)
    hand: Hand = field(default_factory=Hand)
    sheet: Sheet = field(default_factory=Sheet)
    lens: Camera | None = None  # in place of the flight's, and of its size
    mount_deg: tuple[float, float, float] = (0.0, 0.0, 0.0)  # a rotation vector that turns the IMU in the rig
    imu_error: float = within(0.003, 0.0, 0.05)  # sigma of its gains, and of its axes' angles in radians
    stamp_jitter_s: float = within(0.0, 0.0, 0.02)  # sigma, of the camera's stamps

    @property
    def rig(self) -> Rig:
        """The true one."""
        lens = self.lens or camera.make_camera(self.flight)
        turn = make_pose(Rotation.from_rotvec(self.mount_deg, degrees=True).as_matrix(), np.zeros(3))
        rolling = replace(lens, readout_s=self.flight.imaging.readout_s)
        return Rig(rolling, turn @ camera.make_mount(), time_offset_s=self.flight.time_offset_s)


class HandMotion(MovingBody):
    def __init__(self, waving: Waving):
        self.duration_s, self._hand = waving.duration_s, waving.hand
        random, rig = waving.flight.random("waving"), waving.rig
        low_hz, high_hz = np.transpose(_BANDS_HZ)[..., None, None]
        self._hz = random.uniform(low_hz, high_hz, (len(_BANDS_HZ), 6, _TONES))
        self._hz[:2] *= waving.hand.pace
        self._phases = random.uniform(0, 2 * np.pi, self._hz.shape)
        self._camera_from_body = invert(rig.body_from_camera)
        upright = Rotation.from_euler("x", -90 - waving.sheet.lean_deg, degrees=True)
        self._world_from_board = make_pose(upright.as_matrix(), np.zeros(3))
        lens = rig.camera.pinhole
        edges = rig.camera.unproject(np.array([[lens.cx, 0.0], [0.0, lens.cy]]))
        self._half_view_rad = np.arctan(np.linalg.norm(edges, axis=1))

    def board_from_camera(self, time_s: np.ndarray | float) -> Pose:
        hand, phases = self._hand, 2 * np.pi * self._hz * np.reshape(time_s, (-1, 1, 1, 1)) + self._phases
        wander, swing, tremor = np.sin(phases).sum(axis=3).swapaxes(0, 1) * np.sqrt(2 / _TONES)
        wander, shares = np.tanh(wander), np.array([hand.tilt, hand.turn, hand.roll])
        if hand.prompted:
            wander, swing = _one_at_a_time(np.reshape(time_s, (-1, 1)), wander, swing)
        round_rad = 0.7 * hand.slant * wander[:, :2]
        aside_rad = 0.7 * hand.reach * self._half_view_rad * wander[:, 2:4]
        orbit = Rotation.from_rotvec(shares * np.column_stack([round_rad, 0.4 * wander[:, 4]])).as_matrix()
        aim_rad = shares * (np.pad(aside_rad, ((0, 0), (0, 1))) + swing[:, :3] * (0.07, 0.07, 0.12))
        aim = Rotation.from_rotvec(aim_rad + _TREMOR_RAD * tremor[:, :3]).as_matrix()
        away_m = hand.distance_m * (1 + 0.2 * hand.push * wander[:, 5:])
        place_m = 0.025 * hand.push * swing[:, 3:] - away_m * orbit[:, :, 2]
        return make_pose(orbit @ aim, place_m).reshape(*np.shape(time_s), 4, 4)

    def pose(self, time_s: np.ndarray | float) -> Pose:
        return self._world_from_board @ self.board_from_camera(time_s) @ self._camera_from_body

    def throttle(self, time_s: np.ndarray) -> np.ndarray:
        return np.zeros(np.shape(time_s))

    def _force_world(self, time_s: np.ndarray | float) -> np.ndarray:
        before, now, after = (self.pose(time_s + step)[..., :3, 3] for step in (-_STEP_S, 0.0, _STEP_S))
        return (before - 2 * now + after) / _STEP_S**2 + np.array([0.0, 0.0, GRAVITY_M_S2])


def _one_at_a_time(
    times_s: np.ndarray, wander: np.ndarray, swing: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A little of everything else goes on meanwhile."""
    busy = -np.diff(np.tanh(2 * (times_s - _PROMPTED_S)), axis=1) / 2
    angles = 2 * np.pi * (times_s - _PROMPTED_S[6:8]) / np.diff(_PROMPTED_S[6:])
    laps = np.tanh(2 * np.dstack([np.cos(angles), np.sin(angles)])) * busy[:, 6:, None]
    return 0.15 * wander + np.pad(laps.reshape(-1, 4), ((0, 0), (0, 2))), (0.15 + 1.5 * busy[:, :6]) * swing

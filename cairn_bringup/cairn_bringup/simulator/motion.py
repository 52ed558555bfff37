"""How a multirotor follows its route: smoothly, in gusts, and leaning into its acceleration."""

import numpy as np
from scipy.interpolate import BSpline
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from cairn_bringup.simulator.body import MovingBody
from cairn_bringup.simulator.plan import FlightPlan
from cairn_bringup.simulator.route import EASE_S, LEAD_S, plot_course
from cairn_core.geometry import GRAVITY_M_S2, Pose, make_pose

_KNOT_S = 0.1
_DEGREE = 5  # the turn rate follows from the jerk, so that must be smooth too
_GUST_S = 0.55
_GUST = np.array([0.10, 0.12, 0.07, 0.04])  # RMS of x, y, z in metres and of yaw in radians
_DRAG_1_S = 0.3
_CALMING_S = 1.5
_LEVELLING_S = 1.5
_HAND_M = 1.3  # above the ground
_HAND_TONES = ((0.2, 1.2, 0.025), (8.0, 12.0, 0.0007))  # sway and tremor: from and to in Hz, and radians


class Motion(MovingBody):
    def __init__(self, plan: FlightPlan):
        course, self._route = plot_course(plan), plan.route
        self.duration_s, self._flights_s = course.duration_s, course.flights_s
        self.passes_s = course.passes_s
        low_hz, high_hz, self._hand_rad = np.repeat(_HAND_TONES, 3, axis=0).T
        self._hand_hz = plan.random("hand").uniform(low_hz, high_hz, (3, len(low_hz)))

        knots_s = np.arange(-1.0, self.duration_s + 3.0, _KNOT_S)
        route = np.transpose([np.interp(knots_s, course.times_s, axis) for axis in course.places.T])
        exposure = self._aloft(knots_s, LEAD_S / 2, 2.5)
        if plan.route.from_hand:
            held = np.logical_and.accumulate(route[:, 2] < _HAND_M) & (knots_s < course.times_s[:2].max())
            route[held if plan.rows else slice(None), 2] = _HAND_M
            exposure[knots_s < plan.rest_s + LEAD_S / 2 + 2.5] = 1.0  # an arm wanders as far as gusts push
        route = gaussian_filter1d(route, EASE_S / _KNOT_S, axis=0, mode="nearest", truncate=2.25)
        for start_s, end_s in plan.route.calm_s:
            exposure *= 1 - _smooth_step(1 + np.minimum(knots_s - start_s, end_s - knots_s) / _CALMING_S)
        route += _gusts(plan, knots_s, course.delays_s) * exposure[:, None]
        half = (_DEGREE + 1) // 2
        self._path = BSpline(knots_s, route[half:-half], _DEGREE)

    def pose(self, time_s: np.ndarray | float) -> Pose:
        """Rotors push along the body's z alone, so it leans into acceleration and drag."""
        place = self._path(time_s)
        up = self._force_world(time_s) + _DRAG_1_S * self.velocity_m_s(time_s)
        if self._route.from_hand:
            up[..., :2] *= self._released(time_s)[..., None]
        up /= np.linalg.norm(up, axis=-1, keepdims=True)
        yaw = place[..., 3]
        for pan in self._route.whip_pans:
            share = np.clip((time_s - pan.at_s) / pan.lasts_s, 0.0, 1.0)
            yaw = yaw + np.radians(pan.turn_deg) * np.sin(np.pi * share) ** 4
        left = np.cross(up, np.stack([np.cos(yaw), np.sin(yaw), np.zeros_like(yaw)], -1))
        left /= np.linalg.norm(left, axis=-1, keepdims=True)
        return make_pose(
            np.stack([np.cross(left, up), left, up], -1) @ self._handling(time_s), place[..., :3]
        )

    def velocity_m_s(self, time_s: np.ndarray | float) -> np.ndarray:
        """In the world."""
        return self._path(time_s, 1)[..., :3]

    def throttle(self, time_s: np.ndarray) -> np.ndarray:
        return self._aloft(time_s, 0.0, 0.5)

    def _aloft(self, time_s: np.ndarray | float, after_s: float, over_s: float) -> np.ndarray:
        """Rises from 0 to 1 after each take-off, and falls likewise before each landing."""
        share = np.zeros(np.shape(time_s))
        for take_off_s, landing_s in self._flights_s:
            share += _smooth_step((np.minimum(time_s - take_off_s, landing_s - time_s) - after_s) / over_s)
        return share

    def _handling(self, time_s: np.ndarray | float) -> np.ndarray:
        """The rotation that whatever holds the drone adds to its attitude."""
        route, time_s = self._route, np.asarray(time_s)
        if not (route.from_hand or route.start_pitch_deg):
            return np.eye(3)
        turn = np.zeros((*time_s.shape, 3))
        if route.from_hand:
            turn += np.sin(2 * np.pi * self._hand_hz * time_s[..., None, None]) @ self._hand_rad
            turn *= 1 - self._released(time_s)[..., None]
        tilted = 1 - _smooth_step((time_s - route.levels_at_s) / _LEVELLING_S)
        turn[..., 1] -= np.radians(route.start_pitch_deg) * tilted
        return Rotation.from_rotvec(turn).as_matrix()

    def _released(self, time_s: np.ndarray | float) -> np.ndarray:
        """0 until the first take-off, and 1 a second later."""
        return _smooth_step(np.asarray(time_s) - (self._flights_s[0][0] if self._flights_s else np.inf))

    def _force_world(self, time_s: np.ndarray | float) -> np.ndarray:
        return self._path(time_s, 2)[..., :3] + np.array([0.0, 0.0, GRAVITY_M_S2])


def _gusts(plan: FlightPlan, knots_s: np.ndarray, delays_s: list[tuple[float, float]]) -> np.ndarray:
    """A stop has gusts of its own, so that the flight after it is the one that it would have been."""
    kicks = plan.random("gusts").normal(size=(len(knots_s), 4))
    for index, (at_s, delay_s) in enumerate(delays_s):
        own = plan.random("stop", index).normal(size=(round(delay_s / _KNOT_S), 4))
        kicks = np.insert(kicks, np.searchsorted(knots_s, at_s), own, axis=0)
    gusts = gaussian_filter1d(kicks[: len(knots_s)], _GUST_S / _KNOT_S, axis=0)
    return gusts * (_GUST * np.sqrt(2 * np.sqrt(np.pi) * _GUST_S / _KNOT_S))


def _smooth_step(share: np.ndarray) -> np.ndarray:
    share = np.clip(share, 0.0, 1.0)
    return share**3 * (10 - 15 * share + 6 * share**2)

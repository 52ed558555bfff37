"""A multirotor's path: rest, take-off, and rows along the wall joined by climbs, in gusts."""

import numpy as np
from scipy.interpolate import BSpline
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from cairn_bringup.simulator.plan import FlightPlan
from cairn_core.geometry import GRAVITY_M_S2, Pose, make_pose

_KNOT_S = 0.1
_DEGREE = 5  # the turn rate follows from the jerk, so that must be smooth too
_EASE_S = 0.4  # sigma of the blur that rounds the route's corners
_LEAD_S = 1.2  # from the first movement to the route's first corner: the reach of that blur and the spline
_GUST_S = 0.55
_GUST = np.array([0.10, 0.12, 0.07, 0.04])  # RMS of x, y, z in metres and of yaw in radians
_DRAG_1_S = 0.3
_MARGIN_M = 2.5  # between a row's end and the wall's
_LEGS_M = 0.25


class Motion:
    """The body is x forward, y left, z up. Methods take a time or an array of times."""

    def __init__(self, plan: FlightPlan):
        corners = _corners(plan)
        legs_s = np.linalg.norm(np.diff(corners, axis=0), axis=1) / plan.speed_m_s
        corners_s = plan.rest_s + _LEAD_S + np.cumsum([0.0, *legs_s])
        self.duration_s = float(corners_s[-1] + _EASE_S) if plan.rows else plan.rest_s
        self._take_off_s = plan.rest_s if plan.rows else np.inf

        knots_s = np.arange(-1.0, self.duration_s + 3.0, _KNOT_S)
        route = np.full((len(knots_s), 4), np.pi / 2)
        route[:, :3] = np.transpose([np.interp(knots_s, corners_s, axis) for axis in corners.T])
        route = gaussian_filter1d(route, _EASE_S / _KNOT_S, axis=0, mode="nearest", truncate=2.25)
        gusts = gaussian_filter1d(plan.random("gusts").normal(size=route.shape), _GUST_S / _KNOT_S, axis=0)
        gusts *= _GUST * np.sqrt(2 * np.sqrt(np.pi) * _GUST_S / _KNOT_S)
        route += gusts * _smooth_step((knots_s - self._take_off_s - _LEAD_S / 2) / 2.5)[:, None]
        half = (_DEGREE + 1) // 2
        self._path = BSpline(knots_s, route[half:-half], _DEGREE)

    def pose(self, time_s: np.ndarray | float) -> Pose:
        """world_from_body. Rotors push along the body's z alone, so it leans into acceleration and drag."""
        place = self._path(time_s)
        up = self._force_world(time_s) + _DRAG_1_S * self.velocity_m_s(time_s)
        up /= np.linalg.norm(up, axis=-1, keepdims=True)
        yaw = place[..., 3]
        left = np.cross(up, np.stack([np.cos(yaw), np.sin(yaw), np.zeros_like(yaw)], -1))
        left /= np.linalg.norm(left, axis=-1, keepdims=True)
        return make_pose(np.stack([np.cross(left, up), left, up], -1), place[..., :3])

    def velocity_m_s(self, time_s: np.ndarray | float) -> np.ndarray:
        """In the world."""
        return self._path(time_s, 1)[..., :3]

    def specific_force_m_s2(self, time_s: np.ndarray) -> np.ndarray:
        """What a perfect accelerometer reads."""
        return np.einsum("nji,nj->ni", self.pose(time_s)[:, :3, :3], self._force_world(time_s))

    def turn_rate_rad_s(self, time_s: np.ndarray) -> np.ndarray:
        """What a perfect gyroscope reads."""
        step_s = 1e-4
        before, after = (self.pose(time_s + step)[:, :3, :3] for step in (-step_s, step_s))
        return Rotation.from_matrix(before.swapaxes(1, 2) @ after).as_rotvec() / (2 * step_s)

    def throttle(self, time_s: np.ndarray) -> np.ndarray:
        """0 at rest, 1 in flight."""
        return _smooth_step((time_s - self._take_off_s) / 0.5)

    def _force_world(self, time_s: np.ndarray | float) -> np.ndarray:
        return self._path(time_s, 2)[..., :3] + np.array([0.0, 0.0, GRAVITY_M_S2])


def _corners(plan: FlightPlan) -> np.ndarray:
    ends_m = [_MARGIN_M, plan.wall_width_m - _MARGIN_M]
    corners = [(ends_m[0], -plan.distance_m, _LEGS_M)]
    for row in range(plan.rows):
        height_m = plan.wall_height_m * (row + 0.5) / plan.rows
        corners += [(x_m, -plan.distance_m, height_m) for x_m in ends_m]
        ends_m.reverse()
    return np.array(corners)


def _smooth_step(share: np.ndarray) -> np.ndarray:
    share = np.clip(share, 0.0, 1.0)
    return share**3 * (10 - 15 * share + 6 * share**2)

"""Which way is up, and where exactly a wall's plane lies."""

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from cairn_core.geometry import Pose, make_pose, transform_points
from cairn_core.surfels import moved, select
from cairn_core.walls import Wall

_Z = np.array([0.0, 0.0, 1.0])
_SAMPLE = 60_000
_MAX_ROLL_DEG = 8.0  # of a camera against its mount's quarter turns, on average over a flight
_TRUE_LEAN = 0.035  # a wall that leans more than this against gravity really does lean
_CLEARER = 1.02  # how much sharper the ledges must line up before the picture is turned for them


def rough_up(surfels: np.ndarray, map_from_camera: Pose) -> tuple[np.ndarray, bool]:
    """And whether that is the map's z. With outside poses it need not be, and then the cameras' tops tell."""
    normals = surfels["normal"][:: 1 + len(surfels) // _SAMPLE].astype(float)
    tops = -map_from_camera[:, :3, 1].mean(0)
    if np.linalg.norm(tops) < 0.3:
        return _Z, True
    own = _settled(tops / np.linalg.norm(tops), normals)
    roll_deg = np.degrees(np.arctan2(map_from_camera[:, 2, 0], -map_from_camera[:, 2, 1]))
    level = (
        abs(np.median((roll_deg + 45) % 90 - 45)) < _MAX_ROLL_DEG and map_from_camera[:, 2, 2].mean() < 0.7
    )
    if level and _squareness(_Z, normals) > 0.97 * _squareness(own, normals):
        return _Z, True
    return own, False


def stood_upright(wall: Wall, surfels: np.ndarray, by_gravity: bool) -> Pose:
    """map_from_wall with x right, y up and z out of the wall: its plane plumb, and its ledges level."""
    map_from_wall = fitted(wall, surfels, _TRUE_LEAN if by_gravity else 1.0)
    near = moved(np.linalg.inv(map_from_wall), surfels[:: 1 + len(surfels) // (8 * _SAMPLE)])
    near = select(near, np.abs(near["position_m"][:, 2]) < 0.08 * wall.distance_m)
    roll = _roll(near, np.radians(1.5 if by_gravity else _MAX_ROLL_DEG))
    return map_from_wall @ make_pose(Rotation.from_euler("z", roll).as_matrix(), np.zeros(3))


def fitted(wall: Wall, surfels: np.ndarray, max_lean: float = 0.0) -> Pose:
    """map_from_wall, as above, on the plane that holds the most: piers and recesses do not pull at it."""
    map_from_wall = wall.map_from_wall @ np.diag([1.0, -1.0, -1.0, 1.0])
    sample = surfels[:: 1 + len(surfels) // (2 * _SAMPLE)]
    facing = sample["position_m"][sample["normal"] @ map_from_wall[:3, 2] > 0.8]
    points = transform_points(np.linalg.inv(map_from_wall), facing)
    points = points[np.abs(points[:, 2]) < 0.1 * wall.distance_m]
    if len(points) < 30:
        return map_from_wall
    plane = _densest_plane(points, wall.distance_m, leans=max_lean > 0)
    if abs(plane[1]) > max_lean:
        plane = _densest_plane(points, wall.distance_m, leans=False)
    out = np.array([-plane[0], -plane[1], 1.0]) / np.linalg.norm([*plane[:2], 1.0])
    right = np.cross([0.0, 1.0, 0.0], out) / np.hypot(out[0], out[2])
    return map_from_wall @ make_pose(np.column_stack([right, np.cross(out, right), out]), plane[2] * _Z)


def _densest_plane(points: np.ndarray, distance_m: float, leans: bool) -> np.ndarray:
    """z = a x + b y + c. Slopes are judged tile by tile, or they would join a plinth to the wall above."""
    plane, bin_m, few = np.zeros(3), 0.001 * distance_m, points[:: 1 + len(points) // 20_000]
    tiles = np.unique(few[:, :2] // (0.3 * distance_m) @ [1, 1000], return_inverse=True)[1]
    for axis, most in [(0, 0.04), (1, 0.1), (0, 0.008), (1, 0.008)]:
        if leans or axis == 0:
            rest_m = few[:, 2] - few[:, :2] @ plane[:2] + 0.4 * distance_m * tiles
            slopes = np.linspace(-most, most, 33)
            plane[axis] += slopes[np.argmax([_sharpness(rest_m - s * few[:, axis], bin_m) for s in slopes])]
    rest_m = points[:, 2] - points[:, :2] @ plane[:2]
    plane[2] = rest_m.min() + bin_m * (_profile(rest_m, bin_m).argmax() - 3.5)
    terms = np.column_stack([points[:, 0], points[:, 1] * leans, np.ones(len(points))])
    for _ in range(6):
        misses_m = points[:, 2] - terms @ plane
        weighted = terms.T * np.maximum(1 - (misses_m / (3 * bin_m)) ** 2, 0) ** 2
        plane += np.linalg.lstsq(weighted @ terms, weighted @ misses_m, rcond=None)[0]
    return plane


def _roll(surfels: np.ndarray, most: float) -> float:
    """The turn about the wall's normal at which the tops of its ledges line up best, and their undersides."""
    rises, points = surfels["normal"][:, 1], surfels["position_m"].astype(float)
    if (np.abs(rises) > 0.5).sum() < 200:
        return 0.0
    low_m, high_m = np.quantile(points[:, 1], [0.01, 0.99])
    aloft = points[:, 1] > low_m + 0.2 * (high_m - low_m)  # the ground may slope
    ledges = [part for sign in (1, -1) if len(part := points[aloft & (sign * rises > 0.5)]) >= 100]
    bin_m = 0.5 * float(np.median(surfels["radius_m"]))

    def sharpness(turn: float) -> float:
        return sum(_sharpness(part @ [-np.sin(turn), np.cos(turn), 0], bin_m) for part in ledges)

    best = 0.0
    for reach in (most, most / 15):
        best = max(best + np.linspace(-reach, reach, 41), key=sharpness)
    return best if abs(best) < most and sharpness(best) > _CLEARER * sharpness(0.0) else 0.0


def _profile(values_m: np.ndarray, bin_m: float) -> np.ndarray:
    counts = np.bincount(((values_m - values_m.min()) / bin_m).astype(int))
    return gaussian_filter1d(np.pad(counts, 4).astype(float), 1.0)


def _sharpness(values_m: np.ndarray, bin_m: float) -> float:
    return float(np.square(_profile(values_m, bin_m)).sum())


def _settled(up: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """Turned until walls are square to it and floors face along it."""
    for reach in (0.6, 0.5, 0.35, 0.2, 0.2):
        rise = normals @ up
        walls, floors = normals[np.abs(rise) < reach], normals[rise > np.sqrt(1 - reach**2)]
        # A single wall leaves the turn about its normal free, and noise must not settle that.
        held = floors.T @ floors - walls.T @ walls + 0.05 * len(normals) * np.outer(up, up)
        axis = np.linalg.eigh(held)[1][:, -1]
        up = axis * np.sign(axis @ up)
    return up


def _squareness(up: np.ndarray, normals: np.ndarray) -> float:
    """Floors count double, so that the ground is not taken for a wall or a ceiling."""
    rise = normals @ up
    return float((np.abs(rise) < 0.2).sum() + 2 * (rise > 0.95).sum())

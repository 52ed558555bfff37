"""Finding the walls among surfels in `map`."""

from dataclasses import dataclass

import numpy as np

from cairn_core.geometry import Pose, invert, make_pose
from cairn_core.surfels import select

_MAX_LEAN = 0.35  # the sine of a wall's angle from the vertical
_RELIEF = 0.06  # how far sills, piers and recesses stand off their wall, as a share of the viewing distance
_SAMPLE = 6000
_MIN_SHARE = 0.04  # of the surfels that are not floor, for a wall to count
_SAME_WALL = 0.6  # parallel planes nearer each other than this share of the viewing distance are one wall
_BACKGROUND = 3.0  # times as far from the cameras as a wall that is at least half as large
_MAX_PLANES = 16


@dataclass(frozen=True)
class Wall:
    map_from_wall: Pose  # like a camera that faces it, standing on it: x right, y down, z into the wall
    share: float  # of the surfels that are not floor, those that lie on it
    distance_m: float  # from the cameras, typically


def main_wall(surfels: np.ndarray, map_from_camera: Pose, up: np.ndarray | None = None) -> Wall | None:
    """The upright plane with the most surfels on it, or None if nothing is upright."""
    up, cameras = up_direction(map_from_camera) if up is None else up, map_from_camera[:, :3, 3]
    sample = surfels[:: 1 + len(surfels) // _SAMPLE]
    sample = sample[np.abs(sample["normal"] @ up) < 0.7]
    points, normals = sample["position_m"].astype(float), sample["normal"].astype(float)
    seeds = np.flatnonzero(np.abs(normals @ up) < _MAX_LEAN)
    if len(seeds) < 10:
        return None
    seeds = seeds[:: 1 + len(seeds) // 200]
    distance_m = float(np.median(np.linalg.norm(points[seeds, None] - cameras, axis=2).min(1)))
    relief_m = _RELIEF * distance_m
    facings = _level(normals[seeds], up)
    gaps_m = np.abs(facings @ points.T - (facings * points[seeds]).sum(1)[:, None])
    best = ((gaps_m < relief_m / 2) & (facings @ normals.T > 0.7)).sum(1).argmax()
    centre, facing = points[seeds[best]], facings[best]
    for reach_m in relief_m * np.array([1, 1, 0.5, 0.5, 0.25]):
        near = points[np.abs((points - centre) @ facing) < reach_m]
        if len(near) < 10:
            break
        centre, along = near.mean(0), np.cross(up, facing)
        run, rise = (near - centre) @ along, (near - centre) @ facing
        facing = _level(facing - along * (run @ rise) / (run @ run + 1e-9), up)
    share = float((np.abs((points - centre) @ facing) < relief_m).mean())
    return Wall(make_pose(np.column_stack([np.cross(up, facing), -up, -facing]), centre), share, distance_m)


def find_walls(surfels: np.ndarray, map_from_camera: Pose, up: np.ndarray | None = None) -> list[Wall]:
    """The walls that were flown, the largest first. A part that steps back a little is no wall of its own."""
    up = up_direction(map_from_camera) if up is None else up
    rest = surfels[:: 1 + len(surfels) // (4 * _SAMPLE)]
    rest = select(rest, np.abs(rest["normal"] @ up) < 0.7)
    walls: list[Wall] = []
    count = len(rest)
    for _ in range(_MAX_PLANES):
        if len(rest) < _MIN_SHARE * count or not (wall := main_wall(rest, map_from_camera, up)):
            break
        into, centre = wall.map_from_wall[:3, 2], wall.map_from_wall[:3, 3]
        off = np.abs((rest["position_m"] - centre) @ into) / wall.distance_m
        on_it = rest["position_m"][(off < _RELIEF) & (rest["normal"] @ into < -0.7)]
        if len(on_it) < max(_MIN_SHARE * count, 10):
            break
        gaps_m = on_it[:: 1 + len(on_it) // 100, None] - map_from_camera[:, :3, 3]
        distance_m = float(np.median(np.linalg.norm(gaps_m, axis=2).min(1)))
        wall = Wall(wall.map_from_wall, len(on_it) / count, distance_m)
        if _is_new(wall, walls) and facing_cameras(wall, map_from_camera).any():
            walls.append(wall)
        rest = select(rest, off > 2 * _RELIEF)
    return [
        wall
        for wall in walls
        if not any(wall.distance_m > _BACKGROUND * w.distance_m and w.share > wall.share / 2 for w in walls)
    ]


def _is_new(wall: Wall, walls: list[Wall]) -> bool:
    for known in walls:
        known_from_wall = invert(known.map_from_wall) @ wall.map_from_wall
        if known_from_wall[2, 2] > 0.97 and abs(known_from_wall[2, 3]) < _SAME_WALL * known.distance_m:
            return False
    return True


def facing_cameras(wall: Wall, map_from_camera: Pose) -> np.ndarray:
    """A mask. A flank that none faced was only glimpsed, and belongs to the wall that was flown."""
    wall_from_camera = invert(wall.map_from_wall) @ map_from_camera
    ahead = wall_from_camera[:, :3, 2]
    return (wall_from_camera[:, 2, 3] < 0) & (ahead[:, 2] > 0.7 * np.abs(ahead[:, 0]))


def up_direction(map_from_camera: Pose) -> np.ndarray:
    """The map's z, unless the cameras look along it, as with outside poses in a camera's own frame."""
    tops = -map_from_camera[:, :3, 1].mean(0)
    if map_from_camera[:, 2, 2].mean() < 0.7 or np.linalg.norm(tops) < 0.5:
        return np.array([0.0, 0.0, 1.0])
    return tops / np.linalg.norm(tops)


def _level(directions: np.ndarray, up: np.ndarray) -> np.ndarray:
    flat = directions - (directions @ up)[..., None] * up
    return flat / np.linalg.norm(flat, axis=-1, keepdims=True)

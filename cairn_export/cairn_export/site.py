"""The facade's own frame, and the walls in it.

`facade` is in metres, with x to the right along the main wall, y up and z out of that wall towards the
audience. Its origin is the bottom left corner of the main wall's rectangle, in the wall's plane. Each wall
has a frame of its own, made the same way.
"""

from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np

from cairn_core.geometry import Pose, invert, make_pose, transform_points
from cairn_core.surfels import moved, select
from cairn_core.walls import facing_cameras, find_walls
from cairn_export.cropping import building
from cairn_export.source import Source
from cairn_export.upright import fitted, rough_up, stood_upright

_MIN_SURFELS = 200  # on a wall
_AS_LARGE = 0.6
_MEETS = 0.2  # how near its end, in viewing distances, another wall's plane makes a corner


@dataclass(frozen=True)
class SiteWall:
    facade_from_wall: Pose
    width_m: float  # the rectangle runs from the wall's origin, and holds all that belongs to the wall
    height_m: float
    ends_m: tuple[float, float]  # the x between which its plane runs: its corners, where it has any
    distance_m: float  # from the cameras, typically


@dataclass(frozen=True)
class Site:
    facade_from_map: Pose
    surfels: np.ndarray  # SURFEL in `facade`: the building alone
    walls: list[SiteWall]  # the main wall first


def find_site(source: Source) -> Site | None:
    """None if the scan shows no upright wall that the camera faced."""
    if len(source.surfels) < _MIN_SURFELS:
        return None
    up, by_gravity = rough_up(source.surfels, source.map_from_camera)
    if not (found := find_walls(source.surfels, source.map_from_camera, up)):
        return None
    # Pilots begin with the front, whose back may well be as large.
    main = min(
        (wall for wall in found if wall.share >= _AS_LARGE * max(other.share for other in found)),
        key=lambda wall: (facing_cameras(wall, source.map_from_camera).argmax(), wall.distance_m),
    )
    level_from_map, distance_m = invert(stood_upright(main, source.surfels, by_gravity)), main.distance_m
    surfels, cameras = moved(level_from_map, source.surfels), level_from_map @ source.map_from_camera
    others = (fitted(wall, surfels) for wall in find_walls(surfels, cameras, np.array([0.0, 1.0, 0.0])))
    frames = [np.eye(4), *(f for f in others if f[2, 2] < 0.97 or abs(f[2, 3]) > 0.6 * distance_m)]
    surfels = select(surfels, building(surfels, cameras[:, :3, 3], frames, distance_m))
    if not (walls := _framed(_cornered(surfels, frames, distance_m), surfels)):
        return None
    facade_from_level = invert(walls[0].facade_from_wall)
    return Site(
        facade_from_level @ level_from_map,
        moved(facade_from_level, surfels),
        [replace(wall, facade_from_wall=facade_from_level @ wall.facade_from_wall) for wall in walls],
    )


def remoteness_m(wall: SiteWall, points_m: np.ndarray) -> np.ndarray:
    """A point belongs to the wall for which this is least. Two walls then meet in a mitre."""
    x, _, z = transform_points(invert(wall.facade_from_wall).astype(np.float32), points_m).T
    return np.abs(z) + 2 * np.maximum(np.maximum(wall.ends_m[0] - x, x - wall.ends_m[1]), 0)


def _cornered(surfels: np.ndarray, frames: list[Pose], distance_m: float) -> list[SiteWall]:
    """Each wall with its ends, and no rectangle yet."""
    sample, spans = surfels[:: 1 + len(surfels) // 200_000], []
    for frame in frames:
        own = moved(invert(frame), sample)
        on_it = (np.abs(own["position_m"][:, 2]) < 0.03 * distance_m) & (own["normal"][:, 2] > 0.9)
        if on_it.sum() >= _MIN_SURFELS // 4:
            spans.append((frame, np.quantile(own["position_m"][on_it, 0], [0.002, 0.998])))
    for (frame, ends_m), (other, other_ends_m) in permutations(spans, 2):
        other_from_wall = invert(other) @ frame
        if abs(other_from_wall[2, 0]) > 0.2:
            x = -other_from_wall[2, 3] / other_from_wall[2, 0]
            gaps_m = np.abs(ends_m - x), np.abs(other_ends_m - (other_from_wall @ [x, 0, 0, 1])[0])
            if max(gaps_m[0].min(), gaps_m[1].min()) < _MEETS * distance_m:
                ends_m[gaps_m[0].argmin()] = x
    return [SiteWall(frame, 0.0, 0.0, (ends_m[0], ends_m[1]), distance_m) for frame, ends_m in spans]


def _framed(walls: list[SiteWall], surfels: np.ndarray) -> list[SiteWall]:
    """Each with the rectangle that holds its surfels but stragglers, and its origin at that one's corner."""
    if not walls:
        return []
    owners = np.argmin([remoteness_m(wall, surfels["position_m"]) for wall in walls], axis=0)
    framed = []
    for number, wall in enumerate(walls):
        own = moved(invert(wall.facade_from_wall), select(surfels, owners == number))
        own = select(own, own["normal"][:, 2] > 0.5)
        if len(own) < _MIN_SURFELS:
            continue
        margin_m = 2 * np.median(own["radius_m"])
        low, high = np.quantile(own["position_m"][:, :2], [0.0003, 0.9997], axis=0)
        low, high = low - margin_m, high + margin_m
        frame = wall.facade_from_wall @ make_pose(np.eye(3), np.array([*low, 0.0]))
        ends_m = (float(wall.ends_m[0] - low[0]), float(wall.ends_m[1] - low[0]))
        width_m, height_m = (high - low).tolist()
        framed.append(SiteWall(frame, width_m, height_m, ends_m, wall.distance_m))
    return framed

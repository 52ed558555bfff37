"""Coverage in flight: walls keep their frames and numbers, and the one that the drone faces is fresh."""

from dataclasses import replace
from itertools import count

import numpy as np

from cairn_core.camera import Pinhole
from cairn_core.coverage.plain import NO_PHOTOS, Photos
from cairn_core.coverage.wall import Coverage, cover
from cairn_core.geometry import Pose, invert, make_pose
from cairn_core.surfels import select
from cairn_core.walls import Wall, find_walls

_SEARCH_EVERY = 5  # updates
_SEARCH_CAMERAS = 150
_FACING = 0.6  # the least cosine between the camera's axis and the wall's normal
_LOYALTY = 0.1  # added for the wall that was faced last, so that the page does not flicker at a corner
_STEADY = np.cos(np.radians(1.0))


class Follower:
    """Of one segment. An update costs the same however large the map is, given a thinned cloud."""

    def __init__(self) -> None:
        self.coverages: dict[int, Coverage] = {}  # numbered from 1, as they were found
        self.faced: int | None = None  # or the last that was
        self._numbers = count(1)
        self._updates = 0
        self._due: list[int] = []

    def update(
        self,
        surfels: np.ndarray,
        map_from_camera: Pose,
        view: Pinhole,
        photos: Photos = NO_PHOTOS,
        whole: bool = False,
    ) -> None:
        """Covers the faced wall, and each other in its turn; or all, if `whole`."""
        walls = {number: coverage.wall for number, coverage in self.coverages.items()}
        faced = self._facing(map_from_camera[-1])
        if whole or faced is None or self._updates % _SEARCH_EVERY == 0:
            cameras = map_from_camera[:: -1 - len(map_from_camera) // _SEARCH_CAMERAS]
            found = find_walls(surfels, cameras)
            if faced is None or not any(_same(wall, walls[faced]) for wall in found):
                # A wall just begun is too small a share of a whole building to be found among it.
                found += find_walls(_ahead(surfels, map_from_camera[-1]), cameras)[:1]
            walls = self._matched(walls, found)
        self._updates += 1
        self._due = self._due or list(walls)
        wanted = {faced, *self._due[:1]}
        del self._due[:1]
        coverages: dict[int, Coverage | None] = {}
        for number, wall in walls.items():
            known = self.coverages.get(number)
            outdated = whole or number in wanted or not known or known.wall is not wall
            coverages[number] = cover(wall, surfels, map_from_camera, view, photos) if outdated else known
        self.coverages = {number: coverage for number, coverage in coverages.items() if coverage}
        choices = self._facing(map_from_camera[-1]), self.faced, *self.coverages
        self.faced = next((number for number in choices if number in self.coverages), None)

    def _matched(self, known: dict[int, Wall], found: list[Wall]) -> dict[int, Wall]:
        walls: dict[int, Wall] = {}
        for wall in found:
            if any(_same(wall, other) for other in walls.values()):
                continue
            if same := [number for number, old in known.items() if number not in walls and _same(wall, old)]:
                walls[same[0]] = _steadied(known[same[0]], wall)
            else:
                walls[next(self._numbers)] = wall
        return dict(sorted(walls.items()))

    def _facing(self, map_from_eye: Pose) -> int | None:
        scores = {}
        for number, coverage in self.coverages.items():
            wall_from_eye = invert(coverage.wall.map_from_wall) @ map_from_eye
            (x_m, _, z_m), axis = wall_from_eye[:3, 3], wall_from_eye[:3, 2]
            level = np.hypot(axis[0], axis[2])  # a camera may be tilted far down
            if z_m < 0 and axis[2] > _FACING * level:
                left_m, _, width_m, _ = coverage.outline
                beside_m = max(abs(x_m - z_m * axis[0] / axis[2] - left_m - width_m / 2) - width_m / 2, 0)
                away = (beside_m - 0.1 * z_m) / coverage.wall.distance_m
                scores[number] = axis[2] / level - away + _LOYALTY * (number == self.faced)
        return max(scores, key=scores.__getitem__, default=None)


def _ahead(surfels: np.ndarray, map_from_eye: Pose) -> np.ndarray:
    sights, axis = surfels["position_m"] - map_from_eye[:3, 3], map_from_eye[:3, 2]
    in_view = sights @ axis > 0.8 * np.linalg.norm(sights, axis=1)
    return select(surfels, in_view & (surfels["normal"] @ axis < -_FACING))


def _same(wall: Wall, other: Wall) -> bool:
    wall_from_other = invert(wall.map_from_wall) @ other.map_from_wall
    return wall_from_other[2, 2] > 0.95 and abs(wall_from_other[2, 3]) < 0.6 * wall.distance_m


def _steadied(old: Wall, new: Wall) -> Wall:
    """The old one while it still fits. Otherwise the new plane, with its origin where the old one's was."""
    new_from_old = invert(new.map_from_wall) @ old.map_from_wall
    same_distance = abs(np.log(new.distance_m / old.distance_m)) < 0.3
    if new_from_old[2, 2] > _STEADY and abs(new_from_old[2, 3]) < 0.03 * old.distance_m and same_distance:
        return old
    shift = make_pose(np.eye(3), new_from_old[:3, 3] * [1, 1, 0])
    distance_m = old.distance_m if same_distance else new.distance_m
    return replace(new, map_from_wall=new.map_from_wall @ shift, distance_m=distance_m)

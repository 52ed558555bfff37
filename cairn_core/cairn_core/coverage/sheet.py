"""A wall's coverage as plain data, small enough for a slow link: what the page draws."""

import base64

import cv2
import numpy as np

from cairn_core.coverage.picture import tinted
from cairn_core.coverage.wall import Coverage, State
from cairn_core.geometry import Pose, invert, transform_points

_TRACK_SLACK_M = 0.15
_LEAP = 0.5  # viewing distances between two keyframes: that was not flown, as between two batteries


def sheet(coverage: Coverage, map_from_camera: Pose) -> dict:
    """Boxes are left, top, width and height, in the wall's frame."""
    wall_from_map = invert(coverage.wall.map_from_wall)
    png = cv2.imencode(".png", tinted(coverage)[..., ::-1], [cv2.IMWRITE_PNG_COMPRESSION, 4])[1]
    return {
        "wall_from_map": wall_from_map[:3].round(6).tolist(),
        "distance_m": round(coverage.wall.distance_m, 2),
        "frame": _rounded(coverage.frame),
        "outline": _rounded(coverage.outline),
        "gaps": [{"box": _rounded(gap.box), "state": gap.state.name.lower()} for gap in coverage.gaps],
        "open_sides": coverage.open_sides,
        "shares": {
            s.name.lower(): round(coverage.share(s), 3) for s in (State.GOOD, State.WEAK, State.UNSEEN)
        },
        "tracks": _tracks(wall_from_map, map_from_camera, _LEAP * coverage.wall.distance_m),
        "png": base64.b64encode(png.data).decode(),
    }


def _tracks(wall_from_map: Pose, map_from_camera: Pose, leap_m: float) -> list:
    """Where the drone has flown while it faced the wall, as lines."""
    places_m = transform_points(wall_from_map, map_from_camera[:, :3, 3])
    facing = np.flatnonzero((places_m[:, 2] < 0) & (map_from_camera[:, :3, 2] @ wall_from_map[2, :3] > 0.5))
    leaps = np.linalg.norm(np.diff(places_m[facing], axis=0), axis=1) > leap_m
    runs = np.split(facing, np.flatnonzero((np.diff(facing) > 1) | leaps) + 1)
    lines = (places_m[run, :2].astype(np.float32) for run in runs if len(run) > 1)
    return [_rounded(cv2.approxPolyDP(line, _TRACK_SLACK_M, False)[:, 0]) for line in lines]


def _rounded(metres: tuple | np.ndarray) -> list:
    return np.array(metres, float).round(3).tolist()

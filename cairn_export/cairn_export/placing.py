"""The map on a grid that GIS programs know: its UTM zone, with heights above the ellipsoid."""

import math
from dataclasses import dataclass

import numpy as np
from pyproj import Transformer

from cairn_core.earth import place_from_local
from cairn_core.geometry import make_pose

_STEP_M = 10.0


@dataclass(frozen=True)
class Placing:
    epsg: int
    grid_from_map: np.ndarray  # (4, 4), not rigid: a metre of the grid is not quite one on the ground
    horizontal_sigma_m: float
    height_sigma_m: float | None  # None where heights are the map's own
    heading_sigma_deg: float


def place(earth: dict | None, pivot_m: np.ndarray, scale: float) -> Placing | None:
    """`earth` is the report's. A taped `scale` applies about the flight's middle, which the fixes pin best.

    The grid is taken as flat round that pivot, which is wrong by a millimetre at 100 m.
    """
    if not earth or earth["heading_deg"] is None:
        return None
    heading = math.radians(earth["heading_deg"])
    sine, cosine = math.sin(heading), math.cos(heading)
    local_from_map = np.array([[sine, -cosine, 0], [cosine, sine, 0], [0, 0, 1]])
    origin = np.array([earth["latitude_deg"], earth["longitude_deg"], earth["altitude_m"] or 0.0])
    steps_m = np.vstack([np.zeros(3), np.eye(3), -np.eye(3)]) * _STEP_M
    latitudes, longitudes, heights_m = place_from_local((pivot_m + steps_m) @ local_from_map.T, origin).T
    epsg = _zone(latitudes[0], longitudes[0])
    to_grid = Transformer.from_crs(4326, epsg, always_xy=True)
    grid_m = np.column_stack([*to_grid.transform(longitudes, latitudes), heights_m])
    slopes = scale * (grid_m[1:4] - grid_m[4:]).T / (2 * _STEP_M)
    sigmas = (earth[name] for name in ("horizontal_sigma_m", "altitude_sigma_m", "heading_sigma_deg"))
    return Placing(epsg, make_pose(slopes, grid_m[0] - slopes @ pivot_m), *sigmas)


def _zone(latitude_deg: float, longitude_deg: float) -> int:
    """EPSG's code. Round the poles, UPS takes the place of UTM."""
    number = int((longitude_deg + 180) // 6) % 60 + 1 if -80 <= latitude_deg <= 84 else 61
    return (32600 if latitude_deg >= 0 else 32700) + number

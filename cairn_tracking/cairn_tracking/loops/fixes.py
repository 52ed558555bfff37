"""Where GNSS puts a keyframe in another segment's map. It narrows the search for a join."""

from typing import NamedTuple

import numpy as np

from cairn_core.earth import local_from_place
from cairn_tracking.loops.graph import Graph
from cairn_tracking.navigation.factors import place_on_earth
from cairn_tracking.navigation.readings import read_gnss

_RECENT_NS = 600_000_000
_MOUNTING_M = 0.25  # the antenna's lever arm and the receiver's latency


class Whereabouts(NamedTuple):
    position_m: np.ndarray
    sigma_m: np.ndarray  # along each axis; infinite where GNSS says nothing

    def sigmas_from(self, positions_m: np.ndarray, slack_m: float = 0.0) -> np.ndarray:
        gaps_m = np.maximum(np.abs(positions_m - self.position_m) - slack_m, 0.0)
        return np.linalg.norm(gaps_m / self.sigma_m, axis=-1)


ANYWHERE = Whereabouts(np.zeros(3), np.full(3, np.inf))


def whereabouts(graph: Graph, node: int, segment: int) -> Whereabouts:
    recent = read_gnss(
        graph.gnss[np.abs(graph.gnss["stamp_ns"] - graph.nodes["stamp_ns"][node]) < _RECENT_NS]
    )
    if recent is None:
        return ANYWHERE
    members = graph.nodes["segment"] == segment
    poses = graph.map_from_camera[members]
    earth = place_on_earth(graph.nodes["stamp_ns"][members], poses, graph.gnss)
    if earth is None or earth["heading_deg"] is None:
        return ANYWHERE

    centre, across, up = recent
    origin = np.array([earth["latitude_deg"], earth["longitude_deg"], centre[2]])
    east_m, north_m = local_from_place(centre, origin)[:2] + across.values_m[-1]
    flat_m = (east_m + 1j * north_m) * np.exp(1j * np.radians(earth["heading_deg"] - 90))
    position_m, sigma_m = np.array([flat_m.real, flat_m.imag, 0.0]), np.full(3, np.inf)
    swing_m = np.radians(earth["heading_sigma_deg"]) * abs(flat_m)
    own_m = across.believed_m(across.sigma_m[-1])
    sigma_m[:2] = np.linalg.norm([earth["horizontal_sigma_m"], own_m, swing_m, _MOUNTING_M])
    if earth["altitude_m"] is not None and len(up.values_m):
        position_m[2] = up.values_m[-1, 0] - earth["altitude_m"]
        sigma_m[2] = np.linalg.norm([earth["altitude_sigma_m"], up.believed_m(up.sigma_m[-1]), _MOUNTING_M])
    return Whereabouts(position_m, sigma_m)

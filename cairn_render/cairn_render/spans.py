"""Drawing one large array from many cameras, at a cost that follows what each of them faces."""

import numpy as np

from cairn_core.camera import Pinhole
from cairn_core.geometry import Pose, transform_points
from cairn_render.culling import averted, spheres_in_view
from cairn_render.detail import BLOCK_INFO
from cairn_render.raster import PIECE, Hits

SPAN = 256  # rows that are culled together


class Spans:
    """Unlike a `Scene`, it neither copies nor thins its surfels. Give them in `z_order`."""

    def __init__(self, surfels: np.ndarray):
        self.surfels, self._firsts = surfels, np.arange(0, len(surfels), SPAN)
        self._counts = np.diff(self._firsts, append=len(surfels))
        low_m, high_m = (
            end.reduceat(surfels["position_m"], self._firsts) for end in (np.minimum, np.maximum)
        )
        self._info = np.zeros(len(self._firsts), BLOCK_INFO)
        self._info["centre_m"] = (low_m + high_m) / 2
        self._info["reach_m"] = np.linalg.norm(high_m - low_m, axis=1) / 2
        self._info["reach_m"] += np.maximum.reduceat(surfels["radius_m"], self._firsts)
        self._info["facing"] = np.add.reduceat(surfels["normal"], self._firsts) / self._counts[:, None]

    def draw(self, camera_from_surfels: Pose, view: Pinhole, fronts_only: bool) -> Hits:
        """Their index is a row of the surfels."""
        centres_m = transform_points(camera_from_surfels, self._info["centre_m"])
        seen = np.flatnonzero(spheres_in_view(centres_m, self._info["reach_m"], view))
        if fronts_only:
            seen = seen[~averted(self._info.take(seen), camera_from_surfels[None, :3])]
        pieces, hits = np.zeros(len(seen), PIECE), Hits(view)
        pieces["camera_from_surfels"] = camera_from_surfels[:3]
        pieces["first"], pieces["count"] = self._firsts[seen], self._counts[seen]
        hits.draw(self.surfels, pieces)
        return hits

"""Arrays of surfels that stay with a back end from one picture to the next."""

import numpy as np

from cairn_core.camera import Pinhole
from cairn_core.geometry import Pose
from cairn_core.records import SURFEL
from cairn_render.backends import Backend
from cairn_render.culling import averted, pieces_in_view
from cairn_render.detail import BLOCK, BLOCK_INFO, arrange
from cairn_render.picture import Picture
from cairn_render.pinholes import close_pinholes

_FREE = -1


class Scene:
    """Each array has a number, which is its row in the table of poses that a picture is drawn with."""

    def __init__(self, backend: Backend):
        self.backend = backend
        self._surfels, self._info = np.zeros((1, BLOCK), SURFEL), np.zeros(1, BLOCK_INFO)
        self._owners = np.full(1, _FREE)
        self._unsent = np.zeros(1, bool)

    def put(self, number: int, surfels: np.ndarray) -> None:
        self.remove(number)
        arranged, info = arrange(surfels)
        if (lacking := len(info) - int(np.sum(self._owners == _FREE))) > 0:
            self._grow(max(lacking, len(self._owners) // 2))
        blocks = np.flatnonzero(self._owners == _FREE)[: len(info)]
        self._surfels.view(np.uint8)[blocks], self._info[blocks] = arranged.view(np.uint8), info
        self._owners[blocks], self._unsent[blocks] = number, True

    def remove(self, number: int) -> None:
        self._owners[self._owners == number] = _FREE

    def swell(self, factor: float) -> None:
        """Widen every disk. They are thinned as they were before."""
        radii_m = self._surfels["radius_m"][: np.flatnonzero(self._owners != _FREE).max(initial=0) + 1]
        self._info["reach_m"][: len(radii_m)] += (factor - 1) * radii_m.max(axis=1)
        self._info["area_m2"] *= factor**2
        radii_m *= factor
        self._unsent[:] = True

    def move_to(self, backend: Backend) -> None:
        self.backend, self._unsent[:] = backend, True

    def draw(
        self,
        camera_from_arrays: Pose,
        view: Pinhole,
        shown: np.ndarray | None = None,
        thinned: bool = True,
        patched: bool = False,
        fronts_only: bool = False,
    ) -> Picture:
        """An array is left out if it has no pose, or if the mask `shown` does not mark it.

        If `patched`, the chinks between disks are closed too, as far as they are a pixel wide.
        The picture reads the scene, so take its images before the next `put`.
        """
        blocks = np.flatnonzero((self._owners != _FREE) & (self._owners < len(camera_from_arrays)))
        blocks = blocks if shown is None else blocks[shown[self._owners[blocks]]]
        info, poses = self._info.take(blocks), camera_from_arrays[self._owners[blocks], :3]
        if fronts_only:
            facing = ~averted(info, poses)
            blocks, info, poses = blocks[facing], info[facing], poses[facing]
        pieces, far = pieces_in_view(blocks, info, poses, view, thinned)
        drawn = pieces["first"] // BLOCK
        if len(unsent := drawn[self._unsent[drawn]]):
            self.backend.upload(self._surfels, unsent)
            self._unsent[unsent] = False
        index, depth_m = self.backend.draw(self._surfels, pieces, view)
        close_pinholes(index, depth_m, np.isin(np.arange(len(self._owners)), far) | patched)
        return Picture(index, depth_m, self._surfels.reshape(-1), pieces)

    def _grow(self, blocks: int) -> None:
        surfels = np.zeros((len(self._surfels) + blocks, BLOCK), SURFEL)  # takes memory only where written
        surfels.view(np.uint8)[: len(self._surfels)] = self._surfels.view(np.uint8)
        self._surfels, self._info = surfels, np.concatenate([self._info, np.zeros(blocks, BLOCK_INFO)])
        self._owners = np.pad(self._owners, (0, blocks), constant_values=_FREE)
        self._unsent = np.pad(self._unsent, (0, blocks))

"""How like a photo the opaque picture of a map is."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from cairn_core.camera import Pinhole
from cairn_core.geometry import Pose, invert
from cairn_core.surfels import select
from cairn_render.detail import z_order
from cairn_render.spans import Spans

_LEAST_COVER = 0.02  # of a photo, for it to count
_ROUNDING = 1 / 12  # the least squared error


@dataclass(frozen=True)
class Album:
    """The keyframes' photos, free of distortion. Black pixels say nothing."""

    view: Pinhole
    map_from_camera: Pose  # (N, 4, 4)
    photo: Callable[[int], np.ndarray]  # (H, W, 3) uint8

    def index(self, spans: Spans, keyframe: int) -> np.ndarray:
        """The row of the surfel at each pixel, or -1. No photo shows the far side of a building."""
        return spans.draw(invert(self.map_from_camera[keyframe]), self.view, fronts_only=True).index()


@dataclass(frozen=True)
class Likeness:
    """Means over the photos."""

    psnr_db: float  # with a gain fitted to each photo and channel
    plain_psnr_db: float  # with none
    covered: float  # of the pixels that say something


def judge(maps: Iterable[np.ndarray], album: Album, keyframes: Iterable[int]) -> list[Likeness]:
    """One for each map, all on the pixels that every map covers. Empty if no photo shows enough of them."""
    culled = [Spans(select(surfels, z_order(surfels))) for surfels in maps]
    figures = [found for keyframe in keyframes if (found := _figures(culled, album, keyframe))]
    return [Likeness(*row) for row in np.mean(figures, axis=0).tolist()] if figures else []


def _figures(maps: list[Spans], album: Album, keyframe: int) -> list[tuple[float, ...]]:
    photo, indices = album.photo(keyframe), [album.index(spans, keyframe) for spans in maps]
    told = says_something(photo)
    covers = [told & (index >= 0) for index in indices]
    if (shared := np.logical_and.reduce(covers)).mean() < _LEAST_COVER:
        return []
    wanted = photo.reshape(-1, 3).compress(shared.ravel(), axis=0).astype(np.float32)
    return [
        (*_psnrs_db(select(spans.surfels, index[shared])["rgb"], wanted), cover.sum() / told.sum())
        for spans, index, cover in zip(maps, indices, covers, strict=True)
    ]


def says_something(photo: np.ndarray) -> np.ndarray:
    return (photo[..., 0] | photo[..., 1] | photo[..., 2]) > 0


def fitted_gain(drawn: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """For each channel of (N, 3) colours; 1 if there are none."""
    sums = [np.einsum("ij,ij->j", drawn, other, dtype=float) + 1 for other in (wanted, drawn)]
    return sums[0] / sums[1]


def _psnrs_db(drawn: np.ndarray, wanted: np.ndarray) -> list[float]:
    drawn = drawn.astype(np.float32)
    exposed = np.minimum(drawn * fitted_gain(drawn, wanted).astype(np.float32), 255)
    errors = [max(float(np.square(rgb - wanted).mean()), _ROUNDING) for rgb in (exposed, drawn)]
    return [10 * np.log10(255**2 / error) for error in errors]

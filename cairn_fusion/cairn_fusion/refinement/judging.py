"""How like a photo the opaque picture of a map is."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from cairn_core.camera import Pinhole
from cairn_core.geometry import Pose, invert
from cairn_core.surfels import select
from cairn_fusion.refinement.spans import Spans
from cairn_render.raster import Canvas

_LEAST_COVER = 0.02  # of a photo, for it to count
_ROUNDING = 1 / 12  # the least squared error


@dataclass(frozen=True)
class Album:
    """The keyframes' photos, free of distortion. Black pixels say nothing."""

    view: Pinhole
    map_from_camera: Pose  # (N, 4, 4)
    photo: Callable[[int], np.ndarray]  # (H, W, 3) uint8

    def drawn(self, surfels: np.ndarray, spans: Spans, keyframe: int) -> tuple[Canvas, np.ndarray]:
        """The picture, and the rows of `surfels` that its index counts through."""
        canvas, camera_from_map = Canvas(self.view), invert(self.map_from_camera[keyframe])
        rows = spans.rows_in_view(camera_from_map, self.view)
        canvas.draw(select(surfels, rows), camera_from_map)
        return canvas, rows


@dataclass(frozen=True)
class Likeness:
    """Means over the photos."""

    psnr_db: float  # with a gain fitted to each photo and channel
    plain_psnr_db: float  # with none
    covered: float  # of the pixels that say something


def judge(maps: Iterable[np.ndarray], album: Album, keyframes: Iterable[int]) -> list[Likeness]:
    """One for each map, all on the pixels that every map covers. Empty if no photo shows enough of them."""
    culled, figures = [(surfels, Spans(surfels["position_m"], surfels["radius_m"])) for surfels in maps], []
    for keyframe in keyframes:
        photo, canvases = album.photo(keyframe), [album.drawn(*one, keyframe)[0] for one in culled]
        told = says_something(photo)
        covers = [told & (canvas.index >= 0) for canvas in canvases]
        if (shared := np.logical_and.reduce(covers)).mean() < _LEAST_COVER:
            continue
        wanted = _picked(photo, shared)
        figures.append(
            [
                (*_psnrs_db(_picked(canvas.colour(), shared), wanted), cover.sum() / told.sum())
                for canvas, cover in zip(canvases, covers, strict=True)
            ]
        )
    return [Likeness(*row) for row in np.mean(figures, axis=0).tolist()] if figures else []


def says_something(photo: np.ndarray) -> np.ndarray:
    return (photo[..., 0] | photo[..., 1] | photo[..., 2]) > 0


def fitted_gain(drawn: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """For each channel of (N, 3) colours; 1 if there are none."""
    sums = [np.einsum("ij,ij->j", drawn, other, dtype=float) + 1 for other in (wanted, drawn)]
    return sums[0] / sums[1]


def _picked(image: np.ndarray, which: np.ndarray) -> np.ndarray:
    return image.reshape(-1, 3).compress(which.ravel(), axis=0).astype(np.float32)


def _psnrs_db(drawn: np.ndarray, wanted: np.ndarray) -> list[float]:
    exposed = np.minimum(drawn * fitted_gain(drawn, wanted).astype(np.float32), 255)
    errors = [max(float(np.square(rgb - wanted).mean()), _ROUNDING) for rgb in (exposed, drawn)]
    return [10 * np.log10(255**2 / error) for error in errors]

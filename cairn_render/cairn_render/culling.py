"""Which blocks a view needs, and how much of each."""

import numpy as np

from cairn_core.camera import Pinhole
from cairn_core.jit import kernel
from cairn_render.detail import BLOCK, PLAIN_PX, SIZES, SMALLEST_M
from cairn_render.raster import MIN_RADIUS_PX, NEAR_M, PIECE

_VIVID_PX = 0.33  # how large a cube may look where its colours differ: it shows which surfel wins the pixel
_CELL_PX = 8
_OVERLAP = 2.0  # of a surface's disks: their area against its own
_BEHIND = 1.1  # so many times as deep as another block
_MOSTLY = 0.6
_AVERTED = 0.3  # the mean cosine; a block on a corner, half of which shows, stays under it


def pieces_in_view(
    blocks: np.ndarray, info: np.ndarray, camera_from_block: np.ndarray, view: Pinhole, thinned: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """PIECE: the part of each block that is worth drawing; and the blocks far enough off to be thinned.

    The poses are (N, 3, 4).
    """
    centres_m = np.einsum("nij,nj->ni", camera_from_block[:, :, :3], info["centre_m"])
    centres_m += camera_from_block[:, :, 3]
    seen = np.flatnonzero(spheres_in_view(centres_m, info["reach_m"], view))
    seen = seen[np.argsort(centres_m[seen, 2])]  # what comes late and is hidden writes nothing
    centres_m, info = centres_m[seen], info.take(seen)
    pixel_m = np.maximum(centres_m[:, 2] - info["reach_m"], NEAR_M) / max(view.fx, view.fy)
    plain, vivid = (_needed(info, cube_px * pixel_m * thinned) for cube_px in (PLAIN_PX, _VIVID_PX))
    pieces = np.zeros(len(seen), PIECE)
    pieces["camera_from_surfels"], pieces["first"] = camera_from_block[seen], BLOCK * blocks[seen]
    pieces["count"] = np.where(info["vivid"] & ~_seem_hidden(centres_m, info, view), vivid, plain)
    return pieces.take(np.flatnonzero(pieces["count"])), blocks[seen][plain < info["needed"][:, 0]]


def spheres_in_view(centres_camera_m: np.ndarray, radii_m: np.ndarray, view: Pinhole) -> np.ndarray:
    """A mask of those that may reach a pixel."""
    (left, top, _), (right, bottom, _) = view.rays(
        np.array([-MIN_RADIUS_PX, view.height]), np.array([-MIN_RADIUS_PX, view.width])
    )
    inward = np.array([[1, 0, -left], [-1, 0, right], [0, 1, -top], [0, -1, bottom], [0, 0, 1]])
    inward /= np.linalg.norm(inward, axis=1, keepdims=True)
    return (inward @ centres_camera_m.T).min(axis=0) > -radii_m


def averted(info: np.ndarray, camera_from_block: np.ndarray) -> np.ndarray:
    """A mask of the blocks that turn their backs on the camera."""
    rotations, shifts_m = camera_from_block[:, :, :3], camera_from_block[:, :, 3]
    sights_m = info["centre_m"] + np.einsum("nji,nj->ni", rotations, shifts_m)  # in each block's own frame
    lengths_m = np.linalg.norm(sights_m, axis=1)
    return np.einsum("ni,ni->n", sights_m, info["facing"]) > _AVERTED * lengths_m + info["reach_m"]


def _needed(info: np.ndarray, cube_m: np.ndarray) -> np.ndarray:
    size = np.log2(np.maximum(cube_m / SMALLEST_M, 1)).astype(int).clip(0, SIZES - 1)
    return info["needed"][np.arange(len(info)), size]


def _seem_hidden(centres_m: np.ndarray, info: np.ndarray, view: Pinhole) -> np.ndarray:
    """A guess, from each block as a square on a coarse grid. A wrong one costs fine colour, never cover."""
    depths_m = np.maximum(centres_m[:, 2:], NEAR_M)
    middles = (centres_m[:, :2] * [view.fx, view.fy] / depths_m + [view.cx, view.cy]) / _CELL_PX
    halves = np.sqrt(info["area_m2"][:, None] / _OVERLAP) / 2 * view.fx / depths_m / _CELL_PX
    last = np.array([view.width, view.height]) // _CELL_PX
    squares = np.hstack([(middles + side * halves).clip(0, last) for side in (-1, 1)]).astype(np.uint32)
    near_m, far_m = (depths_m[:, 0] + side * info["reach_m"] / 2 for side in (-1, 1))
    return _shares_behind(squares, near_m, _BEHIND * far_m, np.full(last[::-1] + 1, np.inf)) > _MOSTLY


@kernel
def _shares_behind(
    squares: np.ndarray, near_m: np.ndarray, far_m: np.ndarray, grid_m: np.ndarray
) -> np.ndarray:
    shares = np.zeros(len(squares))
    for testing in (False, True):
        for i in range(len(squares)):
            rows, columns = range(squares[i, 1], squares[i, 3] + 1), range(squares[i, 0], squares[i, 2] + 1)
            for row in rows:
                for column in columns:
                    if testing:
                        shares[i] += (grid_m[row, column] < near_m[i]) / (len(rows) * len(columns))
                    else:
                        grid_m[row, column] = min(grid_m[row, column], far_m[i])
    return shares

"""A deep step's side reaches only as far back as surfels vouch for it: behind a column there is air."""

import cv2
import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree

from cairn_export.surface.relief import STANDS_OFF_M, Relief

_SLAB_CELLS = 4  # depth is judged in slabs this thick
_NEAR_CELLS = 5.0
_SOLID_M = 0.6  # a side no deeper is taken on trust, unless there is air beside it
_NEEDS, _NEEDS_BY_AIR = 0.1, 0.6  # the share of a deeper one that must have surfels near it
_STEEP = 0.25  # the z of a side's normal, at most


def trimmed(
    vertices_m: np.ndarray, triangles: np.ndarray, void_m: float, surfels: cKDTree, relief: Relief
) -> tuple[np.ndarray, np.ndarray]:
    """Vertices at the height `void_m` stand for what is unseen. None of them is left."""
    triangles = triangles[vertices_m[triangles, 2].max(1) > void_m]
    corners_m = vertices_m[triangles]
    back_m, front_m = corners_m[..., 2].min(1), corners_m[..., 2].max(1)
    normals = np.cross(corners_m[:, 1] - corners_m[:, 0], corners_m[:, 2] - corners_m[:, 0])
    areas_m2 = np.linalg.norm(normals, axis=1) / 2
    normals /= 2 * areas_m2[:, None]
    columns, rows = relief.cells(corners_m[..., :2]).T
    airy = cv2.dilate(np.isfinite(relief.behind_m).view(np.uint8), np.ones((41, 41)))[rows, columns].all(0)
    airy |= back_m <= void_m
    solid_m, cell_m = np.where(airy, STANDS_OFF_M, _SOLID_M), relief.cell_m
    deep = np.flatnonzero((front_m - back_m > solid_m) & (normals[:, 2] < _STEEP) | (back_m <= void_m))
    cuts_m = np.full(len(triangles), -np.inf)
    if len(deep):
        sides, needs = _sides(triangles[deep], normals[deep]), np.where(airy[deep], _NEEDS_BY_AIR, _NEEDS)
        reach_m = _reaches_m(corners_m[deep], areas_m2[deep], needs, sides, surfels, cell_m)[sides]
        whole = (back_m[deep] > void_m) & (reach_m < back_m[deep] + solid_m[deep] / 2)
        cuts_m[deep] = np.where(whole, -np.inf, np.maximum(reach_m, void_m + cell_m))
    return _clipped(vertices_m, triangles, cuts_m, cell_m)


def _sides(triangles: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """A number for each, shared by neighbours that face much the same way."""
    ends = np.sort(np.stack([triangles, np.roll(triangles, -1, 1)], -1).reshape(-1, 2), axis=1)
    edges = ends.astype(np.int64) @ [1 << 32, 1]
    order = np.argsort(edges, kind="stable")
    shared = np.flatnonzero(np.diff(edges[order]) == 0)
    one, other = order[shared] // 3, order[shared + 1] // 3
    alike = (normals[one] * normals[other]).sum(1) > 0.75
    links = coo_matrix((np.ones(alike.sum()), (one[alike], other[alike])), (len(triangles),) * 2)
    return connected_components(links, directed=False)[1]


def _reaches_m(
    corners_m: np.ndarray,
    areas_m2: np.ndarray,
    needs: np.ndarray,
    sides: np.ndarray,
    surfels: cKDTree,
    cell_m: float,
) -> np.ndarray:
    """For each side, the height down to which it has the support that its triangles need."""
    slab_m = _SLAB_CELLS * cell_m
    counts = np.ceil(areas_m2 / max(slab_m**2, areas_m2.sum() / 300_000)).astype(int)
    owners = np.repeat(np.arange(len(counts)), counts)
    shares = np.random.default_rng(0).dirichlet((1, 1, 1), len(owners))
    points_m = np.einsum("nk,nkd->nd", shares, corners_m[owners])
    supported = np.isfinite(surfels.query(points_m, distance_upper_bound=_NEAR_CELLS * cell_m)[0])
    top_m = corners_m[..., 2].max()
    slabs = ((top_m - points_m[:, 2]) / slab_m).astype(int) + 1
    votes = np.zeros((sides.max() + 1, slabs.max() + 1), np.float32)
    np.add.at(votes, (sides[owners], slabs), (supported - needs[owners]) * (areas_m2 / counts)[owners])
    # The last surfel vouches for some way beyond itself.
    return top_m - (votes.cumsum(1).argmax(1) - 1) * slab_m


def _clipped(
    vertices_m: np.ndarray, triangles: np.ndarray, cuts_m: np.ndarray, cell_m: float
) -> tuple[np.ndarray, np.ndarray]:
    """What lies before each triangle's cut. Neighbours with one cut share their new vertices."""
    before = vertices_m[triangles, 2] > cuts_m[:, None] + cell_m
    count = before.sum(1)
    whole, cut = triangles[count == 3], (count == 1) | (count == 2)
    tip = (count[cut] == 1)[:, None]
    # Each is turned so that the corner which is alone on its side comes first.
    turn = ((before[cut] == tip).argmax(1)[:, None] + np.arange(3)) % 3
    a, b, c = np.take_along_axis(triangles[cut], turn, 1).T
    edges = np.sort(np.concatenate([np.column_stack([a, b]), np.column_stack([a, c])]), axis=1)
    crossings, numbers = np.unique(
        np.column_stack([edges, np.tile(cuts_m[cut], 2)]), axis=0, return_inverse=True
    )
    start_m, end_m = vertices_m[crossings[:, :2].T.astype(int)]
    share = np.clip((crossings[:, 2] - start_m[:, 2]) / (end_m[:, 2] - start_m[:, 2]), 0, 1)[:, None]
    ab, ac = numbers.reshape(2, -1) + len(vertices_m)
    tip = tip[:, 0]
    pieces = [np.column_stack(piece) for piece in ((a, ab, ac), (ab, b, c), (ab, c, ac))]
    triangles = np.concatenate([whole, pieces[0][tip], pieces[1][~tip], pieces[2][~tip]])
    return np.concatenate([vertices_m, start_m + share * (end_m - start_m)]), triangles

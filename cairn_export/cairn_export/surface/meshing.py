"""A wall's relief as triangles, within a budget of vertices."""

import numpy as np
from scipy.spatial import cKDTree

from cairn_export.surface.relief import Relief
from cairn_export.surface.sides import trimmed
from cairn_export.surface.triangulating import triangulate

_MIN_AREA_M2 = 1e-7


def mesh_relief(relief: Relief, most: int) -> tuple[np.ndarray, np.ndarray]:
    """(N, 3) vertices in the wall's frame, at most `most`, and (M, 3) triangles."""
    surfels = cKDTree(relief.points_m, balanced_tree=False, compact_nodes=False)
    void_m = float(np.float32(min(surfels.mins[2], np.nanmin(relief.front_m, initial=0)) - 1.0))
    shares = (
        {0.85: relief.front_m, 0.15: relief.behind_m}
        if np.isfinite(relief.behind_m).any()
        else {1.0: relief.front_m}
    )
    tried = most
    while True:
        vertices_m, triangles, used = np.empty((0, 3)), np.empty((0, 3), int), 0
        for share, heights_m in shares.items():
            filled_m = np.nan_to_num(heights_m, nan=void_m)
            cells, faces = triangulate(filled_m / relief.cell_m, int(share * tried))
            used += len(cells)
            points_m = np.column_stack([relief.metres(cells), filled_m[cells[:, 1], cells[:, 0]]])
            if heights_m is relief.front_m:
                points_m, faces = trimmed(points_m, faces, void_m, surfels, relief)
            else:
                faces = faces[points_m[faces, 2].min(1) > void_m]
            triangles = np.concatenate([triangles, faces + len(vertices_m)])
            vertices_m = np.concatenate([vertices_m, points_m])
        vertices_m, triangles = _welded(vertices_m, triangles)
        if len(vertices_m) <= most:
            return vertices_m, triangles
        tried = int(0.95 * min(tried, used) * most / len(vertices_m))


def _welded(vertices_m: np.ndarray, triangles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """On a grid of 0.1 mm, with no vertex twice or unused, and no triangle without area."""
    vertices_m, numbers = np.unique(vertices_m.round(4), axis=0, return_inverse=True)
    triangles = numbers.ravel()[triangles]
    a, b, c = vertices_m[triangles.T]
    normals = np.cross(b - a, c - a)
    triangles = triangles[np.linalg.norm(normals, axis=1) > 2 * _MIN_AREA_M2]
    used, numbers = np.unique(triangles, return_inverse=True)
    return vertices_m[used], numbers.reshape(-1, 3)

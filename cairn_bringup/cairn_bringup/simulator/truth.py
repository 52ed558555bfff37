"""The files that a run is scored against."""

from pathlib import Path

import numpy as np

from cairn_bringup.simulator.materials import Material
from cairn_bringup.simulator.raycast import View
from cairn_bringup.simulator.simulation import Simulation
from cairn_bringup.simulator.surface import Surface
from cairn_core.geometry import Pose, transform_points

_MASONRY = [Material.BRICK, Material.ASHLAR, Material.STONE, Material.GRANITE, Material.SMOOTH, Material.IRON]
_CELL_M = 0.05
_MIN_VIEWS = 2
_MIN_COSINE = np.cos(np.radians(75))
_THINNED = np.s_[::2, ::2]


class SeenMasonry:
    """A point of the true surface for each cell in which several views saw masonry, and not edge-on."""

    def __init__(self, simulation: Simulation):
        self._surface = simulation.surface
        self._rays = np.insert(simulation.rays[_THINNED], 2, 1.0, axis=2)
        self._masonry = np.flatnonzero(np.isin(self._surface.materials, _MASONRY))
        self._points_m: list[np.ndarray] = []

    def add(self, view: View, world_from_camera: Pose) -> None:
        faces = view.faces[_THINNED]
        wanted = np.isin(faces, self._masonry)
        points_m = transform_points(
            world_from_camera, self._rays[wanted] * view.depth_m[_THINNED][wanted, None]
        )
        sights = world_from_camera[:3, 3] - points_m
        squarely = np.einsum("ij,ij->i", sights, self._surface.normals[faces[wanted]])
        points_m = points_m[squarely > _MIN_COSINE * np.linalg.norm(sights, axis=1)]
        self._points_m.append(_one_for_each_cell(points_m, 1))

    def points_m(self) -> np.ndarray:
        return _one_for_each_cell(np.concatenate(self._points_m), _MIN_VIEWS)


def _one_for_each_cell(points_m: np.ndarray, least: int) -> np.ndarray:
    # Faces lie on whole centimetres, so the shift keeps each off the border between two cells.
    cells = np.floor((points_m + 0.005) / _CELL_M).astype(np.int64) @ [1 << 40, 1 << 20, 1]
    _, first, counts = np.unique(cells, return_index=True, return_counts=True)
    return points_m[first[counts >= least]]


def write_mesh(path: Path, surface: Surface) -> None:
    corners_m = surface.quads_m().reshape(-1, 3)
    triangles = np.arange(len(corners_m)).reshape(-1, 4)[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)
    write_ply(path, corners_m, triangles)


def write_ply(path: Path, points_m: np.ndarray, triangles: np.ndarray | None = None) -> None:
    header = ["ply", "format binary_little_endian 1.0", f"element vertex {len(points_m)}"]
    header += [f"property float {axis}" for axis in "xyz"]
    body = points_m.astype("<f4").tobytes()
    if triangles is not None:
        header += [f"element face {len(triangles)}", "property list uchar int vertex_indices"]
        body += np.insert(triangles.astype("<i4", order="C").view(np.uint8), 0, 3, axis=1).tobytes()
    path.write_bytes("\n".join([*header, "end_header", ""]).encode() + body)

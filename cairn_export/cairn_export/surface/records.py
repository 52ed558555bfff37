"""What `write_surface` wrote. File names are relative to the export's folder."""

from dataclasses import dataclass

import numpy as np

from cairn_core.geometry import Pose

MAX_VERTICES = 150_000
UNSEEN, INFERRED, MEASURED = 0, 128, 255  # the mask's values
DEPTH_ZERO = 32_768  # the depth image's value in the wall's plane; 0 is unseen


@dataclass(frozen=True)
class Elevation:
    """The pixel in `column` and `row` has its centre, in the wall's frame and in millimetres, at

    x = (column + 0.5) mm_per_px, y = (height - row - 0.5) mm_per_px,
    z = (depth - depth_zero) depth_mm_per_level.
    """

    files: dict[str, str]  # by kind: photo, depth, normals, mask, outlines
    size_px: tuple[int, int]  # width and height
    mm_per_px: float
    facade_from_wall: Pose
    depth_mm_per_level: float
    depth_zero: int
    canvas_px: tuple[int, int]  # the column and row of its top left pixel on the canvas
    uv: tuple[float, float, float, float]  # left, bottom, right, top; v runs up, as in the OBJ
    shares: dict[str, float]  # of its rectangle: measured, inferred, unseen


@dataclass(frozen=True)
class Mesh:
    """In `facade`."""

    vertices_m: np.ndarray  # (N, 3) float32
    uv: np.ndarray  # (N, 2) float32; v runs up
    triangles: np.ndarray  # (M, 3) int32, anticlockwise as the cameras saw them


@dataclass(frozen=True)
class Surface:
    file_from_map: dict[str, np.ndarray]  # of mesh.obj and mesh.glb
    mesh: Mesh
    texture: str
    canvas_px: tuple[int, int]  # the width and height of the texture, which the UV square stands for
    elevations: list[Elevation]  # in the order of the site's walls

"""An export, as a projector needs it. All in the facade's frame, which is that of `mesh.obj`."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from cairn_core.errors import InputError
from cairn_core.geometry import transform_points
from cairn_core.images import decompress
from cairn_export.hosts import Hosts
from cairn_export.manifest import MODEL, read_manifest
from cairn_export.publishing import digest
from cairn_export.surface.records import Elevation, Mesh

_EDGE_M = 0.04  # how far a picked corner may be from where the depth image steps
_FRONT = 0.85  # a corner that sticks out fills a quarter of what is round it
_MARGIN_M = 0.5


def write_model(path: Path, mesh: Mesh, elevations: list[Elevation], hosts: Hosts) -> None:
    """A copy of the mesh that no other program will have saved over."""
    middles = mesh.uv[mesh.triangles].mean(1)
    outside = [np.maximum(wall.uv[:2] - middles, middles - wall.uv[2:]).max(1) for wall in elevations]
    walls = np.argmin(outside, 0).astype("i1")
    np.savez(path, vertices_m=mesh.vertices_m, triangles=mesh.triangles, walls=walls, **hosts._asdict())


@dataclass(frozen=True)
class Layout:
    """Where a picture lies on a wall."""

    size_px: tuple[int, int]
    pixel_from_facade: np.ndarray  # (4, 4) to a column, a row, and the metres in front of the wall
    m_per_px: float

    @staticmethod
    def of(wall: dict, facade_from_map: np.ndarray) -> "Layout":
        (width, height), per_m = wall["size_px"], 1e3 / wall["mm_per_px"]
        pixel_from_wall = np.diag([per_m, -per_m, 1.0, 1.0])
        pixel_from_wall[:2, 3] = -0.5, height - 0.5
        return Layout(
            (width, height),
            pixel_from_wall @ wall["wall_from_map"] @ np.linalg.inv(facade_from_map),
            1 / per_m,
        )

    def resized(self, width: int, height: int) -> "Layout":
        """The same rectangle, as `cv2.resize` gives it."""
        grown = np.diag([width / self.size_px[0], height / self.size_px[1], 1.0, 1.0])
        grown[:2, 3] = (grown.diagonal()[:2] - 1) / 2
        return Layout((width, height), grown @ self.pixel_from_facade, self.m_per_px / grown[0, 0])


class Model:
    def __init__(self, folder: Path):
        if not (manifest := read_manifest(folder)):
            raise InputError(
                f"There is no export in {folder}. Name the folder that `cairn export --out` wrote."
            )
        if not manifest["walls"]:
            raise InputError(f"The export in {folder} has no wall to project on. Export a scan of a facade.")
        self.folder, self.manifest = folder, manifest
        self.facade_from_map = np.array(manifest["facade_from_map"])
        self.layouts = [Layout.of(wall, self.facade_from_map) for wall in manifest["walls"]]
        self.facings = np.array([wall["facade_from_wall"] for wall in manifest["walls"]])[:, :3, 2]
        with np.load(self._unchanged(MODEL)) as arrays:
            self.vertices_m = arrays["vertices_m"].astype(float)
            self.triangles, self.walls = arrays["triangles"], arrays["walls"]  # the wall's index, for each
            self.hosts = Hosts(*(arrays[name] for name in Hosts._fields))

    @cached_property
    def reliefs_m(self) -> list[np.ndarray]:
        """For each wall, how far its elevation's pixels stand in front of it; NaN where unseen."""
        reliefs_m = []
        for wall in self.manifest["walls"]:
            levels = decompress(self._unchanged(wall["files"]["depth"]).read_bytes(), cv2.IMREAD_UNCHANGED)
            relief_m = (levels.astype(np.float32) - wall["depth_zero"]) * (wall["depth_mm_per_level"] / 1e3)
            reliefs_m.append(np.where(levels > 0, relief_m, np.float32(np.nan)))
        return reliefs_m

    def point_at(self, wall: int, column: float, row: float) -> np.ndarray | None:
        """What an elevation's pixel shows, if anything. People pick corners, so at a step it is the front."""
        layout = self.layouts[wall]
        reach = max(2, round(_EDGE_M / layout.m_per_px))
        around = tuple(
            slice(max(at - reach, 0), max(at + reach + 1, 0)) for at in (round(row), round(column))
        )
        near_m = self.reliefs_m[wall][around]
        if not np.isfinite(near_m).any():
            return None
        pixel = np.array([column, row, np.nanquantile(near_m, _FRONT)])
        return transform_points(np.linalg.inv(layout.pixel_from_facade), pixel)

    def holds(self, point_m: np.ndarray) -> bool:
        """Whether it is within the box round some wall's part of the mesh."""
        return any(
            ((low < place) & (place < high)).all()
            for layout, (low, high) in zip(self.layouts, self._boxes, strict=True)
            for place in [transform_points(layout.pixel_from_facade, point_m)]
        )

    @cached_property
    def _boxes(self) -> list[tuple[np.ndarray, np.ndarray]]:
        boxes = []
        for wall, layout in enumerate(self.layouts):
            own = transform_points(
                layout.pixel_from_facade, self.vertices_m[self.triangles[self.walls == wall, 0]]
            )
            margin = _MARGIN_M / np.array([layout.m_per_px, layout.m_per_px, 1.0])
            low, high = own[:, 2].min(initial=0.0), own[:, 2].max(initial=0.0)
            boxes.append((np.array([0, 0, low]) - margin, np.array([*layout.size_px, high]) + margin))
        return boxes

    def _unchanged(self, name: str) -> Path:
        path = self.folder / name
        if not path.is_file() or digest(path) != self.manifest["files"].get(name):
            raise InputError(f"{path} is missing, or not as it was exported. Run `cairn export` again.")
        return path

"""The mesh and the elevations of a site, made one wall at a time to bound the memory."""

from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from cairn_core.errors import InputError, NothingMappedError
from cairn_core.geometry import invert, transform_points
from cairn_export.site import Site, SiteWall
from cairn_export.source import Source
from cairn_export.surface.canvas import lay_out
from cairn_export.surface.elevations import resampled, write_elevation
from cairn_export.surface.holes import unwitnessed
from cairn_export.surface.mesh_files import write_glb, write_obj
from cairn_export.surface.meshing import mesh_relief
from cairn_export.surface.painting import BLANK, paint
from cairn_export.surface.records import (
    INFERRED,
    MAX_VERTICES,
    UNSEEN,
    Elevation,
    Mesh,
    Surface,
)
from cairn_export.surface.relief import Relief, make_relief

OBJ, TEXTURE, GLB = "mesh.obj", "mesh.jpg", "mesh.glb"

_MIN_VERTICES = 500  # for each wall
_JPEG_QUALITY = 93


def write_surface(
    source: Source, site: Site, out: Path, max_vertices: int = MAX_VERTICES, mm_per_px: float | None = None
) -> Surface:
    if max_vertices < (least := _MIN_VERTICES * len(site.walls)):
        raise InputError(
            f"{max_vertices} vertices cannot show this building. Give --max-vertices {least} or more."
        )
    canvas = lay_out(site, source.camera.pinhole.fx, mm_per_px)
    texture = np.full((*canvas.size_px[::-1], 3), BLANK, np.uint8)
    elevations: list[Elevation] = []
    meshes: list[Mesh] = []
    for number, wall in enumerate(tqdm(site.walls, "Exporting", unit=" walls", disable=None, leave=False)):
        (left, bottom), (width, height) = canvas.corners_px[number], canvas.sizes_px[number]
        relief, rgb = _painted(source, site, wall, (width, height), canvas.mm_per_px)
        texture[bottom : bottom + height, left : left + width] = rgb[..., ::-1]
        elevations.append(write_elevation(out, number, wall, relief, rgb, canvas))
        used = sum(len(mesh.vertices_m) for mesh in meshes)
        vertices_m, triangles = mesh_relief(relief, _budget(site.walls[number:], max_vertices - used))
        pixels = np.clip(vertices_m[:, :2] * (1e3 / canvas.mm_per_px), 0, (width, height))
        uv = (pixels + canvas.corners_px[number]) / canvas.size_px
        meshes.append(Mesh(transform_points(wall.facade_from_wall, vertices_m), uv, triangles + used))
        del relief, rgb
    mesh = _joined(meshes)
    jpeg = cv2.imencode(".jpg", cv2.flip(texture, 0), [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1].tobytes()
    (out / TEXTURE).write_bytes(jpeg)
    write_obj(out / OBJ, mesh, TEXTURE)
    write_glb(out / GLB, mesh, jpeg)
    return Surface(dict.fromkeys((OBJ, GLB), site.facade_from_map), mesh, TEXTURE, canvas.size_px, elevations)


def _budget(walls: list[SiteWall], vertices: int) -> int:
    """The first wall's share, by its area."""
    areas_m2 = [wall.width_m * wall.height_m for wall in walls]
    return _MIN_VERTICES + int((vertices - _MIN_VERTICES * len(walls)) * areas_m2[0] / sum(areas_m2))


def _joined(meshes: list[Mesh]) -> Mesh:
    if not any(len(mesh.vertices_m) for mesh in meshes):
        raise NothingMappedError(
            "Too little of the wall was mapped to make a mesh. Fly along it again, slowly."
        )
    return Mesh(
        np.vstack([mesh.vertices_m for mesh in meshes], dtype="f4"),
        np.vstack([mesh.uv for mesh in meshes], dtype="f4"),
        np.vstack([mesh.triangles for mesh in meshes], dtype="i4"),
    )


def _painted(
    source: Source, site: Site, wall: SiteWall, size_px: tuple[int, int], mm_per_px: float
) -> tuple[Relief, np.ndarray]:
    relief, pixel_m = make_relief(source, site, wall), mm_per_px / 1e3
    wall_from_map = invert(wall.facade_from_wall) @ site.facade_from_map
    rgb, shown = paint(
        source, wall_from_map, resampled(relief, relief.front_m, size_px, pixel_m), pixel_m, wall.distance_m
    )
    patches = cv2.connectedComponents((relief.state == INFERRED).view(np.uint8))[1]
    hidden = unwitnessed(patches, resampled(relief, patches, size_px, pixel_m), shown)
    relief.front_m[hidden], relief.state[hidden] = np.nan, UNSEEN
    return relief, rgb

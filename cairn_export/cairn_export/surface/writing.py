"""The mesh and the elevations of a site, made one wall at a time to bound the memory."""

from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from cairn_core.errors import InputError, NothingMappedError
from cairn_core.geometry import invert, transform_points
from cairn_export.site import Site, SiteWall
from cairn_export.source import Source
from cairn_export.surface.canvas import Canvas, lay_out
from cairn_export.surface.elevations import DEPTH_MM_PER_LEVEL, depth_image, normal_map, resampled, write_png
from cairn_export.surface.mesh_files import write_glb, write_obj
from cairn_export.surface.meshing import mesh_relief
from cairn_export.surface.outlines import find_outlines, write_svg
from cairn_export.surface.painting import BLANK, paint
from cairn_export.surface.records import (
    DEPTH_ZERO,
    INFERRED,
    MAX_VERTICES,
    MEASURED,
    UNSEEN,
    Elevation,
    Mesh,
    Surface,
)
from cairn_export.surface.relief import Relief, make_relief

OBJ, TEXTURE, GLB = "mesh.obj", "mesh.jpg", "mesh.glb"
WALL_FILES = {
    "photo": "elevation.png",
    "depth": "depth.png",
    "normals": "normals.png",
    "mask": "mask.png",
    "outlines": "outlines.svg",
}

_MIN_VERTICES = 500  # for each wall
_SLIT_CELLS = 13  # a narrower hole is closed unseen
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
    areas_m2 = [wall.width_m * wall.height_m for wall in site.walls]
    elevations, vertices_m, uv, triangles, count = [], [], [], [], 0
    for number, wall in enumerate(
        tqdm(site.walls, desc="Exporting", unit=" walls", disable=None, leave=False)
    ):
        (left, bottom), (width, height) = canvas.corners_px[number], canvas.sizes_px[number]
        relief, rgb = _painted(source, site, wall, (width, height), canvas.mm_per_px)
        texture[bottom : bottom + height, left : left + width] = rgb[..., ::-1]
        elevations.append(_write_elevation(out, number, wall, relief, rgb, canvas))
        spare = max_vertices - count - _MIN_VERTICES * len(areas_m2[number:])
        own_m, faces = mesh_relief(
            relief, _MIN_VERTICES + int(spare * areas_m2[number] / sum(areas_m2[number:]))
        )
        pixels = np.clip(own_m[:, :2] * (1e3 / canvas.mm_per_px), 0, (width, height))
        vertices_m.append(transform_points(wall.facade_from_wall, own_m))
        uv.append((pixels + canvas.corners_px[number]) / canvas.size_px)
        triangles.append(faces + count)
        count += len(own_m)
        del relief, rgb
    if not count:
        raise NothingMappedError(
            "Too little of the wall was mapped to make a mesh. Fly along it again, slowly."
        )
    mesh = Mesh(
        np.vstack(vertices_m, dtype="f4"), np.vstack(uv, dtype="f4"), np.vstack(triangles, dtype="i4")
    )
    jpeg = cv2.imencode(".jpg", cv2.flip(texture, 0), [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1].tobytes()
    (out / TEXTURE).write_bytes(jpeg)
    write_obj(out / OBJ, mesh, TEXTURE)
    write_glb(out / GLB, mesh, jpeg)
    return Surface(dict.fromkeys((OBJ, GLB), site.facade_from_map), mesh, TEXTURE, canvas.size_px, elevations)


def _painted(
    source: Source, site: Site, wall: SiteWall, size_px: tuple[int, int], mm_per_px: float
) -> tuple[Relief, np.ndarray]:
    relief, pixel_m = make_relief(source, site, wall), mm_per_px / 1e3
    wall_from_map = invert(wall.facade_from_wall) @ site.facade_from_map
    rgb, shown = paint(
        source, wall_from_map, resampled(relief, relief.front_m, size_px, pixel_m), pixel_m, wall.distance_m
    )
    # A hole that no photo looked into is no pane of glass: a tree or a ledge hid it.
    count, guesses = cv2.connectedComponents((relief.state == INFERRED).view(np.uint8))
    at_pixels = resampled(relief, guesses, size_px, pixel_m)
    hidden = np.bincount(at_pixels[shown], minlength=count) < 0.5 * np.bincount(
        at_pixels.ravel(), minlength=count
    )
    wide = cv2.erode((guesses > 0).view(np.uint8), np.ones((_SLIT_CELLS, _SLIT_CELLS), np.uint8)).view(bool)
    hidden &= np.bincount(guesses[wide], minlength=count) > 0
    relief.front_m[hidden[guesses]], relief.state[hidden[guesses]] = np.nan, UNSEEN
    return relief, rgb


def _write_elevation(
    out: Path, number: int, wall: SiteWall, relief: Relief, rgb: np.ndarray, canvas: Canvas
) -> Elevation:
    files = {kind: f"wall{number + 1}/{name}" if number else name for kind, name in WALL_FILES.items()}
    (out / files["photo"]).parent.mkdir(parents=True, exist_ok=True)
    size_px, mm_per_px = canvas.sizes_px[number], canvas.mm_per_px
    heights_m, state, normals = (
        resampled(relief, image, size_px, mm_per_px / 1e3)
        for image in (relief.front_m, relief.state, normal_map(relief))
    )
    depth_note = f"; mm out of the wall = (value - {DEPTH_ZERO}) x {DEPTH_MM_PER_LEVEL}; 0 is unseen"
    write_png(out / files["photo"], np.dstack([rgb, np.isfinite(heights_m) * np.uint8(255)]), mm_per_px)
    write_png(out / files["depth"], depth_image(heights_m), mm_per_px, depth_note)
    write_png(out / files["normals"], normals, mm_per_px, "; red is right, green up, blue out of the wall")
    write_png(
        out / files["mask"], state, mm_per_px, f"; {MEASURED} measured, {INFERRED} inferred, {UNSEEN} unseen"
    )
    write_svg(out / files["outlines"], find_outlines(relief), size_px, mm_per_px)
    left, bottom = canvas.corners_px[number]
    right, top = left + size_px[0], bottom + size_px[1]
    width, height = canvas.size_px
    kinds = {"measured": MEASURED, "inferred": INFERRED, "unseen": UNSEEN}
    return Elevation(
        files,
        size_px,
        mm_per_px,
        wall.facade_from_wall,
        DEPTH_MM_PER_LEVEL,
        DEPTH_ZERO,
        (left, height - top),
        (left / width, bottom / height, right / width, top / height),
        {kind: float((state == value).mean()) for kind, value in kinds.items()},
    )

"""A finished scan to a folder of deliverables."""

from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from cairn_core.errors import InputError
from cairn_core.geometry import Pose, invert, make_pose, transform_points
from cairn_core.ply import write_surfels
from cairn_core.surfels import moved
from cairn_export import manifest as names
from cairn_export.colmap import write_colmap
from cairn_export.hosts import Hosts
from cairn_export.las import write_las
from cairn_export.manifest import FORMAT, MANIFEST, Z_UP_FROM_FACADE, read_manifest
from cairn_export.placing import Placing, place
from cairn_export.projection.model import write_model
from cairn_export.projection.saving import outdated
from cairn_export.provenance import Provenance
from cairn_export.publishing import digest, publish, staging
from cairn_export.report_page import report_page
from cairn_export.scale import Scale, find_scale, scaled
from cairn_export.site import Site, find_site
from cairn_export.source import Source
from cairn_export.splats import SPLATS_FROM_FACADE, write_splats
from cairn_export.surface.records import MAX_VERTICES, Elevation, Surface
from cairn_export.surface.writing import write_surface

_TAPE_GONE = "The export before this one had a taped scale, and this one has none."


@dataclass(frozen=True)
class Wishes:
    max_vertices: int = MAX_VERTICES
    mm_per_px: float | None = None
    overwrite: bool = False  # another scan's export


def export(source: Source, facts: Provenance, out: Path, wishes: Wishes) -> tuple[dict, dict[str, str]]:
    """Returns the manifest, and the new names of the user's files that were in the way."""
    scale, hosts = find_scale(source, facts.sensors, facts.scale_sigma, facts.tapes), Hosts.of(source)
    with staging(out) as stage:
        earlier, ours = _earlier_export(out, facts.scan["id"], wishes.overwrite)
        manifest = {
            "format": FORMAT,
            "scan": facts.scan,
            "scale": _stated(scale, but="warnings"),
            **_write_files(stage, source, hosts, facts, scale.factor, wishes),
            "segments_left_out": facts.segments_left_out,
            "warnings": scale.warnings + facts.warnings,
        }
        manifest["earlier_walls"] = _earlier_walls(earlier, manifest["walls"], hosts)
        if earlier and earlier["scale"]["tapes"] and not scale.tapes:
            manifest["warnings"].insert(0, _TAPE_GONE)
        manifest["warnings"] += outdated(out, manifest)
        (stage / names.REPORT).write_text(report_page(manifest, stage), encoding="utf-8")
        return manifest, publish(stage, out, ours, MANIFEST, manifest)


def _earlier_export(out: Path, scan_id: str, overwrite: bool) -> tuple[dict | None, dict[str, str]]:
    """Its manifest, if it is of this scan; and the digests of its files."""
    if not (earlier := read_manifest(out)):
        return None, {}
    same_scan = earlier["scan"]["id"] == scan_id
    if not same_scan and not overwrite:
        raise InputError(f"{out} holds the export of another scan. Choose another --out, or add --overwrite.")
    return earlier if same_scan else None, earlier["files"] | {MANIFEST: digest(out / MANIFEST)}


def _write_files(
    stage: Path, source: Source, hosts: Hosts, facts: Provenance, factor: float, wishes: Wishes
) -> dict:
    scaled_from_map = make_pose(factor * np.eye(3), np.zeros(3))
    placing = place(facts.earth, source.map_from_camera[:, :3, 3].mean(0), factor)
    source = scaled(source, factor) if factor != 1 else source
    # The points and photos need no wall, and then keep the scan's axes.
    site = find_site(source) or Site(invert(Z_UP_FROM_FACADE), source.surfels, [])
    frames, walls, mesh = {}, [], None
    facade_from_map = site.facade_from_map @ scaled_from_map
    if site.walls:
        surface = write_surface(source, site, stage, wishes.max_vertices, wishes.mm_per_px)
        write_model(stage / names.MODEL, surface.mesh, surface.elevations, hosts)
        frames, mesh = dict(surface.file_from_map), _mesh(surface)
        walls = [_wall(*numbered, facade_from_map, hosts) for numbered in enumerate(surface.elevations, 1)]
    frames |= _write_points(stage, source.surfels, site.facade_from_map, placing, scaled_from_map)
    frames[f"{names.COLMAP}/sparse/0/points3D.txt"] = frames[names.POINTS]
    return {
        "file_from_map": {name: frame @ scaled_from_map for name, frame in frames.items()},
        "facade_from_map": facade_from_map,
        "walls": walls,
        "mesh": mesh,
        "points": _points(source, site),
        "earth": placing and _stated(placing, but="grid_from_map"),
        "colmap": write_colmap(stage / names.COLMAP, source, frames[names.POINTS]),
    }


def _write_points(
    stage: Path,
    surfels: np.ndarray,
    facade_from_scaled: Pose,
    placing: Placing | None,
    scaled_from_map: np.ndarray,
) -> dict[str, np.ndarray]:
    """Returns each file's frame, from that of the scaled surfels."""
    z_up, splats = Z_UP_FROM_FACADE @ facade_from_scaled, SPLATS_FROM_FACADE @ facade_from_scaled
    las = placing.grid_from_map @ np.linalg.inv(scaled_from_map) if placing else z_up
    write_surfels(stage / names.POINTS, moved(z_up, surfels), "metres, z up")
    write_splats(stage / names.SPLATS, surfels, splats)
    write_las(stage / names.LAS, surfels, las, placing.epsg if placing else None)
    return {names.POINTS: z_up, names.LAS: las, names.SPLATS: splats}


def _stated(record: Scale | Placing, but: str) -> dict:
    return {name: value for name, value in asdict(record).items() if name != but}


def _mesh(surface: Surface) -> dict:
    return {
        "vertices": len(surface.mesh.vertices_m),
        "triangles": len(surface.mesh.triangles),
        "texture": surface.texture,
        "canvas_px": surface.canvas_px,
    }


def _wall(number: int, wall: Elevation, facade_from_map: np.ndarray, hosts: Hosts) -> dict:
    width_m, height_m = (round(side * wall.mm_per_px / 1e3, 6) for side in wall.size_px)
    wall_from_map = np.linalg.inv(wall.facade_from_wall) @ facade_from_map
    middle_m = transform_points(np.linalg.inv(wall_from_map), np.array([width_m, height_m, 0]) / 2)
    return {
        "wall": number,
        "width_m": width_m,
        "height_m": height_m,
        **asdict(wall),
        "wall_from_map": wall_from_map,
        "host": hosts.nearest(middle_m),
    }


def _points(source: Source, site: Site) -> dict:
    measured_m = site.surfels["sigma_m"][site.surfels["inferred"] == 0]
    sigmas_m = (
        np.quantile(measured_m, [0.5, 0.95]).astype(float).round(4) if len(measured_m) else (None, None)
    )
    return {"count": len(source.surfels), "median_sigma_m": sigmas_m[0], "p95_sigma_m": sigmas_m[1]}


def _earlier_walls(earlier: dict | None, walls: list[dict], hosts: Hosts) -> list[dict]:
    """Elevations of other sizes, the newest first. Artwork that was painted on one still finds its place."""
    found: dict[tuple, dict] = {(wall["wall"], *wall["size_px"]): {} for wall in walls}
    for wall in earlier["walls"] + earlier["earlier_walls"] if earlier else []:
        if (map_from_earlier := hosts.map_from_earlier(wall["host"])) is not None:
            layout = {name: wall[name] for name in ("wall", "size_px", "mm_per_px")}
            layout["wall_from_map"] = wall["wall_from_map"] @ invert(map_from_earlier)
            layout["host"] = hosts.nearest((map_from_earlier @ wall["host"]["map_from_camera"])[:3, 3])
            found.setdefault((wall["wall"], *wall["size_px"]), layout)
    return list(filter(None, found.values()))

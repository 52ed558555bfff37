"""The keyframes as a COLMAP project: their photos untouched, the lens, the poses and tie points."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np

from cairn_core import masks
from cairn_core.camera import Camera
from cairn_core.geometry import Pose, invert, row_from_pose
from cairn_core.images import decode_resized
from cairn_export.matching import match_weak
from cairn_export.source import Source
from cairn_export.tie_points import TiePoints, sightings_in, triangulate

_CORNER_PX = 0.5  # COLMAP counts from the first pixel's corner, not its centre


def write_colmap(folder: Path, source: Source, file_from_source: Pose) -> dict:
    """Returns its figures."""
    camera, (names, sightings) = source.camera, _write_photos(folder, source)
    file_from_camera = file_from_source @ source.map_from_camera
    ties = triangulate(sightings, camera, file_from_camera)
    if len(matched := match_weak(source, np.bincount(ties.sightings["image"], minlength=len(names)))):
        both = np.concatenate([ties.sightings, matched])
        ties = triangulate(both[both["image"].argsort(kind="stable")], camera, file_from_camera)
    starts = np.searchsorted(ties.sightings["image"], np.arange(len(names) + 1))
    tables = {
        "cameras": [_line(1, *_lens(camera))],
        "images": _images(names, file_from_camera, ties, starts),
        "points3D": _points(ties, starts, _colours(source, ties, starts)),
    }
    for name, lines in tables.items():
        _write(folder / "sparse" / "0" / f"{name}.txt", "".join(lines).encode())
    return {
        "images": len(names),
        "points": len(ties.positions_m),
        "reprojection_error_px": round(float(ties.errors_px.mean()), 3) if len(ties.points) else None,
        "readout_s": round(camera.readout_s, 4) + 0.0,  # never -0.0
    }


def _write_photos(folder: Path, source: Source) -> tuple[list[str], np.ndarray]:
    """And their masks. Returns their names, and every SIGHTING in them."""
    names, sightings, lens = [], [], source.camera.pinhole
    for image, keyframe in enumerate(map(source.load, source.keyframes)):
        names.append(f"{keyframe.key.keyframe:06d}.{'png' if keyframe.photo[1:4] == b'PNG' else 'jpg'}")
        _write(folder / "images" / names[-1], keyframe.photo)
        if keyframe.mask:  # black is ignored
            mask = cv2.imencode(".png", masks.clear(keyframe.mask, (lens.width, lens.height)))[1]
            _write(folder / "masks" / f"{names[-1]}.png", mask.tobytes())
        sightings.append(sightings_in(keyframe, image, source.camera))
    return names, np.concatenate(sightings)


def _lens(camera: Camera) -> Iterable[object]:
    lens, terms = camera.pinhole, (*camera.distortion, 0.0, 0.0, 0.0, 0.0)[:8]
    if camera.model == "equidistant":
        model, count = "OPENCV_FISHEYE", 4
    elif any(terms[4:]):
        model, count = "FULL_OPENCV", 8
    else:
        model, count = ("OPENCV", 4) if any(terms) else ("PINHOLE", 0)
    centre = lens.cx + _CORNER_PX, lens.cy + _CORNER_PX
    return model, lens.width, lens.height, lens.fx, lens.fy, *centre, *terms[:count]


def _images(names: list[str], file_from_camera: Pose, ties: TiePoints, starts: np.ndarray) -> Iterator[str]:
    rows = row_from_pose(invert(file_from_camera))[:, [6, 3, 4, 5, 0, 1, 2]]
    pixels = ties.sightings["pixel"] + _CORNER_PX
    seen = [
        f"{x:.3f} {y:.3f} {point + 1}"
        for (x, y), point in zip(pixels.tolist(), ties.points.tolist(), strict=True)
    ]
    for image, name in enumerate(names):
        yield _line(image + 1, *rows[image], 1, name)
        yield _line(*seen[starts[image] : starts[image + 1]])


def _colours(source: Source, ties: TiePoints, starts: np.ndarray) -> np.ndarray:
    """Of the points. A photo is decoded only if it is the last to show one that has none yet."""
    size = source.camera.pinhole.width, source.camera.pinhole.height
    colours = np.zeros((len(ties.positions_m), 3), np.uint8)
    last_images = np.zeros(len(ties.positions_m), int)
    np.maximum.at(last_images, ties.points, ties.sightings["image"])
    for image, keyframe in enumerate(source.keyframes):
        own = slice(starts[image], starts[image + 1])
        if (last_images[points := ties.points[own]] == image).any():
            rgb = decode_resized(source.load(keyframe).photo, size, (size[0] // 4, size[1] // 4), colour=True)
            places = np.clip(ties.sightings["pixel"][own] // 4, 0, np.array(rgb.shape[1::-1]) - 1)
            colours[points], last_images[points] = rgb[*places.astype(int).T[::-1]], -1
    return colours


def _points(ties: TiePoints, starts: np.ndarray, colours: np.ndarray) -> Iterator[str]:
    images, counts = ties.sightings["image"], np.bincount(ties.points)
    tracks = np.column_stack([images + 1, np.arange(len(images)) - starts[images]])
    tracks, ends = tracks[ties.points.argsort(kind="stable")].ravel(), 2 * counts.cumsum()
    errors_px = (np.bincount(ties.points, ties.errors_px) / counts).round(4)
    columns = (
        column.tolist() for column in (ties.positions_m.round(6), colours, errors_px, ends - 2 * counts, ends)
    )
    for point, (position_m, rgb, error_px, start, end) in enumerate(zip(*columns, strict=True), 1):
        yield _line(point, *position_m, *rgb, error_px, *tracks[start:end].tolist())


def _line(*cells: object) -> str:
    return " ".join(map(str, cells)) + "\n"


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)

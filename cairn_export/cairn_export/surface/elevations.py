"""A wall's pictures, all of one size and true to scale."""

import struct
import zlib
from pathlib import Path

import cv2
import numpy as np

from cairn_export.site import SiteWall
from cairn_export.surface.canvas import Canvas
from cairn_export.surface.outlines import find_outlines, write_svg
from cairn_export.surface.rasters import nearest
from cairn_export.surface.records import DEPTH_ZERO, INFERRED, MEASURED, UNSEEN, Elevation
from cairn_export.surface.relief import Relief

_FILES = {
    "photo": "elevation.png",
    "depth": "depth.png",
    "normals": "normals.png",
    "mask": "mask.png",
    "outlines": "outlines.svg",
}
_KINDS = {"measured": MEASURED, "inferred": INFERRED, "unseen": UNSEEN}
_DEPTH_MM_PER_LEVEL = 0.5
_PNG_HEADER_BYTES = 33


def write_elevation(
    out: Path, number: int, wall: SiteWall, relief: Relief, rgb: np.ndarray, canvas: Canvas
) -> Elevation:
    files = {kind: f"wall{number + 1}/{name}" if number else name for kind, name in _FILES.items()}
    (out / files["photo"]).parent.mkdir(parents=True, exist_ok=True)
    size_px, mm_per_px = canvas.sizes_px[number], canvas.mm_per_px
    heights_m, state, normals = (
        resampled(relief, image, size_px, mm_per_px / 1e3)
        for image in (relief.front_m, relief.state, _normal_map(relief))
    )
    depth_note = f"; mm out of the wall = (value - {DEPTH_ZERO}) x {_DEPTH_MM_PER_LEVEL}; 0 is unseen"
    mask_note = "; " + ", ".join(f"{value} {kind}" for kind, value in _KINDS.items())
    _write_png(out / files["photo"], np.dstack([rgb, np.isfinite(heights_m) * np.uint8(255)]), mm_per_px)
    _write_png(out / files["depth"], _depth_image(heights_m), mm_per_px, depth_note)
    _write_png(out / files["normals"], normals, mm_per_px, "; red is right, green up, blue out of the wall")
    _write_png(out / files["mask"], state, mm_per_px, mask_note)
    write_svg(out / files["outlines"], find_outlines(relief), size_px, mm_per_px)
    (left, bottom), (width, height) = canvas.corners_px[number], canvas.size_px
    right, top = left + size_px[0], bottom + size_px[1]
    return Elevation(
        files,
        size_px,
        mm_per_px,
        wall.facade_from_wall,
        _DEPTH_MM_PER_LEVEL,
        DEPTH_ZERO,
        canvas_px=(left, height - top),
        uv=(left / width, bottom / height, right / width, top / height),
        shares={kind: float((state == value).mean()) for kind, value in _KINDS.items()},
    )


def resampled(relief: Relief, image: np.ndarray, size_px: tuple[int, int], pixel_m: float) -> np.ndarray:
    """One of the relief's images at the elevation's pixels. Rows still run upwards."""
    columns, rows = (relief.cells((np.arange(side) + 0.5) * pixel_m) for side in size_px)
    return image.take(rows, 0, mode="clip").take(columns, 1, mode="clip")


def _depth_image(heights_m: np.ndarray) -> np.ndarray:
    levels = np.clip(np.rint(heights_m * np.float32(1e3 / _DEPTH_MM_PER_LEVEL)) + DEPTH_ZERO, 1, 65_535)
    return np.nan_to_num(levels).astype(np.uint16)


def _normal_map(relief: Relief) -> np.ndarray:
    """In the relief's cells: red is right, green up and blue out of the wall, as OpenGL has it."""
    heights = np.nan_to_num(nearest(relief.front_m)) / np.float32(relief.cell_m)
    x, y = (cv2.Sobel(heights, cv2.CV_32F, *order, scale=-1 / 8) for order in ((1, 0), (0, 1)))
    size = 127.5 / np.sqrt(x * x + y * y + 1)
    rgb = cv2.merge([cv2.convertScaleAbs(part, beta=127.5) for part in (x * size, y * size, size)])
    rgb[relief.state == UNSEEN] = (128, 128, 255)
    return rgb


def _write_png(path: Path, image: np.ndarray, mm_per_px: float, note: str = "") -> None:
    """Of a grey, RGB or RGBA image whose rows run upwards. It states its scale, as density and in words."""
    if image.ndim == 3:
        image = cv2.cvtColor(image, cv2.COLOR_RGBA2BGRA if image.shape[2] == 4 else cv2.COLOR_RGB2BGR)
    packed = cv2.imencode(".png", cv2.flip(image, 0))[1].tobytes()
    per_m = max(round(1e3 / mm_per_px), 1)
    chunks = [b"pHYs" + struct.pack(">IIB", per_m, per_m, 1)] if abs(per_m * mm_per_px - 1e3) < 0.1 else []
    chunks.append(f"tEXtDescription\0{mm_per_px:g} mm per pixel{note}".encode())
    stated = b"".join(struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    path.write_bytes(packed[:_PNG_HEADER_BYTES] + stated + packed[_PNG_HEADER_BYTES:])
